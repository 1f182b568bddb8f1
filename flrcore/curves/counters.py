"""Turning a running total into the amounts used, through its dropouts, rollovers, resets and jumps."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.intervals import HOUR, JITTER, SKIPPED, Intervals, Trace, spacing
from flrcore.curves.smoothing import LONG_EDGE_GAP

# A step of more than this many intervals does not show when its amount was used.
LONG_GAP = 4
# A step is a jump at this many times the counter's usual fastest rate, or at the root of that next to a fall.
JUMP = 100
# Two rates within this ratio of each other are taken to be the same.
SAME_RATE = 1.5
# A counter that stands still for this share of the reference is one that rests.
RESTING = 0.1
FEWEST_RESETS = 3


class Register(NamedTuple):
    """How a counter behaves in the reference. Rates are per second."""

    fastest: float = np.inf
    slowest: float = 0
    """0 if it rests, as at night, between bursts or between coarse steps."""
    resets: bool = True
    """Whether it returns to zero. If it does not, a run of zeros is a dropout even before that has ended."""
    on_change: bool = False
    """Whether it writes a row only when it moves."""

    @classmethod
    def learn(cls, trace: Trace, usual: float, length: int, on_change: bool) -> "Register":
        """Learn from the reference's readings, less their plainest dropouts."""
        trace = trace[~repeats] if (repeats := trace.repeats()).any() else trace
        steps = np.diff(trace.value[trace.value > 0])
        typical = float(np.median(steps[steps > 0])) / usual if (steps > 0).any() else np.inf
        dropped, _ = find_dropouts(trace, cls(typical, on_change=on_change), usual, length)
        trace = trace[~dropped] if dropped.any() else trace
        rates = np.sort(np.diff(trace.value) / trace.gaps(length))
        if not len(rising := rates[rates > 0]):
            return cls(on_change=on_change)
        resets = np.count_nonzero(np.abs(trace.value[1:]) < trace.value[:-1] / 2) >= FEWEST_RESETS
        slowest = 0 if on_change else max(rates[int(RESTING * len(rates))], 0)
        return cls(float(rising[int(0.99 * (len(rising) - 1))]), float(slowest), bool(resets), on_change)


def find_dropouts(trace: Trace, register: Register, usual: float, length: int) -> tuple[Bools, Bools]:
    """Return the readings that a register gave while it was offline, and the readings with which it caught up.

    Offline, it either reads far too low or repeats its last value. No two readings may have the same time.
    """
    value, dropped, caught_up = trace.value, np.zeros(len(trace), bool), np.zeros(len(trace), bool)
    if (value[1:] > value[:-1]).all() and not register.on_change:
        return dropped, caught_up
    if (value[1:] < value[:-1]).any():
        first, last = _standstills(value)
        before, after = value[first[1:] - 1], value[last[1:] + 1]
        # After a true reset, the old total cannot be regained in one step.
        dips = (
            (np.abs(value[last[1:]]) < before / 2)
            & (after >= before)
            & (before > 2 * register.fastest * usual)
        )
        dropped = _between(first[1:][dips], last[1:][dips], len(value))
    if not register.resets and (zero := value == 0).any():
        dropped |= zero & (np.r_[zero[1:], False] | np.r_[False, zero[:-1]])
    rows = np.flatnonzero(~dropped)
    first, last = _catch_ups(trace[rows] if dropped.any() else trace, register, usual, length)
    dropped[rows] = _between(first + 1, last, len(rows))
    if register.slowest and len(moves := np.flatnonzero(value[1:] != value[:-1])):
        # Only a later step tells a freeze from a stop, so the last standstill is a gap until it has lasted a period.
        start, end = trace[np.array([moves[-1] + 1, -1])].times(length)
        dropped[moves[-1] + 2 :] |= end - start + usual < length
    caught_up[rows[last + 1]] = True
    caught_up[1:] |= dropped[:-1] & ~dropped[1:]
    return dropped, caught_up


def _standstills(value: Floats) -> tuple[Ints, Ints]:
    """Return the first and last row of each run of equal values that has ended. Most runs are of one row."""
    last = np.flatnonzero(value[1:] != value[:-1])
    return np.concatenate([[0], last[:-1] + 1])[: len(last)], last


def _between(first: Ints, last: Ints, count: int) -> Bools:
    """Return a mask of the rows from each `first` to its `last`."""
    sizes, mask = last + 1 - first, np.zeros(count, bool)
    mask[np.arange(sizes.sum()) + np.repeat(last + 1 - np.cumsum(sizes), sizes)] = True
    return mask


