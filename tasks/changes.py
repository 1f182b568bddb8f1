"""Every change above the tolerance in each segment's whole history."""

import numpy as np

from flrcore.monitoring.change import relevant_changes
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.explanations import Changes
from flrwatch.pipeline.fitting import tolerances
from flrwatch.pipeline.models import Models
from flrwatch.pipeline.series import series_of
from flrwatch.pipeline.steps import Kept, cached


@cached({"distance", "tolerance", "alpha"})
def find_changes(batch: Batch, before: Changes | None, curves: Kept[Curves], models: Kept[Models]) -> Changes:
    """Search each segment's whole history."""
    monitor, smoothed, fits = batch.monitor, curves.of(batch), models.of(batch).fits
    tuned = batch.bases.edges[:-1]
    tolerance = tolerances(monitor, fits.sizes[tuned])
    found = []
    for segment in np.flatnonzero(np.isfinite(tolerance)).tolist():
        series, k = series_of(batch, smoothed, segment), int(fits.components[tuned[segment]])
        if not series.scales.all():
            continue
        changes = relevant_changes(
            series.x,
            series.y,
            tolerance[segment],
            k,
            monitor.distance,
            monitor.alpha,
            monitor.method,
        )
        for change in changes:
            periods = series.periods[[change.index, change.earliest, change.latest]]
            found.append((segment, *periods, change.estimate, change.lower, change.upper, tolerance[segment]))
    table = np.array(found, float).reshape(-1, 8)
    return Changes(table[:, 0].astype(np.int64), table[:, 1:4].astype(np.int64), table[:, 4:])
