"""One variable's readings, put in the slots of its grid."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves import intervals
from flrcore.curves.counters import steps_of
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import BEFORE, JITTER, SKIPPED, STEADY_GAPS, Intervals, Meaning, Trace, alike
from flrcore.curves.silences import Logger, rows_written
from flrcore.curves.slots import WIDE, Pieces, rows_of

# Where a part of a slot would misstate it, readings must cover this share of what they usually do.
LEAST_COVER = 0.7


@dataclass(frozen=True)
class Slotted:
    """One variable's curves. Each array has a row for each period."""

    values: Floats
    """NaN for a gap."""
    repeated: Ints
    """The readings that have the time of another."""
    off_grid: Ints
    dropouts: Ints
    """The readings that a counter gave while it was offline."""
    intervals: Floats | None = None
    """The time between readings as they were due; None if it was the usual one throughout."""
    slower: Pieces | None = None
    """What the curves were made of, if some readings span several slots and need the reference or X for that."""


@dataclass(frozen=True)
class Filling:
    """Puts one variable of one segment on its grid."""

    trace: Trace
    meaning: Meaning
    grid: Grid
    length: int | None
    periods: Ints
    tuning: Ints
    matched: bool
    is_response: bool
    together: list[Trace]
    """The variables that its logger writes, itself included."""
    twin: "Filling | None" = None
    """That of another variable whose readings go to the same slots."""

    def quickly(self) -> tuple[Slotted, Bools]:
        """Return the curves assuming that each reading has a slot to itself, and the periods where that fails."""
        none = np.zeros(len(self.periods), np.int64)
        values = np.full((len(self.periods), self.grid.points), np.nan)
        if not (values.size and len(self.trace)):
            return Slotted(values, none, none, none), none > 0
        if not self._may_be_on_grid:
            return Slotted(values, none, none, none), none == 0
        (slot, unfit), repeated = (self.twin or self)._places, (self.twin or self)._repeated
        values.reshape(-1)[slot] = (intervals.averaged(self.trace) if repeated.any() else self.trace).value
        return Slotted(values, repeated, none, none), unfit

    def slots(self) -> Slotted:
        grid, (slotted, unfit) = self.grid, self.quickly()
        if not unfit.any():
            if self.meaning.absent == "zero" and slotted.values.size and len(self.trace):
                self._fill_silences(slotted.values, np.isnan(slotted.values))
                slotted.values[np.isinf(slotted.values)] = np.nan
            return slotted
        spans, dropouts = self._intervals()
        pieces = self._pieces(spans)
        values = self._values(pieces, pieces.level)
        if grid.spot and self.length and self.meaning.kind in (None, "mean") and self.meaning.absent == "gap":
            values = self._at_middles(spans, self.length)
        slower = not self._holds and bool(np.any(pieces.width > WIDE))
        if slower and not self.matched:
            usual = np.array(grid.mean_curve) if grid.mean_curve else self._usual_curve(pieces, values)
            values = self._values(pieces, pieces.detailed(usual))
        lost = np.bincount(pieces.whose, minlength=len(spans.start)) == 0
        due = None
        if not self._holds and (slower or not alike(spans.width, grid.interval).all()):
            cover, widths = (
                pieces.total(pieces.share * w).sum(axis=1) for w in (1, pieces.width * grid.step)
            )
            due = widths / np.where(cover > 0, cover, np.nan)
        off_grid = self._count(spans.period[lost])
        return Slotted(
            values,
            self._repeated,
            off_grid,
            self._count(dropouts),
            due,
            pieces if slower and not grid.mean_curve else None,
        )

    def mean_curve(self) -> Floats:
        """Return the mean of the reference's curves."""
        pieces = self._pieces(self._intervals()[0])
        return self._usual_curve(pieces, self._values(pieces, pieces.level))

    def _pieces(self, spans: Intervals) -> Pieces:
        grid, periods = self.grid, self.periods
        spills = self.matched or self.meaning.spills
        # A reading that is about as wide as a slot goes whole to the nearest, unless its exact time matters.
        exact = self.matched or self.meaning.kind == "counter" or self._holds
        nearest = (np.abs(spans.width / grid.step - 1) < JITTER) & (not exact)
        slack = np.where(nearest, 0.5, 1e-6 if self._holds else JITTER)
        return Pieces.of(spans, grid, periods, self.length if spills else None, slack)

    @cached_property
    def _repeated(self) -> Ints:
        return self._count(self.trace.period[self.trace.repeats()])

    @property
    def _holds(self) -> bool:
        return self.meaning.absent == "previous" and self.meaning.kind != "counter"

    def _count(self, period: Ints) -> Ints:
        if not len(period):
            return np.zeros(len(self.periods), np.int64)
        return np.bincount(rows_of(period, self.periods) + 1, minlength=len(self.periods) + 1)[1:]

    @property
    def _may_be_on_grid(self) -> bool:
        grid, as_read = self.grid, self.meaning.kind != "counter" and not self._holds
        return bool(self.length and grid.cover) and as_read and not grid.spot and grid.step == grid.interval

    @cached_property
    def _places(self) -> tuple[Ints, Bools]:
        """The flat index of the slot nearest to each reading, and the periods in which that misstates a reading."""
        grid, trace = self.grid, self.trace[~self.trace.repeats()] if self._repeated.any() else self.trace
        place = (trace.position - grid.left) / grid.step
        place -= BEFORE[intervals.stamps_of(trace, self.meaning)]
        nearest, row = np.rint(place).clip(0, grid.points - 1), rows_of(trace.period, self.periods)
        place -= nearest
        slot, unfit = nearest.astype(np.int64) + row * grid.points, np.zeros(len(self.periods), bool)
        unfit[row[(np.abs(place, out=place) > 1e-6) | (row < 0)]] = True
        skips = np.flatnonzero(slot[1:] - slot[:-1] != 1)
        run = 1 if (self.meaning.kind, self.meaning.absent) == ("amount", "gap") else STEADY_GAPS - 1
        unfit[row[skips[slot[skips] == slot[skips + 1]]]] = True
        unfit[row[skips[run:][skips[run:] - skips[:-run] == run]]] = True
        return slot, unfit

    def _intervals(self) -> tuple[Intervals, Ints]:
        """Return the intervals that the readings stand for, and the period of each dropout of a counter."""
        if self.length and self.meaning.kind == "counter":
            rest = None if self.meaning.absent == "gap" else self.grid.logger_silence_limit
            return steps_of(self.trace, self.grid.register, self.grid.interval, self.length, rest)
        return self._levels(intervals.averaged(self.trace)), self.periods[:0]

    def _levels(self, trace: Trace) -> Intervals:
        meaning, length, usual = self.meaning, self.length, self.grid.interval
        if length and self._holds:
            until = self._logger.left_to_run(trace.times(length)) + usual
            # Once Y has spoken again, its silence is evidence. A long one of X, or a last one, may be a dead sensor.
            doubted = slice(-1 if self.is_response else None, None)
            until[doubted] = np.minimum(until[doubted], self.grid.silence_limit)
            return intervals.held(trace, length, until)
        if not (length and self.grid.cover):
            return Intervals(
                trace.period, trace.position - usual / 2, np.full(len(trace), usual), trace.value
            )
        spans = intervals.of_readings(trace, meaning, usual)
        # A period's one reading stands for that period, whatever its time.
        spans.start[spans.width >= length] = self.grid.left
        return spans

    def _values(self, pieces: Pieces, level: Floats) -> Floats:
        grid, summed = self.grid, self.meaning.kind in ("amount", "counter")
        values, cover = pieces.means(level)
        if summed:
            # Matched variables are both taken per interval of the slower one.
            values *= grid.step * grid.points / grid.readings / grid.interval
        if not self.length:
            return values
        if self.meaning.absent == "gap" or self._holds:
            if summed or self.matched or grid.points == 1:
                values[cover < LEAST_COVER * grid.cover] = np.nan
            return values
        values *= cover if summed else np.where(cover > 1 - JITTER, 1, cover)
        self._fill_silences(values, cover == 0)
        values.flat[pieces.slot[~np.isfinite(level)]] = np.nan
        return values

    def _fill_silences(self, values: Floats, silent: Bools) -> None:
        """Write zeros in the silent slots during which the logger was running."""
        assert self.length
        values[self._logger.zero_slots(silent, self.periods, self.grid, self.length)] = 0

    def _at_middles(self, spans: Intervals, length: int) -> Floats:
        times, middles = (
            spans.period * length + spans.start + spans.width / 2,
            self.grid.middles(self.periods, length),
        )
        after = np.searchsorted(times, middles).clip(max=len(times) - 1)
        before = np.searchsorted(times, middles, "right").clip(min=1) - 1
        between = (times[before] <= middles) & (times[after] >= middles)
        close = times[after] - times[before] < SKIPPED * spans.width[after]
        return np.where(between & close, np.interp(middles, times, spans.level), np.nan)

    @cached_property
    def _logger(self) -> Logger:
        assert self.length
        return Logger.of(rows_written(self.together, self.length), self.grid.logger_silence_limit)

    def _usual_curve(self, pieces: Pieces, values: Floats) -> Floats:
        """Return the mean of the reference curves that were read at the grid's rate, with outliers clipped."""
        quick = pieces.total((pieces.width > WIDE).astype(float)).sum(axis=1) == 0
        rows = values[np.isin(self.periods, self.tuning) & quick]
        seen = ~np.isnan(rows)
        if not seen.any():
            return np.zeros(self.grid.points)
        rows = rows.clip(*np.quantile(rows[seen], [0.01, 0.99]))
        counts = np.where(seen.any(axis=0), seen.sum(axis=0), np.nan)
        return np.asarray(np.sum(rows, axis=0, where=seen) / counts)
