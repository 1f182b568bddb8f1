"""Faults of the readings, planted where the truth is known."""

import numpy as np
import pytest

from flrcore.monitoring.fault_incidents import fault_incidents
from flrcore.monitoring.faults import KINDS, FaultLimits, find_faults

HOURS, YEAR, TOLERANCE = np.arange(24), 364, 5.0
OFFICE = np.tile(50 + 30.0 * ((HOURS >= 8) & (HOURS < 18)), (2 * YEAR, 1))


def noisy(expected, seed=0, size=2):
    return expected + np.random.default_rng(seed).normal(0, size, expected.shape)


def judged(observed, expected=OFFICE, stop=None, **earlier):
    """The first year is the reference, and rows count from its end."""
    y, e = observed / np.sqrt(observed.shape[1]), expected / np.sqrt(observed.shape[1])
    errors = (y - e)[:YEAR]
    sizes = np.linalg.norm(errors, axis=1)
    limits = FaultLimits.learn(y[:YEAR], e[:YEAR], errors[sizes <= 12 * np.quantile(sizes, 0.75)])
    y, e = y[YEAR:][:stop], e[YEAR:][:stop]
    return find_faults(np.arange(len(y)), y, e, TOLERANCE, limits, **earlier)


def told(observed, expected=OFFICE):
    found, _ = fault_incidents(judged(observed, expected), 14)
    return [(KINDS[each.kind], each.opened, each.resolved) for each in found]


@pytest.mark.parametrize(("kind", "value"), [("zero", 0), ("stuck", 61.5), ("spike", None)])
def test_one_faulty_day_opens_that_day_and_resolves_after_two_clean_weeks(kind, value):
    y = noisy(OFFICE)
    y[YEAR + 40] = y[YEAR + 40] + 100 * TOLERANCE if value is None else value
    assert told(y) == [(kind, 40, 54)]


@pytest.mark.parametrize("step", [3, 10])
def test_a_meter_that_keeps_dropping_out_has_one_incident(step):
    y = noisy(OFFICE)
    y[YEAR + 20 :: step] = 0
    assert told(y) == [("zero", 20, None)]


def test_dropouts_in_the_reference_do_not_make_them_normal():
    y = noisy(OFFICE)
    y[[30, 90, 91, 200, YEAR + 5]] = y[250:264] = 0
    assert told(y) == [("zero", 5, 19)]


def test_a_dead_meter_does_not_recover_when_nothing_is_expected_of_it():
    heating = np.maximum(OFFICE * np.cos(2 * np.pi * np.arange(2 * YEAR) / YEAR)[:, None], 0)
    y = np.where(heating > 0, noisy(heating), 0)
    assert told(y, heating) == []
    y[YEAR + 20 : YEAR + 300] = 0
    assert told(y, heating) == [("zero", 20, 313)]


def test_a_plant_that_winds_down_is_a_change_and_no_fault():
    y = noisy(OFFICE)
    y[YEAR:][np.arange(YEAR)[:, None] // 3 - 10 > HOURS] = 0
    assert told(y) == []


def test_another_kind_of_fault_takes_over_but_a_catching_up_spike_does_not():
    y = noisy(OFFICE)
    y[YEAR + 10], y[YEAR + 11, 0], y[YEAR + 15] = 0, 1500, 55
    assert told(y) == [("zero", 10, 15), ("stuck", 15, 29)]


@pytest.mark.parametrize("seed", range(5))
def test_what_the_reference_also_did_is_no_fault(seed):
    rng = np.random.default_rng(seed)
    bursts = rng.exponential(200, OFFICE.shape) * (rng.random((2 * YEAR, 1)) < 0.1)
    assert told(bursts, np.full(OFFICE.shape, 20.0)) == []
    assert (
        told(10 * np.round(noisy(np.full(OFFICE.shape, 50.0), seed) / 10), np.full(OFFICE.shape, 50.0)) == []
    )
    wind = np.clip(noisy(rng.normal(40, 40, (2 * YEAR, 1)).repeat(24, 1), seed, 15), 0, 100)
    assert told(np.clip(wind * rng.normal(1.05, 0.02, wind.shape), 0, 100), wind) == []


def test_overflows_that_the_reference_also_had_are_left_out_in_silence():
    y, overflows = noisy(OFFICE), np.random.default_rng(1).random(OFFICE.shape) < 1 / 240
    y[YEAR + 100 :] += 3 * TOLERANCE
    y[overflows] = 6553400
    assert told(y) == []
    np.testing.assert_array_equal(judged(y).excluded, overflows[YEAR:].any(axis=1))


def test_a_spike_is_found_inside_a_change_and_the_repair_is_none():
    y = noisy(OFFICE)
    y[YEAR + 20 : YEAR + 200] += 20 * TOLERANCE
    y[YEAR + 100, 5] = 10_000
    assert np.flatnonzero(judged(y).excluded).tolist() == [100]


@pytest.mark.parametrize(
    ("days", "proof"), [(np.arange(30, 60), 32), (np.array([33, 34, 40, 41, 47, 48]), 40)]
)
def test_a_spike_that_lasts_is_handed_to_the_relation(days, proof):
    y = noisy(OFFICE)
    y[YEAR + days] += 40 * TOLERANCE
    assert judged(y, stop=proof).excluded[days[0]]
    faults = judged(y)
    assert not faults.excluded.any()
    assert fault_incidents(faults, 14, [range(days[0], proof + 2)]) == ([], [days[0]])
    assert [each.opened for each in fault_incidents(faults, 14)[0]] == [days[0]]


@pytest.mark.parametrize("seed", range(4))
def test_day_by_day_with_corrections_equals_one_run(seed):
    rng, y = np.random.default_rng(seed), noisy(OFFICE, seed).round()
    faults = judged(y, stop=0)
    for day in range(150):
        if (first := day - rng.choice([0, 0, 0, 4])) >= 0 and rng.random() < 0.15:
            rows = slice(YEAR + first, YEAR + first + rng.integers(1, 5)), slice(rng.choice([0, 20]), None)
            y[rows] = [0, 57, noisy(OFFICE)[rows] + 300, noisy(OFFICE)[rows]][rng.integers(4)]
        faults, whole = (
            judged(y, stop=day + 1, earlier=faults.before(max(first, 0))),
            judged(y, stop=day + 1),
        )
        assert (faults.kinds.tolist(), faults.lasting.tolist()) == (
            whole.kinds.tolist(),
            whole.lasting.tolist(),
        )
    assert len(set(faults.kinds)) > 2
