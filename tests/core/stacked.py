"""Comparisons of ranges of rows in stacked curves."""

from dataclasses import replace

import numpy as np

from flrcore.inference.comparison import Comparison
from flrcore.inference.design import design_of

# Many simulations share their references, and fitting them takes most of the time.
_fitted = {}


def comparisons(x, y, windows, components, reference, method="rotated", frozen=False):
    """`reference` is a known (q, p) operator, or the whole numbers that give a range of rows for each window."""
    found = []
    for n, (window, k) in enumerate(zip(windows, np.broadcast_to(components, len(windows)), strict=True)):
        sample = x[slice(*window)], y[slice(*window)]
        if reference.dtype == float:
            found.append(Comparison.known(*sample, sample[0] @ reference.T, k))
            continue
        past = x[slice(*reference[n])], y[slice(*reference[n])]
        key = hash((past[0].tobytes(), past[1].tobytes(), k, method, frozen))
        if (fit := _fitted.get(key)) and fit[0]:
            plain = Comparison.known(*sample, sample[1], k)
            seen = fit[0].expect(replace(plain.drivers, widths=()))
            found.append(replace(plain, seen=seen, model=fit[0], prefixes=fit[1]))
        else:
            found.append(Comparison.fitted(sample, past, k, design_of(method), frozen))
            if len(_fitted) > 1000:
                del _fitted[next(iter(_fitted))]
            _fitted[key] = found[-1].model, found[-1].prefixes
    return found
