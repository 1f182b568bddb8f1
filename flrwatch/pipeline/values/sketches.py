"""The value of `sketch`: the few figures that the report draws, beside those in `periods`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value, lists, stamps
from flrwatch.pipeline.timeline import NO_PERIOD
from flrwatch.store.arrays import Ragged
from flrwatch.store.tables import Columns

DATES = ("map_start", "recent_start", "recent_end")
COUNTS = ("earlier_step", "map_step", "map_rows")


@dataclass(frozen=True, eq=False)
class Sketched(Rows):
    """One row per segment: the columns of `sketches`."""

    dates: Ints
    counts: Ints
    map_limit: Floats
    earlier: Ragged
    gap_map: Ragged
    typical_curves: Ragged
    of_incidents: Ragged
    """The `typical_curves` of each of its incidents, one after another."""


@dataclass(frozen=True, eq=False)
class Sketches(Value):
    segments: Sketched
    y_span: Floats
    period_total: Floats
    tolerance: Floats
    incident_segment: Ints

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, rows, count = batch.monitor, self.segments, len(batch.tuning)
        reference = np.where(monitor.reference.is_period, batch.tuning - [0, 1], NO_PERIOD)
        troubled = zip(*np.unique(self.incident_segment, return_counts=True), strict=True)
        curves = [lists(rows.of_incidents.row(n).reshape(incidents, -1)) for n, incidents in troubled]
        return {
            "sketches": {"segment": np.arange(count)}
            | dict(zip(("reference_start", "reference_end"), stamps(monitor, reference.T), strict=True))
            | dict(zip(DATES, stamps(monitor, rows.dates.T), strict=True))
            | dict(zip(COUNTS, rows.counts.T, strict=True))
            | {
                "y_span": lists(self.y_span),
                "period_total": self.period_total,
                "tolerance": self.tolerance,
                "map_limit": rows.map_limit,
                "earlier": _blobs(rows.earlier),
                "gap_map": _blobs(rows.gap_map),
                "typical_curves": _blobs(rows.typical_curves),
            },
            "incidents": {
                "y_span": lists(self.y_span[self.incident_segment]),
                "typical_curves": np.concatenate([np.empty(0, object), *curves]),
            },
        }


def packed(rows: Sequence[Floats], kind: str) -> Ragged:
    """In the type that the table stores, which one absurd segment must not overflow."""
    whole = Ragged.of(rows)
    return Ragged(whole.values.clip(-1e38, 1e38).astype(kind), whole.lengths)


def _blobs(rows: Ragged) -> NDArray[np.object_]:
    return np.array([row.tobytes() for row in np.split(rows.values, rows.edges[1:-1])], object)
