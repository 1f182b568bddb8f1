"""The value of `test`: each window's decision."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.inference.measure import DISTANCES
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import BOUNDS, Value, of_windows, repeated
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Arrays, Ids, Words
from flrwatch.store.tables import Columns


@dataclass(frozen=True, eq=False)
class Tested(Arrays):
    """One row per window: the columns of `decisions` that are stored as they are."""

    n_curves: Ints
    variance_share: Floats
    statistic: Floats
    p_deviation: Floats
    p_equivalence: Floats
    tolerance: Floats
    decision: Words
    reason: Words
    alarm: Bools
    p_alarm: Floats
    p_alarm_fleet: Floats


@dataclass(frozen=True, eq=False)
class Decisions(Rows, Value):
    """One row per window."""

    window_id: Ids
    """That of its estimates, which does not change with the size of the fleet."""
    components: Ints
    bounds: Floats
    """(windows, DISTANCES, BOUNDS)."""
    windows: Tested

    def own_bounds(self, monitor: Monitor) -> Floats:
        """(BOUNDS, windows) on the monitor's distance."""
        bounds: Floats = self.bounds[:, DISTANCES.index(monitor.distance)].T
        return bounds

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, count = batch.monitor, len(batch.windows)
        evaluated = self.windows.decision != "not_evaluated"
        own = np.where(evaluated, self.own_bounds(monitor), np.nan)
        decisions = {
            **of_windows(batch, batch.windows),
            **self.windows.fields(),
            **dict(zip(BOUNDS, own, strict=True)),
            "components": np.where(evaluated, self.components, np.nan),
            "distance": repeated(monitor.distance, count),
            "method": repeated(monitor.method, count),
        }
        rows = np.flatnonzero(evaluated)
        distances = {
            **of_windows(batch, batch.windows[np.tile(rows, len(DISTANCES))]),
            **dict(zip(BOUNDS, self.bounds[rows].T.reshape(len(BOUNDS), -1), strict=True)),
            "distance": np.repeat(np.array(DISTANCES, object), len(rows)),
        }
        return {"decisions": decisions, "distances": distances}
