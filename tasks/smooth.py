"""Turn a batch's new readings into curves, and add them to those that the cache has."""

import numpy as np

from flrcore.arrays import Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import find, reuse
from flrwatch.pipeline.segment.making import Making
from flrwatch.pipeline.segment.peers import span_of
from flrwatch.pipeline.segment.sheets import sheets
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.values.checked import Checked
from flrwatch.pipeline.values.curves import Curves, Smoothed
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Ragged


def _settings(monitor: Monitor) -> set[str]:
    return {"grid", "coverage", "reference", *(() if monitor.reference.is_period else ("window", "every"))}


@cached(_settings, lambda batch: (batch.segment_ids, batch.cell_ids))
def smooth(batch: Batch, before: Curves | None, validated: Kept[Checked]) -> Curves:
    """Put the new readings on their grids, judge each curve, fill its gaps, and smooth X."""
    checked, places = validated.of(batch), find(batch.segment_ids, before and before.segment_id)
    habits = {
        s: dict(enumerate(before.habits_of(place))) for s, place in enumerate(places) if before and place >= 0
    }
    grids, new = sheets(batch, checked, before)
    rejected, parts = checked.rejected(len(batch.monitor.x)), []
    for sheet in new:
        making = Making(batch, sheet, span_of(grids[sheet.segment, -1]), habits.setdefault(sheet.segment, {}))
        parts.append(making.curves(rejected[sheet.rows]))

    def made(rows: Ints) -> Smoothed:
        return Smoothed.join(parts)

    cells = reuse(batch.cell_ids, before and before.cells, made)
    packed = Ragged.of([habits[segment][n].pack() for segment, n in np.ndindex(grids.shape)])
    return Curves(cells, batch.segment_ids, grids, packed)
