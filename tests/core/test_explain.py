"""Explanations of changes whose parts are known."""

import numpy as np
import pytest

from flrcore.explain import explain, shares_by_position
from flrcore.inference.measure import Fitted, Known

SLOPE = np.array([[1.0, 0.5, 0], [0, 1, 2]])
CHANGE = np.array([[0, 0, 0], [0.5, 2.0, 0]])
LEVEL = np.array([np.sqrt(5), 0])
WINDOW, K = np.array([[100, 200]]), np.array([3])
FITTED = Fitted(np.array([[0, 100]]))


def curves(seed):
    """100 curves with a mean of exactly 0 and a covariance of exactly diag(4, 1, 1/4)."""
    columns = np.c_[np.ones(100), np.random.default_rng(seed).uniform(-1, 1, (100, 3))]
    return 10 * np.linalg.qr(columns)[0][:, 1:] * [2, 1, 0.5]


X = np.r_[curves(0), curves(1)]
Y = np.r_[X[:100] @ SLOPE.T, X[100:] @ (SLOPE + CHANGE).T + LEVEL]


# The squared prediction distance is 0.25 * 4 + 4 * 1, the level's is 5, and the slope's is 0.25 + 4.
@pytest.mark.parametrize("reference", [FITTED, Known(SLOPE)], ids=["fitted", "known"])
@pytest.mark.parametrize(
    ("distance", "components", "level", "by_y"),
    [
        ("total", [0.1, 0.4, 0], 0.5, [0.5, 0.5]),
        ("prediction", [0.2, 0.8, 0], 0, [0, 1]),
        ("slope", [1 / 17, 16 / 17, 0], 0, [0, 1]),
    ],
)
def test_shares(reference, distance, components, level, by_y):
    found = explain(X, Y, WINDOW, K, reference, distance)
    assert found.reference_operator[0] == pytest.approx(SLOPE)
    assert found.change[0] == pytest.approx(CHANGE)
    assert found.level_change[0] == pytest.approx(LEVEL)
    assert found.observed[0] - found.predicted[0] == pytest.approx(LEVEL)
    assert found.component_shares[0] == pytest.approx(components)
    assert found.level_share[0] == pytest.approx(level)
    x_weights, y_weights = np.array([1.0, 2, 3]), np.array([4.0, 5])
    shares = shares_by_position(
        found, np.diag(x_weights**-0.5), x_weights, np.diag(y_weights**-0.5), y_weights
    )
    assert shares[0][0] == pytest.approx(by_y)
    assert shares[1][0] == pytest.approx(components)


def test_fit_on_the_leading_component():
    found = explain(X, Y, WINDOW, np.array([1]), FITTED)
    assert found.window_r_squared[0] == pytest.approx(5 / 15.25)


def test_a_short_window_has_a_reason_and_no_figures():
    found = explain(X, Y, np.array([[190, 200]]), K, FITTED)
    assert "too few curves" in found.reason[0]
    assert np.isnan(found.change).all()
