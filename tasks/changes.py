"""Every change above the tolerance in each segment's whole history."""

import numpy as np

from flrcore.monitoring.change import relevant_changes
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.estimates import tolerances
from flrwatch.pipeline.explanations import Changes
from flrwatch.pipeline.stack import Usable
from flrwatch.pipeline.steps import Kept, cached


@cached({"window", "components", "method", "distance", "tolerance", "alpha"})
def find_changes(batch: Batch, before: Changes | None, smoothed: Kept[Curves]) -> Changes:
    """Search each segment's whole history."""
    curves = Usable(batch, smoothed.of(batch))
    stack = curves.stack
    monitor, segments = batch.monitor, np.arange(len(batch.tuning))
    tuned = curves.tuned(segments)
    tolerance = tolerances(monitor, tuned.spread, tuned.slope_norm)
    histories = stack.rows(segments, batch.segments.first, batch.segments.last + 1)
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
    return Changes(table[:, 0].astype(np.int64), table[:, 1:4].astype(np.int64), table[:, 4:])
