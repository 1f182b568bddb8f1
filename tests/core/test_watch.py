"""What opens an incident, how soon, and what must not."""

from dataclasses import replace

import numpy as np
import pytest
from residual_series import DAYS, RISK, during, incidents, shifted, steady
from scipy import stats

import flrcore
from flrcore import InputError, InsufficientDataError
from flrcore.monitoring.faults import FaultLimits, find_faults
from flrcore.monitoring.watch import watch_residuals


def without_spikes(residuals):
    """As the pipeline gives them to the alarm."""
    errors, values = residuals.errors, residuals.values
    limits = FaultLimits.learn(errors, 0 * errors, errors)
    return residuals[~find_faults(residuals.periods, values, 0 * values, 1.0, limits).excluded]


def test_false_alarms_at_the_tolerance_are_rare():
    raised = [bool(incidents(shifted(steady(seed), during(0)))) for seed in range(100)]
    assert sum(raised) <= stats.binom.ppf(0.95, 100, 0.05)


@pytest.mark.parametrize("points", [1, 24])
@pytest.mark.parametrize("days", [[0], [0, 1], [100], [100, 101], [100, 102], [100, 107]])
@pytest.mark.parametrize("size", [8, 1e9])
def test_one_or_two_outliers_do_not_alarm(points, days, size):
    assert not incidents(shifted(steady(2, points), size * np.isin(DAYS, days)))


def test_an_outlier_hides_no_later_change():
    (found,) = incidents(without_spikes(shifted(steady(3), 1e9 * during(95, 96) + 8 * during(100))))
    assert found.opened <= 106
    assert (found.onset.period, found.resolved) == (100, None)


@pytest.mark.parametrize("points", [1, 24])
def test_noise_that_grows_is_reported_and_is_no_incident(points):
    found = []
    for seed in range(20):
        quiet = steady(seed, points)
        found.append(
            watch_residuals(replace(quiet, values=quiet.values * (1 + 3 * during(100))[:, None]), 1.0, RISK)
        )
    assert sum(bool(each.incidents) for each in found) <= 2
    intervals = [each.noisy[0] for each in found if not each.incidents]
    assert np.median([each.since for each in intervals]) == pytest.approx(100, abs=7)
    assert np.median([each.factor for each in intervals]) == pytest.approx(4, rel=0.15)
    assert not watch_residuals(steady(0, points), 1.0, RISK).noisy


def test_the_level_counts_only_for_the_total_distance():
    quiet = replace(steady(7), with_level=False)
    assert not incidents(shifted(quiet, 20 * during(100)))
    (found,) = incidents(shifted(quiet, 20 * during(30) + 8 * during(100, 130) * quiet.scores[:, 1]))
    assert 100 < found.opened < 112
    assert 130 < found.resolved < 160


def test_an_unusual_x_excuses_what_it_may_account_for():
    faulty = shifted(steady(8), 6 * during(100, 130))
    assert incidents(faulty)
    assert not incidents(replace(faulty, allowance=6 * during(100, 130)))
    assert not incidents(replace(faulty, noise_factor=1 + 9 * during(100, 130)))


@pytest.mark.parametrize("distance", ["total", "prediction", "slope"])
@pytest.mark.parametrize("known", [False, True])
def test_a_change_of_slope_on_curves(distance, known):
    data = flrcore.simulate(500, change=2.0, distance=distance, change_at=400, noise=0.3, seed=3)
    against = {"s0": data.kernel} if known else {"reference": (data.x[:300], data.y[:300])}
    (found,) = flrcore.watch(data.x[300:], data.y[300:], 0.3, distance=distance, **against).incidents
    assert 100 < found.opened < 115
    assert found.onset.earliest <= 100 <= found.onset.latest
    assert found.size == pytest.approx(2.0, rel=0.2)
    assert not flrcore.watch(data.x[300:], data.y[300:], 2.5, distance=distance, **against).incidents


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_curves_without_noise_in_any_unit(unit):
    data = flrcore.simulate(100, level=1.0, change_at=60, noise=0.0, scalar=True, seed=0)
    (found,) = flrcore.watch(unit * data.x, unit * data.y, unit * 0.5, s0=data.kernel).incidents
    assert (found.onset.period, found.opened) == (60, 62)
    assert found.gap == pytest.approx(unit)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"tolerance": 0}, InputError, "above 0"),
        ({"alpha": 0.7}, InputError, "alpha"),
        ({"horizon": 0}, InputError, "horizon"),
        ({"periods": np.zeros(60)}, InputError, "strictly rising"),
        ({"frozen": True}, InputError, "frozen needs"),
        ({"x": np.eye(24)[:20], "y": np.ones(20)}, InsufficientDataError, "needs 28"),
    ],
)
def test_bad_input(options, error, words):
    data = flrcore.simulate(60, seed=0)
    with pytest.raises(error, match=words):
        flrcore.watch(**{"x": data.x, "y": data.y, "tolerance": 1.0} | options)


