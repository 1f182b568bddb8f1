"""Spans of recent periods, each with a baseline just before it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.model.drivers import SATURDAY
from flrcore.monitoring.noise import SHARES, WEEK

# The days of the week that a span may hold: all, the working days, the weekend or one. Each has a place in SHARES.
_DAYS = np.arange(WEEK)
_GROUPS = np.vstack([_DAYS >= 0, _DAYS < SATURDAY, _DAYS >= SATURDAY, np.eye(WEEK, dtype=bool)])
_SUBSETS = np.minimum(np.arange(len(_GROUPS)), len(SHARES) - 1)


class Shapes:
    """The spans that are tried: for each a place in SHARES, a length, and the length of its baseline."""

    def __init__(self, tests: int, *lengths: list[int]) -> None:
        """A long span hardly differs from the one before it, so it gets only so many `tests` within its own length."""
        self.subset = np.repeat(np.arange(len(lengths)), list(map(len, lengths)))
        self.length = np.concatenate(lengths)
        self.baseline = np.clip(2 * self.length, np.round(4 * WEEK * SHARES[self.subset]), 364).astype(int)
        self.stride = np.maximum(self.length // tests, 1)


@dataclass(frozen=True)
class Spans:
    """Each span is `rows[start:stop]`, and its baseline `rows[first:start]`. Indexing selects spans."""

    rows: Ints
    shapes: Shapes
    shape: Ints
    first: Ints
    start: Ints
    stop: Ints

    @classmethod
    def ending_at(cls, ends: range, floor: int, shapes: Shapes, weekday: Ints | None = None) -> Self:
        """List the spans that end at these rows. Neither they nor their baselines begin before the row `floor`."""
        members = np.ones((1, ends.stop), bool) if weekday is None else _GROUPS[:, weekday[: ends.stop]]
        # The rows of each group of days are listed in turn, so that every span is a range of that list.
        group, rows = np.nonzero(members[:, floor:])
        stops = 1 + np.flatnonzero(rows >= ends.start - floor)
        origins = group.searchsorted(group[stops - 1])
        counts = (stops - origins)[:, None]
        due = (counts >= shapes.length) & (counts % shapes.stride == 0)
        end, shape = np.nonzero(due & (_SUBSETS[group[stops - 1], None] == shapes.subset))
        stop = stops[end]
        start = stop - shapes.length[shape]
        first = np.maximum(start - shapes.baseline[shape], origins[end])
        # A daily run needs few of the rows.
        size = len(rows) + 1
        covered = (np.bincount(first, minlength=size) - np.bincount(stop, minlength=size)).cumsum() > 0
        place = covered.cumsum() - covered
        return cls(floor + rows[covered[:-1]], shapes, shape, place[first], place[start], place[stop])

    def __len__(self) -> int:
        return len(self.shape)

    def __getitem__(self, chosen: Ints | Bools) -> Self:
        columns = self.shape, self.first, self.start, self.stop
        return type(self)(self.rows, self.shapes, *(column[chosen] for column in columns))

    @property
    def ends(self) -> Ints:
        return self.rows[self.stop - 1]

    @property
    def subset(self) -> Ints:
        return self.shapes.subset[self.shape]

    @property
    def counts(self) -> tuple[Ints, Ints]:
        """The lengths of the spans, and those of their baselines."""
        return self.stop - self.start, self.start - self.first


class Members:
    """The places within some ranges, laid end to end. `owner` says whose each is."""

    def __init__(self, starts: Ints, stops: Ints) -> None:
        self._counts = stops - starts
        self.owner = np.arange(len(starts)).repeat(self._counts)
        self.firsts = self._counts.cumsum() - self._counts
        self.places = np.arange(len(self.owner)) + (starts - self.firsts)[self.owner]

    def mean(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.firsts) / self._counts)

    def centred(self, values: Floats) -> Floats:
        return values - self.mean(values)[self.owner]

    def along(self, curves: Floats, probes: Floats) -> Floats:
        """Project the curves at these places on their owners' probes."""
        return np.asarray(np.vecdot(curves[self.places], probes[self.owner]))
