"""References given as features and coefficients, and known calendar regressors."""

import numpy as np
import pytest

from flrcore.explain import explain
from flrcore.inference.decide import decide
from flrcore.inference.measure import Known, Modelled, measure
from flrcore.simulation import autoregress

PAST, WINDOW = 364, 91
ROWS, K = np.array([[PAST, PAST + WINDOW]]), np.array([2])
WEEKDAYS = np.eye(7)[np.arange(PAST + WINDOW) % 7]
AFTER = np.arange(PAST + WINDOW) >= PAST


def curves(seed, noise=0.3):
    """Y bends with X and has a weekly pattern, and so has X."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(PAST + WINDOW, 3)) * [2, 1, 0.5] + WEEKDAYS[:, 5:6]
    features = np.c_[WEEKDAYS, x, np.abs(x[:, :1])]
    return x, features @ random.normal(size=(11, 4)) + noise * random.normal(size=(len(x), 4)), features


def least_squares(features, y):
    features = np.c_[np.ones(len(y)), (features - features[:PAST].mean(axis=0))[:, 1:]]
    coefficients = np.linalg.lstsq(features[:PAST], y[:PAST])[0]
    solver, errors = np.linalg.pinv(features[:PAST]), y[:PAST] - features[:PAST] @ coefficients
    influence = np.array([solver[:, rows] @ errors[rows] for rows in np.array_split(np.arange(PAST), 12)])
    return Modelled(features @ coefficients, None, np.array([[0, PAST]]), features, influence[None])


def total(x, y, reference, tolerance, calendar=WEEKDAYS):
    return decide(measure(x, y, ROWS, K, reference, calendar=calendar).values[:, 2], tolerance)


@pytest.mark.parametrize("calendar", [WEEKDAYS, WEEKDAYS[:, 1:]], ids=["seven columns", "six"])
def test_a_change_on_one_day_of_the_week_counts_in_full(calendar):
    x, y, features = curves(0, noise=0)
    y[AFTER, 0] += 7 * WEEKDAYS[AFTER, 6]
    reference = least_squares(features, y)
    assert total(x, y, reference, 1, calendar).estimate[0] == pytest.approx(np.sqrt(49 / 7))
    found = explain(x, y, ROWS, K, reference, calendar=calendar)
    assert found.level_share[0] == pytest.approx(1)
    assert (found.calendar_change[0] ** 2).sum(axis=1) == pytest.approx([6, 0, 0, 0])


def test_the_bounds_cover_a_change_on_one_day():
    decisions = []
    for seed in range(200):
        x, y, features = curves(seed)
        y[AFTER, 0] += 0.4 * np.sqrt(7) * WEEKDAYS[AFTER, 6]
        decisions.append(total(x, y, least_squares(features, y), 0.4).decision[0])
    assert decisions.count("deviation") < 20
    assert decisions.count("equivalent") < 20


def test_the_allowance_holds_back_a_deviation():
    x = curves(2)[0]
    y = x + np.array([3, 0, 0])
    assert total(x, y, Modelled(x, allowance=2.5 * AFTER), 1).lower[0] == pytest.approx(0.5)


@pytest.mark.parametrize("method", ["rotated", "paper"])
def test_a_flat_y_in_a_window_is_an_observation(method):
    x = 10 + curves(3)[0]
    measured = measure(x, x * ~AFTER[:, None], ROWS, K, Known(np.eye(3)), method)
    assert decide(measured.values[:, 2], 1, method=method).decision[0] == "deviation"


def test_a_long_steady_reference_lets_a_change_show_beside_a_seasonal_x():
    random, day = np.random.default_rng(0), np.arange(PAST + WINDOW)
    decisions = []
    for phase in random.random(100):
        x = np.cos(2 * np.pi * (day[:, None] / 365 + phase) + [0, 1.5]) + 0.1 * random.normal(
            size=(len(day), 2)
        )
        y = x[:, :1] + autoregress(random.normal(size=(len(day), 1)), 0.5) + 1.5 * AFTER[:, None]
        decisions.append(total(x, y, least_squares(np.c_[WEEKDAYS, x], y), 0.5).decision[0])
    # The mean gap is five standard errors beyond the tolerance.
    assert decisions.count("deviation") >= 80
