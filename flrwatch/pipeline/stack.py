"""A batch's usable curves, stacked as flrcore takes them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.screening import Flaw
from flrcore.inference.measure import Fitted, Known, Reference
from flrcore.model.samples import ROUNDING, Description, describe
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.identity import range_sums
from flrwatch.pipeline.operators import width
from flrwatch.pipeline.timeline import Cells

# Wild curves are used after all in a stretch where they are this common: they are then no glitch.
WILD_SHARE = 0.1
FEWEST_WILD = 3


@dataclass(frozen=True)
class Stack:
    """The flawless curves, followed by those of segments with many wild curves again, wild ones included."""

    x: Floats
    y: Floats
    clean: Cells
    with_wild: Cells
    scales: Floats
    """(segments, X variables): what each X was divided by. 0 marks one that is flat, and has no scale."""

    @cached_property
    def period(self) -> Ints:
        return np.concatenate([self.clean.period, self.with_wild.period])

    def rows(self, segment: Ints, start: Ints, stop: Ints) -> Ints:
        """(m, 2): the range of rows for each stretch of periods."""
        clean, every = (cells.ranges(segment, start, stop) for cells in (self.clean, self.with_wild))
        wild = np.diff(every) - np.diff(clean)
        common = (wild >= FEWEST_WILD) & (wild > WILD_SHARE * np.diff(every))
        return np.where(common, every + len(self.clean), clean)

    def holds_wild(self, rows: Ints) -> Bools:
        return rows[:, 1] > len(self.clean)


class Usable:
    """Stacks a batch's curves when a step first needs them."""

    def __init__(self, batch: Batch, curves: Curves) -> None:
        self.batch, self.smoothed = batch, curves.cells

    @cached_property
    def stack(self) -> Stack:
        batch, flaw = self.batch, self.smoothed.flaw
        cells = batch.cells
        clean = np.flatnonzero(flaw == Flaw.NONE)
        many_wild = np.bincount(cells.segment, flaw == Flaw.WILD) >= FEWEST_WILD
        with_wild = np.flatnonzero((flaw <= Flaw.WILD) & many_wild[cells.segment])
        rows = np.r_[clean, with_wild]
        every_x, y = self.smoothed.x[rows], self.smoothed.y[rows]
        xs = np.hsplit(every_x, np.cumsum([width(batch.monitor, x) for x in batch.monitor.x])[:-1])
        scales = np.ones((len(batch.tuning), len(xs)))
        if len(xs) > 1:
            # Otherwise the X with the smallest unit would take all the leading components.
            tuning = cells[clean].ranges(np.arange(len(scales)), *batch.tuning.T)
            for n, x in enumerate(xs):
                scales[:, n] = [_spread(x[start:stop]) for start, stop in tuning]
                x /= np.where(scales[:, n] > 0, scales[:, n], 1)[cells.segment[rows], None]
        return Stack(every_x, y, cells[clean], cells[with_wild], scales)

    def window_rows(self, windows: Cells) -> Ints:
        return self.stack.rows(windows.segment, *self.batch.window_periods(windows))

    def tuning_rows(self, segments: Ints) -> Ints:
        return self.stack.rows(segments, *self.batch.tuning[segments].T)

    def reference(self, windows: Cells) -> Reference:
        """What each window is compared with."""
        if self.batch.operator is not None:
            return Known(self.batch.operator)
        rows = self.stack.rows(windows.segment, *self.batch.base_periods(windows))
        return Fitted(rows, self.batch.monitor.reference.frozen)

    def tuned(self, segments: Ints) -> Description:
        """The fit on each segment's tuning stretch, which settles its number of components."""
        monitor, rows = self.batch.monitor, self.tuning_rows(segments)
        in_window = self.usual_window(segments)
        return describe(self.stack.x, self.stack.y, rows, monitor.components, in_window, monitor.method)

    def usual_window(self, segments: Ints) -> Ints:
        """The usable curves in a window that is as complete as the tuning stretch."""
        usable, periods = np.diff(self.tuning_rows(segments)), np.diff(self.batch.tuning[segments])
        return np.ravel(usable * self.batch.monitor.window // periods)

    def commonest_flaw(self, segment: Ints, start: Ints, stop: Ints) -> tuple[Ints, Ints, Ints]:
        """For each stretch: the flaw that left most periods out, the variable to blame, and how many."""
        rows = self.batch.cells.ranges(segment, start, stop)
        flaw, culprit = np.full(len(rows), Flaw.EMPTY), np.zeros(len(rows), np.int64)
        most = stop - start - np.diff(rows)[:, 0]
        codes = self.smoothed.flaw << 8 | self.smoothed.culprit
        for code in np.unique(codes[codes >> 8 > 0]):
            count = range_sums(codes == code, rows).astype(np.int64)
            flaw[count > most], culprit[count > most] = divmod(code, 256)
            most = np.maximum(most, count)
        return flaw, culprit, most


def _spread(curves: Floats) -> float:
    if len(curves) < 2:
        return 1.0  # Too few curves is reported as such.
    spread = float(np.sqrt(curves.var(axis=0).sum()))
    return spread if spread > ROUNDING * np.linalg.norm(curves[0]) else 0.0
