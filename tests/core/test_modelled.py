"""Windows against a model with terms, and with known calendar regressors."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from flrcore.explain import explain
from flrcore.inference.comparison import Comparison
from flrcore.inference.decide import decide
from flrcore.inference.measure import measure
from flrcore.inference.windows import batches
from flrcore.model.drivers import Drivers
from flrcore.model.model import Expectation
from flrcore.simulation import autoregress

PAST, WINDOW = 364, 91
ROWS = np.array([[PAST, PAST + WINDOW]])
WEEKDAYS = np.eye(7)[np.arange(PAST + WINDOW) % 7]
AFTER = np.arange(PAST + WINDOW) >= PAST


def curves(seed, noise=0.3):
    """Y bends with X and has a weekly pattern, and so has X."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(PAST + WINDOW, 3)) * [2, 1, 0.5] + WEEKDAYS[:, 5:6]
    features = np.c_[WEEKDAYS, x, np.abs(x[:, :1])]
    return x, features @ random.normal(size=(11, 4)) + noise * random.normal(size=(len(x), 4)), features


def compared(x, y, features, calendar=WEEKDAYS):
    """The window beside the least-squares fit of the past on all these features."""
    features = np.c_[np.ones(len(y)), (features - features[:PAST].mean(axis=0))[:, 1:]]
    solver = np.linalg.pinv(features[:PAST])
    expected = features @ (solver @ y[:PAST])
    influence = np.array(
        [solver[:, rows] @ (y - expected)[rows] for rows in np.array_split(np.arange(PAST), 12)]
    )
    model = SimpleNamespace(influence=influence, periods=range(PAST), coefficients=solver, error=0, gain=0)
    seen = replace(Expectation.exact(expected), features=features)
    return Comparison(Drivers.of(x), y, ROWS, 2, seen, model, calendar=calendar)


def total(comparison, tolerance, method="rotated"):
    return decide(measure([comparison], method).values[:, 2], tolerance, method=method)


@pytest.mark.parametrize("calendar", [WEEKDAYS, WEEKDAYS[:, 1:]], ids=["seven columns", "six"])
def test_a_change_on_one_day_of_the_week_counts_in_full(calendar):
    x, y, features = curves(0, noise=0)
    y[AFTER, 0] += 7 * WEEKDAYS[AFTER, 6]
    comparison = compared(x, y, features, calendar)
    assert total(comparison, 1).estimate[0] == pytest.approx(np.sqrt(49 / 7))
    found = explain(*batches([comparison]), "total", np.eye(3))
    assert found.level_share[0] == pytest.approx(1)
    assert found.by_y[0] == pytest.approx([1, 0, 0, 0])


def test_the_bounds_cover_a_change_on_one_day():
    decisions = []
    for seed in range(200):
        x, y, features = curves(seed)
        y[AFTER, 0] += 0.4 * np.sqrt(7) * WEEKDAYS[AFTER, 6]
        decisions.append(total(compared(x, y, features), 0.4).decision[0])
    assert decisions.count("deviation") < 20
    assert decisions.count("equivalent") < 20


def test_the_allowance_holds_back_a_deviation():
    x = curves(2)[0]
    plain = Comparison.known(x, x + np.array([3, 0, 0]), x, 2)
    excused = replace(plain, seen=replace(plain.seen, allowance=np.full(len(x), 2.5)))
    assert total(excused, 1).lower[0] == pytest.approx(0.5)


@pytest.mark.parametrize("method", ["rotated", "paper"])
def test_a_flat_y_in_a_window_is_an_observation(method):
    x = 10 + curves(3)[0]
    assert total(Comparison.known(x, 0 * x, x, 2), 1, method).decision[0] == "deviation"


def test_a_long_steady_reference_lets_a_change_show_beside_a_seasonal_x():
    random, day = np.random.default_rng(0), np.arange(PAST + WINDOW)
    decisions = []
    for phase in random.random(100):
        x = np.cos(2 * np.pi * (day[:, None] / 365 + phase) + [0, 1.5]) + 0.1 * random.normal(
            size=(len(day), 2)
        )
        y = x[:, :1] + autoregress(random.normal(size=(len(day), 1)), 0.5) + 1.5 * AFTER[:, None]
        decisions.append(total(compared(x, y, np.c_[WEEKDAYS, x]), 0.5).decision[0])
    # The mean gap is five standard errors beyond the tolerance.
    assert decisions.count("deviation") >= 80
