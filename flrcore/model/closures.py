"""Find the days on which most of a fleet was closed."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.drivers import SATURDAY, weekday_of

_FEWEST_SEGMENTS, _FEWEST_WORKING_DAYS = 3, 3
# A segment shows its closures if its weekends are this much lower than its working days.
_LEAST_CONTRAST = 0.1
_WEEKS_EACH_SIDE = 4


def shared_closures(days: Ints, activity: Floats) -> list[range]:
    """Return the runs of three or more working days on which most segments looked more like a weekend.

    `days` are rising days since 1970, and `activity` is a daily statistic, (segments, days) with NaN for gaps. Each
    day is compared with the medians of the nine weeks round it. Segments whose weekends are like their working days
    have no say.
    """
    if not len(days):
        return []
    monday = int(days[0] - weekday_of(days[0]))
    grid = np.full((len(activity), (days[-1] - monday) // 7 + 1, 7), np.nan)
    grid.reshape(len(grid), -1)[:, days - monday] = activity
    open_, shut = (_running_median(_median(part)) for part in np.split(grid, [SATURDAY], axis=2))
    votes = (open_ - shut > _LEAST_CONTRAST * np.abs(open_))[..., None] & ~np.isnan(grid[..., :SATURDAY])
    low = votes & (grid[..., :SATURDAY] < (open_ + shut)[..., None] / 2)
    voters = votes.sum(axis=0).ravel()
    closed = (low.sum(axis=0).ravel() > voters / 2) & (voters >= _FEWEST_SEGMENTS)
    working = (monday + np.arange(grid[0].size).reshape(-1, 7)[:, :SATURDAY]).ravel().tolist()
    runs = np.flatnonzero(np.diff(closed, prepend=False, append=False)).reshape(-1, 2)
    return [range(working[a], working[b - 1] + 1) for a, b in runs if b - a >= _FEWEST_WORKING_DAYS]


def _median(values: Floats) -> Floats:
    """Return the upper median along the last axis, ignoring NaN; NaN where there is no value."""
    middle = np.count_nonzero(~np.isnan(values), axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=-1), middle, axis=-1)[..., 0]


def _running_median(weeks: Floats) -> Floats:
    padded = np.pad(weeks, [(0, 0), (_WEEKS_EACH_SIDE, _WEEKS_EACH_SIDE)], constant_values=np.nan)
    return _median(np.lib.stride_tricks.sliding_window_view(padded, 2 * _WEEKS_EACH_SIDE + 1, axis=1))
