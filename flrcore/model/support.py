"""The region of X that a reference covers, beyond which its model extrapolates."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.splines import basis
from flrcore.model.drivers import Drivers
from flrcore.model.terms import to_values

# X is near the reference within this share of its range beyond it, and has left it beyond the second.
NEAR, FAR = 0.05, 1.25
# Several X have left the reference at this many times its largest Mahalanobis distance.
_FAR_JOINTLY = 2


@dataclass(frozen=True)
class Support:
    """The range of each X in the reference and, for several X, the ellipsoid that their means fill.

    Attributes:
        centre: (p,): the mean of X.
        limits: (2, p): for each value of an X's spline, that X's lowest and highest value.
        limits_as_read: (variables, 2): the same for X as it was read.
        sphering: (variables, r): maps the centred means of several X to scores whose largest norm is 1.
    """

    centre: Floats
    limits: Floats
    limits_as_read: Floats
    sphering: Floats

    @classmethod
    def learn(cls, reference: Drivers, centre: Floats, limits: Floats) -> Self:
        means = (reference.x - centre) @ _constants(reference.widths)
        variances, axes = leading_eigenpairs(means.T @ means)
        varies = (variances > np.sqrt(ROUNDING) * variances[0]) & (len(variances) > 1)
        whitener = axes[:, varies] / np.sqrt(variances[varies])
        as_read = np.array([(x.min(), x.max()) for x in reference.values])
        return cls(centre, limits, as_read, ratio(whitener, np.sqrt(squared_norms(means @ whitener).max())))

    def excess(self, x: Floats, widths: tuple[int, ...], margin: float) -> Floats:
        """(n, p): the part of X that lies over `margin` times its range beyond the reference."""
        matrix, (low, high) = to_values(widths), _widened(self.limits, margin)
        values = x @ matrix
        return np.asarray((values - values.clip(low, high)) @ (matrix / np.sum(matrix**2, axis=0)).T)

    def is_beyond(self, drivers: Drivers, margin: float) -> Bools:
        """Whether X is over `margin` times its range beyond the reference, or several are as far jointly."""
        values, (low, high) = drivers.x @ to_values(drivers.widths), _widened(self.limits, margin)
        jointly = self._radius(drivers.x, drivers.widths) > 1 + ROUNDING + (_FAR_JOINTLY - 1) * margin / FAR
        return np.asarray(((values < low) | (values > high)).any(axis=1) | jointly)

    def nearest(self, drivers: Drivers) -> Drivers:
        """The drivers, with the means of X moved into the ellipsoid and its values to within `NEAR` of their range."""
        widths = drivers.widths

        def moved(x: Floats) -> tuple[Floats, Floats]:
            shifts = (
                (x - self.centre) @ _constants(widths) * (1 / self._radius(x, widths).clip(1) - 1)[:, None]
            )
            x = x + shifts @ _constants(widths).T
            return x - self.excess(x, widths, NEAR), shifts

        (x, shifts), (before, _) = moved(drivers.x), moved(drivers.before)
        values = tuple(
            (read + shifts[:, n, None]).clip(*_widened(self.limits_as_read[n], NEAR))
            for n, read in enumerate(drivers.values)
        )
        return replace(drivers, x=x, before=before, values=values)

    def furthest(self, drivers: Drivers) -> Ints:
        """For each period, which X is furthest from its mean in the reference."""
        starts = np.cumsum([0, *drivers.widths[:-1]])
        return np.asarray(np.add.reduceat((drivers.x - self.centre) ** 2, starts, axis=1).argmax(axis=1))

    def _radius(self, x: Floats, widths: tuple[int, ...]) -> Floats:
        return np.asarray(np.sqrt(squared_norms((x - self.centre) @ (_constants(widths) @ self.sphering))))


@cache
def _constants(widths: tuple[int, ...]) -> Floats:
    """(p, variables): the coordinates of the constant curve of norm 1, for each X."""
    return np.asarray(block_diag(*(basis(w).one if w >= 4 else np.full(w, w**-0.5) for w in widths)).T)


def _widened(limits: Floats, margin: float) -> tuple[Floats, Floats]:
    slack = (margin + ROUNDING) * (limits[1] - limits[0])
    return limits[0] - slack, limits[1] + slack


def orthogonal_complement(directions: Floats) -> Floats:
    """(p, p - rank): an orthonormal basis of all that is orthogonal to the columns of `directions`."""
    unit = ratio(directions, np.linalg.norm(directions, axis=0))
    values, vectors = leading_eigenpairs(unit @ unit.T)
    return vectors[:, values <= ROUNDING * values[0]]
