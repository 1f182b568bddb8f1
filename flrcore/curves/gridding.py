"""One segment's readings as rows of evenly spaced slots, one row for each period."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves import intervals, silences
from flrcore.curves.counters import Register, steps_of
from flrcore.curves.grids import Grid, learn_grid, shared
from flrcore.curves.intervals import JITTER, SKIPPED, Intervals, Meaning, Trace, alike, tally
from flrcore.curves.slots import WIDE, Pieces, one_in_each_slot

NEIGHBOURS = 4
# Where a part of a slot would misstate it, readings must cover this share of what they usually do.
LEAST_COVER = 0.7


@dataclass(frozen=True)
class Slotted:
    """One variable's curves, with NaN for gaps. Each array has a row for each period."""

    grid: Grid
    values: Floats
    repeated: Ints
    """The number of readings that have the time of another."""
    off_grid: Ints
    dropouts: Ints
    """The number of readings that a counter gave while it was offline."""
    intervals: Floats | None = None
    """The time between readings as they were due; None if it was the usual one throughout."""
    pieces: Pieces | None = None
    """What the curves were made of, unless each reading had a slot to itself."""


@dataclass(frozen=True)
class Gridding:
    """How a monitor's readings become curves. Sequences have each X, then Y, and periods are sorted."""

    meanings: Sequence[Meaning]
    length: int | None = None
    """The seconds in a period; None for curves that are not periods of time."""
    cap: int | None = None
    """The most points in a curve."""
    matched: bool = False
    """Whether one X and Y are compared slot by slot, and so must be averaged over the same intervals."""

    @property
    def needs_neighbours(self) -> bool:
        """Whether a period's curve depends on the readings of other periods."""
        return bool(self.length) and (self.matched or any(meaning.spills for meaning in self.meanings))

    def learn(self, traces: Sequence[Trace], tuning: Ints) -> list[Grid]:
        """Return each variable's grid, learnt from its readings in the `tuning` periods, which are the reference's."""
        traces, length, grids = [trace.within(tuning) for trace in traces], self.length, []
        for n, (trace, meaning) in enumerate(zip(traces, self.meanings, strict=True)):
            grid = learn_grid(trace, meaning, length, self.cap)
            if length and meaning.kind == "counter":
                register = Register.learn(trace.finite(), grid.interval, length, meaning.absent != "gap")
                grid = grid._replace(register=register)
            if length and meaning.absent != "gap":
                logged = self._logged(n, traces, length)
                grid = grid._replace(
                    silence_limit=silences.limit(trace.times(length), meaning.absent, length, 0),
                    logger_silence_limit=silences.limit(logged, meaning.absent, length, silences.OUTAGES),
                )
            grids.append(grid)
        return shared(grids) if self.matched else grids

    def slots(
        self, traces: Sequence[Trace], grids: Sequence[Grid], periods: Ints, tuning: Ints
    ) -> list[Slotted]:
        """Return each variable's curves in `periods`, which must hold `tuning` if a grid is to learn its mean curve.

        Where the gridding `needs_neighbours`, give the readings of as many periods on either side as hold
        NEIGHBOURS complete ones. Otherwise the periods' own are enough.
        """
        slotted = [self._slotted(n, traces, grid, periods, tuning) for n, grid in enumerate(grids)]
        for one, other, meaning in zip(slotted, reversed(slotted), self.meanings, strict=True):
            if self.matched and one.pieces and not meaning.holds:
                one.pieces.coarsen(other.values)
        return slotted

    def _slotted(self, n: int, traces: Sequence[Trace], grid: Grid, periods: Ints, tuning: Ints) -> Slotted:
        meaning, length, none = self.meanings[n], self.length, np.zeros(len(periods), np.int64)
        # Where an absent reading has a value, a bad one must stay, so as to make a gap.
        trace = traces[n].finite() if meaning.absent == "gap" or meaning.kind == "counter" else traces[n]
        if not (grid.points and len(trace) and len(periods)):
            return Slotted(grid, np.full((len(periods), grid.points), np.nan), none, none, none)
        logger = None
        if length and meaning.absent != "gap":
            logger = silences.Logger.of(self._logged(n, traces, length), grid.logger_silence_limit, length)

        def completed(values: Floats) -> Floats:
            """Write zeros where silence means that, and turn the infinite slots into gaps."""
            if logger:
                if not meaning.holds:
                    values[logger.zero_slots(np.isnan(values), periods, grid)] = 0
                values[np.isinf(values)] = np.nan
            return values

        repeated = tally(trace.period[trace.repeats()], periods)
        trace = intervals.averaged(trace) if repeated.any() and meaning.kind != "counter" else trace
        if length and (values := one_in_each_slot(trace, meaning, grid, periods)) is not None:
            return Slotted(grid, completed(values), repeated, none, none)

        spans, dropouts = self._intervals(n, trace, grid, logger)
        # A reading that is about as wide as a slot goes whole to the nearest, unless its exact time matters.
        exact = self.matched or meaning.kind == "counter" or meaning.holds
        nearest = (np.abs(spans.width / grid.step - 1) < JITTER) & (not exact)
        slack = np.where(nearest, 0.5, 1e-6 if meaning.holds else JITTER)
        pieces = Pieces.of(spans, grid, periods, length if self.matched or meaning.spills else None, slack)
        if grid.spot and length and meaning.kind in (None, "mean") and meaning.absent == "gap":
            values = _at_instants(spans, grid.middles(periods, length), length)
        else:
            values = completed(self._means(meaning, grid, pieces))
        due, slower = None, pieces.slot[pieces.width > WIDE] // grid.points
        if not meaning.holds and (len(slower) or not alike(spans.width, grid.interval).all()):
            due, usual = pieces.mean_width() * grid.step, grid.mean_curve
            if usual is None:
                usual = _mean_curve(values[np.isin(periods, np.setdiff1d(tuning, periods[slower]))])
                grid = grid._replace(mean_curve=usual)
            if len(slower) and not self.matched:
                values = completed(self._means(meaning, grid, pieces.detailed(usual)))
        off_grid = tally(np.delete(spans.period, pieces.whose), periods)
        return Slotted(grid, values, repeated, off_grid, tally(dropouts, periods), due, pieces)

    def _logged(self, n: int, traces: Sequence[Trace], length: int) -> Floats:
        """Return the times at which a variable's logger wrote a reading of any variable."""
        same = [meaning.logger == self.meanings[n].logger for meaning in self.meanings]
        times = [trace.times(length) for trace in compress(traces, same)]
        return np.sort(np.concatenate(times), kind="stable")

    def _intervals(
        self, n: int, trace: Trace, grid: Grid, logger: silences.Logger | None
    ) -> tuple[Intervals, Ints]:
        """Return the intervals that the readings stand for, and the period of each dropout of a counter."""
        meaning, length, usual = self.meanings[n], self.length, grid.interval
        if length and grid.register:
            return steps_of(trace, grid.register, usual, length, grid.logger_silence_limit)
        if logger and meaning.holds:
            until = logger.left_to_run(trace) + usual
            # Once Y has spoken again, its silence is evidence. A long one of X, or a last one, may be a dead sensor.
            doubted = slice(-1 if n == len(self.meanings) - 1 else None, None)
            until[doubted] = np.minimum(until[doubted], grid.silence_limit)
            width = np.minimum(np.append(trace.gaps(length), np.inf), until)
            spans = Intervals(trace.period, trace.position, width, trace.value)
        elif length and grid.cover:
            spans = intervals.of_readings(trace, meaning, usual)
            # A period's one reading stands for that period, whatever its time.
            spans.start[spans.width >= length] = grid.left
        else:
            width = np.full(len(trace), usual)
            spans = Intervals(trace.period, trace.position - usual / 2, width, trace.value)
        return spans, trace.period[:0]

    def _means(self, meaning: Meaning, grid: Grid, pieces: Pieces) -> Floats:
        """Return each slot's value. Where silence means zero, a slot with a bad reading is infinite."""
        (values, cover), summed = pieces.means(), meaning.kind in ("amount", "counter")
        if summed:
            # Matched variables are both taken per interval of the slower one.
            values *= grid.step * grid.points / grid.readings / grid.interval
        if self.length and meaning.absent != "gap" and not meaning.holds:
            values *= cover if summed else np.where(cover > 1 - JITTER, 1, cover)
            values.put(pieces.slot[~np.isfinite(pieces.level)], np.inf)
        elif self.length and (summed or self.matched or grid.points == 1):
            values[cover < LEAST_COVER * grid.cover] = np.nan
        return values


def _mean_curve(curves: Floats) -> Floats:
    """Return the mean of each slot, with outliers clipped."""
    if not (seen := ~np.isnan(curves)).any():
        return np.zeros(curves.shape[1])
    sums = np.sum(curves.clip(*np.quantile(curves[seen], [0.01, 0.99])), axis=0, where=seen)
    return np.asarray(sums / np.where(seen.any(axis=0), seen.sum(axis=0), np.nan))


def _at_instants(spans: Intervals, instants: Floats, length: int) -> Floats:
    """Interpolate between the middles of intervals, but not across a skipped reading."""
    times = spans.period * length + spans.start + spans.width / 2
    after = np.searchsorted(times, instants).clip(max=len(times) - 1)
    before = np.searchsorted(times, instants, "right").clip(min=1) - 1
    between = (times[before] <= instants) & (times[after] >= instants)
    close = times[after] - times[before] < SKIPPED * spans.width[after]
    return np.where(between & close, np.interp(instants, times, spans.level), np.nan)
