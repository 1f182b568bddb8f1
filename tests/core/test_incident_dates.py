"""An incident's dates, kind and gap, in one run and day by day."""

import re
from dataclasses import replace

import numpy as np
import pytest
from residual_series import DAYS, RISK, during, incidents, shifted, steady

from flrcore.monitoring.watch import watch_residuals
from flrcore.simulation import autoregress


def rounded(found):
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", repr(found))


@pytest.mark.parametrize("points", [1, 24, 1440])
def test_a_short_fault_is_one_incident_with_its_dates_and_gap(points):
    (found,) = incidents(shifted(steady(1, points), -8 * during(100, 110)))
    assert 102 <= found.opened <= 106
    assert (found.onset.period, found.onset.gradual, found.recovered) == (100, False, 110)
    assert 110 < found.resolved <= 131
    assert found.gap_lower < -8 < found.gap_upper < found.gap_lower + 4


HOURS = np.arange(24)
PROFILE = 20 + 10.0 * ((HOURS >= 8) & (HOURS < 18))
X = steady(4).scores[:, :1]


@pytest.mark.parametrize(
    ("gap", "kind", "details"),
    [
        (-4 + 0 * HOURS, "level", {"step": -4}),
        (7 * ((HOURS < 6) | (HOURS >= 22)), "hours", {"step": 7, "hours": (22 / 24, 6 / 24), "shift": 0}),
        (np.roll(PROFILE, -2) - PROFILE, "hours", {"shift": -2 / 24}),
        (8 * (DAYS[:, None] % 7 >= 5), "days", {"step": 8, "days": (5, 6)}),
        (8 * (DAYS[:, None] % 7 == 2), "days", {"step": 8, "days": (2,)}),
        (5 * X, "response", {"response": 2.5, "gain": 0.5}),
    ],
    ids=["level", "nights", "earlier", "weekends", "wednesdays", "response"],
)
@pytest.mark.parametrize("before", [0, 5])
def test_the_kind_of_a_change_is_what_differs_from_the_regime_before(gap, kind, details, before):
    quiet = shifted(steady(4, noise=1), before * during(20) * np.sign(np.sum(gap) or 1))
    values = quiet.values + during(100)[:, None] * gap / np.sqrt(24)
    faulty = replace(quiet, values=values, expected=(PROFILE + 10 * X) / np.sqrt(24), x_mean=2 * X[:, 0])
    found = incidents(faulty)
    assert (len(found), found[-1].pattern.kind) == (1 + bool(before), kind)
    for name, value in details.items():
        assert getattr(found[-1].pattern, name) == pytest.approx(value, rel=0.15 * (name != "hours"))


def test_the_interval_of_a_gap_holds_the_slow_error_that_the_reference_shows():
    covered = 0
    for seed in range(40):
        slow, quiet = (
            autoregress(np.random.default_rng(seed).normal(size=(605, 1)), 0.98)[:, 0] / 2,
            steady(seed, 1, 0.5),
        )
        drifting = replace(quiet, errors=quiet.errors + (slow[:365] - slow[:365].mean())[:, None])
        (found, *_) = incidents(shifted(drifting, slow[365:] - slow[:365].mean() + 20 * during(30))[:200])
        covered += found.gap_lower < 20 < found.gap_upper
    assert covered >= 35


def test_a_drift_is_gradual_and_its_interval_covers_its_start():
    onsets = [incidents(shifted(steady(seed), (DAYS - 59).clip(0) / 15))[0].onset for seed in range(20)]
    assert sum(onset.gradual for onset in onsets) >= 16
    assert sum(onset.earliest <= 60 <= onset.latest for onset in onsets) >= 17


@pytest.mark.parametrize("known", [False, True])
def test_nothing_later_is_used_and_a_daily_run_equals_one_from_nothing(known):
    faulty = shifted(steady(9, noise=1), 6 * during(90, 104) + 4 * during(150) + 6 * during(190, 215))
    faulty = replace(faulty, errors=None) if known else faulty
    whole, so_far = incidents(faulty), None
    assert [each.ended_by for each in whole] == ["recovery", "change", "change", None]
    for n in range(241):
        so_far = watch_residuals(faulty[:n], 1.0, RISK, earlier=so_far)
        assert [(each.opened, each.resolved) for each in so_far.incidents] == [
            (each.opened, each.resolved if (each.resolved or n) < n else None)
            for each in whole
            if each.opened < n
        ]
        if n % 12 == 0:
            assert rounded(so_far.incidents) == rounded(incidents(faulty[:n]))


@pytest.mark.parametrize("corrected", [30, 55, 58, 62, 70, 100, 125, 150, 175, 200])
def test_a_correction_anywhere_gives_the_incidents_of_a_run_from_nothing(corrected):
    faulty = shifted(steady(13), 8 * during(50, 60) + 4 * during(120) + 6 * during(180))
    before = watch_residuals(faulty, 1.0, RISK)
    assert [each.ended_by for each in before.incidents] == ["recovery", "change", None]
    for change in (-6, 6):
        other = shifted(faulty, change * during(corrected, corrected + 15))
        resumed = incidents(other, earlier=before, unchanged=corrected)
        assert rounded(resumed) == rounded(incidents(other)) != rounded(before.incidents)


def test_gaps_between_periods_keep_their_numbers():
    faulty = shifted(steady(1), 8 * during(100, 110))
    (found,) = incidents(replace(faulty, periods=1000 + DAYS + 50 * (DAYS >= 105)))
    assert (found.onset.period, found.recovered) == (1100, 1160)


def test_a_daily_run_does_not_depend_on_periods_before_the_last_four_weeks():
    faulty = shifted(steady(13), 8 * during(50, 60) + 4 * during(120))
    before, whole = watch_residuals(faulty[:239], 1.0, RISK), incidents(faulty)
    unreadable = replace(faulty, values=np.where(during(0, 240 - 28)[:, None], np.nan, faulty.values))
    assert [each.ended_by for each in whole] == ["recovery", None]
    assert rounded(incidents(unreadable, earlier=before)) == rounded(whole)
