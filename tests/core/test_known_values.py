"""Numbers that were computed outside this package."""

import numpy as np
import pandas as pd
import pytest
from core import literal
from support import SHARED, needs_shared

import flrcore
from flrcore.inference.design import ROTATED, Design, paper
from flrcore.inference.law import critical_value, tail


@pytest.fixture(scope="module")
def data():
    meat = pd.read_csv(SHARED / "data/tecator.csv")
    hours = pd.read_csv(SHARED / "data/bike_hour.csv").pivot(index="dteday", columns="hr").dropna()
    assert len(hours) == 655
    return {
        "tecator": {"x": meat.iloc[:, 3:], "y": meat["Fat"], "x_grid": np.linspace(850, 1050, 100)},
        "bike": {"x": hours["temp"], "y": hours["cnt"], "x_grid": range(24), "y_grid": range(24)},
    }


# By adaptive quadrature of the law's integral, in the project's reference implementation.
@pytest.mark.parametrize(
    ("design", "expected", "digits"),
    [
        (paper(), [7.477287, 10.934452, 20.930462], 1e-6),
        (paper(np.arange(1, 20) / 20), [7.1265, 9.8956, 16.3963], 1e-4),
        (ROTATED, [4.692297, 6.236090, 9.619320], 1e-6),
    ],
)
def test_quantiles(design, expected, digits):
    found = [critical_value(alpha, design) for alpha in (0.1, 0.05, 0.01)]
    assert found == pytest.approx(expected, abs=digits)


def test_the_unweighted_law_has_abadir_and_paruolos_quantiles():
    class Unweighted(Design):
        @property
        def weights(self):
            return self.fractions**2 / self.blocks

    design = Unweighted("bridge", tuple(np.arange(1, 800) / 800))
    found = [critical_value(alpha, design) for alpha in (0.1, 0.05, 0.025)]
    assert found == pytest.approx([3.875, 5.323, 6.747], abs=1e-3)


def test_the_papers_law_is_that_of_simulated_brownian_motion():
    motion = np.random.default_rng(0).normal(size=(200_000, 5)).cumsum(axis=1)
    f = np.arange(1, 5) / 5
    w = motion[:, 4] / np.sqrt(np.mean(f**2 * (motion[:, :4] - f * motion[:, 4:]) ** 2, axis=1))
    points = np.array([-5, 0, 1, 5, 11, 30])
    assert tail(points, paper()) == pytest.approx((w[:, None] > points).mean(axis=0), abs=0.004)


@pytest.mark.parametrize("w", [-30, -0.01, 0.01, 0.5, 6, 40])
@pytest.mark.parametrize(("name", "design"), [("paper", paper()), ("rotated", ROTATED)])
def test_tail_against_adaptive_quadrature(w, name, design):
    assert tail(w, design) == pytest.approx(literal.tail(w, literal.spectrum(name)), rel=1e-6)


# From scikit-fda 0.10.1 and FDApy 1.0.3: their principal components, then least squares.
@needs_shared
@pytest.mark.parametrize(
    ("name", "k", "squared_norm", "r_squared"),
    [
        ("tecator", 4, 1209.271833, 0.8946891575),
        ("tecator", 5, 3190.536260, 0.9305179706),
        ("bike", 4, 2408536.303, 0.2241481411),
        ("bike", 5, 5307873.304, 0.2320737846),
    ],
)
def test_fits(data, name, k, squared_norm, r_squared):
    fit = flrcore.fit_slope(**data[name], k=k)
    assert (fit.squared_norm, fit.r_squared) == pytest.approx((squared_norm, r_squared), rel=1e-6)


@needs_shared
def test_the_default_k_predicts_tecators_fat(data):
    x, y, grid = data["tecator"].values()
    fit = flrcore.fit_slope(x[:172], y[:172], x_grid=grid)
    # Predicting the mean gives 13.0, and the two components that hold 95% of X give 12.3.
    assert np.sqrt(np.mean((fit.predict(x[172:]) - y[172:]) ** 2)) < 2.5


# From the project's reference implementation: estimate, lower, upper, statistic, p_deviation.
TESTS = [
    ("tecator", "slope", 20, [34.77458602, 32.92360339, 36.53190395, 70.61745293, 0.0001572169]),
    ("tecator", "prediction", 10, [12.02273542, 11.58627529, 12.44389644, 47.26993467, 0.0006956435]),
    ("bike", "slope", 1000, [1551.945973, 0, 2850.662655, 2.693646292, 0.2898464645]),
    ("bike", "prediction", 200, [289.6828104, 88.63965475, 399.9690899, 6.313492469, 0.1285156214]),
]  # fmt: skip


@needs_shared
@pytest.mark.parametrize(("name", "distance", "tolerance", "expected"), TESTS)
def test_tests(data, name, distance, tolerance, expected):
    result = flrcore.relevant_test(
        **data[name], tolerance=tolerance, distance=distance, method="paper", k=4, further=False
    )
    assert literal.figures(result) == pytest.approx(expected, rel=1e-6)
