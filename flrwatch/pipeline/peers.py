"""An X that is the median Y of the other segments.

Each Y is first divided by its usual size. Otherwise, where sites differ in size, one that fails or falls silent
would move the median of all the others.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.peers import Span, median_of_others, moved


def span_of(grid: Grid) -> Span:
    return float(grid.left), float(grid.left + grid.step * grid.points)


@dataclass(frozen=True)
class Peers:
    """What the segments of one batch need of the whole fleet."""

    periods: Ints
    middles: Floats
    """(3, periods, slots)."""
    span: Span
    """That of the slots."""
    sizes: Floats
    """For each segment of the batch."""

    @cached_property
    def checksums(self) -> Ints:
        """A checksum of each period's medians, by which a segment tells from when its X has changed."""
        start = zlib.crc32(np.array(self.span).data)
        return np.array([zlib.crc32(each.tobytes(), start) for each in self.middles.swapaxes(0, 1)], np.int64)

    def scaled(self, y: Floats, segment: int, span: Span) -> Floats:
        """A segment's Y, from its own values to the fleet's slots and size."""
        values, slots = y.astype(float) / self.sizes[segment], self.middles.shape[2]
        return moved(values, self.span if slots == 1 else span, self.span, slots)

    def of(self, y: Floats, segment: int, span: Span, periods: Ints) -> Floats:
        """The median of the others, at a segment's own size. Its `y` is NaN where it was not among them."""
        middles = self.middles[:, np.searchsorted(self.periods, periods)]
        return np.asarray(median_of_others(middles, self.scaled(y, segment, span)) * self.sizes[segment])