def _catch_ups(trace: Trace, register: Register, usual: float, length: int) -> tuple[Ints, Ints]:
    """Return the standstills that end with a step which holds what was used during them.

    Such a step is far faster than those beside it, and like them once it is spread over the standstill. After a real
    stop the counter merely goes on at its usual rate.
    """
    first, last = _standstills(trace.value)
    times = trace.times(length)
    span = times[last + 1] - times[first]
    interval = np.minimum(times[last + 1] - times[last], usual if register.on_change else np.inf)
    still = np.flatnonzero(span > SKIPPED * interval)
    # Each standstill's step, between the step before and the step after. At an end the other one stands in.
    near = np.abs(still + np.array([[-1], [0], [1]]))
    near = np.where(near < len(last), near, len(last) - 2).clip(0)
    span, interval, at = span[near], interval[near], last[near]
    step = trace.value[at + 1] - trace.value[at]
    sudden, spread, intervals = step / interval, step / span, span[1] / interval[1]
    if register.slowest:
        faster = sudden[1] > np.minimum(np.sqrt(intervals), 2) * spread[::2].mean(axis=0)
        found = faster & (spread[1] > register.slowest / 2)
    else:
        # Where rests are usual, the step must also be too fast for the counter, or interrupt a steady rise.
        beside = spread[::2]
        steady = (
            (span[::2] <= SKIPPED * interval[::2])
            & (beside < SAME_RATE * spread[1])
            & (spread[1] < SAME_RATE * beside)
        )
        faster = sudden[1] > np.sqrt(intervals) * sudden[::2].max(axis=0).clip(0)
        found = faster & ((sudden[1] > SAME_RATE * register.fastest) | steady.all(axis=0))
    return first[still[found]], last[still[found]]


def steps_of(
    trace: Trace, register: Register, usual: float, length: int, longest_rest: float
) -> tuple[Intervals, Ints]:
    """Return a counter's steps per `usual` interval, and the period of each reading that was a dropout.

    If it writes on change, no row means no step, for up to `longest_rest`.
    """
    high = trace.value
    if (repeats := trace.repeats()).any():
        # When the clocks go back, two totals share a time. Of the steps to and from them, the smaller is real.
        first = np.flatnonzero(~repeats)
        trace, high = trace[first], np.maximum.reduceat(trace.value, first)
    dropped, caught_up = find_dropouts(trace, register, usual, length)
    dropouts = trace.period[dropped]
    if len(dropouts):
        trace, high, caught_up = trace[~dropped], high[~dropped], caught_up[~dropped]
    steps = np.diff(high) if high is trace.value else np.minimum(np.diff(trace.value), np.diff(high))
    width = gaps = trace.gaps(length)
    rates = _mended(steps, high[:-1], trace.value[1:], gaps, register.fastest, length) * (usual / gaps)
    if (gaps != usual).any():
        due, spread = spacing(trace.gaps(None), usual), caught_up[1:]
        unknown = gaps > np.maximum(LONG_GAP * np.maximum(due, usual), LONG_EDGE_GAP * length)
        if not register.on_change:
            # An hour too many may be the clocks going forward.
            unknown |= (np.abs(gaps - due - HOUR) < JITTER * np.minimum(due, HOUR)) & ~spread
        else:
            width = np.where((gaps > SKIPPED * due) & ~spread, due, gaps)
            rates, unknown = rates * (gaps / width), np.where(spread, unknown, gaps > longest_rest)
        rates[unknown] = np.nan
    return Intervals(trace.period[1:], trace.position[1:] - width, width, rates), dropouts


def _mended(
    steps: Floats, before: Floats, after: Floats, gaps: Floats, fastest: float, length: int
) -> Floats:
    """Carry steps across a rollover or reset where they fit their neighbours. Other falls, and jumps, become NaN."""
    rates = steps / gaps
    if rates.min(initial=0) >= 0 and rates.max(initial=0) <= JUMP * fastest:
        return steps
    # A small fall is real, as when a site exports.
    falls = (steps < 0) & ((rates < -np.sqrt(JUMP) * fastest) | (np.abs(after) < before / 2))
    moves = np.flatnonzero(steps)
    beside_fall = np.zeros(len(steps), bool)
    near = np.diff(np.cumsum(gaps)[moves]) <= length
    beside_fall[moves[1:]] |= falls[moves[:-1]] & near
    beside_fall[moves[:-1]] |= falls[moves[1:]] & near
    large = rates > np.where(beside_fall, np.sqrt(JUMP), JUMP) * fastest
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
