"""Simulated curves with known truth."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrcore.curves.spaces import finite_array
from flrcore.errors import InputError
from flrcore.inference.design import DISTANCES, distance_index

_CHANGED_COMPONENTS = 2


@dataclass(frozen=True, eq=False)
class Simulation:
    """Curves on an even `grid` over [0, 1], the true kernels, and the true size of the change."""

    x: Floats
    y: Floats
    grid: Floats
    kernel: Floats
    changed_kernel: Floats
    distances: dict[str, float]  # the change, in each of the three distances


def autoregress(shocks: Floats, correlation: Floats | float) -> Floats:
    """Turn (..., time, columns) independent shocks into stationary AR(1) series of the same variance."""
    series: Floats = shocks * np.sqrt(1 - np.square(correlation))
    series[..., 0, :] = shocks[..., 0, :]
    for time in range(1, series.shape[-2]):
        series[..., time, :] += correlation * series[..., time - 1, :]
    return series


def simulate(
    curves: int = 360,
    points: int = 24,
    *,
    change: float = 0.0,
    distance: str = "prediction",
    level: float = 0.0,
    change_at: int = 0,
    correlation: float = 0.3,
    noise: float = 0.5,
    eigenvalues: ArrayLike | None = None,
    scalar: bool = False,
    seed: int | None = None,
) -> Simulation:
    """Draw Y = S X + e, where the scores of X and of e on a cosine basis are Gaussian AR(1) series.

    S multiplies the i-th score by 1 / i, and the i-th score of e has standard deviation `noise` / i.

    Args:
        change: From curve `change_at` on, the slope on the first two components grows by this `distance`.
        level: From the same curve on, this constant is added to Y.
        correlation: The AR(1) coefficient of X and of e.
        eigenvalues: The variances of the scores of X. The default is 1 / i^2 for up to 12 of them.
        scalar: Give a scalar Y, the sum of its scores.

    >>> simulate(100, change=0.3, level=0.4, seed=0).distances["total"]
    0.5
    """
    default = 1 / np.arange(1, min(12, points - 1) + 1) ** 2
    variances = finite_array(default if eigenvalues is None else eigenvalues, "eigenvalues")
    if curves < 1 or variances.ndim != 1 or not 0 < len(variances) < points or (variances <= 0).any():
        raise InputError(
            "simulate needs at least 1 curve, positive eigenvalues, and more points than eigenvalues."
        )
    if not abs(correlation) < 1:
        raise InputError(f"correlation must lie strictly between -1 and 1; got {correlation}.")
    if not np.isfinite([change, level, noise]).all() or change < 0:
        raise InputError("change, level and noise must be finite numbers, and change must not be negative.")
    grid, order = np.linspace(0, 1, points), np.arange(1, len(variances) + 1)
    # These cosines are exactly orthonormal under the trapezoid rule, so the truth has no quadrature error.
    basis = np.where(order == 1, 1, np.sqrt(2))[:, None] * np.cos(np.pi * np.outer(order - 1, grid))
    y_basis = np.ones((len(order), 1)) if scalar else basis

    gains = 1 / order
    growth = gains * (order <= _CHANGED_COMPONENTS)
    sizes = np.sqrt([np.sum(growth**2), *[np.sum(growth**2 * variances)] * 2])
    scale = change / sizes[distance_index(distance)]
    sizes = np.hypot(scale * sizes, [0, 0, level])

    scores, errors = autoregress(
        np.random.default_rng(seed).standard_normal((2, curves, len(order))), correlation
    )
    scores *= np.sqrt(variances)
    after = (np.arange(curves) >= change_at)[:, None]
    y = (scores * (gains + after * scale * growth) + noise * errors / order) @ y_basis + after * level
    return Simulation(
        x=scores @ basis,
        y=y[:, 0] if scalar else y,
        grid=grid,
        kernel=y_basis.T * gains @ basis,
        changed_kernel=y_basis.T * (gains + scale * growth) @ basis,
        distances=dict(zip(DISTANCES, sizes.tolist(), strict=True)),
    )
