"""Quadrature and the fit, against analytic integrals and faults that other packages have had."""

import numpy as np
import pytest
from core import literal

import flrcore
from flrcore import Space


def test_weights_are_positive_and_sum_to_the_length_of_a_very_uneven_grid():
    weights = Space.on_grid([850, 850.001, 850.002, 1000, 1000.5, 1050]).weights
    assert weights.min() > 0
    assert weights.sum() == pytest.approx(200)


def test_a_fit_matches_analytic_integrals():
    # X = a s on [0, 2] and S(t, s) = t s for t in [0, 3], so Y = 8 a t / 3 and |S|^2 = (8 / 3) * 9.
    s, t = 2 * np.linspace(0, 1, 400) ** 1.5, 3 * np.linspace(0, 1, 300) ** 0.8
    a = np.random.default_rng(0).normal(size=(40, 1))
    fit = flrcore.fit_slope(a * s, 8 / 3 * a * t, k=1, x_grid=s, y_grid=t)
    assert fit.squared_norm == pytest.approx(24, rel=1e-4)
    assert fit.eigenvalues == pytest.approx([a.var() * 8 / 3], rel=1e-4)
    assert fit.kernel == pytest.approx(np.outer(t, s), rel=1e-4, abs=1e-9)
    assert fit.r_squared == pytest.approx(1)


def test_a_surface_integrates_in_row_major_order():
    u, v = np.array([0, 0.5, 2]), np.array([0, 1, 1.5, 3])
    space = Space.surface(Space.on_grid(u), Space.on_grid(v))
    # The trapezoid rule is exact for u (1 + v), whose integral is 2 * 7.5.
    assert space.weights @ np.outer(u, 1 + v).ravel() == pytest.approx(15)


@pytest.mark.parametrize(
    "space",
    [
        Space.surface(Space.on_grid([0, 1, 4]), Space.even(3)),
        Space.side_by_side(Space.on_grid([0, 1, 4]), Space.even(5), Space([7.0])),
        Space([3, 1, 4, 1, 5, 9, 2, 6, 5]),
    ],
)
def test_a_kernel_is_recovered_under_given_weights(space):
    random = np.random.default_rng(1)
    x, kernel = random.normal(size=(80, 9)), random.normal(size=(9, 9))
    y = 2 + (x * space.weights) @ kernel.T
    options = {"k": 9, "x_grid": space, "y_grid": space}
    fit = flrcore.fit_slope(x, y, **options)
    assert fit.kernel == pytest.approx(kernel)
    assert fit.intercept == pytest.approx(np.full(9, 2))
    result = flrcore.relevant_test(x, y, 1, s0=kernel - 0.5, method="paper", **options)
    assert result.estimate == pytest.approx(0.5 * space.weights.sum())


def test_eigenfunctions_are_orthonormal_and_sorted():
    case = literal.problem(1)
    fit = flrcore.fit_slope(case.x, case.y, k=5, x_grid=case.x_grid)
    assert (np.diff(fit.eigenvalues) < 0).all()
    assert (fit.eigenfunctions * case.wx) @ fit.eigenfunctions.T == pytest.approx(np.eye(5), abs=1e-12)
    assert fit.share == pytest.approx(fit.eigenvalues.sum() / (case.x.var(axis=0) @ case.wx))


def test_a_scalar_response_keeps_its_shape():
    case = literal.problem(3)
    fit = flrcore.fit_slope(case.x, case.y[:, 0], k=2, x_grid=case.x_grid)
    intercept, kernel = literal.fit(case.x, case.y, 2, case.wx)
    assert fit.predict(case.x) == pytest.approx(intercept + (case.x * case.wx) @ kernel[0])
    assert fit.predict(case.x[0]).shape == ()


@pytest.mark.parametrize(
    ("eigenvalues", "curves", "k"),
    [
        ([50, 30, 17, 2, 1], 2000, 3),  # 97% at three
        ([1000, 1, 1], 2000, 2),  # at least two
        ([1], 2000, 1),  # unless the rank is one
        ([1] * 10, 60, 4),  # a tenth of nine twelfths of the curves
    ],
)
def test_automatic_components(eigenvalues, curves, k):
    data = flrcore.simulate(curves, eigenvalues=eigenvalues, seed=0)
    assert flrcore.relevant_test(data.x, data.y, 1).k == k
