"""One segment's readings as rows of evenly spaced slots, one row for each period."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Ints
from flrcore.curves.filling import Filling, Slotted
from flrcore.curves.grids import Grid, learn_grid, shared
from flrcore.curves.intervals import Meaning, Trace, pace_of
from flrcore.curves.silences import OUTAGES, patience, rows_written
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
        """Each variable's grid, from its readings in the `tuning` periods."""
        traces, grids = [_within(trace, tuning) for trace in traces], []
        for n, (trace, meaning) in enumerate(zip(traces, self.meanings, strict=True)):
            grid = learn_grid(trace, meaning, self.length, self.cap)
            if self.length and meaning.kind == "counter":
                grid = grid._replace(pace=pace_of(trace[np.isfinite(trace.value)], self.length))
            if self.length and meaning.absent != "gap":
                rows = rows_written(self._together(n, traces), self.length)
                grid = grid._replace(
                    patience=patience(trace.times(self.length), meaning.absent, self.length, 0),
                    logger_patience=patience(rows, meaning.absent, self.length, OUTAGES),
                )
            grids.append(grid)
        return shared(grids) if self.matched else grids

    def slots(
        self, traces: Sequence[Trace], grids: Sequence[Grid], periods: Ints, tuning: Ints
    ) -> list[Slotted]:
        """The curves of `periods`.

        Their own readings are enough, but for two cases. Where the gridding `needs_neighbours`, give those of
        as many periods on either side as hold NEIGHBOURS complete ones. Where a result is `slower`, give the
        `tuning` periods too.
        """
        slotted = []
        for n, (trace, meaning, grid) in enumerate(zip(traces, self.meanings, grids, strict=True)):
            together = self._together(n, traces)
            # Where an absent reading has a value, a bad one must stay, so as to make a gap.
            unwanted = meaning.absent == "gap" or meaning.kind == "counter"
            good = (
                trace[np.isfinite(trace.value)] if unwanted and not np.isfinite(trace.value).all() else trace
            )
            is_response = n == len(traces) - 1
            filling = Filling(
                good, meaning, grid, self.length, periods, tuning, self.matched, is_response, together
            )
            slotted.append(filling.slots())
        for one, other in zip(slotted, reversed(slotted), strict=True):
            if self.matched and one.slower is not None:
                one.slower.coarsen(other.values)
        return slotted

    def _together(self, n: int, traces: Sequence[Trace]) -> list[Trace]:
        loggers = [meaning.logger for meaning in self.meanings]
        return [trace for trace, logger in zip(traces, loggers, strict=True) if logger == loggers[n]]


def _within(trace: Trace, periods: Ints) -> Trace:
    if not len(periods):
        return trace[:0]
    trace = trace[slice(*np.searchsorted(trace.period, [periods[0], periods[-1] + 1]))]
    return trace if periods[-1] - periods[0] < len(periods) else trace[rows_of(trace.period, periods) >= 0]
