"""Which periods each segment has readings in, and which windows follow from that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Ints
from flrwatch.pipeline.identity import range_sums
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_PERIODS, MAX_WINDOWS
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.history import cell_keys

FEWEST_TO_TUNE = 20
NO_PERIOD = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Cells:
    """Pairs of a segment's number and a period, in that order."""

    segment: Ints
    period: Ints

    def __len__(self) -> int:
        return len(self.segment)

    def __getitem__(self, rows: Ints | Bools) -> "Cells":
        return Cells(self.segment[rows], self.period[rows])

    @cached_property
    def _keys(self) -> Ints:
        return cell_keys(self.segment, self.period)

    def sorted(self) -> "Cells":
        return self[np.argsort(self._keys)]

    def ranges(self, segment: Ints, start: Ints | int, stop: Ints | int) -> Ints:
        """(m, 2): the half-open range of rows that hold each segment's periods from `start` up to `stop`."""
        return np.column_stack(
            [np.searchsorted(self._keys, cell_keys(segment, edge)) for edge in (start, stop)]
        )


@dataclass(frozen=True)
class Bases:
    """The stretches that are fitted: each segment's tuning stretch, and under a lag those that follow it."""

    segment: Ints
    fitted: Ints
    """(bases, 2): where each starts and stops."""
    served: Ints
    """The same of the periods that it says what to expect of."""

    @classmethod
    def of(cls, monitor: Monitor, tuning: Ints, last: Ints) -> "Bases":
        start, stop = tuning.T
        if lag := monitor.reference.lag:
            span = np.where(overlong(start, last), 0, last - lag - start).clip(0)
            starts = progressions(start, start + span, monitor.window)
            fitted = starts.period[:, None] + np.array([0, monitor.window])
            return cls(starts.segment, fitted, fitted + lag)
        begin = start if monitor.reference.known else stop
        return cls(np.arange(len(tuning)), tuning, np.column_stack([begin, np.maximum(last + 1, begin)]))

    @cached_property
    def edges(self) -> Ints:
        """Where each segment's bases start, and then their number."""
        return np.cumulative_sum(np.bincount(self.segment), include_initial=True)

    def serving(self, cells: Cells) -> Ints:
        """The base of each cell, or -1."""
        starts = Cells(self.segment, self.served[:, 0])
        base = starts.ranges(cells.segment, cells.period, cells.period + 1)[:, 1] - 1
        inside = (base >= 0) & (self.segment[base] == cells.segment) & (cells.period < self.served[base, 1])
        return np.where(inside, base, -1)


def runs(numbers: Ints) -> list[tuple[int, slice]]:
    """Each distinct value of a sorted array, and where it lies."""
    distinct, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
    return [(int(n), slice(s, s + c)) for n, s, c in zip(distinct, starts, counts, strict=True)]


def progressions(first: Ints, last: Ints, step: int = 1) -> Cells:
    """For each segment, every `step`-th period from `first` as far as `last`."""
    counts = ((last - first) // step + 1).clip(0)
    if counts.sum() > MAX_WINDOWS:
        raise SourceError(f"there would be over {MAX_WINDOWS:,} windows; raise `every`, or split the monitor")
    segment = np.repeat(np.arange(len(first)), counts)
    rank = np.arange(len(segment)) - np.repeat(np.cumsum(counts) - counts, counts)
    return Cells(segment, first[segment] + rank * step)


def overlong(first: Ints, last: Ints) -> Bools:
    """Segments that span too many periods to evaluate, as when one stamp is centuries out."""
    return last - first >= MAX_PERIODS


def window_ends(monitor: Monitor, tuning: Ints, first: Ints, last: Ints) -> Cells:
    """The last period of every window that is over and that its segment had begun by."""
    start = tuning[:, 1] if monitor.reference.is_period else first + (monitor.reference.lag or 0)
    end = start + monitor.window - 1
    end = end - (end - first).clip(max=0) // monitor.every * monitor.every
    return progressions(np.where(overlong(first, last), last, end), last, monitor.every)


def earliest_windows(monitor: Monitor, cells: Cells, complete: Bools, first: Ints, last: Ints) -> Ints:
    """(segments, 2): where each segment's earliest window with enough readings starts and stops."""
    starts = progressions(first, np.where(overlong(first, last), first, last), monitor.every)
    counts = range_sums(complete, cells.ranges(starts.segment, starts.period, starts.period + monitor.window))
    starts = starts[counts >= min(FEWEST_TO_TUNE, monitor.window // 2)]
    segments, earliest = np.unique(starts.segment, return_index=True)
    start = first.copy()
    start[segments] = starts.period[earliest]
    return np.column_stack([start, start + monitor.window])


def first_complete(cells: Cells, complete: Bools, anchor: Ints) -> Ints:
    """Each segment's first period from its anchor on that has every variable, or else the anchor."""
    later, found = cells[complete & (cells.period >= anchor[cells.segment])], anchor.copy()
    segments, earliest = np.unique(later.segment, return_index=True)
    found[segments] = later.period[earliest]
    return found
