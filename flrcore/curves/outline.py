"""Many curves, summed up in a few numbers that a chart can show."""

import numpy as np

from flrcore.arrays import Floats, Ints


def bin_length(periods: int, most: int, cycle: int) -> int:
    """The shortest bin of which `most` hold so many periods. One of several periods holds whole cycles.

    >>> bin_length(90, 100, 7), bin_length(365, 100, 7), bin_length(730, 100, 7)
    (1, 7, 14)
    """
    return 1 if periods <= most else cycle * -(-periods // (most * cycle))


def binned(values: Floats, bins: Ints) -> Floats:
    """The mean of the rows in each bin from 0 to the last, or NaN. `bins` is sorted.

    >>> binned(np.array([[1.0], [3.0], [5.0]]), np.array([0, 0, 2])).ravel().tolist()
    [2.0, nan, 5.0]
    """
    held, starts, counts = np.unique(bins, return_index=True, return_counts=True)
    means = np.full((bins.max(initial=-1) + 1, values.shape[1]), np.nan)
    means[held] = np.add.reduceat(values, starts) / counts[:, None]
    return means


def in_levels(gaps: Floats) -> tuple[float, Ints]:
    """A limit that nearly all gaps are within, and each gap in 127ths of it. NaN becomes -128."""
    known = ~np.isnan(gaps)
    limit = float(np.quantile(np.abs(gaps[known]), 0.995)) if known.any() else 0.0
    return limit, np.where(known, np.round(127 * (gaps / (limit or 1)).clip(-1, 1)), -128).astype(np.int64)
