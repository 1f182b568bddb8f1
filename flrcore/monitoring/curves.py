"""The sequential alarm, on a caller's own curves."""

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Ints
from flrcore.curves.paired import PairedCurves, check_tolerance
from flrcore.curves.spaces import GridLike, finite_array
from flrcore.errors import InputError, InsufficientDataError
from flrcore.inference.components import choose_components
from flrcore.inference.design import distance_index
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.monitoring.noise import coarsened
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import WARM_UPS, Watch, watch_residuals

_POINTS_OF_X = 48


def watch(
    x: ArrayLike,
    y: ArrayLike,
    tolerance: float,
    s0: ArrayLike | None = None,
    reference: tuple[ArrayLike, ArrayLike] | None = None,
    distance: str = "total",
    k: int | None = None,
    alpha: float = 0.05,
    x_grid: GridLike = None,
    y_grid: GridLike = None,
    *,
    horizon: int = 365,
    periods: ArrayLike | None = None,
    frozen: bool = False,
) -> Watch:
    """Judge the curves one after another, and raise an incident when the relation is beyond `tolerance`.

    Nothing after a curve is used to judge it. With the truth at the tolerance, the chance of an incident
    within `horizon` curves is at most about `alpha`. Against `s0` the first 28 curves serve to learn the
    noise. The other arguments are those of `relevant_test`.

    Args:
        k: The most components of X on which a change of slope is sought. No more than 4 are.
        periods: Each curve's rising whole number, in which results are given. The default counts from 0.

    >>> from flrcore import simulate
    >>> data = simulate(500, level=3.0, change_at=400, seed=1)
    >>> past, new = slice(300), slice(300, None)
    >>> (incident,) = watch(data.x[new], data.y[new], 0.2, reference=(data.x[past], data.y[past])).incidents
    >>> incident.onset.period, incident.opened < 105, round(incident.gap, 1)
    (100, True, 3.0)
    """
    distance_index(distance)
    check_tolerance(tolerance)
    if not tolerance:
        raise InputError("tolerance must be above 0: no relation holds exactly for ever.")
    risk, curves = Risk(alpha, horizon), PairedCurves.read(x, y, x_grid, y_grid)
    numbers, with_level = _numbers(periods, len(curves.x)), distance == "total"
    coarse = coarsened(curves.x, _POINTS_OF_X)
    if (past := curves.reference(reference, s0, frozen)) is None:
        if len(coarse) < (first := WARM_UPS[0]):
            raise InsufficientDataError(
                f"Too few curves: there are {len(coarse)}, and without a reference the noise needs {first}."
            )
        basis = Directions.of(
            coarse[:first], distance, choose_components(coarse[:first], curves.y[:first], k)[0]
        )
        values = curves.y if s0 is None else curves.y - curves.x @ curves.operator(s0).T
        residuals = Residuals(numbers, values, basis.scores(coarse), basis.scale, None, False, with_level)
    else:
        known = coarsened(past.x, _POINTS_OF_X)
        components = choose_components(known, past.y, k, "reference")[0]
        model = fit_model(Drivers.of(known), past.y, (), components)
        seen, basis = model.expect(Drivers.of(coarse, numbers)), Directions.of(known, distance, components)
        residuals = Residuals(
            numbers,
            curves.y - seen.expected,
            basis.scores(coarse),
            basis.scale,
            model.residuals / model.noise_factor[:, None],
            not frozen,
            with_level,
            noise_factor=seen.noise_factor,
            allowance=seen.allowance,
            expected=seen.expected,
        )
    weights = curves.y_space.weights
    return watch_residuals(residuals, tolerance, risk, averaging=np.sqrt(weights) / weights.sum())


def _numbers(periods: ArrayLike | None, count: int) -> Ints:
    numbers = np.arange(count) if periods is None else finite_array(periods, "periods")
    if numbers.shape != (count,) or (numbers % 1).any() or (np.diff(numbers) <= 0).any():
        raise InputError(f"periods must be {count} strictly rising whole numbers, one for each curve.")
    return numbers.astype(np.int64)
