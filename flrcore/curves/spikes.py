"""Outlying readings that are scattered over so many curves that leaving those curves out would leave too few."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.screening import Each

# In widths of the usual range beyond it. Between the two there must be next to nothing, unlike in a heavy tail.
_ORDINARY, _OUTLIER = 1.5, 4
# Spikes are scattered if there are this many for each curve. Fewer are left out with their curves.
_MANY = 0.03
NO_LIMITS = (-np.inf, np.inf)


def spike_limits(ordered: Floats, counts: Ints) -> tuple[float, float]:
    """Return the range outside which readings are scattered spikes, or NO_LIMITS if there are none.

    `ordered` holds each slot's `counts` readings in order. What one slot shows in a tenth of the curves is usual.
    """
    slots = np.flatnonzero(counts > counts.max() / 2)
    last, tenth = counts[slots] - 1, counts[slots] // 10
    low, high = ordered[tenth, slots].min(), ordered[last - tenth, slots].max()
    limits = low - _OUTLIER * (high - low), high + _OUTLIER * (high - low)
    if low == high or (limits[0] <= ordered[0, slots].min() and ordered[last, slots].max() <= limits[1]):
        return NO_LIMITS
    beyond = np.maximum(ordered - high, low - ordered) / (high - low)
    outliers = np.count_nonzero(beyond > _OUTLIER)
    apart = np.count_nonzero(beyond > _ORDINARY) < 1.1 * outliers
    return limits if apart and outliers > _MANY * counts.max() else NO_LIMITS


def blanked(values: Floats, limits: tuple[Each, Each], most: Each = 1.0) -> Floats:
    """Turn the readings beyond the limits into gaps, in each curve of which they are no more than the share `most`."""
    low, high = (np.reshape(limit, (-1, 1)) for limit in limits)
    beyond = (values < low) | (values > high)
    return np.where(beyond & (beyond.mean(axis=1) <= most)[:, None], np.nan, values)


def without_spikes(values: Floats) -> Floats:
    """Return complete curves with each scattered spike replaced by its slot's median."""
    ordered = np.sort(values, axis=0)
    limits = spike_limits(ordered, np.full(values.shape[1], len(values)))
    return np.where(np.isnan(blanked(values, limits)), ordered[len(values) // 2], values)
