"""Noisy, gappy readings to smooth curves on a common grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrcore.curves.splines import TUNING_CURVES, Basis, GridSmoother, basis, best_penalty, diagonalise
from flrcore.errors import InputError, InsufficientDataError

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
    values = _floats(values, "values")
    if values.ndim != 2 or values.size == 0:
        raise InputError(f"values must be (curves, points) and not empty; got shape {values.shape}")
    grid = _grid(np.arange(values.shape[1]) if grid is None else grid)
    if len(grid) != values.shape[1]:
        raise InputError(f"grid has {len(grid)} points but values has {values.shape[1]}; give one a column")
    points = (grid - grid[0]) / (grid[-1] - grid[0])
    seen = ~np.isnan(values)
    _check_readings(np.count_nonzero(seen, axis=1), bool(np.isinf(values).any()))
    smoother = GridSmoother(points, _size(size, len(points), penalty))
    coordinates = smoother.coordinates(values, penalty or smoother.choose_penalty(values))
    return _evaluate(
        smoother.basis, coordinates, points, points[seen.argmax(1)], points[~seen[:, ::-1].argmax(1)]
    )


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
    _check_readings(
        np.array([len(np.unique(t)) for t, _ in curves]), any(np.isinf(y).any() for _, y in curves)
    )
    counts = np.array([len(t) for t, _ in curves])
    space = basis(_size(size, int(counts.max()), penalty))
    grams, sums = np.empty((len(curves), space.size, space.size)), np.empty((len(curves), space.size))
    lines, squares = np.empty((len(curves), 2)), np.empty(len(curves))
    for n, (t, y) in enumerate(curves):
        # Straight lines are not penalised. Taking one out first keeps a large penalty's rounding out of it.
        design, lines[n] = space.at(t), np.polynomial.polynomial.polyfit(t, y, 1)
        shape = y - lines[n, 0] - lines[n, 1] * t
        grams[n], sums[n], squares[n] = design.T @ design, shape @ design, shape @ shape
    if penalty is None:
        fullest = np.argsort(-counts, kind="stable")[:TUNING_CURVES]
        shares, rotations = diagonalise(grams[fullest], space.roughness)
        rotated = np.vecmat(sums[fullest], rotations)
        penalty = best_penalty(shares, rotated, squares[fullest], counts[fullest])
    fits = np.linalg.solve(grams + penalty * space.roughness, sums[..., None])[..., 0]
    first, last = np.array([(t.min(), t.max()) for t, _ in curves]).T
    points = (grid - grid[0]) / (grid[-1] - grid[0])
    fine = np.linspace(0, 1, 4 * space.size)
    ramp = np.linalg.lstsq(space.at(fine), fine)[0]
    return _evaluate(space, fits + lines @ np.array([space.one, ramp]), points, first, last)


def _evaluate(space: Basis, coordinates: Floats, points: Floats, first: Floats, last: Floats) -> Floats:
    curves = coordinates @ space.at(points).T
    for edge, gap, beyond in ((first, first, np.less), (last, 1 - last, np.greater)):
        rows = np.flatnonzero(gap > LONG_EDGE_GAP)
        held = np.vecdot(space.at(edge[rows]), coordinates[rows])
        curves[rows] = np.where(beyond(points, edge[rows, None]), held[:, None], curves[rows])
    return curves


def _own_points(times: ArrayLike, values: ArrayLike, grid: Floats, curve: int) -> tuple[Floats, Floats]:
    t, y = _floats(times, "times"), _floats(values, "values")
    if t.ndim != 1 or t.shape != y.shape:
        raise InputError(f"curve {curve} has times of shape {t.shape} but values of shape {y.shape}")
    if not ((t >= grid[0]) & (t <= grid[-1])).all():
        raise InputError(f"curve {curve} has times outside the grid, {grid[0]:g} to {grid[-1]:g}; widen it")
    return (t[~np.isnan(y)] - grid[0]) / (grid[-1] - grid[0]), y[~np.isnan(y)]


def _floats(given: ArrayLike, name: str) -> Floats:
    try:
        return np.ma.asarray(given, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}") from None


def _grid(given: ArrayLike) -> Floats:
    grid = _floats(given, "grid")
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
