"""Readings put in the slots of a grid. Slots are numbered through all the periods."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import (
    ALIKE,
    BEFORE,
    SKIPPED,
    STEADY_GAPS,
    Intervals,
    Meaning,
    Trace,
    stamps_of,
    tally,
)

# Readings that are this many slots wide are slower than the grid.
WIDE = ALIKE


def one_in_each_slot(trace: Trace, meaning: Meaning, grid: Grid, periods: Ints) -> Floats | None:
    """Return the curves if each reading fills one slot exactly, or else None. This is far quicker than `Pieces`."""
    if (
        meaning.kind == "counter"
        or meaning.holds
        or grid.spot
        or not grid.cover
        or grid.step != grid.interval
    ):
        return None
    place = trace.position - (grid.left + grid.step * BEFORE[stamps_of(trace, meaning)])
    place /= grid.step
    nearest, counts = np.rint(place).clip(0, grid.points - 1), tally(trace.period, periods)
    place -= nearest
    if counts.sum() < len(trace) or max(place.max(), -place.min()) > 1e-6:
        return None
    slot = nearest.astype(np.int64) + (np.arange(len(periods)) * grid.points).repeat(counts)
    # Several skips in a row may be a slower rate.
    skips = np.flatnonzero(slot[1:] - slot[:-1] != 1)
    run = 1 if (meaning.kind, meaning.absent) == ("amount", "gap") else STEADY_GAPS - 1
    if (slot[skips] == slot[skips + 1]).any() or (skips[run:] - skips[:-run] == run).any():
        return None
    values = np.full((len(periods), grid.points), np.nan)
    values.reshape(-1)[slot] = trace.value
    return values


@dataclass(frozen=True)
class Pieces:
    """The parts of intervals that lie in one slot each."""

    shape: tuple[int, int]
    whose: Ints
    """The interval that each is a part of."""
    slot: Ints
    share: Floats
    """How much of its slot it covers."""
    level: Floats
    width: Floats
    """That of its whole interval, in slots."""

    @classmethod
    def of(cls, spans: Intervals, grid: Grid, periods: Ints, length: int | None, slack: Floats) -> Self:
        """Cut intervals at the edges of slots, and across periods if `length` is given.

        An interval that passes an edge by less than its `slack`, in slots, is not cut there.
        """
        start, width = (spans.start - grid.left) / grid.step, spans.width / grid.step
        margin, cycle = slack * np.minimum(width, 1), (length or 0) / grid.step
        low = start + margin
        high = np.maximum(low, start + width - margin - 1e-9)
        # The number of slots before each period. Looking it up is far quicker than searching.
        earlier = grid.points * periods.searchsorted(np.arange(periods[0], periods[-1] + 2))

        def slots_before(place: Floats, including: int) -> Ints:
            later = np.floor(place / cycle) if cycle else np.zeros(1)
            period = spans.period + (later.astype(np.int64) - periods[0])
            least, most = earlier.take(period, mode="clip"), earlier.take(period + 1, mode="clip")
            slots = least + (np.floor(place - later * cycle) + including)
            return np.asarray(slots.clip(least, most), np.int64)

        first, stop = slots_before(low, 0), slots_before(high, 1)
        whose = np.arange(len(start)).repeat(stop - first)
        slot = np.arange(len(whose)) + (stop - np.cumsum(stop - first))[whose]
        row, start, width = slot // grid.points, start[whose], width[whose]
        edge = slot - row * grid.points + (periods[row] - spans.period[whose]) * cycle
        outside = (low[whose] < edge) * (edge - start) + (high[whose] >= edge + 1) * (
            start + width - edge - 1
        )
        return cls((len(periods), grid.points), whose, slot, width - outside, spans.level[whose], width)

    def total(self, weights: Floats) -> Floats:
        """Return the sum of the pieces' weights in each slot."""
        sums = np.bincount(self.slot, weights, self.shape[0] * self.shape[1])
        return sums.astype(float, copy=False).reshape(self.shape)

    def means(self) -> tuple[Floats, Floats]:
        """Return each slot's mean of the known levels, and the share of the slot that they cover."""
        known = np.isfinite(self.level)
        share, base = self.share * known, np.full(self.shape, np.nan)
        base.reshape(-1)[self.slot[known]] = self.level[known]
        cover = self.total(share)
        if (self.slot[1:] > self.slot[:-1]).all():
            return base, cover
        # Averaging differences leaves a stuck sensor's value exactly as it was.
        differences = np.where(known, self.level - base.take(self.slot), 0)
        return base + self.total(share * differences) / np.where(cover > 0, cover, 1), cover

    def mean_width(self) -> Floats:
        """Return the mean width of each period's intervals, weighted by the time that they cover."""
        cover, widths = (self.total(weights).sum(axis=1) for weights in (self.share, self.share * self.width))
        return np.asarray(widths / np.where(cover > 0, cover, np.nan))

    def _blocks(self) -> tuple[Ints, Ints]:
        """Return the pieces of intervals wider than a slot, and a group number for each interval and period."""
        wide = np.flatnonzero((self.width > WIDE) & np.isfinite(self.level))
        whose, row = self.whose[wide], self.slot[wide] // self.shape[1]
        return wide, np.cumsum((np.diff(whose, prepend=-1) != 0) | (np.diff(row, prepend=-1) != 0)) - 1

    def coarsen(self, other: Floats) -> None:
        """Average another variable's slots over each of the wide intervals here."""
        wide, block = self._blocks()
        other.put(self.slot[wide], _block_means(block, other.take(self.slot[wide]), self.share[wide]))

    def detailed(self, usual: Floats) -> Self:
        """Give each wide interval the `usual` curve's detail and its neighbours' trend.

        Its mean stays as it was read. Flat steps would differ from the reference's curves wherever those climb.
        """
        wide, block = self._blocks()
        if not len(wide):
            return self
        share, (row, place) = self.share[wide], np.divmod(self.slot[wide], self.shape[1])
        expected, middle = _block_means(block, usual[place], share), _block_means(block, place * 1.0, share)
        first = np.flatnonzero(np.diff(block, prepend=-1))
        beyond, own = (self.level[wide] - expected)[first], np.arange(len(first))
        joined = (np.diff(row[first]) == 0) & (np.diff(middle[first]) < SKIPPED * self.width[wide][first][1:])
        before, after = own - np.r_[False, joined], own + np.r_[joined, False]
        run = middle[first][after] - middle[first][before]
        trend = np.divide(beyond[after] - beyond[before], run, out=np.zeros(len(first)), where=run > 0)
        detail, level = usual[place] - expected + trend[block] * (place - middle), self.level.copy()
        level[wide] += np.nan_to_num(detail) * (level[wide] != 0)
        return replace(self, level=level)


def _block_means(block: Ints, values: Floats, share: Floats) -> Floats:
    return (np.bincount(block, values * share) / np.bincount(block, share))[block]
