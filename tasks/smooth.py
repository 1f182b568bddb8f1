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
    grids, new = sheets(batch, checked, before)
    rejected, parts, learnt = checked.rejected(len(batch.monitor.x)), [], []
    for sheet in new:
        earlier = places[batch.cells.segment[sheet.rows]]
        known = before.habits_of(earlier) if before and earlier[0] >= 0 else []
        making = Making(batch, sheet, span_of(grids[sheet.segment, -1]), dict(enumerate(known)))
        parts.append(making.curves(rejected[sheet.rows]))
        learnt += [] if known else [making.habits[n].pack() for n in range(grids.shape[1])]

    def made(rows: Ints) -> Smoothed:
        fresh = Smoothed.join(parts)
        ids = batch.cell_ids[rows]
        return fresh if np.array_equal(fresh.id, ids) else fresh[find(ids, fresh.id)]

    habits = Ragged.of(learnt)
    if before:
        places[places < 0] = len(before.segment_id) + np.arange(np.count_nonzero(places < 0))
        rows = places[:, None] * grids.shape[1] + np.arange(grids.shape[1])
        habits = habits.join([before.habits, habits])[rows.ravel()]
    return Curves(reuse(batch.cell_ids, before and before.cells, made), batch.segment_ids, grids, habits)
