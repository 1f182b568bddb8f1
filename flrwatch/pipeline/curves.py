"""The value of `smooth`: a batch's curves, and why some are left out."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.gridding import Profiles
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value, of_segments, stamps
from flrwatch.pipeline.timeline import NO_PERIOD, Cells, overlong, progressions
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.store.arrays import Ids, Words
from flrwatch.store.tables import Columns

COUNTED = ("duplicate times, averaged", "readings outside the curve's usual span")


@dataclass(frozen=True, eq=False)
class Smoothed(Rows):
    """One row per cell."""

    x: Floats
    """The coordinates of each X, side by side."""
    y: Floats
    flaw: Ints
    culprit: Ints
    """The variable that has the flaw."""
    counts: Ints
    """(cells, COUNTED)."""


@dataclass(frozen=True, eq=False)
class Curves(Value):
    cells: Smoothed
    segment_id: Ids
    profiles: Profiles
    """(segments, variables)."""

    def left_out(self, batch: Batch) -> tuple[Cells, Words]:
        """Each period left out since its segment began, with the reason."""
        cells, first, last = batch.cells, batch.segments.first, batch.segments.last
        stray = overlong(first, last)
        # Where a segment has as many cells as periods, only flawed ones need be looked at.
        holed = ~stray & (np.bincount(cells.segment) <= last - first)
        every = progressions(first, np.where(holed, last, first - 1))
        empty = every[np.diff(cells.ranges(every.segment, every.period, every.period + 1))[:, 0] == 0]
        rows = np.flatnonzero((self.cells.flaw != Flaw.NONE) & ~stray[cells.segment])
        flawed = cells[rows]
        flaw = np.r_[self.cells.flaw[rows], np.where(batch.left_out(empty.period), Flaw.EXCLUDED, Flaw.EMPTY)]
        culprit = np.r_[self.cells.culprit[rows], np.zeros(len(empty), int)]
        codes, which = np.unique(flaw << 8 | culprit, return_inverse=True)
        reasons = np.array([describe_flaw(batch.monitor, *divmod(int(code), 256)) for code in codes], object)
        return Cells(np.r_[flawed.segment, empty.segment], np.r_[flawed.period, empty.period]), reasons[which]

    def quality(self, batch: Batch) -> Counter[str]:
        counts = Counter(dict(zip(COUNTED, self.cells.counts.sum(axis=0).tolist(), strict=True)))
        reasons = Counter(self.left_out(batch)[1])
        return counts + Counter({f"periods left out, {reason}": count for reason, count in reasons.items()})

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, count, flaw = batch.monitor, len(batch.tuning), self.cells.flaw
        excluded, reasons = self.left_out(batch)
        # A segment that began after its reference cannot be judged, but its readings are not stale.
        arriving = (flaw <= Flaw.WILD) | ((flaw == Flaw.UNTUNED) & batch.held.complete)

        def last(cells: Cells) -> NDArray[np.datetime64]:
            periods = np.full(count, NO_PERIOD)
            np.maximum.at(periods, cells.segment, cells.period)
            return stamps(monitor, periods)

        return {
            "excluded_curves": of_segments(batch, excluded.segment)
            | {"period_start": stamps(monitor, excluded.period), "reason": reasons},
            "segments": {
                "last_curve": last(batch.cells[arriving]),
                "last_window_end": last(batch.windows),
                "usable_curves": np.bincount(batch.cells.segment[flaw == Flaw.NONE], minlength=count),
                "excluded_curves": np.bincount(excluded.segment, minlength=count),
            },
        }