def test_a_glaring_fault_that_varies_is_not_taken_for_noise():
    delays = []
    for seed in range(15):
        varying = np.random.default_rng(seed).uniform(0.8, 1.2, len(DAYS))
        delays.append(incidents(shifted(steady(seed, noise=0.5), 7 * during(100) * varying))[0].opened - 99)
    assert np.median(delays) <= 4


def test_a_fault_that_varies_from_day_to_day_is_not_taken_for_persistent_noise():
    delays = []
    for seed in range(15):
        varying = np.random.default_rng(seed).uniform(0.4, 1.6, len(DAYS))
        delays.append(incidents(shifted(steady(seed, 24, 2, 0.8), 7 * during(100) * varying))[0].opened - 99)
    assert np.median(delays) <= 21


def test_a_short_and_persistent_start_does_not_make_a_known_reference_nervous():
    raised = [bool(incidents(replace(steady(seed, 1, 2, 0.8), errors=None))) for seed in range(60)]
    assert sum(raised) <= 2


@pytest.mark.parametrize(("points", "correlation"), [(1, 0), (1, 0.7), (24, 0.8)])
def test_the_first_days_of_tripled_noise_seldom_pass_for_a_fault(points, correlation):
    raised = 0
    for seed in range(100):
        quiet = steady(seed, points, 2, correlation)[:60]
        raised += bool(incidents(replace(quiet, values=quiet.values * (1 + 2 * during(30)[:60, None]))))
    assert raised <= 7


@pytest.mark.parametrize("points", [1, 24])
def test_two_outliers_do_not_pass_for_a_fault(points):
    for seed in range(150):
        outliers = (8, 20)[seed % 2] * np.isin(DAYS, [30, 30 + (1, 2, 7)[seed % 3]])
        assert not incidents(shifted(steady(seed, points, 2, 0.5), outliers)[:45])


def test_a_fault_alarms_sooner_after_no_gap_than_after_a_gap_at_the_tolerance():
    def delays(before):
        # Long spans are tested every fourth or fifth day, so a median takes many series to settle.
        faults = (shifted(steady(seed, 1, 1.5), before + (3 - before) * during(120)) for seed in range(100))
        return np.array([incidents(each)[0].opened - 119 for each in faults])

    after_none, after_edge = delays(0 * during(0)), delays(during(0))
    assert (after_none > 0).all()
    assert np.median(after_none) < np.median(after_edge[after_edge > 0])


def test_the_first_week_of_a_shock_that_fades_with_the_errors_does_not_alarm():
    for seed in range(20):
        fading = 30 * during(30) * 0.8 ** (DAYS - 30.0)
        assert not incidents(shifted(steady(seed, 24, 1.5, 0.8), fading)[:37])


@pytest.mark.parametrize(
    "gaps", [during(120), 1.0 * (DAYS // 40 % 2), 2 * during(120) - 1], ids=["up", "on and off", "across"]
)
def test_a_gap_that_moves_within_the_tolerance_is_no_more_likely_to_alarm(gaps):
    raised = [bool(incidents(shifted(steady(seed, 24, 2, 0.6), gaps))) for seed in range(100)]
    assert sum(raised) <= stats.binom.ppf(0.95, 100, 0.05)
