"""The region of X that a reference covers, beyond which its model extrapolates."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.curves.splines import basis
from flrcore.model.drivers import Drivers
from flrcore.model.terms import Regressors, to_values

# X is near the reference within this share of its range beyond it, and has left it beyond the second.
NEAR, FAR = 0.05, 1.25
# Several X have left the reference at this many times its largest Mahalanobis distance.
_FAR_JOINTLY = 2
# An X that never varied has left the reference as soon as it moves.
_LEAST_RANGE = 1e-100


@dataclass(frozen=True)
class Support:
    """The range of each X in the reference and, for several X, the ellipsoid that their means fill.

    Attributes:
        centre: (p,): the mean of X.
        limits: (2, p): for each value of an X's spline, that X's lowest and highest value.
        limits_as_read: (variables, 2): the same for X as it was read.
        sphering: (p, r): maps centred X to scores of its means, whose largest norm is 1. For one X, r is 0.
    """

    centre: Floats
    limits: Floats
    limits_as_read: Floats
    sphering: Floats

    @classmethod
    def learn(cls, reference: Drivers, regressors: Regressors) -> Self:
        centre, limits = regressors.centre, regressors.quartiles[[0, -1]]
        constants = _constants(reference.widths)
        means = (reference.x - centre) @ constants
        variances, axes = leading_eigenpairs(means.T @ means)
        varies = (variances > np.sqrt(ROUNDING) * variances[0]) & (len(variances) > 1)
        whitener = axes[:, varies] / np.sqrt(variances[varies])
        sphering = ratio(constants @ whitener, np.sqrt(squared_norms(means @ whitener).max()))
        return cls(centre, limits, np.array([(x.min(), x.max()) for x in reference.values]), sphering)

    def overshoot(self, drivers: Drivers) -> Floats:
        """Return how far each period's X lies beyond the reference, alone or jointly, in multiples of its range."""
        values, (low, high) = drivers.x @ to_values(drivers.widths), self.limits
        singly = (np.maximum(low - values, values - high) / (high - low + _LEAST_RANGE)).max(axis=1)
        jointly = (self._radius(drivers.x) - 1) * FAR / (_FAR_JOINTLY - 1)
        return np.asarray(np.maximum(singly, jointly) - ROUNDING)

    def excess(self, x: Floats, widths: tuple[int, ...], margin: float = 0) -> Floats:
        """Return the part of X that lies over `margin` times its range beyond the reference, as (n, p)."""
        values = x @ (matrix := to_values(widths))
        beyond = values - _clipped(values, self.limits, margin)
        return np.asarray(beyond / squared_norms(matrix.T) @ matrix.T)

    def nearest(self, drivers: Drivers) -> Drivers:
        """Return the drivers with X's means moved into the ellipsoid and its values to within `NEAR` of their range."""
        both, constants = np.array([drivers.x, drivers.before]), _constants(drivers.widths)
        shifts = (both - self.centre) @ constants * (1 / self._radius(both).clip(1) - 1)[..., None]
        both += shifts @ constants.T
        x, before = both - self.excess(both, drivers.widths, NEAR)
        each = zip(drivers.values, shifts[0].T, self.limits_as_read, strict=False)
        values = tuple(_clipped(read + shift[:, None], limits, NEAR) for read, shift, limits in each)
        return replace(drivers, x=x, before=before, values=values)

    def furthest(self, drivers: Drivers) -> Ints:
        """Say, for each period, which X is furthest from its mean in the reference."""
        starts = np.cumsum([0, *drivers.widths[:-1]])
        return np.asarray(np.add.reduceat((drivers.x - self.centre) ** 2, starts, axis=1).argmax(axis=1))

    def _radius(self, x: Floats) -> Floats:
        return np.sqrt(squared_norms((x - self.centre) @ self.sphering))


@cache
def _constants(widths: tuple[int, ...]) -> Floats:
    """Return the coordinates of the constant curve of norm 1, for each X, as (p, variables)."""
    return np.asarray(block_diag(*(basis(w).one if w >= 4 else np.full(w, w**-0.5) for w in widths)).T)


def _clipped(values: Floats, limits: Floats, margin: float) -> Floats:
    slack = (margin + ROUNDING) * (limits[1] - limits[0])
    return np.asarray(values.clip(limits[0] - slack, limits[1] + slack))
