"""The limit law of the statistic: W = Z / sqrt(sum_j m_j chi2_j), m being a design's spectrum."""

from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrcore.errors import InputError
from flrcore.inference.design import Design

# The trapezoid rule after substituting cot t = exp(2 sinh s), which resolves the layer at t = 0 for small w.
_STEPS = np.linspace(-3, 3, 81)
_LOG_COTANGENT = 2 * np.sinh(_STEPS)
_INVERSE_SINE_SQUARED = 1 + np.exp(2 * _LOG_COTANGENT)
_WEIGHTS = np.cosh(_STEPS) / np.cosh(_LOG_COTANGENT)
_WEIGHTS /= 2 * _WEIGHTS.sum()
_AT_ONCE = 512


def tail(statistic: ArrayLike, design: Design) -> Floats:
    """P(W > statistic), elementwise.

    For w > 0 it is (1/pi) times the integral over (0, pi/2) of prod_j (1 + w^2 m_j / sin^2 t)^(-1/2).

    >>> from flrcore.inference.design import paper
    >>> round(float(tail(10.934452, paper())), 6)
    0.05
    """
    w = np.asarray(statistic, dtype=float)
    beyond = np.empty(w.size)
    with np.errstate(over="ignore"):
        for start in range(0, w.size, _AT_ONCE):
            scaled = w.ravel()[start : start + _AT_ONCE, None] ** 2 * _INVERSE_SINE_SQUARED
            product = np.ones_like(scaled)
            for weight in design.spectrum:
                product *= 1 + weight * scaled
            beyond[start : start + _AT_ONCE] = 1 / np.sqrt(product) @ _WEIGHTS
    return np.where(w >= 0, beyond.reshape(w.shape), 1 - beyond.reshape(w.shape))


@lru_cache(maxsize=256)
def critical_value(alpha: float, design: Design) -> float:
    """The w at which P(W > w) = alpha."""
    if not isinstance(alpha, Real) or not 0 < alpha < 0.5:
        raise InputError(f"alpha must lie strictly between 0 and 0.5, such as 0.05; got {alpha!r}.")
    low, high = -40.0, 80.0
    # Each round narrows the bracket of log w 32-fold; importing a root finder would cost more than this.
    for _ in range(10):
        grid = np.linspace(low, high, 33)
        above = int(np.clip(np.sum(tail(np.exp(grid), design) > alpha), 1, 32))
        low, high = grid[above - 1], grid[above]
    return float(np.exp(high))
