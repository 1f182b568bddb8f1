"""The limit law of the statistic: W = Z / sqrt(sum_j m_j chi2_j), m being a design's spectrum."""

import math
from functools import lru_cache
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from flrcore.arrays import Floats
from flrcore.errors import InputError
from flrcore.inference.design import Design

# The trapezoid rule after substituting cot t = exp(2 sinh s), which resolves the layer at t = 0 for small w.
_STEPS = np.linspace(-3, 3, 81)
_LOG_COTANGENT = 2 * np.sinh(_STEPS)
_INVERSE_SINE_SQUARED = 1 + np.exp(2 * _LOG_COTANGENT)
_WEIGHTS = np.cosh(_STEPS) / np.cosh(_LOG_COTANGENT)
_WEIGHTS /= 2 * _WEIGHTS.sum()


def tail(statistic: ArrayLike, design: Design) -> Floats:
    """P(W > statistic), elementwise.

    For w > 0 it is (1/pi) times the integral over (0, pi/2) of prod_j (1 + w^2 m_j / sin^2 t)^(-1/2).

    >>> from flrcore.inference.design import paper
    >>> round(float(tail(10.934452, paper())), 6)
    0.05
    """
    w = np.asarray(statistic, dtype=float)
    with np.errstate(over="ignore"):
        scaled = w[..., None] ** 2 * _INVERSE_SINE_SQUARED
        beyond: Floats = 1 / np.sqrt(math.prod(1 + weight * scaled for weight in design.spectrum)) @ _WEIGHTS
    return np.where(w >= 0, beyond, 1 - beyond)


def check_alpha(alpha: float) -> None:
    if not isinstance(alpha, Real) or not 0 < alpha < 0.5:
        raise InputError(f"alpha must lie strictly between 0 and 0.5, such as 0.05; got {alpha!r}.")


@lru_cache(maxsize=256)
def critical_value(alpha: float, design: Design) -> float:
    """Return the w at which P(W > w) = alpha."""
    check_alpha(alpha)
    return float(np.exp(brentq(lambda log_w: float(tail(np.exp(log_w), design)) - alpha, -40, 700)))
