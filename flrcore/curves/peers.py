"""For each member of a fleet, the median of all the others.

Leaving one value out moves a median by half a place at most, so the values in the middle serve every member.
"""

import numpy as np

from flrcore.arrays import Floats


def middles(values: Floats) -> Floats:
    """Return the three middle order statistics, (3, ...), of (members, ...) values with NaN for gaps.

    Of an even number there is no middle one, and it is NaN; so are the neighbours of a value that is alone.
    """
    count = np.count_nonzero(~np.isnan(values), axis=0)
    places = np.stack([count // 2 - 1, count // 2, (count + 1) // 2])
    found = np.take_along_axis(np.sort(values, axis=0), places.clip(0, len(values) - 1), axis=0).astype(float)
    return np.where([count > 1, count % 2 == 1, count > 1], found, np.nan)


def median_of_others(middle: Floats, own: Floats) -> Floats:
    """Return the median without `own`, from the `middles` of all. Where `own` is NaN it was not among them.

    >>> fleet = np.array([1.0, 2.0, 4.0, 8.0, np.nan])
    >>> median_of_others(middles(fleet)[:, None], fleet).tolist()
    [4.0, 4.0, 2.0, 2.0, 3.0]
    """
    low, centre, high = middle
    even, rest = np.isnan(centre), low + high - own.clip(low, high)
    of_all = np.where(even, (low + high) / 2, centre)
    return np.asarray(np.where(np.isnan(own), of_all, np.where(even, rest, (rest + centre) / 2)))
