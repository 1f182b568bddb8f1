"""Whether a reference period changes within itself."""

import numpy as np

from flrcore.inference.measure import Fitted, measure
from flrcore.model.faults import largest_split
from flrcore.model.fit import Episode, Model
from flrcore.model.folds import BLOCKS
from flrcore.monitoring.splits import best_splits
from flrwatch.pipeline.rows import NO_PERIOD
from flrwatch.tasks.fit import tolerances
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.test import verdicts

CURVES_PER_PLACE = 30


def _matters(episode: Episode, model: Model, tolerance: float) -> bool:
    """Whether it is beyond the tolerance, and either lasts to the end or moves the level by much of one."""
    share = len(episode.periods) / (np.ptp(model.periods) + 1)
    lasts = episode.periods[-1] == model.periods[-1] and share > 1 / BLOCKS
    return episode.size > tolerance and bool(lasts or share * episode.size > tolerance / 3)


def lasting_change(data: SegmentData) -> int:
    """Return the first period after a change by more than the tolerance, or NO_PERIOD."""
    monitor, series, fit, model = data.monitor, data.series, data.fit, data.fit.model
    if model is None or not monitor.reference.is_period:
        return NO_PERIOD
    tolerance, rows = tolerances(monitor, fit.sizes[None]), series.periods.searchsorted(model.periods)
    if steps := [
        step.period for step in model.steps if step.size > tolerance[0] and monitor.distance == "total"
    ]:
        return steps[-1]
    for episode in model.episodes:
        if not episode.left_out and monitor.distance == "total" and _matters(episode, model, tolerance[0]):
            return (
                episode.periods.stop if episode.periods.start == model.periods[0] else episode.periods.start
            )
    # A change of slope leaves no step in the level.
    reference = series[rows]
    x, residuals = reference.x, reference.y - data.models.predictions.expected[rows]
    if monitor.distance != "slope" and largest_split(model.scores(x), residuals) < tolerance[0]:
        return NO_PERIOD
    count, k = len(reference), np.array([fit.components])
    (cut,) = best_splits(x, residuals, np.array([[0, count]]), k, monitor.distance).index
    if cut < 0:
        return NO_PERIOD
    across = measure(
        x, residuals, np.array([[cut, count]]), k, Fitted(np.array([[0, cut]])), monitor.method, False
    )
    # The cut was the best of many places, so its test is held to a stricter level.
    level = monitor.alpha * min(CURVES_PER_PLACE / count, 1)
    return (
        int(reference.periods[cut])
        if verdicts(monitor, across.values, tolerance).p_deviation[0] < level
        else NO_PERIOD
    )
