"""Every change above the tolerance in each segment's whole history."""

import numpy as np

from flrcore.monitoring.change import relevant_changes
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.fitting import tolerances
from flrwatch.pipeline.segment.subject import subject_of
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.explanations import Changes
from flrwatch.pipeline.values.models import Models
from flrwatch.pipeline.values.watches import Watches


@cached()
def search_history(
    batch: Batch, before: Changes | None, curves: Kept[Curves], fitted: Kept[Models], watched: Kept[Watches]
) -> Changes:
    """Search each segment's whole history, and add the onsets of incidents that are too short or new for that."""
    monitor, smoothed, models = batch.monitor, curves.of(batch), fitted.of(batch)
    tolerance = tolerances(monitor, models.fits.sizes[batch.bases.edges[:-1]])
    found = []
    for segment in np.flatnonzero(np.isfinite(tolerance)).tolist():
        subject = subject_of(batch, smoothed, models.fits, segment)
        series, fit = subject.series, subject.fit
        if not series.scales.all():
            continue
        # The search fits straight lines, to which a bend or a season that the model knows would be a change.
        y = (
            series.y - subject.expect(slice(None), fit).expected
            if fit.model and monitor.reference.is_period
            else series.y
        )
        settings = fit.components, monitor.distance, monitor.alpha, monitor.method
        for change in relevant_changes(series.x, y, tolerance[segment], *settings):
            periods = series.periods[[change.index, change.earliest, change.latest]]
            found.append((segment, *periods, change.estimate, change.lower, change.upper, tolerance[segment]))
    table = np.array(found, float).reshape(-1, 8)
    searched = Changes(table[:, 0].astype(np.int64), table[:, 1:4].astype(np.int64), table[:, 4:])

    incidents = watched.of(batch).incidents
    same = (
        (incidents.segment[:, None] == searched.segment)
        & (incidents.dates[:, 1:2] <= searched.periods[:, 2])
        & (incidents.opened[:, None] >= searched.periods[:, 1])
    )
    onsets = Changes(
        incidents.segment, incidents.dates, np.column_stack([incidents.bounds, incidents.tolerance])
    )
    return Changes.join([searched, onsets[~same.any(axis=1)]])
