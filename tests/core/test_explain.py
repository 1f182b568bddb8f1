"""Explanations of changes whose parts are known."""

import numpy as np
import pytest
from core.stacked import comparisons

from flrcore.explain import explain
from flrcore.inference.windows import batches

SLOPE = np.array([[1.0, 0.5, 0], [0, 1, 2]])
CHANGE = np.array([[0, 0, 0], [0.5, 2.0, 0]])
LEVEL = np.array([np.sqrt(5), 0])
FITTED = np.array([[0, 100]])


def curves(seed):
    """100 curves with a mean of exactly 0 and a covariance of exactly diag(4, 1, 1/4)."""
    columns = np.c_[np.ones(100), np.random.default_rng(seed).uniform(-1, 1, (100, 3))]
    return 10 * np.linalg.qr(columns)[0][:, 1:] * [2, 1, 0.5]


X = np.r_[curves(0), curves(1)]
Y = np.r_[X[:100] @ SLOPE.T, X[100:] @ (SLOPE + CHANGE).T + LEVEL]


def explained(reference, distance="total", components=3):
    return explain(*batches(comparisons(X, Y, [[100, 200]], components, reference)), distance, np.eye(3))


# The squared prediction distance is 0.25 * 4 + 4 * 1, the level's is 5, and the slope's is 0.25 + 4.
@pytest.mark.parametrize("reference", [FITTED, SLOPE], ids=["fitted", "known"])
@pytest.mark.parametrize(
    ("distance", "components", "level", "by_y"),
    [
        ("total", [0.1, 0.4, 0], 0.5, [0.5, 0.5]),
        ("prediction", [0.2, 0.8, 0], 0, [0, 1]),
        ("slope", [1 / 17, 16 / 17, 0], 0, [0, 1]),
    ],
)
def test_shares(reference, distance, components, level, by_y):
    found = explained(reference, distance)
    assert pytest.approx(SLOPE) == found.reference_operator[0].T
    assert pytest.approx(CHANGE) == found.change[0].T
    assert found.observed[0] - found.predicted[0] == pytest.approx(LEVEL)
    assert found.by_component[0] == pytest.approx(components)
    assert found.level_share[0] == pytest.approx(level)
    assert found.by_y[0] == pytest.approx(by_y)
    assert found.by_x[0] == pytest.approx(components)


def test_fit_on_the_leading_component():
    assert explained(FITTED, components=1).r_squared[0] == pytest.approx(5 / 15.25)
