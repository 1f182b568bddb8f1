"""Comparisons of ranges of rows in stacked curves."""

import numpy as np

from flrcore.inference.comparison import Comparison
from flrcore.inference.design import design_of


def comparisons(x, y, windows, components, reference, method="rotated", frozen=False):
    """`reference` is a known (q, p) operator, or the whole numbers that give a range of rows for each window."""
    components = np.broadcast_to(components, len(windows))
    samples = [(x[start:stop], y[start:stop]) for start, stop in windows]
    if reference.dtype == float:
        return [
            Comparison.known(a, b, a @ reference.T, k) for (a, b), k in zip(samples, components, strict=True)
        ]
    return [
        Comparison.fitted(sample, (x[start:stop], y[start:stop]), k, design_of(method), frozen)
        for sample, (start, stop), k in zip(samples, reference, components, strict=True)
    ]
