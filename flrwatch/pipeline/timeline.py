"""Which periods each segment has readings in, and which windows follow from that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Ints
from flrwatch.pipeline.identity import range_sums
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_PERIODS, MAX_WINDOWS
from flrwatch.schemas.monitor import Monitor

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
        return (self.segment << 40) + self.period

    def ranges(self, segment: Ints, start: Ints, stop: Ints) -> Ints:
        """(m, 2): the half-open range of rows that hold each segment's periods from `start` up to `stop`."""
        return np.column_stack(
            [np.searchsorted(self._keys, (segment << 40) + edge) for edge in (start, stop)]
        )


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
