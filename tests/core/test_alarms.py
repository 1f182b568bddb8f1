"""Repeated looks."""

import numpy as np
import pytest
from core import literal

from flrcore import InputError
from flrcore.inference.design import ROTATED
from flrcore.inference.law import tail
from flrcore.monitoring.alarms import look_law, p_alarm


@pytest.fixture(scope="module")
def weekly():
    return look_law(180, 7, 365)


def test_weekly_looks_against_a_direct_simulation(weekly):
    days = np.random.default_rng(0).normal(size=(6000, 180 + 52 * 7))
    subsets = literal.subsets("rotated", 180)
    contrasts = np.array(
        [f**2 / 6 * (np.isin(range(180), rows) / len(rows) - 1 / 180) for f, rows in subsets]
    )
    windows = [days[:, start : start + 180] for start in range(0, 365, 7)]
    largest = np.max([w.mean(axis=1) / np.linalg.norm(w @ contrasts.T, axis=1) for w in windows], axis=0)
    for level in (6.236, 10, 12.46, 16):
        share = np.mean(largest > level)
        error = np.sqrt(share * (1 - share) * (1 / 6000 + 1 / 20_000))
        assert p_alarm(weekly, tail(level, ROTATED)) == pytest.approx(share, abs=3 * error)


@pytest.mark.parametrize("method", ["rotated", "paper"])
@pytest.mark.parametrize(("every", "horizon", "looks"), [(30, 360, 12), (45, 100, 3), (7, 5, 1)])
def test_windows_that_do_not_overlap_are_independent_looks(method, every, horizon, looks):
    p = np.array([1e-6, 0.001, 0.05, 0.3])
    assert p_alarm(look_law(30, every, horizon, method), p) == pytest.approx(1 - (1 - p) ** looks, rel=1e-3)


def test_adjusted_values_rise_and_lie_between_one_look_and_bonferroni(weekly):
    p = np.geomspace(1e-100, 1, 3000)
    adjusted = p_alarm(weekly, p)
    assert (np.diff(adjusted) >= -1e-12).all()
    assert ((p <= adjusted) & (adjusted <= np.minimum(53 * p * (1 + 1e-9), 1))).all()
    np.testing.assert_array_equal(p_alarm(weekly, np.array([np.nan, 0, 1])), [np.nan, 0, 1])


def test_a_step_of_zero_is_refused():
    with pytest.raises(InputError, match="at least 1"):
        look_law(180, 0, 365)
