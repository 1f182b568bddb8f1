"""Penalised cubic B-splines on [0, 1], fitted to many curves at once.

A curve with readings y at points t gets the spline f that minimises

    sum (y - f(t))^2 + penalty * sum (second differences of the B-spline coefficients)^2

(Eilers and Marx's P-spline). Fits are returned as coordinates in an orthonormal basis of the
spline space, so that the L2 inner product of two curves is the dot product of their coordinates.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.interpolate import BSpline

from flrcore.arrays import Bools, Floats, Ints

# Below the first, a spline with as many coefficients as readings swings wildly inside a gap.
PENALTIES = np.logspace(-3, 7, 41)
# The best penalty is a ratio of noise to roughness, which a few curves already pin down.
TUNING_CURVES = 32
CHUNK_VALUES = 200_000


def _b_splines(points: Floats, size: int) -> Floats:
    """Evenly spaced cubic B-splines, along a new last axis."""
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
        """The value of each basis function, along a new last axis."""
        return _b_splines(points, self.size) @ self.to_b_splines


@cache
def basis(size: int) -> Basis:
    """The basis with `size` functions, at least 4."""
    nodes, weights = np.polynomial.legendre.leggauss(4)
    pieces = size - 3
    values = _b_splines((np.arange(pieces)[:, None] + (nodes + 1) / 2).ravel() / pieces, size)
    root = np.linalg.cholesky(values.T * np.tile(weights / 2 / pieces, pieces) @ values)
    to_b_splines = np.linalg.inv(root).T
    differences = np.diff(to_b_splines, 2, axis=0)
    return Basis(size, to_b_splines, differences.T @ differences, root.sum(0))


def midpoints(count: int) -> Floats:
    """The middles of `count` equal slots of [0, 1]."""
    return (np.arange(count, dtype=np.float64) + 0.5) / count


def diagonalise(gram: Floats, roughness: Floats) -> tuple[Floats, Floats]:
    """Find a and T with T' gram T = diag(a) and T' roughness T = diag(1 - a), for each Gram matrix."""
    whitener = np.linalg.inv(np.linalg.cholesky(gram + roughness))
    shares, rotation = np.linalg.eigh(whitener @ gram @ whitener.mT)
    # The last two are the straight lines. Rounding must not leave them penalised.
    shares[..., -2:] = 1
    return shares.clip(0, 1), whitener.mT @ rotation


def best_penalty(shares: Floats, sums: Floats, squares: Floats, counts: Ints) -> float:
    """The penalty that minimises GCV = RSS / (readings - degrees of freedom)^2, pooled over the curves.

    Per curve: `shares` from `diagonalise`, `sums` = T' B' y, `squares` = y' y and the count of readings.
    """
    inverse = 1 / (shares + PENALTIES[:, None, None] * (1 - shares))
    kept = shares * inverse
    rss = (squares - np.vecdot(sums**2 * inverse, 2 - kept)).clip(0).sum(axis=1)
    spare = counts.sum() - kept.sum(axis=(1, 2))
    return float(PENALTIES[np.argmin(rss / np.maximum(spare, 1e-9) ** 2)])


def centred(values: Floats) -> tuple[Floats, Floats, Bools]:
    """Each curve less one of its readings, with 0 in the gaps; that reading; and where the gaps are.

    Constants pass through the smoother, so this is free and keeps a large level from drowning the shape.
    """
    gaps = np.isnan(values)
    level = values[np.arange(len(values)), gaps.argmin(1)]
    shapes = values - level[:, None]
    np.copyto(shapes, 0, where=gaps)
    return shapes, level, gaps


class GridSmoother:
    """Fits curves that share their points and differ in their gaps (NaN). Each needs two readings."""

    def __init__(self, points: Floats, size: int) -> None:
        self.basis = basis(size)
        design = self.basis.at(points)
        self._shares, self._to_basis = diagonalise(design.T @ design, self.basis.roughness)
        self._design = design @ self._to_basis

    def choose_penalty(self, values: Floats) -> float:
        """Choose the penalty by GCV on the most complete curves."""
        # The golden ratio spreads equally complete curves over all the rows.
        merit = np.isnan(values).sum(1) + np.arange(len(values)) * 0.6180339887 % 1
        chosen = np.argsort(merit)[:TUNING_CURVES]
        shapes, _, gaps = centred(values[chosen])
        patterns, pattern = _distinct(gaps)
        shares, rotations = (
            part[pattern] for part in diagonalise(self._grams(patterns), np.diag(1 - self._shares))
        )
        sums = np.vecmat(shapes @ self._design, rotations)
        return best_penalty(shares, sums, np.vecdot(shapes, shapes), (~gaps).sum(1))

    def coordinates(self, values: Floats, penalty: float) -> Floats:
        result = np.empty((len(values), self.basis.size))
        rows = max(256, CHUNK_VALUES // values.shape[1])
        for start in range(0, len(values), rows):
            part = slice(start, start + rows)
            result[part] = self._fit(values[part], penalty)
        return result

    def _fit(self, values: Floats, penalty: float) -> Floats:
        shapes, level, gaps = centred(values)
        roughness = penalty * (1 - self._shares)
        inverse = 1 / (self._shares + roughness)
        sums = shapes @ self._design
        fits = sums * inverse
        curve, point = np.divmod(np.flatnonzero(gaps), values.shape[1])
        missing = np.bincount(curve, minlength=len(values))
        first = np.cumsum(missing) - missing
        few = missing <= min(self.basis.size, values.shape[1]) // 2
        # With m gaps, the fit is the complete-data fit once the gaps hold their own fitted values,
        # which is a system of m equations instead of one per coefficient.
        for count in np.flatnonzero(np.bincount(missing[few], minlength=1)[1:]) + 1:
            rows = np.flatnonzero(missing == count)
            at_gaps = self._design[point[first[rows, None] + np.arange(count)]]
            response = at_gaps * inverse
            system = np.eye(int(count)) - response @ at_gaps.mT
            fill = np.linalg.solve(system, response @ sums[rows, :, None])
            fits[rows] += (fill.mT @ response)[:, 0]
        if not few.all():
            patterns, pattern = _distinct(gaps[~few])
            system = self._grams(patterns)[pattern] + np.diag(roughness)
            fits[~few] = np.linalg.solve(system, sums[~few, :, None])[..., 0]
        return np.asarray(fits @ self._to_basis.T + level[:, None] * self.basis.one)

    def _grams(self, patterns: Bools) -> Floats:
        complete = np.diag(self._shares)
        return np.array([complete - (lost := self._design[gaps]).T @ lost for gaps in patterns])


def _distinct(gaps: Bools) -> tuple[Bools, Ints]:
    """The distinct rows, and which of them each row is."""
    packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
    _, first, which = np.unique(
        packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
    )
    return gaps[first], which


def project(values: Floats, size: int) -> tuple[Floats, Floats]:
    """The coordinates of complete curves on `size` splines, smoothed as little as can be, and what that leaves out.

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
    return np.linalg.solve(design.T @ design + PENALTIES[0] * basis(size).roughness, design.T).T, design.T
