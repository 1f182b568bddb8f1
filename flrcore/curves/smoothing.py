"""Noisy, gappy readings to smooth curves on a common grid, by Eilers and Marx's P-splines.

A curve with readings y at points t gets the cubic spline f that minimises

    sum (y - f(t))^2 + penalty * sum (second differences of the B-spline coefficients)^2
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.spaces import real_array
from flrcore.curves.splines import LEAST_PENALTY, basis
from flrcore.errors import InputError, InsufficientDataError

PENALTIES = LEAST_PENALTY * np.logspace(0, 10, 41)
# The best penalty is a ratio of noise to roughness, which a few curves already pin down.
TUNING_CURVES = 32
CHUNK_VALUES = 200_000
LONG_EDGE_GAP = 1 / 8
DEFAULT_SIZE = 30


def smooth(
    values: ArrayLike, grid: ArrayLike | None = None, *, penalty: float | None = None, size: int | None = None
) -> Floats:
    """Smooth curves and fill their gaps with penalised cubic B-splines.

    `values` is (curves, points), with NaN for gaps, and the result has the same shape. `grid` is even by
    default. All curves share one `penalty`, chosen by generalised cross-validation unless given. `size` is
    the number of B-splines: one a point, up to 30, unless given.

    Over a gap at an edge that is longer than an eighth of the grid, a curve stays at its nearest fitted
    value: no trend is carried that far.

    >>> smooth([[1.0, 2.0, np.nan, 4.0, 5.0]]).round(6).tolist()
    [[1.0, 2.0, 3.0, 4.0, 5.0]]
    """
    values = real_array(values, "values")
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"values must be (curves, points) and not empty; got shape {values.shape}")
    grid = _grid(np.arange(values.shape[1]) if grid is None else grid)
    if len(grid) != values.shape[1]:
        raise InputError(f"grid has {len(grid)} points but values has {values.shape[1]}; give one a column")
    seen = ~np.isnan(values)
    _check_readings(np.count_nonzero(seen, axis=1), bool(np.isinf(values).any()))
    smoother = Smoother(grid, _size(size, len(grid), penalty))
    first, last = seen.argmax(axis=1), -1 - seen[:, ::-1].argmax(axis=1)
    # Constants pass through the smoother. Taking one out keeps a large level from drowning the shape.
    level = values[np.arange(len(values)), first, None]
    penalty = penalty or smoother.choose_penalty(values, level)
    rows = max(256, CHUNK_VALUES // len(grid))
    parts = (slice(start, start + rows) for start in range(0, len(values), rows))
    fits = np.concatenate([smoother.fit(values[part] - level[part], penalty) for part in parts])
    return smoother.evaluate(fits, level, smoother.points[first], smoother.points[last])


def smooth_irregular(
    times: Sequence[ArrayLike],
    values: Sequence[ArrayLike],
    grid: ArrayLike,
    *,
    penalty: float | None = None,
    size: int | None = None,
) -> Floats:
    """Smooth curves that each have their own points, and return them on `grid` as (curves, points).

    `times[n]` and `values[n]` are the readings of curve n, in any order and within the grid's range.
    All else is as for `smooth`.

    >>> smooth_irregular([[0.0, 0.3, 1.0]], [[0.0, 0.6, 2.0]], [0, 0.5, 1]).round(6).clip(0).tolist()
    [[0.0, 1.0, 2.0]]
    """
    grid = _grid(grid)
    if len(times) != len(values) or not len(times):
        raise InputError(f"give one array of times for each of the {len(values)} curves, and at least one")
    curves = [_own_points(t, y, grid, n) for n, (t, y) in enumerate(zip(times, values, strict=True))]
    distinct = [len(np.unique(t)) for t, _ in curves]
    _check_readings(distinct, any(np.isinf(y).any() for _, y in curves))
    counts = np.array([len(t) for t, _ in curves])
    smoother = Smoother(grid, size := _size(size, int(counts.max()), penalty))
    grams, sums = np.empty((len(curves), size, size)), np.empty((len(curves), size))
    squares = np.empty(len(curves))
    for n, (t, y) in enumerate(curves):
        design, shape = smoother.at(t), y - y[0]
        grams[n], sums[n], squares[n] = design.T @ design, shape @ design, shape @ shape
    if penalty is None:
        rows = np.argsort(-counts, kind="stable")[:TUNING_CURVES]
        penalty = smoother.best_penalty(
            grams[rows], np.arange(len(rows)), sums[rows], squares[rows], counts[rows]
        )
    first, last, level = np.array([(t.min(), t.max(), y[0]) for t, y in curves]).T
    return smoother.evaluate(smoother.solve(grams, sums, penalty), level[:, None], first, last)


class Smoother:
    """Splines in the Demmler-Reinsch basis of a grid, in which its Gram matrix and the penalty are diagonal."""

    def __init__(self, grid: Floats, size: int) -> None:
        self.points, self._basis = (grid - grid[0]) / (grid[-1] - grid[0]), basis(size)
        design = self._basis.at(self.points)
        self._shares, self._to_basis = _diagonalise(design.T @ design, self._basis.roughness)
        self._design = design @ self._to_basis

    def at(self, points: Floats) -> Floats:
        """Return the value of each basis function, along a new last axis."""
        return self._basis.at(points) @ self._to_basis

    def best_penalty(self, grams: Floats, which: Ints, sums: Floats, squares: Floats, counts: Ints) -> float:
        """Return the penalty that minimises GCV = RSS / (readings - degrees of freedom)^2, pooled over the curves.

        With B the basis at its points, a curve has B'B in `grams[which]`, B'y in `sums` and y'y in `squares`.
        """
        shares, rotations = (part[which] for part in _diagonalise(grams, np.diag(1 - self._shares)))
        inverse = 1 / (shares + PENALTIES[:, None, None] * (1 - shares))
        kept = shares * inverse
        rss = (squares - np.vecdot(np.vecmat(sums, rotations) ** 2 * inverse, 2 - kept)).clip(0).sum(axis=1)
        spare = counts.sum() - kept.sum(axis=(1, 2))
        return float(PENALTIES[np.argmin(rss / np.maximum(spare, 1e-9) ** 2)])

    def choose_penalty(self, values: Floats, level: Floats) -> float:
        """Choose the penalty on the most complete curves."""
        # The golden ratio spreads equally complete curves over all the rows.
        rows = np.argsort(np.isnan(values).sum(1) + np.arange(len(values)) * 0.6180339887 % 1)[:TUNING_CURVES]
        gaps, shapes = np.isnan(values[rows]), np.nan_to_num(values[rows] - level[rows])
        return self.best_penalty(
            *self._grams(gaps), shapes @ self._design, np.vecdot(shapes, shapes), (~gaps).sum(1)
        )

    def solve(self, grams: Floats, sums: Floats, penalty: float) -> Floats:
        system = grams + np.diag(penalty * (1 - self._shares))
        return np.asarray(np.linalg.solve(system, sums[..., None])[..., 0])

    def fit(self, shapes: Floats, penalty: float) -> Floats:
        """Return the coefficients of curves on the grid. Their gaps, NaN, are overwritten."""
        gaps, inverse = np.isnan(shapes), 1 / (self._shares + penalty * (1 - self._shares))
        np.copyto(shapes, 0, where=gaps)
        sums = shapes @ self._design
        fits = sums * inverse
        curve, point = np.divmod(np.flatnonzero(gaps), shapes.shape[1])
        missing = np.bincount(curve, minlength=len(shapes))
        first, few = np.cumsum(missing) - missing, missing <= min(self._design.shape) // 2
        # With m gaps, the fit is the complete-data fit once the gaps hold their own fitted values,
        # which is a system of m equations instead of one per coefficient.
        for count in np.flatnonzero(np.bincount(missing[few], minlength=1)[1:]) + 1:
            rows = np.flatnonzero(missing == count)
            at_gaps = self._design[point[first[rows, None] + np.arange(count)]]
            response = at_gaps * inverse
            fill = np.linalg.solve(np.eye(int(count)) - response @ at_gaps.mT, response @ sums[rows, :, None])
            fits[rows] += (fill.mT @ response)[:, 0]
        if not few.all():
            grams, which = self._grams(gaps[~few])
            fits[~few] = self.solve(grams[which], sums[~few], penalty)
        return np.asarray(fits)

    def evaluate(self, fits: Floats, level: Floats, first: Floats, last: Floats) -> Floats:
        """Return the curves on the grid plus `level`, held flat over a long gap before `first` or after `last`."""
        curves: Floats = fits @ self._design.T
        for edge, gap, beyond in ((first, first, np.less), (last, 1 - last, np.greater)):
            if len(rows := np.flatnonzero(gap > LONG_EDGE_GAP)):
                held = np.vecdot(self.at(edge[rows]), fits[rows])
                curves[rows] = np.where(beyond(self.points, edge[rows, None]), held[:, None], curves[rows])
        curves += level
        return curves

    def _grams(self, gaps: Bools) -> tuple[Floats, Ints]:
        """Return the Gram matrix of each distinct pattern of gaps, and which of them each curve has."""
        packed = np.ascontiguousarray(np.packbits(gaps, axis=1))
        _, first, which = np.unique(
            packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        lost = (self._design[pattern] for pattern in gaps[first])
        return np.diag(self._shares) - np.array([rows.T @ rows for rows in lost]), which


def _diagonalise(gram: Floats, roughness: Floats) -> tuple[Floats, Floats]:
    """Find a and T with T' gram T = diag(a) and T' roughness T = diag(1 - a), for each Gram matrix."""
    whitener = np.linalg.inv(np.linalg.cholesky(gram + roughness))
    shares, rotation = np.linalg.eigh(whitener @ gram @ whitener.mT)
    # The last two are the straight lines. Rounding must not leave them penalised.
    shares[..., -2:] = 1
    return shares.clip(0, 1), whitener.mT @ rotation


def _own_points(times: ArrayLike, values: ArrayLike, grid: Floats, curve: int) -> tuple[Floats, Floats]:
    t, y = real_array(times, "times"), real_array(values, "values")
    if t.ndim != 1 or t.shape != y.shape:
        raise InputError(f"curve {curve} has times of shape {t.shape} but values of shape {y.shape}")
    if not ((t >= grid[0]) & (t <= grid[-1])).all():
        raise InputError(f"curve {curve} has times outside the grid, {grid[0]:g} to {grid[-1]:g}; widen it")
    return (t[~np.isnan(y)] - grid[0]) / (grid[-1] - grid[0]), y[~np.isnan(y)]


def _grid(given: ArrayLike) -> Floats:
    grid = real_array(given, "grid")
    if grid.ndim != 1 or len(grid) < 2 or not np.isfinite(grid).all() or (np.diff(grid) <= 0).any():
        raise InputError("the grid must be at least 2 finite points in increasing order")
    return grid


def _check_readings(counts: ArrayLike, infinite: bool) -> None:
    if infinite:
        raise InputError("values holds infinities; mark a missing reading with NaN")
    if len(short := np.flatnonzero(np.less(counts, 2))):
        raise InsufficientDataError(
            f"{len(short)} curves, the first at row {short[0]}, have under 2 points with readings; drop them"
        )


def _size(size: int | None, points: int, penalty: float | None) -> int:
    if penalty is not None and not 0 < penalty < np.inf:
        raise InputError(f"penalty must be positive and finite; got {penalty}")
    if size is not None and not 4 <= size <= 500:
        raise InputError(f"size must be between 4 and 500; got {size}")
    return size or min(max(points, 4), DEFAULT_SIZE)
