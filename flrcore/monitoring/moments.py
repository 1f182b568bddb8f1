"""Running sums, from which any range of rows is averaged or fitted at a fixed cost. Every search shares them."""

import numpy as np

from flrcore.algebra import ROUNDING
from flrcore.arrays import Floats, Ints


def running(values: Floats) -> Floats:
    """Return the sums of the first 0, 1, 2... rows."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]))
    values.cumsum(axis=0, out=sums[1:])
    return sums


def means(sums: Floats, starts: Ints, stops: Ints) -> Floats:
    """Return the means of some ranges of rows, from their `running` sums. An empty range gives 0."""
    totals: Floats = sums.take(stops, axis=0)
    totals -= sums.take(starts, axis=0)
    totals *= (1 / np.maximum(stops - starts, 1)).reshape(-1, *[1] * (sums.ndim - 1))
    return totals


def whitened(values: Floats, rho: Floats | float) -> Floats:
    """Filter rows so that AR(1) errors with this coefficient become independent, and keep their variance."""
    return np.concatenate([values[:1], (values[1:] - rho * values[:-1]) / (1 - rho**2) ** 0.5])


class Regression:
    """Least squares of `values` on a constant and `scores`, within any ranges of their rows."""

    def __init__(self, scores: Floats, values: Floats) -> None:
        self.design, self.values = np.column_stack([np.ones(len(scores)), scores]), values
        self.sums = running(np.einsum("ni,nj->nij", self.design, np.hstack([self.design, values])))

    def fit(self, starts: Ints, stops: Ints) -> tuple[Floats, Floats]:
        """Return each range's QR decomposition: the upper triangle R, and the effects Q'values.

        Both are scaled to one row. So the first effect is the mean, the i-th is what the i-th score adds to the fit,
        and their squares add up to the mean square that is explained. The coefficients solve `R b = effects`.
        """
        moments, k = means(self.sums, starts, stops), self.design.shape[1]
        ridge = 1e-9 + ROUNDING * self.sums[stops, 1:, 1:k].trace(axis1=1, axis2=2)
        for i in range(k):
            moments[:, i] /= np.sqrt(np.abs(moments[:, i, i, None]) + ridge[:, None])
            moments[:, i + 1 :] -= np.einsum("li,lj->lij", moments[:, i, i + 1 : k], moments[:, i])
        return np.triu(moments[..., :k]) + 1e-6 * np.eye(k), moments[..., k:]
