"""Which curves can be trusted: enough readings, no long gap, not stuck, nothing wild."""

from enum import IntEnum

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.gridding import Profiles, quantile
from flrcore.curves.smoothing import LONG_EDGE_GAP

LONG_GAP = 1 / 4
STUCK_SHARE = 0.75
# A reading is wild this many widths of the usual range beyond it, and as far from the rest of its curve.
WILD_WIDTHS = 2
FEWEST_FOR_A_SHAPE = 6


class Flaw(IntEnum):
    """Why a period is left out. Where several apply, the highest is given."""

    NONE = 0
    WILD = 1
    STUCK = 2
    GAP = 3
    EDGE = 4
    SPARSE = 5
    ABSENT = 6
    UNTUNED = 7
    EXCLUDED = 8
    EMPTY = 9


class Shapes:
    """Summaries of curves with the same number of slots."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self.seen: Bools = ~np.isnan(values)
        self.filled: Ints = np.count_nonzero(self.seen, axis=1)
        self.lowest: Floats = np.fmin.reduce(values, axis=1)
        self.highest: Floats = np.fmax.reduce(values, axis=1)
        same = np.count_nonzero(values[:, 1:] == values[:, :-1], axis=1)
        self.repeats: Floats = np.where(self.lowest == self.highest, 1, same / (self.filled - 1).clip(1))

    def norms(self, rows: Ints) -> tuple[float, ...]:
        """`usual`, `low`, `high`, `floor`, `ceiling` and `repeats` of the curves in these rows."""
        rows = rows[self.filled[rows] > 0]
        if not len(rows):
            return (np.nan,) * 6
        lowest, highest = self.lowest[rows], self.highest[rows]
        trim = min(max(0.05, 1 / len(rows)), 0.5)
        low, high = quantile(lowest, trim), quantile(highest, 1 - trim)
        moving = lowest < highest
        floor, ceiling = (
            edge if np.count_nonzero(moving & (extremes == edge)) > max(1, moving.sum() / 10) else np.nan
            for edge, extremes in ((low, lowest), (high, highest))
        )
        return quantile(self.filled[rows], 0.75), low, high, floor, ceiling, quantile(self.repeats[rows], 0.5)

    def flaws(self, profile: Profiles, coverage: float, tuning: Bools, trust_range: bool) -> Ints:
        """The flaw of each curve, given the profile of each."""
        points, usual = self.values.shape[1], profile["usual"]
        spacing = points / usual
        edge = np.maximum(self.seen.argmax(1), self.seen[:, ::-1].argmax(1))
        resting = (self.lowest == profile["floor"]) | (self.highest == profile["ceiling"])
        can_stick = (usual >= FEWEST_FOR_A_SHAPE) & (profile["repeats"] < STUCK_SHARE) & ~resting
        found = {
            Flaw.ABSENT: self.filled == 0,
            Flaw.SPARSE: (self.filled < coverage * usual) | (self.filled < min(points, 2)),
            Flaw.EDGE: edge > np.maximum(LONG_EDGE_GAP * points, spacing),
            Flaw.GAP: self._has_gap(np.maximum(LONG_GAP * points, 2 * spacing)),
            Flaw.STUCK: can_stick & (self.repeats >= np.maximum(STUCK_SHARE, (1 + profile["repeats"]) / 2)),
            Flaw.WILD: self._wild(profile, tuning) & (not trust_range),
        }
        return np.select(list(found.values()), list(found))

    def _has_gap(self, longest: Floats) -> Bools:
        slots = np.arange(self.values.shape[1])
        found: Bools = len(slots) - self.filled > longest
        since = slots - np.maximum.accumulate(np.where(self.seen[found], slots, -1), axis=1)
        found[found] = since.max(axis=1) > longest[found]
        return found

    def _wild(self, profile: Profiles, tuning: Bools) -> Bools:
        """A curve that moved as a whole is a change to report, unless it lies in the reference."""
        margin = WILD_WIDTHS * (profile["high"] - profile["low"])
        wild: Bools = (self.highest > profile["high"] + margin) | (self.lowest < profile["low"] - margin)
        wild &= margin > 0
        rows = np.flatnonzero(wild & ~tuning & (self.filled >= FEWEST_FOR_A_SHAPE))
        ordered, trim = np.sort(self.values[rows], axis=1), self.filled[rows] // FEWEST_FOR_A_SHAPE
        each = np.arange(len(rows))
        low, high = ordered[each, trim], ordered[each, self.filled[rows] - 1 - trim]
        reach = margin[rows] + WILD_WIDTHS * (high - low)
        wild[rows] = (self.highest[rows] > high + reach) | (self.lowest[rows] < low - reach)
        return wild
