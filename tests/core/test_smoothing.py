"""The smoother against scipy's B-splines fitted one curve at a time."""

import numpy as np
import pytest
from scipy import integrate, interpolate

from flrcore.curves.smoothing import PENALTIES, Smoother, smooth, smooth_irregular
from flrcore.curves.splines import basis
from flrcore.errors import InputError


def literal(t, y, grid, size):
    """For each penalty: the fit on `grid`, the residual sum of squares and the degrees of freedom."""
    knots = np.arange(-3, size + 1) / (size - 3)

    def design(points):
        return interpolate.BSpline.design_matrix(points, knots, 3, extrapolate=True).toarray()

    b, d = design(t), np.diff(np.eye(size), 2, axis=0)
    solvers, on_grid = (
        [np.linalg.solve(b.T @ b + penalty * d.T @ d, b.T) for penalty in PENALTIES],
        design(grid),
    )
    return [(on_grid @ (s @ y), ((y - b @ (s @ y)) ** 2).sum(), np.trace(s @ b)) for s in solvers]


def gappy(seed, curves, points, lost):
    rng = np.random.default_rng(seed)
    grid = np.r_[0, np.sort(rng.random(points - 2)), 1]
    truth = rng.standard_normal((curves, 3)) @ np.sin(np.outer([2, 5, 9], grid))
    values = truth + 0.2 * rng.standard_normal(truth.shape)
    values[:, 1:-1][rng.random((curves, points - 2)) < lost] = np.nan
    return grid, values, truth


@pytest.mark.parametrize(
    ("points", "lost"), [(10, 0.3), (24, 0), (24, 0.1), (96, 0.05), (96, 0.6), (700, 0.02)]
)
def test_fit_and_gcv_match_a_literal_loop(points, lost):
    grid, values, _ = gappy(points, 12, points, lost)
    seen = ~np.isnan(values)
    curves = [literal(grid[s], y[s], grid, 15) for y, s in zip(values, seen, strict=True)]
    fits = list(zip(*curves, strict=True))
    gcv = [sum(f[1] for f in fit) / (seen.sum() - sum(f[2] for f in fit)) ** 2 for fit in fits]
    expected = [f[0] for f in fits[np.argmin(gcv)]]
    np.testing.assert_allclose(smooth(values, grid, size=15), expected, atol=1e-6)
    own = smooth_irregular([grid] * len(values), values, grid, size=15)
    np.testing.assert_allclose(own, expected, atol=1e-6)


def test_coordinates_have_the_l2_inner_product():
    space, fine = basis(9), np.linspace(0, 1, 4001)
    values = space.at(fine)
    np.testing.assert_allclose(
        integrate.simpson(values[:, None] * values[..., None], x=fine, axis=0), np.eye(9), atol=1e-8
    )
    np.testing.assert_allclose(values @ space.one, 1)


def test_noisier_curves_get_a_larger_penalty():
    grid, values, truth = gappy(1, 100, 48, 0.1)
    smoother, level = Smoother(grid, 20), values[:, :1]
    quiet = truth + 0.05 * (values - truth)
    assert smoother.choose_penalty(quiet, level) < smoother.choose_penalty(values, level)


def test_smoothing_removes_most_noise():
    grid, values, truth = gappy(2, 200, 96, 0.05)
    assert np.sqrt(np.mean((smooth(values, grid) - truth) ** 2)) < 0.1


def test_a_huge_level_changes_nothing():
    grid, values, _ = gappy(3, 40, 48, 0.1)
    np.testing.assert_allclose(smooth(values + 1e8, grid) - 1e8, smooth(values, grid), atol=1e-5)


def test_no_trend_is_carried_over_a_long_gap_at_an_edge():
    line = np.arange(24.0)
    values = np.array([np.where(line > 11, np.nan, line), np.where(line < 1, np.nan, line)])
    np.testing.assert_allclose(smooth(values), [line.clip(max=11), line], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "grid", "message"),
    [
        ([[1, 2, 3], [np.nan, np.nan, 1]], None, "row 1"),
        ([[1, np.inf, 3]], None, "infinities"),
        ([1, 2, 3], None, "curves, points"),
        ([[1, 2, 3]], [0, 2, 1], "increasing"),
        ([[1, 2, 3]], [0, 1], "2 points"),
        ([["a", "b"]], None, "numbers"),
    ],
)
def test_bad_input_is_named(values, grid, message):
    with pytest.raises(InputError, match=message):
        smooth(values, grid)
