"""Every change above the tolerance in each segment's whole history."""

import numpy as np

from flrcore.monitoring.change import relevant_changes
from flrwatch.store.cache import Columns
from flrwatch.tasks.curves import Curves
from flrwatch.tasks.test import tolerances


def find_changes(curves: Curves) -> Columns:
    """One row per change: its segment, its period with an interval, and its size with bounds."""
    batch, stack = curves.batch, curves.stack
    monitor, segments = batch.monitor, np.arange(len(batch.tuning))
    tuned = curves.tuned(segments)
    tolerance = tolerances(monitor, tuned.spread, tuned.slope_norm)
    histories = stack.rows(segments, batch.census.first, batch.census.horizon + 1)
    found = []
    for segment in np.flatnonzero(np.isfinite(tolerance) & (stack.scales > 0).all(axis=1)):
        rows, k = slice(*histories[segment]), int(tuned.components[segment])
        changes = relevant_changes(
            stack.x[rows],
            stack.y[rows],
            tolerance[segment],
            k,
            monitor.distance,
            monitor.alpha,
            monitor.method,
        )
        for change in changes:
            periods = stack.period[rows][[change.index, change.earliest, change.latest]]
            found.append((segment, *periods, change.estimate, change.lower, change.upper, tolerance[segment]))
    table = np.array(found, float).reshape(-1, 8)
    return {
        "segment": table[:, 0].astype(np.int64),
        "periods": table[:, 1:4].astype(np.int64),
        "sizes": table[:, 4:],
    }
