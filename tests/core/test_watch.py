"""The sequential alarm and the life of incidents, on arrays."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import flrcore
from flrcore import InputError, InsufficientDataError
from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.faults import FaultLimits, find_faults
from flrcore.monitoring.noise import Noise, coarsened
from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import NO_PROGRESS, Windows, watch_residuals
from flrcore.simulation import autoregress

RISK, DAYS = Risk(0.05, 365), np.arange(240)
BY_ROW = ("periods", "values", "scores", "calendar")


def steady(seed, points=24, noise=1.5, correlation=0.4):
    """Residuals with no gap, in tolerances: a shared level, and as much noise again of each point's own."""
    random = np.random.default_rng(seed)
    errors = autoregress(random.normal(size=(365 + len(DAYS), points + 1)), correlation)
    errors = noise * (errors[:, :1] + errors[:, 1:]) / np.sqrt(2 * points)
    scores = autoregress(random.normal(size=(len(DAYS), 3)), 0.4)
    return Residuals(DAYS, errors[365:], scores, 1.0, errors[:365], calendar=np.eye(7)[DAYS % 7])


def shifted(residuals, gaps):
    """Add a gap, one for each day, at every point."""
    return replace(residuals, values=residuals.values + gaps[:, None] / np.sqrt(residuals.values.shape[1]))


def during(start, stop=None):
    return 1.0 * np.isin(DAYS, DAYS[start:stop])


def incidents(residuals, **options):
    return watch_residuals(residuals, 1.0, RISK, **options).incidents


def without_spikes(residuals):
    """As the pipeline gives them to the alarm."""
    errors, values = residuals.errors, residuals.values
    limits = FaultLimits.learn(errors, 0 * errors, errors)
    kept = ~find_faults(residuals.periods, values, 0 * values, 1.0, limits).excluded
    return replace(residuals, **{name: getattr(residuals, name)[kept] for name in BY_ROW})


def rounded(found):
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", repr(found))


def head(residuals, n):
    rows = {name: getattr(residuals, name)[:n] for name in BY_ROW}
    return replace(residuals, **rows)


def evidence(gaps, variances, radius):
    n = len(gaps)
    return Gaps(gaps[:, None], np.full(n, radius), np.ones(n), np.zeros(n, int), variances[None]).beyond


def test_evidence_in_one_dimension_is_the_likelihood_ratio_of_the_excess():
    # With the radius far above the noise, 2 log E tends to the squared excess in standard deviations.
    assert 2 * evidence(np.array([[1.5]]), np.array([0.1**2]), 1) == pytest.approx(5**2, rel=0.06)


def test_evidence_without_a_radius_is_chernoffs_bound_for_chi_square():
    (found,) = evidence(np.full((1, 20), 2.0), np.ones(20), 0)
    assert found == pytest.approx(10 * (4 - 1 - np.log(4)), rel=0.03)
    assert np.exp(-found) > stats.chi2.sf(80, 20)


@pytest.mark.parametrize("direction", [0, 5, 29])
def test_evidence_holds_its_level_whichever_way_a_gap_at_the_tolerance_points(direction):
    variances = 4 / np.arange(1, 31) ** 2
    gaps = np.random.default_rng(0).normal(size=(20_000, 30)) * np.sqrt(variances) + np.eye(30)[direction]
    assert np.mean(evidence(gaps, variances, 1) > np.log(100)) <= 0.01


