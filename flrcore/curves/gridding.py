"""One segment's readings as rows of evenly spaced slots, one row for each period."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Ints
from flrcore.curves.counters import Register
from flrcore.curves.filling import Filling, Slotted
from flrcore.curves.grids import Grid, learn_grid, shared
from flrcore.curves.intervals import Meaning, Trace, lie_short, stamps_of
from flrcore.curves.silences import OUTAGES, rows_written, silence_limit
from flrcore.curves.slots import rows_of

NEIGHBOURS = 4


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
        traces, grids = [_within(trace, tuning) for trace in traces], []
        learnt: list[Grid] = []
        for n, (trace, meaning) in enumerate(zip(traces, self.meanings, strict=True)):
            twin = self._twin(n, traces)
            learnt.append(learn_grid(trace, meaning, self.length, self.cap) if twin is None else learnt[twin])
            grid = learnt[n]
            if self.length and meaning.kind == "counter":
                register = Register.learn(trace.finite(), grid.interval, self.length, meaning.absent != "gap")
                grid = grid._replace(register=register)
            if self.length and meaning.absent != "gap":
                rows = rows_written(self._together(n, traces), self.length)
                grid = grid._replace(
                    silence_limit=silence_limit(trace.times(self.length), meaning.absent, self.length, 0),
                    logger_silence_limit=silence_limit(rows, meaning.absent, self.length, OUTAGES),
                )
            grids.append(grid)
        if self.matched:
            return shared(grids)
        # Any skipped reading of a counter needs that curve, and a daily run should not read the reference for it.
        for n, filling in enumerate(
            self._fillings(traces, grids, tuning, tuning) if self.needs_neighbours else ()
        ):
            if filling.meaning.kind == "counter" and filling.grid.points and len(filling.trace):
                grids[n] = filling.grid._replace(mean_curve=tuple(filling.mean_curve().tolist()))
        return grids

    def slots(
        self, traces: Sequence[Trace], grids: Sequence[Grid], periods: Ints, tuning: Ints
    ) -> list[Slotted]:
        """Return each variable's curves in `periods`.

        Their own readings are enough, but for two cases. Where the gridding `needs_neighbours`, give those of
        as many periods on either side as hold NEIGHBOURS complete ones. Where a result is `slower`, give the
        `tuning` periods too.
        """
        slotted = [filling.slots() for filling in self._fillings(traces, grids, periods, tuning)]
        for one, other in zip(slotted, reversed(slotted), strict=True):
            if self.matched and one.slower is not None:
                one.slower.coarsen(other.values)
        return slotted

    def stacked(
        self, traces: Sequence[Trace], grids: Sequence[Grid], count: int
    ) -> tuple[list[Slotted], Bools]:
        """Return the curves of several segments at once. The traces number those curves from 0, in place of periods.

        It also gives the curves whose segments need `slots`, which all do if the gridding `needs_neighbours`.
        """
        rows, slotted, unfit = np.arange(count), [], np.full(count, self.needs_neighbours)
        for filling in self._fillings(traces, grids, rows, rows[:0]):
            (curves, failed), trace = filling.quickly(), filling.trace
            slotted.append(curves)
            unfit |= failed
            if filling.meaning.stamps is None:
                ends = stamps_of(trace, filling.meaning) == "end"
                unfit[trace.period[lie_short(trace.position) != ends]] = True
        return slotted, unfit

    def _fillings(
        self, traces: Sequence[Trace], grids: Sequence[Grid], periods: Ints, tuning: Ints
    ) -> list[Filling]:
        # Where an absent reading has a value, a bad one must stay, so as to make a gap.
        good = [
            trace.finite() if meaning.absent == "gap" or meaning.kind == "counter" else trace
            for trace, meaning in zip(traces, self.meanings, strict=True)
        ]
        fillings: list[Filling] = []
        for n, (trace, meaning, grid) in enumerate(zip(good, self.meanings, grids, strict=True)):
            is_response, together, other = (
                n == len(traces) - 1,
                self._together(n, traces),
                self._twin(n, good),
            )
            twin = fillings[other] if other is not None and grids[other] == grid else None
            fillings.append(
                Filling(
                    trace,
                    meaning,
                    grid,
                    self.length,
                    periods,
                    tuning,
                    self.matched,
                    is_response,
                    together,
                    twin,
                )
            )
        return fillings

    def _twin(self, n: int, traces: Sequence[Trace]) -> int | None:
        """Return the index of an earlier variable with the same meaning and the same times, if there is one."""
        for other in range(n):
            if (
                self.meanings[other] == self.meanings[n]
                and np.array_equal(traces[other].position, traces[n].position)
                and np.array_equal(traces[other].period, traces[n].period)
            ):
                return other
        return None

    def _together(self, n: int, traces: Sequence[Trace]) -> list[Trace]:
        loggers = [meaning.logger for meaning in self.meanings]
        return [trace for trace, logger in zip(traces, loggers, strict=True) if logger == loggers[n]]


def _within(trace: Trace, periods: Ints) -> Trace:
    if not len(periods):
        return trace[:0]
    trace = trace[slice(*np.searchsorted(trace.period, [periods[0], periods[-1] + 1]))]
    return trace if periods[-1] - periods[0] < len(periods) else trace[rows_of(trace.period, periods) >= 0]
