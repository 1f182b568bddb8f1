"""Which curves can be used: enough readings and no long gap, and for X also not stuck and no outlier.

Y is never judged by its values. In a reference the fit finds the outliers, and later a flat or outlying Y is news.
"""

from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import quantile
from flrcore.curves.smoothing import LONG_EDGE_GAP
from flrcore.curves.streaks import Streaks

Each = float | Floats
"""One number for all the curves, or one for each."""

LONG_GAP = 1 / 4
# A curve is still, or stuck, if one value lasts for this share of it, and this many times as long as is usual.
STUCK_SHARE, STILL_TIMES, STUCK_TIMES = 0.75, 3, 8
# A reading is an outlier this many widths of the usual range beyond it, and as far from the rest of its curve.
OUTLIER_WIDTHS = 2
FEWEST_FOR_A_SHAPE = 6
# After this many outlying periods in a row, the next is no glitch, and is used.
OUTLIER_RUN = 2


class Flaw(IntEnum):
    """Why a period is left out. Where several apply, the highest is given."""

    NONE = 0
    STILL = 1
    """Stuck if the period before was still too. Coarse readings may stand still for one."""
    OUTLIER = 2
    STUCK = 3
    GAP = 4
    EDGE = 5
    SPARSE = 6
    ABSENT = 7
    REJECTED = 8
    RESIZED = 9
    RISING = 10
    UNTUNED = 11
    REPEATED = 12
    HALF_DAY = 13
    EXCLUDED = 14
    EMPTY = 15


def gap_flaws(values: Floats, usual: Each, coverage: float) -> Ints:
    """Return the flaw that its gaps give each curve, where a good one has `usual` readings."""
    (count, points), gaps = values.shape, Streaks.of(np.isnan(values))
    filled, spacing = points - np.bincount(gaps.curve, gaps.length, count), points / usual
    edge = gaps.longest(count, (gaps.first == 0) | (gaps.first + gaps.length == points))
    flaws = np.zeros(count, np.int64)
    flaws[gaps.longest(count) > np.maximum(LONG_GAP * points, 2 * spacing)] = Flaw.GAP
    flaws[edge > np.maximum(LONG_EDGE_GAP * points, spacing)] = Flaw.EDGE
    flaws[(filled < points) & (filled < np.maximum(coverage * usual, min(points, 2)))] = Flaw.SPARSE
    flaws[filled == 0] = Flaw.ABSENT
    return flaws


class Norms(NamedTuple):
    """What is usual for an X. NaN where that is not known, which no curve then offends against."""

    low: Each = np.nan
    """Nearly all curves keep between `low` and `high`."""
    high: Each = np.nan
    floor: Each = np.nan
    """`floor` and `ceiling` are values at which X rests, as sunlight does at night."""
    ceiling: Each = np.nan
    standstill: Each = np.nan
    """The share of a curve for which one value may usually last. It is long where readings are coarse."""

    @classmethod
    def learn(cls, values: Floats) -> Self:
        """Learn from curves that each have a reading."""
        ordered, filled = np.sort(values, axis=1), np.count_nonzero(~np.isnan(values), axis=1)
        lowest, highest = _extremes(ordered, filled, 0)
        lower, higher = _extremes(ordered, filled, np.ceil(filled / 24).astype(np.int64) * (filled > 2))
        # Neither an outlier in each of many curves, nor a few curves that are far out throughout, widens it.
        trim = min(max(0.05, 1 / len(values)), 0.5)
        low = min(quantile(lower, trim), quantile(lowest, 0.25))
        high = max(quantile(higher, 1 - trim), quantile(highest, 0.75))
        if is_intermittent(values):
            # The tail of rain is long, and nearly all of it lies beyond a quantile of the curves.
            high = max(high, 2 * quantile(highest, 1 - min(max(0.01, 2 / len(values)), 0.5)) - low)
        moving = lowest < highest
        floor, ceiling = (
            edge if np.count_nonzero(moving & (extremes == edge)) > max(1, moving.sum() / 10) else np.nan
            for edge, extremes in ((low, lowest), (high, highest))
        )
        has_shape = quantile(filled, 0.75) >= FEWEST_FOR_A_SHAPE
        return cls(low, high, floor, ceiling, quantile(_standstill(values), 0.75) if has_shape else np.nan)

    def flaws(self, values: Floats, in_reference: Bools, trust_range: bool) -> Ints:
        """Flag the curves that are still, stuck or outliers. After the reference, moving as a whole is no outlier."""
        lowest, highest = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        resting = (lowest == self.floor) | (highest == self.ceiling)
        # Few curves have enough slots without a change to be still, so only theirs are measured.
        changes = (np.abs(values[:, 1:] - values[:, :-1]) > 0).sum(axis=1)
        standstill = np.zeros(len(values))
        if len(rows := np.flatnonzero(~resting & (changes <= (1 - STUCK_SHARE) * values.shape[1]))):
            standstill[rows] = _standstill(values[rows])
        still, stuck = (
            standstill >= np.maximum(STUCK_SHARE, times * self.standstill)
            for times in (STILL_TIMES, STUCK_TIMES)
        )
        margin = OUTLIER_WIDTHS * (self.high - self.low)
        outlier = (
            ((highest > self.high + margin) | (lowest < self.low - margin)) & (margin > 0) & (not trust_range)
        )
        if len(rows := np.flatnonzero(outlier & ~in_reference)):
            filled = np.count_nonzero(~np.isnan(values[rows]), axis=1)
            low, high = _extremes(np.sort(values[rows], axis=1), filled, filled // FEWEST_FOR_A_SHAPE)
            reach = np.broadcast_to(margin, len(values))[rows] + OUTLIER_WIDTHS * (high - low)
            spiked = (highest[rows] > high + reach) | (lowest[rows] < low - reach)
            outlier[rows] = spiked | (filled < FEWEST_FOR_A_SHAPE)
        return np.select([stuck, outlier, still], [Flaw.STUCK, Flaw.OUTLIER, Flaw.STILL])


def is_intermittent(values: Floats) -> bool:
    """Say whether over two thirds of the readings are at their lowest value, as those of rain are."""
    lowest = np.fmin.reduce(values, axis=None)
    return bool(np.count_nonzero(values == lowest) > 2 * np.count_nonzero(values > lowest))


def _extremes(ordered: Floats, filled: Ints, skipped: Ints | int) -> tuple[Floats, Floats]:
    each = np.arange(len(ordered))
    return ordered[each, skipped], ordered[each, filled - 1 - skipped]


def _standstill(values: Floats) -> Floats:
    """Return the longest share of each curve for which the value stays the same. A gap does not end that."""
    gaps = Streaks.of(np.isnan(values))
    if len(gaps.slots):
        before = values[gaps.curve, (gaps.first - 1).clip(0)]
        values = values.copy()
        values.put(gaps.slots, before.repeat(gaps.length))
    same = Streaks.of(values[:, 1:] == values[:, :-1])
    return np.asarray((1 + same.longest(len(values))) / values.shape[1])
