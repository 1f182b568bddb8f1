"""Summaries of many curves in a few numbers that a chart can show."""

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints

LEVEL_RANGE = float(np.sinh(127 / 20))
"""The limit of `in_levels` over the gap up to which its scale is about linear."""


def bin_length(periods: int, most: int, cycle: int) -> int:
    """Return the shortest bin, one period or whole cycles, that divides `periods` into at most `most` bins.

    >>> bin_length(90, 100, 7), bin_length(365, 100, 7), bin_length(730, 100, 7)
    (1, 7, 14)
    """
    return 1 if periods <= most else cycle * -(-periods // (most * cycle))


def binned(values: Floats, bins: Ints) -> Floats:
    """Return the mean of the rows in each bin from 0 to the last, or NaN. `bins` is sorted.

    >>> binned(np.array([[1.0], [3.0], [5.0]]), np.array([0, 0, 2])).ravel().tolist()
    [2.0, nan, 5.0]
    """
    held, starts, counts = np.unique(bins, return_index=True, return_counts=True)
    means = np.full((bins.max(initial=-1) + 1, values.shape[1]), np.nan)
    means[held] = np.add.reduceat(values, starts) / counts[:, None]
    return means


def in_levels(gaps: Floats, limit: float) -> NDArray[np.int8]:
    """Store each gap up to `limit` in a byte, on an asinh scale whose steps are 5% of a large gap. NaN becomes -128.

    >>> in_levels(np.array([0.0, 1.0, -1e9, np.nan]), LEVEL_RANGE).tolist()
    [0, 18, -127, -128]
    """
    levels = np.round(20 * np.arcsinh(gaps * LEVEL_RANGE / (limit or np.nan))).clip(-127, 127)
    return np.where(np.isnan(levels), -128, levels).astype(np.int8)
