"""Cubic splines on [0, 1], in a basis that is orthonormal: the L2 inner product is the dot product of coordinates."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.interpolate import BSpline

from flrcore.arrays import Floats

# Below this penalty, a spline with as many coefficients as readings oscillates inside a gap.
LEAST_PENALTY = 1e-3


def _b_splines(points: Floats, size: int) -> Floats:
    """Evaluate evenly spaced cubic B-splines, along a new last axis."""
    return np.asarray(BSpline(np.arange(-3, size + 1) / (size - 3), np.eye(size), 3)(points))


@dataclass(frozen=True, eq=False)
class Basis:
    """An orthonormal basis of the cubic splines with `size` coefficients."""

    size: int
    to_b_splines: Floats
    roughness: Floats
    one: Floats
    """The coordinates of the constant curve 1."""

    def at(self, points: Floats) -> Floats:
        """Return the value of each basis function, along a new last axis."""
        return _b_splines(points, self.size) @ self.to_b_splines


@cache
def basis(size: int) -> Basis:
    """Return the basis with `size` functions, at least 4."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    pieces = size - 3
    values = _b_splines((np.arange(pieces)[:, None] + (nodes + 1) / 2).ravel() / pieces, size)
    root = np.linalg.cholesky(values.T * np.tile(weights / 2 / pieces, pieces) @ values)
    to_b_splines = np.linalg.inv(root).T
    differences = np.diff(to_b_splines, 2, axis=0)
    return Basis(size, to_b_splines, differences.T @ differences, root.sum(0))


def midpoints(count: int) -> Floats:
    """Return the middles of `count` equal slots of [0, 1]."""
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def project(values: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the coordinates of complete curves on `size` splines, all but unsmoothed, and what they leave out.

    A size of 1 is a scalar. Curves with no more points than splines are taken to be fitted exactly.
    """
    points = values.shape[1]
    if points == 1:
        return values * (1 if size == 1 else basis(size).one), values[:, :0]
    fit, evaluate = _projection(points, size)
    shapes = values - values[:, :1]
    coordinates = shapes @ fit
    rest = shapes - coordinates @ evaluate if points > size else values[:, :0]
    return coordinates + values[:, :1] * basis(size).one, rest


@lru_cache(16)
def _projection(points: int, size: int) -> tuple[Floats, Floats]:
    design = basis(size).at(midpoints(points))
    fit = np.linalg.solve(design.T @ design + LEAST_PENALTY * basis(size).roughness, design.T)
    return np.asarray(fit.T), design.T
