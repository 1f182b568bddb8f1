"""How incidents hand over and resolve, by spans and by windows."""

from dataclasses import replace

import numpy as np
import pytest
from residual_series import DAYS, during, incidents, shifted, steady
from scipy import stats

from flrcore.monitoring.watch import Windows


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
        return [[each.ended_by for each in incidents(each[:160])] for each in faults]

    assert endings(0) == [["recovery"]] * 15
    assert endings(2.5) == [["change", None]] * 15


def test_a_second_fault_alarms_as_soon_as_a_first():
    def delay(before, step):
        faults = (shifted(steady(seed), before * during(20) + step * during(100))[:130] for seed in range(9))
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
    quiet = steady(3, noise=0.5)
    wind = np.where(during(120, 160), -1 - np.abs(quiet.scores[:, 0]) / 4, quiet.scores[:, 0])
    capped = replace(quiet, scores=np.column_stack([wind, quiet.scores[:, 1:]]))
    found = incidents(shifted(capped, -10 * wind.clip(0) * during(40)))
    assert "recovery" not in [each.ended_by for each in found]
    assert found[0].onset.earliest <= 40 <= found[0].onset.latest


def test_a_second_fault_is_a_second_incident():
    found = incidents(shifted(steady(6), 8 * during(50, 60) + 8 * during(80, 90)))
    assert [(each.onset.period, each.recovered) for each in found] == [(50, 60), (80, 90)]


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
