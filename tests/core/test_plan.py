"""A plan made from one reference, against fresh draws from the process behind it."""

from functools import cache

import numpy as np
import pytest
from core.stacked import comparisons

from flrcore import InsufficientDataError, Space, watch
from flrcore.inference.decide import decide
from flrcore.inference.measure import measure
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.monitoring.risk import Risk
from flrcore.plan import Rehearsal, alarm_delay, plan
from flrcore.simulation import autoregress

DEVIATIONS = np.array([1, 0.6, 0.3])
PAST, TOLERANCE, REPLICATES = 1000, 0.25, 400


def draw(seed, replicates, curves):
    x, errors = autoregress(np.random.default_rng(seed).normal(size=(2, replicates, curves, 3)), 0.4)
    return x * DEVIATIONS, 0.5 * errors


@cache
def references():
    return draw(1, REPLICATES, PAST)


def simulated(reference, window, change, tolerance, decision):
    x, errors = np.concatenate([references(), draw(3, REPLICATES, window)], axis=2)
    y = x + errors
    y[:, PAST:] += change / np.linalg.norm(DEVIATIONS) * x[:, PAST:]
    starts = (PAST + window) * np.arange(REPLICATES)[:, None]
    against = np.eye(3) if reference == "known" else np.c_[starts, starts + PAST]
    windows = np.c_[starts + PAST, starts + PAST + window]
    values = measure(
        comparisons(np.vstack(x), np.vstack(y), windows, 3, against, frozen=reference == "frozen")
    ).values
    return np.mean(decide(values[:, 2], tolerance).decision == decision)


def rehearsal(x, y, reference="estimated"):
    return Rehearsal(Drivers.of(x), fit_model(Drivers.of(x), y, (), 3), reference=reference)


@pytest.fixture(scope="module")
def past():
    x, errors = draw(0, 1, PAST)
    return x[0], x[0] + errors[0]


@pytest.mark.parametrize("reference", ["estimated", "frozen", "known"])
def test_predicted_power_is_within_15_points(past, reference):
    found = plan(rehearsal(*past, reference), 120, TOLERANCE)
    halfway = (TOLERANCE + found.detectable) / 2
    predicted = {
        (120, halfway, TOLERANCE, "deviation"): found.power(halfway),
        (120, found.detectable, TOLERANCE, "deviation"): 0.8,
        (120, 0, TOLERANCE, "equivalent"): found.confirmation_power,
        (120, 0, found.confirmable, "equivalent"): 0.8,
        (found.window_needed, 0, TOLERANCE, "equivalent"): 0.8,
    }
    assert {case: simulated(reference, *case) for case in predicted} == pytest.approx(predicted, abs=0.15)


def test_no_window_makes_up_for_a_short_reference(past):
    assert plan(rehearsal(past[0][:60], past[1][:60]), 120, 0.05).window_needed is None


def test_what_cannot_be_planned(past):
    with pytest.raises(InsufficientDataError, match="window has 10 curves"):
        plan(rehearsal(*past), 10, TOLERANCE)


def test_a_plan_meets_the_noisy_season_of_its_reference(past):
    x, y = past
    noisy = (np.arange(PAST) < 0.4 * PAST)[:, None]
    found = plan(rehearsal(x, x + (y - x) * np.where(noisy, 3, 0.1)), 60, 0.5)
    # Windows are equivalent in the quiet 60% of the time, less those that reach into the rest.
    assert found.confirmation_power == pytest.approx(0.57, abs=0.06)


@pytest.mark.parametrize("multiple", [3, 8])
def test_the_planned_delay_is_that_of_fresh_curves(past, multiple):
    delays = []
    for x, errors in zip(*draw(2, 75, PAST + 150), strict=True):
        y = x + errors + (np.arange(len(x)) >= PAST + 30)[:, None] * multiple * TOLERANCE / np.sqrt(3)
        grid = Space(np.ones(3))
        found = watch(x[PAST:], y[PAST:], TOLERANCE, None, (x[:PAST], y[:PAST]), x_grid=grid, y_grid=grid)
        delays.append(found.incidents[0].opened - 29 if found.incidents else np.inf)
    planned = alarm_delay(rehearsal(*past), TOLERANCE, multiple * TOLERANCE, Risk(0.05, 365))
    assert planned == pytest.approx(np.median(delays), rel=0.35, abs=1)
