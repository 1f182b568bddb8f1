"""What a reading stands for: a level over an interval of time.

A mean is its own level. An amount, or a counter's step, is a level once it is divided by its interval.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.smoothing import LONG_EDGE_GAP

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
SKIPPED, LONG_GAP = 1.5, 4
# A counter's step is a jump at this many times its usual fastest, or at the root of that next to a fall.
JUMP = 100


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


@dataclass(frozen=True)
class Trace:
    """One variable's readings in one segment, in the order of time. A bad reading is infinite."""

    period: Ints
    position: Floats
    value: Floats

    @classmethod
    def of(cls, period: Ints, position: Floats, value: Floats) -> "Trace":
        """From rows in any order, with NaN where there is no reading."""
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

    def times(self, length: int) -> Floats:
        return self.period * length + self.position

    def gaps(self, length: int | None) -> Floats:
        """The time from each reading to the next. With no `length`, it is NaN between two periods."""
        periods, gaps = np.diff(self.period), np.diff(self.position)
        return gaps + periods * length if length else np.where(periods == 0, gaps, np.nan)

    def repeats(self) -> Bools:
        """Which readings have the time of the one before."""
        same = np.zeros(len(self), bool)
        same[1:] = (self.position[1:] == self.position[:-1]) & (self.period[1:] == self.period[:-1])
        return same


@dataclass(frozen=True)
class Intervals:
    """Each starts at `start` within `period`, and may reach into others. A level that is not known is NaN."""

    period: Ints
    start: Floats
    width: Floats
    level: Floats


def alike(one: Floats | float, other: Floats | float) -> Bools:
    return np.asarray((one < ALIKE * other) & (other < ALIKE * one))


def stamps_of(trace: Trace, meaning: Meaning) -> Stamps:
    """Unless it is stated, an end shows in lying a microsecond short, which keeps it in the period that it ends."""
    if meaning.stamps is not None:
        return meaning.stamps
    sample = trace.position[:: len(trace) // 16 + 1]
    return "end" if 2 * np.count_nonzero(lie_short(sample)) > len(sample) else "start"


def lie_short(positions: Floats) -> Bools:
    return np.asarray(np.rint(positions * 1e6) % 1000 == 999)


def averaged(trace: Trace) -> Trace:
    """One reading at each time: the mean of the distinct ones."""
    repeats = trace.repeats()
    if not repeats.any():
        return trace
    distinct = ~repeats | np.r_[True, trace.value[1:] != trace.value[:-1]]
    starts = np.flatnonzero(~repeats[distinct])
    values = trace.value[distinct]
    means = np.add.reduceat(values, starts) / np.diff(starts, append=len(values))
    return Trace(trace.period[~repeats], trace.position[~repeats], means)


def spacing(gaps: Floats, usual: float) -> Floats:
    """For each gap, the interval at which readings were then due. Nothing is carried past a NaN.

    It is that of the last steady run of gaps, else that of the next, else the usual one.
    """
    starts = np.flatnonzero(np.r_[True, ~alike(gaps[1:], gaps[:-1])][: len(gaps)])
    sizes = np.diff(starts, append=len(gaps))
    means = np.add.reduceat(gaps, starts) / sizes
    known = np.where(sizes >= STEADY_GAPS, np.where(np.abs(means / usual - 1) < JITTER, usual, means), np.nan)
    stretch, runs = np.cumsum(np.isnan(means)) - np.isnan(means), np.arange(len(starts))
    before = np.maximum.accumulate(np.where(np.isnan(known), 0, runs))
    after = np.minimum.accumulate(np.where(np.isnan(known), len(runs) - 1, runs)[::-1])[::-1]
    due = np.full(len(runs), usual, float)
    for nearest in (after, before):
        due = np.where((stretch[nearest] == stretch) & ~np.isnan(known[nearest]), known[nearest], due)
    return np.repeat(due, sizes)


def of_readings(trace: Trace, meaning: Meaning, usual: float) -> Intervals:
    """Means, or amounts per `usual` interval. Each period is taken by itself."""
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


def held(trace: Trace, length: int, until: Floats) -> Intervals:
    """Each reading lasts to the next, but for no longer than its entry in `until`."""
    width = np.minimum(np.append(trace.gaps(length), np.inf), until)
    return Intervals(trace.period, trace.position, width, trace.value)


def pace_of(trace: Trace, length: int) -> float:
    """How fast a counter rises at its fastest, jumps aside."""
    steps, gaps = np.diff(trace.value), trace.gaps(length)
    rising = (steps > 0) & (gaps > 0)
    return float(np.quantile(steps[rising] / gaps[rising], 0.99, method="lower")) if rising.any() else np.inf


def of_counter(trace: Trace, usual: float, length: int, pace: float, longest_rest: float | None) -> Intervals:
    """The steps of a running total, per `usual` interval. With a `longest_rest`, no row means no step."""
    first = np.flatnonzero(~trace.repeats())
    # When the clocks go back, two totals share a time. Of the steps to and from them, the smaller is real.
    low, high = (extreme.reduceat(trace.value, first) for extreme in (np.minimum, np.maximum))
    steps, trace = np.minimum(np.diff(low), np.diff(high)), trace[first]
    gaps = trace.gaps(length)
    due = spacing(trace.gaps(None), usual)
    rates = _mended(steps, high[:-1], low[1:], gaps, pace, length) * (usual / gaps)
    width = gaps
    if longest_rest is None:
        # After a long gap it is not known when the total was used. An hour too many may be the clocks going forward.
        long = gaps > np.maximum(LONG_GAP * np.maximum(due, usual), LONG_EDGE_GAP * length)
        rates[long | (np.abs(gaps - due - HOUR) < JITTER * np.minimum(due, HOUR))] = np.nan
    else:
        width = np.where(gaps > SKIPPED * due, due, gaps)
        rates *= np.where(gaps > longest_rest, np.nan, gaps / width)
    return Intervals(trace.period[1:], trace.position[1:] - width, width, rates)


def _mended(steps: Floats, before: Floats, after: Floats, gaps: Floats, pace: float, length: int) -> Floats:
    """Steps across a rollover or reset, where they fit their neighbours; NaN for others, and for jumps."""
    rates = steps / gaps
    if not len(rates):
        return steps
    # A small fall is real, as when a site exports.
    falls = (steps < 0) & ((rates < -np.sqrt(JUMP) * pace) | (np.abs(after) < before / 2))
    moves = np.flatnonzero(steps)
    beside_fall = np.zeros(len(steps), bool)
    near = np.diff(np.cumsum(gaps)[moves]) <= length
    beside_fall[moves[1:]] |= falls[moves[:-1]] & near
    beside_fall[moves[:-1]] |= falls[moves[1:]] & near
    large = rates > np.where(beside_fall, np.sqrt(JUMP), JUMP) * pace
    jumps = large & ~np.r_[False, large[:-1]] & ~np.r_[large[1:], False]
    mended = np.where(falls | jumps, np.nan, steps)
    at = np.flatnonzero(falls)
    padded = np.r_[np.nan, mended / gaps, np.nan]
    least, most = (pick(padded[at], padded[at + 2]) * gaps[at] for pick in (np.fmin, np.fmax))
    top = np.maximum(before[at], 1)
    limits = (base ** np.floor(np.log(top) / np.log(base) + 1) for base in (2, 10))
    # A total of 0 says nothing of what was used before the reset, unless nothing was used around it.
    for step in (after[at], *(steps[at] + limit for limit in limits)):
        fits = (step >= least / 2) & (step <= 2 * most) & ((step > 0) | (most == 0))
        mended[at[fits]] = step[fits]
    return mended
