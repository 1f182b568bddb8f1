"""Intervals cut into the slots of a grid."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import ALIKE, SKIPPED, Intervals

# Readings that are this many slots wide are slower than the grid.
WIDE = ALIKE


def _cut(start: Floats, width: Floats, slack: Floats | float) -> tuple[Ints, Ints, Floats]:
    """Cut intervals at whole numbers not within `slack` of an end. Return each piece's interval, floor and width."""
    first = np.floor(start + slack).astype(np.int64)
    counts = np.maximum(np.ceil(start + width - slack - 1e-9).astype(np.int64) - first, 1)
    if counts.max(initial=1) == 1:
        return np.arange(len(start)), first, width
    whose = np.repeat(np.arange(len(start)), counts)
    ends = np.cumsum(counts)
    floor = np.arange(len(whose)) + (first - ends + counts)[whose]
    low, high = floor.astype(float), floor + 1.0
    low[ends - counts], high[ends - 1] = start, start + width
    return whose, floor, high - low


@dataclass(frozen=True)
class Pieces:
    """The parts of intervals that lie in one slot each. Slots are numbered through all the periods."""

    shape: tuple[int, int]
    whose: Ints
    """The interval that each is a part of."""
    slot: Ints
    share: Floats
    """How much of its slot it covers."""
    level: Floats
    width: Floats
    """Of its whole interval, in slots."""

    @classmethod
    def of(
        cls, intervals: Intervals, grid: Grid, periods: Ints, length: int | None, slack: Floats
    ) -> "Pieces":
        """Cut intervals into slots, across periods if `length` is given. Ends within `slack` of an edge move to it."""
        whose, period, start = np.arange(len(intervals.start)), intervals.period, intervals.start - grid.left
        width = intervals.width / grid.step
        reach, margin = width, slack * np.minimum(width, 1)
        if length:
            slots = length / grid.step
            whose, later, reach = _cut(start / length, width / slots, margin / slots)
            continued = np.r_[False, whose[1:] == whose[:-1]][: len(whose)]
            period, start = period[whose] + later, np.where(continued, 0, start[whose] - later * length)
            reach, margin = reach * slots, margin[whose]
        part, slot, share = _cut(start / grid.step, reach, margin)
        row = rows_of(period, periods)[part]
        kept = np.flatnonzero((row >= 0) & (slot >= 0) & (slot < grid.points))
        whose, shape = whose[part[kept]], (len(periods), grid.points)
        return cls(
            shape, whose, (row * grid.points + slot)[kept], share[kept], intervals.level[whose], width[whose]
        )

    def total(self, weights: Floats) -> Floats:
        """Return the sum of the pieces' weights in each slot."""
        return (
            np.bincount(self.slot, weights, self.shape[0] * self.shape[1]).astype(float).reshape(self.shape)
        )

    def means(self, level: Floats) -> tuple[Floats, Floats]:
        """Return each slot's mean of the known levels, and the share of the slot that they cover."""
        known = np.isfinite(level)
        share, base = np.where(known, self.share, 0), np.full(self.shape, np.nan)
        base.reshape(-1)[self.slot[known]] = level[known]
        cover = self.total(share)
        if (self.slot[1:] > self.slot[:-1]).all():
            return base, cover
        # Averaging differences leaves a stuck sensor's value exactly as it was.
        differences = np.where(known, level - base.take(self.slot), 0)
        return base + self.total(share * differences) / np.where(cover > 0, cover, 1), cover

    def _blocks(self) -> tuple[Ints, Ints]:
        """Return the pieces of intervals wider than a slot, and a group number for each interval and period."""
        wide = np.flatnonzero((self.width > WIDE) & np.isfinite(self.level))
        changes = np.diff(self.whose[wide], prepend=-1) | np.diff(
            self.slot[wide] // self.shape[1], prepend=-1
        )
        return wide, np.cumsum(changes != 0) - 1

    def coarsen(self, other: Floats) -> None:
        """Average another variable's slots over each of the wide intervals here."""
        wide, block = self._blocks()
        values = other.take(self.slot[wide])
        other.flat[self.slot[wide]] = _block_means(block, values, self.share[wide])

    def detailed(self, usual: Floats) -> Floats:
        """Return the levels, with each wide interval given the `usual` curve's detail and its neighbours' trend.

        Its mean stays as it was read. Flat steps would differ from the reference's curves wherever those climb.
        """
        wide, block = self._blocks()
        if not len(wide):
            return self.level
        share, (row, place) = self.share[wide], np.divmod(self.slot[wide], self.shape[1])
        expected, middle = (
            _block_means(block, values, share) for values in (usual[place], place.astype(float))
        )
        first = np.flatnonzero(np.diff(block, prepend=-1))
        beyond, own = (self.level[wide] - expected)[first], np.arange(len(first))
        joined = (np.diff(row[first]) == 0) & (np.diff(middle[first]) < SKIPPED * self.width[wide][first][1:])
        before, after = own - np.r_[False, joined], own + np.r_[joined, False]
        run = middle[first][after] - middle[first][before]
        trend = np.divide(beyond[after] - beyond[before], run, out=np.zeros(len(first)), where=run > 0)
        level = self.level.copy()
        level[wide] += np.nan_to_num(usual[place] - expected + trend[block] * (place - middle)) * (
            level[wide] != 0
        )
        return level


def _block_means(block: Ints, values: Floats, share: Floats) -> Floats:
    return (np.bincount(block, values * share) / np.bincount(block, share))[block]


def rows_of(period: Ints, periods: Ints) -> Ints:
    """Return the index of each `period` among the sorted `periods`, or -1."""
    if not len(periods):
        return np.full(len(period), -1)
    first, last = periods[0], periods[-1]
    if (
        last - first < len(periods)
        and first <= period.min(initial=first)
        and period.max(initial=last) <= last
    ):
        return np.asarray(period - first)
    changes = np.flatnonzero(np.diff(period, prepend=period[:1] - 1))
    rows = np.searchsorted(periods, period[changes]).clip(max=len(periods) - 1)
    return np.repeat(
        np.where(periods[rows] == period[changes], rows, -1), np.diff(changes, append=len(period))
    )
