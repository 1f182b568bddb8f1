"""Whether a reference period changes within itself."""

import numpy as np

from flrcore.model.folds import BLOCKS
from flrcore.model.model import Episode, Model
from flrcore.monitoring.change import relevant_changes
from flrwatch.pipeline.rows import NO_PERIOD
from flrwatch.tasks.fit import tolerances
from flrwatch.tasks.segments import SegmentData


def lasting_change(data: SegmentData) -> int:
    """Return the first period after a change by more than the tolerance, or NO_PERIOD."""
    monitor, model = data.monitor, data.fit.model
    tolerance = float(tolerances(monitor, data.fit.sizes))
    if not (model and monitor.reference.is_period) or np.isnan(tolerance):
        return NO_PERIOD
    if monitor.distance == "total" and (changes := _changes_of_level(model, tolerance)):
        return changes[0]
    # A change of slope leaves no step in the level.
    _, series, seen = data.models.expectation_from(0)
    rows = series.periods.searchsorted(model.periods)
    settings = data.fit.components, monitor.distance, monitor.alpha, monitor.method
    found = relevant_changes(series.x[rows], series.y[rows] - seen.expected[rows], tolerance, *settings)
    return int(model.periods[found[-1].index]) if found else NO_PERIOD


def _changes_of_level(model: Model, tolerance: float) -> list[int]:
    """Return where the model's steps begin, the last first, and then the intervals that it kept and that matter."""
    kept = [each.periods for each in model.episodes if not each.left_out and _matters(each, model, tolerance)]
    edges = [periods.stop if periods.start == model.periods[0] else periods.start for periods in kept]
    return [step.period for step in model.steps[::-1] if step.size > tolerance] + edges


def _matters(episode: Episode, model: Model, tolerance: float) -> bool:
    """Say whether an episode is beyond the tolerance, and lasts to the end or moves the mean by a third of it."""
    share = len(episode.periods) / (np.ptp(model.periods) + 1)
    lasts = episode.periods[-1] == model.periods[-1] and share > 1 / BLOCKS
    return episode.size > tolerance and bool(lasts or share * episode.size > tolerance / 3)
