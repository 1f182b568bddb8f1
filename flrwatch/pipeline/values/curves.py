"""The value of `smooth`: a batch's curves, and why some are left out."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.habits import Habits
from flrcore.curves.screening import WILD_RUN, Flaw
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows, range_sums
from flrwatch.pipeline.rows import Value, stamps
from flrwatch.pipeline.timeline import NO_PERIOD, Cells, overlong, progressions
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.store.arrays import Ids, Ragged, Words
from flrwatch.store.tables import Columns

SPIKES = "wild readings scattered through the reference, taken for gaps"
COUNTED = ("duplicate times, averaged", "readings outside the curve's usual span", SPIKES)
PROFILE = np.dtype([*Grid.__annotations__.items(), ("doubt", int)])
"""A grid, and the flaw of a variable whose readings seem to be of a kind that is not stated."""
Profiles = NDArray[Any]


@dataclass(frozen=True, eq=False)
class Smoothed(Rows):
    """One row per cell."""

    x: Floats
    """The coordinates of each X, side by side."""
    y: Ragged
    x_as_read: Ragged
    """X on the slots of Y, under `reference: identity`."""
    flaw: Ints
    culprit: Ints
    """The variable that has the flaw."""
    x_flaw: Ints
    y_flaw: Ints
    counts: Ints
    """(cells, COUNTED)."""

    def y_of(self, start: int, stop: int) -> Floats:
        """For a range of one segment's rows."""
        return _matrix(self.y, start, stop)

    def x_as_read_of(self, start: int, stop: int) -> Floats:
        return _matrix(self.x_as_read, start, stop)


def _matrix(rows: Ragged, start: int, stop: int) -> Floats:
    width = rows.lengths[start] if start < stop else 0
    return rows.values[rows.edges[start] : rows.edges[stop]].reshape(stop - start, width)


@dataclass(frozen=True, eq=False)
class Curves(Value):
    cells: Smoothed
    segment_id: Ids
    grids: Profiles
    """(segments, variables)."""
    habits: Ragged
    """One row for each of the `grids`."""

    def habits_of(self, segment: int | Ints) -> list[Habits]:
        """Of a segment, or with a row for each of several that have the same grids."""
        habits, count = self.habits, self.grids.shape[1]
        rows = (np.asarray(segment) * count + n for n in range(count))
        return [
            Habits.unpack(habits.values[habits.edges[row][..., None] + np.arange(habits.lengths[row].max())])
            for row in rows
        ]

    def usable(self, batch: Batch, start: int, stop: int) -> Bools:
        """For the cells in these rows: those with no flaw, the first of a still X, and a wild X that lasts."""
        flaw = self.cells.flaw[start:stop]
        usable: Bools = flaw == Flaw.NONE
        still, wild = flaw == Flaw.STILL, flaw == Flaw.WILD
        if still.any() or wild.any():
            cells = batch.cells[np.arange(start, stop)]

            def before(marked: Bools, periods: int) -> Ids:
                return range_sums(marked, cells.ranges(cells.segment, cells.period - periods, cells.period))

            usable |= still & (before(still, 1) == 0)
            usable |= (
                wild & (before(wild, WILD_RUN) == WILD_RUN) & (cells.period >= batch.tuning[cells.segment, 1])
            )
        return usable

    def commonest_flaw(self, batch: Batch, segment: Ints, start: Ints, stop: Ints) -> tuple[Ints, Ints, Ints]:
        """For each stretch: the flaw that left most periods out, the variable to blame, and how many."""
        rows = batch.cells.ranges(segment, start, stop)
        flaw, culprit = np.full(len(rows), Flaw.EMPTY), np.zeros(len(rows), np.int64)
        most = stop - start - np.diff(rows)[:, 0]
        codes = self.cells.flaw << 8 | self.cells.culprit
        for code in np.unique(codes[codes >> 8 > 0]) if len(rows) else ():
            count = range_sums(codes == code, rows).astype(np.int64)
            flaw[count > most], culprit[count > most] = divmod(code, 256)
            most = np.maximum(most, count)
        return flaw, culprit, most

    def left_out(self, batch: Batch) -> tuple[Cells, Words]:
        """Each period left out since its segment began, with the reason."""
        cells, first, last = batch.cells, batch.segments.first, batch.segments.last
        stray = overlong(first, last)
        # Where a segment has as many cells as periods, only flawed ones need be looked at.
        holed = ~stray & (np.bincount(cells.segment) <= last - first)
        every = progressions(first, np.where(holed, last, first - 1))
        empty = every[np.diff(cells.ranges(every.segment, every.period, every.period + 1))[:, 0] == 0]
        rows = np.flatnonzero(~self.usable(batch, 0, len(cells)) & ~stray[cells.segment])
        flawed = cells[rows]
        flaw = np.r_[self.cells.flaw[rows], np.where(batch.left_out(empty.period), Flaw.EXCLUDED, Flaw.EMPTY)]
        culprit = np.r_[self.cells.culprit[rows], np.zeros(len(empty), int)]
        codes, which = np.unique(flaw << 8 | culprit, return_inverse=True)
        reasons = np.array([describe_flaw(batch.monitor, *divmod(int(code), 256)) for code in codes], object)
        return Cells(np.r_[flawed.segment, empty.segment], np.r_[flawed.period, empty.period]), reasons[which]

    def quality(self, batch: Batch) -> Counter[str]:
        return Counter(dict(zip(COUNTED, self.cells.counts.sum(axis=0).tolist(), strict=True)))

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, count, flaw = batch.monitor, len(batch.tuning), self.cells.flaw
        usable = self.usable(batch, 0, len(flaw))
        # A segment that began after its reference cannot be judged, but its readings are not stale.
        arriving = usable | (flaw == Flaw.WILD) | ((flaw == Flaw.UNTUNED) & batch.complete)

        def last(cells: Cells) -> NDArray[np.datetime64]:
            periods = np.full(count, NO_PERIOD)
            np.maximum.at(periods, cells.segment, cells.period)
            return stamps(monitor, periods)

        return {
            "segments": {
                "last_curve": last(batch.cells[arriving]),
                "last_window_end": last(batch.windows),
                "usable_curves": np.bincount(batch.cells.segment[usable], minlength=count),
            },
        }
