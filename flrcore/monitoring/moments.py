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
        # Elimination turns [Gram matrix, I] into [R, inverse of R']. It is quickest with the ranges on the last axis.
        rows = np.empty((k, 2 * k, len(stops)))
        rows[:, :k], rows[:, k:] = moments[..., :k].T, np.eye(k)[..., None]
        for i in range(k):
            rows[i] /= np.sqrt(np.abs(rows[i, i]) + ridge)
            rows[i + 1 :] -= rows[i, i + 1 : k, None] * rows[i]
        rows = np.ascontiguousarray(rows.transpose(2, 0, 1))
        return np.triu(rows[..., :k]) + 1e-6 * np.eye(k), rows[..., k:] @ moments[..., k:]