def test_the_cheap_bound_on_the_evidence_loses_no_alarm():
    random, table = np.random.default_rng(0), np.array([[0.01], [1], [30]]) / np.arange(1, 13) ** 2
    values = random.normal(size=(3000, 3, 12)) * random.lognormal(-1, 1, (3000, 1, 1))
    gaps = Gaps(values, *random.uniform(0.5, 3, (2, 3000)), np.arange(3000) // 1000, table)
    assert (gaps.beyond > 3).any()
    assert (gaps.beyond <= gaps.upper_bound()).all()


@pytest.mark.parametrize("correlations", [[0.0], [0.6], [0.2, 0.9]], ids=str)
def test_the_noise_of_means_and_steps_is_that_of_the_autoregressions(correlations):
    shocks = np.random.default_rng(0).normal(size=(20_000, len(correlations)))
    noise = Noise.of(autoregress(shocks, np.array(correlations)).sum(axis=1, keepdims=True), False)

    def exact(weights, days):
        return sum(weights @ rho ** np.abs(np.subtract.outer(days, days)) @ weights for rho in correlations)

    step, weekends = np.r_[-np.ones(28) / 28, np.ones(4) / 4], np.array([0, 1, 7, 8])
    ratios = [noise.of_mean(m) / exact(np.ones(m) / m, np.arange(m)) for m in (1, 5, 30)]
    ratios += [
        noise.of_step(4, 28) / exact(step, np.arange(32)),
        noise.of_mean(4, 2) / exact(np.ones(4) / 4, weekends),
    ]
    # A coefficient that lies between those of the mixture is matched on the safe side.
    assert 0.9 < min(ratios) <= max(ratios) < 1.25


def test_coarsening_keeps_a_broad_gap_and_lengthens_none():
    flat, rough = np.ones((1, 1000)), np.random.default_rng(0).normal(size=(1, 1000))
    assert np.linalg.norm(coarsened(flat)) == pytest.approx(np.linalg.norm(flat))
    assert np.linalg.norm(coarsened(rough)) < np.linalg.norm(rough)


@pytest.mark.parametrize("points", [1, 24, 1440])
def test_a_short_fault_is_one_incident_with_its_dates_and_gap(points):
    (found,) = incidents(shifted(steady(1, points), -8 * during(100, 110)))
    assert 102 <= found.opened <= 106
    assert (found.onset.period, found.onset.gradual, found.recovered) == (100, False, 110)
    assert 110 < found.resolved <= 131
    assert found.gap_lower < -8 < found.gap_upper < found.gap_lower + 4


def test_false_alarms_at_the_tolerance_are_rare():
    raised = [bool(incidents(shifted(steady(seed), during(0)))) for seed in range(100)]
    assert sum(raised) <= stats.binom.ppf(0.95, 100, 0.05)


@pytest.mark.parametrize("points", [1, 24])
@pytest.mark.parametrize("days", [[0], [0, 1], [100], [100, 101], [100, 102], [100, 107]])
@pytest.mark.parametrize("size", [8, 1e9])
def test_one_or_two_wild_periods_do_not_alarm(points, days, size):
    assert not incidents(shifted(steady(2, points), size * np.isin(DAYS, days)))


def test_a_wild_period_hides_no_later_change():
    (found,) = incidents(without_spikes(shifted(steady(3), 1e9 * during(95, 96) + 8 * during(100))))
    assert found.opened <= 106
    assert (found.onset.period, found.resolved) == (100, None)


@pytest.mark.parametrize("points", [1, 24])
def test_noise_that_grows_is_reported_and_is_no_incident(points):
    found = []
    for seed in range(20):
        calm = steady(seed, points)
        found.append(
            watch_residuals(replace(calm, values=calm.values * (1 + 3 * during(100))[:, None]), 1.0, RISK)
        )
    assert sum(bool(each.incidents) for each in found) <= 2
    stretches = [each.noisy[0] for each in found if not each.incidents]
    assert np.median([each.since for each in stretches]) == pytest.approx(100, abs=7)
    assert np.median([each.factor for each in stretches]) == pytest.approx(4, rel=0.15)
    assert not watch_residuals(steady(0, points), 1.0, RISK).noisy


@pytest.mark.parametrize("weekdays", [[6], [5, 6], [0, 1, 2, 3, 4]])
def test_a_weekly_pattern_is_one_lasting_incident(weekdays):
    (found,) = incidents(shifted(steady(4), 8 * during(70) * np.isin(DAYS % 7, weekdays)))
    assert found.opened < 110
    assert found.resolved is None


@pytest.mark.parametrize(("later", "improvement"), [(20, False), (3, True), (-12, False)])
def test_another_incident_takes_over_when_the_gap_changes(later, improvement):
    first, second = incidents(shifted(steady(5, noise=1), 8 * during(50, 90) + later * during(90)))
    assert (first.ended_by, first.resolved, first.rows) == ("change", second.opened, range(50, 90))
    assert (second.ended_by, second.took_over, second.improvement) == (None, True, improvement)
    assert (first.recovered, second.onset.period, second.opened < 97) == (90, 90, True)
    assert first.gap_lower < 8 < first.gap_upper
    assert second.gap_lower < later < second.gap_upper


def test_a_return_to_an_earlier_gap_names_that_incident():
    found = incidents(shifted(steady(5, noise=1), 4 * during(30) + 16 * during(90, 120) + 6 * during(170)))
    assert [each.returns_to for each in found] == [None, None, 0, None]


def test_a_repair_is_a_recovery_only_if_it_leaves_the_gap_within_the_tolerance():
    def endings(left):
        faults = (shifted(steady(seed), 20 * during(30, 70) + left * during(70)) for seed in range(15))
        return [[each.ended_by for each in incidents(head(each, 160))] for each in faults]

    assert endings(0) == [["recovery"]] * 15
    assert endings(2.5) == [["change", None]] * 15


def test_a_second_fault_alarms_as_soon_as_a_first():
    def delay(before, step):
        faults = (
            head(shifted(steady(seed), before * during(20) + step * during(100)), 130) for seed in range(9)
        )
        return np.median([incidents(each)[-1].opened - 99 for each in faults])

    assert 0 < delay(4, 4) <= delay(0, 4) + 1
    assert 0 < delay(8, -4) <= delay(0, -4) + 1


def test_a_steady_incident_seldom_splits():
    found = [incidents(shifted(steady(seed), 4 * during(10))) for seed in range(30)]
    assert sum(len(each) != 1 for each in found) <= stats.binom.ppf(0.95, 30, 0.05)


def test_a_steady_drift_opens_another_incident_only_as_its_gap_doubles():
    found = incidents(shifted(steady(0, noise=0.5), DAYS / 10))
    assert 1 < len(found) <= 4
    assert found[-1].recent_gap == pytest.approx(DAYS[-28:].mean() / 10, abs=0.5)


def test_a_fault_that_x_gives_no_room_to_show_has_not_recovered():
    calm = steady(3, noise=0.5)
    wind = np.where(during(120, 160), -1 - np.abs(calm.scores[:, 0]) / 4, calm.scores[:, 0])
    capped = replace(calm, scores=np.column_stack([wind, calm.scores[:, 1:]]))
    found = incidents(shifted(capped, -10 * wind.clip(0) * during(40)))
    assert "recovery" not in [each.ended_by for each in found]
    assert found[0].onset.earliest <= 40 <= found[0].onset.latest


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
    calm = shifted(steady(4, noise=1), before * during(20) * np.sign(np.sum(gap) or 1))
    values = calm.values + during(100)[:, None] * gap / np.sqrt(24)
    faulty = replace(calm, values=values, expected=(PROFILE + 10 * X) / np.sqrt(24), x_mean=2 * X[:, 0])
    found = incidents(faulty)
    assert (len(found), found[-1].pattern.kind) == (1 + bool(before), kind)
    for name, value in details.items():
        assert getattr(found[-1].pattern, name) == pytest.approx(value, rel=0.15 * (name != "hours"))


def test_the_interval_of_a_gap_holds_the_slow_error_that_the_reference_shows():
    covered = 0
    for seed in range(40):
        slow, calm = (
            autoregress(np.random.default_rng(seed).normal(size=(605, 1)), 0.98)[:, 0] / 2,
            steady(seed, 1, 0.5),
        )
        drifting = replace(calm, errors=calm.errors + (slow[:365] - slow[:365].mean())[:, None])
        (found, *_) = incidents(
            head(shifted(drifting, slow[365:] - slow[:365].mean() + 20 * during(30)), 200)
        )
        covered += found.gap_lower < 20 < found.gap_upper
    assert covered >= 35


def test_a_second_fault_is_a_second_incident():
    found = incidents(shifted(steady(6), 8 * during(50, 60) + 8 * during(80, 90)))
    assert [(each.onset.period, each.recovered) for each in found] == [(50, 60), (80, 90)]


def test_a_drift_is_gradual_and_its_interval_covers_its_start():
    onsets = [incidents(shifted(steady(seed), (DAYS - 59).clip(0) / 15))[0].onset for seed in range(20)]
    assert sum(onset.gradual for onset in onsets) >= 16
    assert sum(onset.earliest <= 60 <= onset.latest for onset in onsets) >= 17


def test_the_level_counts_only_for_the_total_distance():
    calm = replace(steady(7), with_level=False)
    assert not incidents(shifted(calm, 20 * during(100)))
    (found,) = incidents(shifted(calm, 20 * during(30) + 8 * during(100, 130) * calm.scores[:, 1]))
    assert 100 < found.opened < 112
    assert 130 < found.resolved < 160


def test_an_unusual_x_excuses_what_it_may_account_for():
    faulty = shifted(steady(8), 6 * during(100, 130))
    assert incidents(faulty)
    assert not incidents(replace(faulty, allowance=6 * during(100, 130)))
    assert not incidents(replace(faulty, noise_factor=1 + 9 * during(100, 130)))


@pytest.mark.parametrize("known", [False, True])
def test_nothing_later_is_used_and_a_daily_run_equals_one_from_nothing(known):
    faulty = shifted(steady(9, noise=1), 6 * during(90, 104) + 4 * during(150) + 6 * during(190, 215))
    faulty = replace(faulty, errors=None) if known else faulty
    whole, progress = incidents(faulty), NO_PROGRESS
    assert [each.ended_by for each in whole] == ["recovery", "change", "change", None]
    for n in range(241):
        so_far = watch_residuals(head(faulty, n), 1.0, RISK, earlier=progress)
        progress = so_far.progress
        assert [(each.opened, each.resolved) for each in so_far.incidents] == [
            (each.opened, each.resolved if (each.resolved or n) < n else None)
            for each in whole
            if each.opened < n
        ]
        if n % 12 == 0:
            assert rounded(so_far.incidents) == rounded(incidents(head(faulty, n)))


@pytest.mark.parametrize("corrected", [30, 55, 58, 62, 70, 100, 125, 150, 175, 200])
def test_a_correction_anywhere_gives_the_incidents_of_a_run_from_nothing(corrected):
    faulty = shifted(steady(13), 8 * during(50, 60) + 4 * during(120) + 6 * during(180))
    before = watch_residuals(faulty, 1.0, RISK)
    assert [each.ended_by for each in before.incidents] == ["recovery", "change", None]
    for change in (-6, 6):
        other = shifted(faulty, change * during(corrected, corrected + 15))
        resumed = incidents(other, earlier=before.progress, unchanged=corrected)
        assert rounded(resumed) == rounded(incidents(other)) != rounded(before.incidents)


def windows(marks, length=60):
    """One mark for each tenth day: A alarms, + is beyond the tolerance, . is within it, = is equivalent."""
    marks = np.array(list(marks))
    last = length - 1 + 10 * np.arange(len(marks))
    return Windows(last - length + 1, last, marks == "A", np.isin(marks, [".", "="]), marks == "=")


def test_windows_that_still_hold_a_fault_do_not_reopen_it():
    (found,) = incidents(shifted(steady(10), 8 * during(20, 90)), windows=windows("+AAAAAAA+.=="))
    assert (found.window, found.recovered) == (None, 90)


def test_a_window_that_dilutes_a_new_fault_does_not_resolve_it():
    (found,) = incidents(shifted(steady(10), 8 * during(95)), windows=windows("======.++A"))
    assert found.resolved is None


def test_what_only_windows_see_is_opened_and_resolved_by_them():
    found = incidents(steady(11), windows=windows("=.AA+A+.======+A+"))
    assert [(each.window, each.opened, each.resolved) for each in found] == [(2, 79, 129), (15, 209, None)]


def test_gaps_between_periods_keep_their_numbers():
    faulty = shifted(steady(1), 8 * during(100, 110))
    (found,) = incidents(replace(faulty, periods=1000 + DAYS + 50 * (DAYS >= 105)))
    assert (found.onset.period, found.recovered) == (1100, 1160)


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
        calm = head(steady(seed, points, 2, correlation), 60)
        raised += bool(incidents(replace(calm, values=calm.values * (1 + 2 * during(30)[:60, None]))))
    assert raised <= 7


@pytest.mark.parametrize("points", [1, 24])
def test_two_wild_periods_seldom_pass_for_a_fault(points):
    raised = 0
    for seed in range(100):
        wild = (8, 20)[seed % 2] * np.isin(DAYS, [30, 30 + (1, 2, 7)[seed % 3]])
        raised += bool(incidents(without_spikes(head(shifted(steady(seed, points, 2, 0.5), wild), 45))))
    assert raised <= 2


def test_the_first_week_of_a_shock_that_fades_with_the_errors_does_not_alarm():
    for seed in range(20):
        fading = 30 * during(30) * 0.8 ** (DAYS - 30.0)
        assert not incidents(head(shifted(steady(seed, 24, 1.5, 0.8), fading), 37))


@pytest.mark.parametrize(
    "gaps", [during(120), 1.0 * (DAYS // 40 % 2), 2 * during(120) - 1], ids=["up", "on and off", "across"]
)
def test_a_gap_that_moves_within_the_tolerance_is_no_more_likely_to_alarm(gaps):
    raised = [bool(incidents(shifted(steady(seed, 24, 2, 0.6), gaps))) for seed in range(100)]
    assert sum(raised) <= stats.binom.ppf(0.95, 100, 0.05)
