"""What a reading stands for: a level over an interval of time.

A mean is its own level. An amount, or a counter's step, is a level once it is divided by its interval.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flrcore.arrays import Bools, Floats, Ints

Kind = Literal["mean", "amount", "counter"]
Absent = Literal["gap", "zero", "previous"]
Stamps = Literal["start", "end", "instant"]

BEFORE: dict[Stamps, float] = {"start": 0, "instant": 0.5, "end": 1}
"""The share of its interval that lies before a stamp."""
# Two gaps this close in ratio are the same interval, with jitter.
ALIKE = 1.25
# The jitter that is forgiven in an exact time, or in the mean of several gaps, as a share of the interval.
JITTER = 0.1
HOUR = 3600
# So many like gaps in a row are a rate. Fewer may be skipped readings.
STEADY_GAPS = 5
# A gap of this many intervals has skipped a reading, or several.
SKIPPED = 1.5


@dataclass(frozen=True)
class Meaning:
    """How to take one variable's readings. Where `kind` or `stamps` is None, nobody has said."""

    kind: Kind | None = None
    absent: Absent = "gap"
    stamps: Stamps | None = None
    logger: int = 0
    """The same for variables that are written together, so that a row of one shows that the other is alive."""

    @property
    def spills(self) -> bool:
        """Whether a reading says something of other periods than its own."""
        return self.kind == "counter" or self.absent != "gap"

    @property
    def holds(self) -> bool:
        """Whether a level lasts until the next reading."""
        return self.absent == "previous" and self.kind != "counter"


@dataclass(frozen=True)
class Trace:
    """One variable's readings in one segment, in the order of time. A bad reading is infinite."""

    period: Ints
    position: Floats
    value: Floats

    @classmethod
    def of(cls, period: Ints, position: Floats, value: Floats) -> "Trace":
        """Build a trace from rows in any order, with NaN where there is no reading."""
        trace = cls(period, position, value)
        trace = trace[~absent] if (absent := np.isnan(value)).any() else trace
        period, position = trace.period, trace.position
        if np.all(
            (period[1:] > period[:-1]) | ((period[1:] == period[:-1]) & (position[1:] > position[:-1]))
        ):
            return trace
        # One key sorts twenty times quicker than three, which are left to settle its ties.
        key = period - period[0] + (position - position[0]) / (2 * np.ptp(position) + 1)
        order = np.argsort(key, kind="stable")
        same = np.diff(key[order]) == 0
        tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        ties = trace[order[tied]]
        order[tied] = order[tied][np.lexsort((ties.value, ties.position, ties.period))]
        return trace[order]

    def __getitem__(self, rows: Bools | Ints | slice) -> "Trace":
        return Trace(self.period[rows], self.position[rows], self.value[rows])

    def __len__(self) -> int:
        return len(self.value)

    def finite(self) -> "Trace":
        return self if (good := np.isfinite(self.value)).all() else self[good]

    def within(self, periods: Ints) -> "Trace":
        """Return the readings of these sorted periods."""
        if not len(periods):
            return self[:0]
        trace = self[slice(*self.period.searchsorted([periods[0], periods[-1] + 1]))]
        return trace if periods[-1] - periods[0] < len(periods) else trace[np.isin(trace.period, periods)]

    def times(self, length: int) -> Floats:
        return self.period * length + self.position

    def gaps(self, length: int | None) -> Floats:
        """Return the time from each reading to the next. With no `length`, it is NaN between two periods."""
        periods, gaps = np.diff(self.period), np.diff(self.position)
        return gaps + periods * length if length else np.where(periods == 0, gaps, np.nan)

    def repeats(self) -> Bools:
        """Return a mask of the readings that have the time of the one before."""
        same = np.zeros(len(self), bool)
        same[1:] = (self.position[1:] == self.position[:-1]) & (self.period[1:] == self.period[:-1])
        return same


@dataclass(frozen=True)
class Intervals:
    """Levels over intervals, each from `start` within `period` and perhaps into others. Unknown levels are NaN."""

    period: Ints
    start: Floats
    width: Floats
    level: Floats


def tally(period: Ints, periods: Ints) -> Ints:
    """Count how often each of `periods` occurs in the sorted `period`."""
    return period.searchsorted(periods, "right") - period.searchsorted(periods)


def alike(one: Floats | float, other: Floats | float) -> Bools:
    return np.asarray((one < ALIKE * other) & (other < ALIKE * one))


def stamps_of(trace: Trace, meaning: Meaning) -> Stamps:
    """Return what the stamps mark. Unless that is stated, stamps that lie a microsecond short mark ends."""
    if meaning.stamps is not None:
        return meaning.stamps
    short = np.rint(trace.position[:: len(trace) // 16 + 1] * 1e6) % 1000 == 999
    return "end" if 2 * np.count_nonzero(short) > len(short) else "start"


def averaged(trace: Trace) -> Trace:
    """Return the trace with one reading at each time, which is the mean of the distinct readings there."""
    repeats = trace.repeats()
    distinct = ~repeats | np.r_[True, trace.value[1:] != trace.value[:-1]]
    starts = np.flatnonzero(~repeats[distinct])
    values = trace.value[distinct]
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    return Trace(trace.period[~repeats], trace.position[~repeats], means)


def spacing(gaps: Floats, usual: float) -> Floats:
    """Return, for each gap, the interval at which readings were then due. Nothing is carried past a NaN.

    It is that of the last steady run of gaps, else that of the next, else the usual one.
    """
    starts = np.flatnonzero(np.r_[True, ~alike(gaps[1:], gaps[:-1])][: len(gaps)])
    sizes = np.diff(starts, append=len(gaps))
    means = np.add.reduceat(gaps, starts) / sizes
    known = np.where(sizes >= STEADY_GAPS, np.where(np.abs(means / usual - 1) < JITTER, usual, means), np.nan)
    curve, runs = np.cumsum(np.isnan(means)) - np.isnan(means), np.arange(len(starts))
    before = np.maximum.accumulate(np.where(np.isnan(known), 0, runs))
    after = np.minimum.accumulate(np.where(np.isnan(known), len(runs) - 1, runs)[::-1])[::-1]
    due = np.full(len(runs), usual, float)
    for nearest in (after, before):
        due = np.where((curve[nearest] == curve) & ~np.isnan(known[nearest]), known[nearest], due)
    return np.repeat(due, sizes)


def of_readings(trace: Trace, meaning: Meaning, usual: float) -> Intervals:
    """Return the intervals of means, or of amounts per `usual` interval. Each period is taken by itself."""
    stamps = stamps_of(trace, meaning)
    order = slice(None, None, -1 if stamps == "end" else 1)
    gaps = np.append(trace.gaps(None)[order], np.nan)[: len(trace)]
    width, level = spacing(gaps, usual), trace.value
    if meaning.kind == "amount":
        last = np.isnan(gaps)
        gaps[last] = np.roll(gaps, 1)[last]
        width = np.where(gaps < width / 2, gaps, width)
        level = level * (usual / width[order])
        if meaning.absent == "gap":
            # After two long gaps in a row, the rate may have fallen: the amount's interval is unknown.
            long = (gaps > SKIPPED * width) & ~last
            twice = long[1:] & long[:-1]
            level[(np.r_[twice, False] | np.r_[False, twice])[: len(trace)][order]] = np.nan
    return Intervals(trace.period, trace.position - BEFORE[stamps] * width[order], width[order], level)
