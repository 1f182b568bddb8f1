"""A plan made from one reference, against fresh draws from the process behind it."""

import numpy as np
import pytest

from flrcore import InputError, InsufficientDataError
from flrcore.inference.decide import decide
from flrcore.inference.measure import Fitted, Known, measure
from flrcore.plan import plan
from flrcore.series import autoregress

DEVIATIONS = np.array([1, 0.6, 0.3])
PAST, TOLERANCE, REPLICATES = 1000, 0.25, 400


def draw(seed, replicates, curves):
    x, errors = autoregress(np.random.default_rng(seed).normal(size=(2, replicates, curves, 3)), 0.4)
    return x * DEVIATIONS, 0.5 * errors


def simulated(reference, window, change, tolerance, decision):
    x, errors = draw(1, REPLICATES, PAST + window)
    y = x + errors
    y[:, PAST:] += change / np.linalg.norm(DEVIATIONS) * x[:, PAST:]
    starts = (PAST + window) * np.arange(REPLICATES)[:, None]
    against = (
        Known(np.eye(3))
        if reference == "known"
        else Fitted(np.c_[starts, starts + PAST], reference == "frozen")
    )
    windows = np.c_[starts + PAST, starts + PAST + window]
    values = measure(np.vstack(x), np.vstack(y), windows, np.full(REPLICATES, 3), against).values
    return np.mean(decide(values[:, 2], tolerance).decision == decision)


@pytest.fixture(scope="module")
def past():
    x, errors = draw(0, 1, PAST)
    return x[0], x[0] + errors[0]


@pytest.mark.parametrize("reference", ["estimated", "frozen", "known"])
def test_predicted_power_is_within_15_points(past, reference):
    found = plan(*past, 120, TOLERANCE, components=3, reference=reference)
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
    assert plan(past[0][:60], past[1][:60], 120, 0.05).window_needed is None


def test_what_cannot_be_planned(past):
    with pytest.raises(InsufficientDataError, match="window has 10 curves"):
        plan(*past, 10, TOLERANCE)
    with pytest.raises(InsufficientDataError, match="X is flat"):
        plan(0 * past[0], past[1], 120, TOLERANCE)
    with pytest.raises(InputError, match="positive"):
        plan(*past, 120, 0)
    with pytest.raises(InputError, match="estimated, frozen, known"):
        plan(*past, 120, TOLERANCE, reference="lag")
