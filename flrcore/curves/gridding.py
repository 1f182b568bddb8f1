"""Readings to rows of evenly spaced slots.

Each segment and variable has a profile, learnt on its tuning stretch and then kept: where its slots
lie.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints

MOST_POINTS_UNASKED = 1440
CURVES_FOR_SPACING = 24

PROFILE = np.dtype(
    [
        ("left", "f8"),  # where the first slot starts
        ("step", "f8"),
        ("points", "i8"),  # 0 if the tuning stretch has no readings
        ("readings", "f8"),  # in a complete curve, before any were averaged into a slot
    ]
)
Profiles = NDArray[Any]


@dataclass(frozen=True)
class Sheet:
    """One variable's curves that have the same number of slots, with NaN for gaps."""

    variable: int
    cells: Ints
    values: Floats


def quantile(values: NDArray[Any], share: float) -> float:
    """One of the values; ten times quicker than numpy's on the small arrays here."""
    return float(np.sort(values)[round(share * (len(values) - 1))])


def learn_grid(
    cell: NDArray[Any], position: Floats, length: int | None, grid: int | None
) -> tuple[float, float, int, float]:
    """`left`, `step`, `points` and `readings`, from a few curves' readings, sorted by curve and position.

    `length` is that of a period, where curves are periods of time. `grid` caps the points.
    """
    starts = np.flatnonzero(np.diff(cell, prepend=-1))
    gaps = np.diff(position)[np.diff(cell) == 0]
    gaps = gaps[gaps > 0]
    if len(gaps) < len(starts) / 2:
        return -1e30, 2e30, 1, 1
    first = quantile(position[starts], 0.15)
    last = quantile(position[np.r_[starts[1:], len(cell)] - 1], 0.85)
    # Bursts of readings have a tiny typical gap, which would leave nearly every slot empty.
    step = max(_typical(gaps), (last - first) / (4 * (len(gaps) / len(starts) + 1)))
    if length:
        most = max(round(length / step), 1)
        step = length / most
        readings = min(round((last - first) / step) + 1, most)
    else:
        readings = round((last - first) / step) + 1
        step = (last - first) / (readings - 1) if readings > 1 else step
    points = min(readings, grid or MOST_POINTS_UNASKED)
    return first - step / 2, step * readings / points, points, readings


def _typical(gaps: Floats) -> float:
    """The mean of the gaps near the median: jitter cancels in it, and skipped readings do not count."""
    median = quantile(gaps, 0.5)
    return float(gaps[np.abs(gaps - median) < median / 2].mean())


class Slots:
    """Where each reading goes, given each cell's grid."""

    def __init__(self, grids: Profiles, cell: NDArray[Any], position: Floats) -> None:
        self.points = np.ascontiguousarray(grids["points"])
        self._order = np.argsort(self.points, kind="stable")
        offsets = np.empty(len(grids), np.int64)
        offsets[self._order] = np.cumsum(self.points[self._order]) - self.points[self._order]
        self._cell, self._position = cell, position
        slot = position - np.ascontiguousarray(grids["left"]).take(cell)
        slot /= np.where(self.points > 0, grids["step"], 1).take(cell)
        self._on_grid = (slot >= 0) & (slot < self.points.take(cell))
        self._index = offsets.take(cell)
        np.add(self._index, slot, out=self._index, where=self._on_grid, casting="unsafe")

    def fill(self, variable: int, values: Floats) -> tuple[list[Sheet], Ints, Ints]:
        """The sheets; the cell of each reading at a repeated time; and of each that lies off the grid."""
        seen = ~np.isnan(values)
        used = seen & self._on_grid
        kept: Any = slice(None) if used.all() else used
        index, values = self._index[kept], values[kept]
        flat = np.full(self.points.sum(), np.nan)
        flat[index] = values
        repeated = self._cell[:0]
        if len(flat) - np.count_nonzero(np.isnan(flat)) < len(index):
            crowded = np.flatnonzero(np.bincount(index)[index] > 1)
            again = _average(flat, index[crowded], self._position[kept][crowded], values[crowded])
            repeated = self._cell[kept][crowded[again]]
        off_grid = self._cell[seen & ~used]
        return list(self._sheets(variable, flat)), repeated, off_grid[self.points[off_grid] > 0]

    def _sheets(self, variable: int, flat: Floats) -> Iterator[Sheet]:
        start = 0
        for points in np.unique(self.points[self.points > 0]):
            cells = np.flatnonzero(self.points == points)
            yield Sheet(variable, cells, flat[start : start + points * len(cells)].reshape(-1, points))
            start += points * len(cells)


def _average(flat: Floats, index: Ints, position: Floats, values: Floats) -> Ints:
    """Put the mean of each slot's distinct readings in `flat`. Returns the readings whose time repeats."""
    order = np.lexsort((values, position, index))
    index, position, values = index[order], position[order], values[order]
    same_time = np.r_[False, (np.diff(index) == 0) & (np.diff(position) == 0)]
    distinct = ~(same_time & np.r_[False, np.diff(values) == 0])
    slots, starts, counts = np.unique(index[distinct], return_index=True, return_counts=True)
    values = values[distinct]
    # Averaging differences leaves a stuck sensor's value exactly as it was.
    flat[slots] = (
        values[starts] + np.add.reduceat(values - np.repeat(values[starts], counts), starts) / counts
    )
    return np.asarray(order[same_time])
