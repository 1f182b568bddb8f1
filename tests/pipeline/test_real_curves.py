"""Ordinary faults are never a false all-clear, and ordinary data is never a false alarm."""

import re

import numpy as np
import pandas as pd
import pytest
from support import SHARED, Folder, needs_shared

import flrwatch
from benchmarks.model import loads, sites
from flrwatch.cli import main

MONITOR = sites.MONITOR
HIDDEN_BEFORE = (sites.moved_peak, sites.off_half_the_week, sites.one_day_rises)
FAULTS = (*HIDDEN_BEFORE, sites.dead_inverter, sites.stuck_at_the_floor)
FLAWED = (sites.wild_reference, sites.incident_in_reference, sites.whole_degrees)


def date(number):
    return sites.START + pd.Timedelta(days=number)


def of(rows, case):
    return rows[rows.segment.str.startswith(case.__name__)].reset_index(drop=True)


def checked(folder, capsys):
    assert main(["check", str(folder.file)]) == 0
    return " ".join(capsys.readouterr().out.split())


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    parts = [sites.readings(case, range(3)) for case in (*FAULTS, *FLAWED, sites.inverter)]
    readings = pd.concat([*parts, sites.readings(sites.building, range(20))])
    folder = Folder(tmp_path_factory.mktemp("fleet"), readings, **MONITOR)
    folder.run()
    return {
        name: folder.sql(f"FROM {name} ORDER BY segment")
        for name in ("incidents", "excluded_curves", "periods")
    } | {
        "decisions": folder.sql("FROM decisions ORDER BY segment, window_end"),
        "segments": folder.sql("FROM segments ORDER BY segment"),
    }


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_is_never_equivalent_and_opens_an_incident(fleet, case):
    decisions, incidents = of(fleet["decisions"], case), of(fleet["incidents"], case)
    assert set(decisions.n_curves) == {90}
    assert "equivalent" not in set(decisions.decision)
    assert (len(incidents), incidents.resolved.isna().all()) == (3, True)


def test_a_moved_peak_and_a_single_weekday_count_in_full(fleet):
    np.testing.assert_allclose(
        of(fleet["decisions"], sites.moved_peak).estimate, 40 * np.sqrt(2 / 24), rtol=0.03
    )
    risen = of(fleet["decisions"], sites.one_day_rises)
    assert (risen.estimate / risen.tolerance).mean() == pytest.approx(1.9, rel=0.06)


@pytest.mark.parametrize(("points", "days"), [(96, 730), (1440, 455)])
def test_finer_readings_hide_no_fault(points, days):
    readings = pd.concat([sites.readings(case, [3], points)[: days * points] for case in HIDDEN_BEFORE])
    decisions = flrwatch.evaluate(readings, MONITOR | {"every": 45})
    assert set(decisions.decision) == {"deviation"}


@pytest.mark.parametrize("case", [sites.building, sites.inverter])
def test_a_steady_site_is_equivalent(fleet, case):
    decision = of(fleet["decisions"], case).decision
    assert (decision == "equivalent").mean() >= 0.8
    assert (decision == "deviation").mean() <= 0.01
    assert of(fleet["incidents"], case).empty


def test_a_straight_model_cannot_confirm_a_building_that_heats_and_cools(fleet):
    straight = flrwatch.evaluate(sites.readings(sites.building, range(3)), MONITOR | {"terms": "none"})
    assert (straight.decision == "equivalent").mean() < 0.5
    assert of(fleet["segments"], sites.building).terms.str.contains("weekday, (?:bend|pointwise)").all()


@pytest.mark.parametrize("case", FLAWED)
def test_a_flawed_reference_decides_as_a_clean_one(fleet, case):
    found, decisions = of(fleet["decisions"], case), fleet["decisions"]
    clean = decisions[decisions.segment.isin([f"building {seed}" for seed in range(3)])]
    assert found.decision.tolist() == clean.decision.tolist()
    np.testing.assert_allclose(found.tolerance, clean.tolerance, rtol=0.15)
    assert of(fleet["incidents"], case).empty


def test_what_the_fit_leaves_out_is_listed(fleet):
    left_out = fleet["excluded_curves"]
    assert set(left_out.segment.str.split().str[0]) == {"incident_in_reference"}
    first, own = sites.incident_start(0), left_out[left_out.segment == "incident_in_reference 0"]
    assert sorted(own.period_start) == [date(first + n) for n in range(61)]


@pytest.mark.parametrize(
    ("points", "column", "changes"),
    [
        (96, "load", {}),
        (1440, "load", {}),
        (96, "load", {"y": {"value": "load", "reduce": "sum"}}),
        (96, "load", {"reference": {"lag": 364}}),
        (1440, "temperature", {}),
    ],
)
def test_wild_readings_in_most_curves_of_the_reference_change_nothing(points, column, changes):
    days, monitor = 730 if points == 96 else 455, MONITOR | {"every": 90} | changes
    clean = sites.readings(sites.building, [0], points)[: days * points]
    spiked = (sites.wild_reference(0, points).y[:days].ravel() == 9999) & (clean.ts < date(364))
    found, expected = (
        flrwatch.evaluate(rows, monitor)
        for rows in (clean.assign(**{column: clean[column].mask(spiked, 9999)}), clean)
    )
    assert found.decision.tolist() == expected.decision.tolist()
    np.testing.assert_allclose(found.tolerance, expected.tolerance, rtol=0.03)


def test_check_names_wild_readings_and_an_incident_with_the_exclude_that_removes_it(tmp_path, capsys):
    readings = pd.concat(
        [sites.readings(case, [1]) for case in (*FLAWED[:2], sites.step_in_reference, sites.building)]
    )
    readings.loc[(readings.site == "building 1") & (readings.ts == date(50)), "load"] = 9999
    folder, first = Folder(tmp_path, readings, **MONITOR), sites.incident_start(1)
    said = checked(folder, capsys)
    assert "wild_reference 1: 26 outlying readings are scattered" in said
    assert f"building 1: Outlying readings of load in 1 day of the reference ({date(50).date()})" in said
    step = re.search(
        r"step_in_reference 1: The reference has a step about (\S+): .*? load is (\S+) below", said
    )
    assert (step[1], float(step[2])) == (str(date(sites.step_day(1)).date()), pytest.approx(12, rel=0.1))
    assert re.search(r"weekday, \D* [\d.]+ \([\d.]+% of mean\)", said)
    (stretch,) = re.findall(
        r"incident_in_reference 1: An incident .*?`exclude: \[\{from: (\S+), to: (\S+)\}\]`", said
    )
    assert stretch == (str(date(first).date()), str(date(first + 60).date()))
    folder.define(**MONITOR, exclude=[dict(zip(("from", "to"), stretch, strict=True))])
    assert "An incident" not in checked(folder, capsys)


def test_whole_degrees_may_stand_still_for_a_day_but_not_for_a_week(tmp_path):
    readings = sites.readings(sites.building, [0]).round({"temperature": 0})
    for first, days in ((400, 1), (500, 7)):
        readings.loc[readings.ts.between(date(first), date(first + days), "left"), "temperature"] = 12
    readings["temperature"] = readings.temperature // 3
    folder = Folder(tmp_path, readings, **MONITOR)
    folder.run()
    assert folder.sql("FROM excluded_curves ORDER BY period_start").period_start.tolist() == [
        date(n) for n in range(501, 507)
    ]


def test_a_window_that_lost_periods_to_values_of_y_is_not_equivalent():
    readings = sites.readings(sites.off_half_the_week, [0])
    decisions = flrwatch.evaluate(readings, MONITOR | {"y": {"value": "load", "valid": [1, 500]}})
    assert (set(decisions.n_curves), set(decisions.decision)) == ({45}, {"inconclusive"})
    assert decisions.reason.str.contains("outside `valid`").any()


def test_one_wild_y_after_the_reference_is_an_observation():
    readings = sites.readings(sites.building, [0])
    readings.loc[readings.ts == date(500), "load"] = 9999
    decisions = flrwatch.evaluate(readings, MONITOR)
    holding = (decisions.window_start <= date(500)) & (decisions.window_end >= date(500))
    assert decisions.decision.tolist() == np.where(holding, "inconclusive", "equivalent").tolist()
    assert decisions.reason[holding].str.contains("wild readings").all()


def test_a_plant_that_is_off_every_weekend_is_steady():
    readings = sites.readings(sites.building, [0])
    readings.loc[readings.ts.dt.day_of_week >= 5, "load"] = 0
    assert set(flrwatch.evaluate(readings, MONITOR).decision) == {"equivalent"}


def test_weather_that_the_reference_never_saw_is_no_deviation():
    readings = sites.readings(sites.building, range(4))
    winter = MONITOR | {"reference": {"from": "2022-11-15", "to": "2023-02-28"}, "window": 60}
    assert (flrwatch.evaluate(readings, winter | {"terms": "none"}).decision == "deviation").mean() > 0.1
    assert (flrwatch.evaluate(readings, winter).decision == "deviation").mean() <= 0.02


def test_an_x_that_has_left_the_reference_is_named_and_y_is_not_blamed(tmp_path):
    readings = sites.readings(sites.building, [0]).assign(wind=sites.turbine(0, 24).x.ravel())
    readings.loc[readings.ts >= date(540), "temperature"] += 200
    folder = Folder(tmp_path, readings, **MONITOR | {"x": ["wind", "temperature"]})
    folder.run()
    later = folder.sql(f"FROM decisions WHERE window_start >= '{date(540)}'")
    assert set(later.decision) == {"not_evaluated"}
    assert later.reason.str.startswith("X has left the reference: temperature was far outside").all()
    assert folder.sql("FROM incidents").empty
    assert folder.sql("FROM periods").expected.between(80, 200).all()


@pytest.mark.parametrize(
    ("lags", "changes"),
    [((0, 1), {}), ((1, 2), {}), ((0, 1), {"terms": "none"}), ((0, 1), {"reference": "identity"})],
)
def test_a_y_that_starts_to_lag_a_rough_x_by_one_reading_is_never_equivalent(lags, changes):
    def late(seed, points):
        return sites.rough_x(seed, points, lags)

    readings = pd.concat([sites.readings(case, [0], 96) for case in (late, sites.rough_x)])
    # The lag moves Y by the root of 2, which is 2.5 tolerances.
    decisions = flrwatch.evaluate(readings, MONITOR | {"tolerance": 0.57, "every": 60} | changes)
    assert "equivalent" not in set(of(decisions[decisions.window_start >= date(365)], late).decision)
    assert set(of(decisions, sites.rough_x).decision) == {"equivalent"}


def test_rain_is_no_outlier_and_a_step_in_the_reference_is_no_incident(tmp_path):
    readings = pd.concat(
        [sites.readings(case, range(3)) for case in (sites.rain_gauge, sites.step_in_reference)]
    )
    folder = Folder(tmp_path, readings, **MONITOR | {"tolerance": "5% of mean"})
    folder.run()
    assert len(folder.sql("FROM excluded_curves")) <= 3
    assert of(folder.sql("FROM incidents"), sites.step_in_reference).empty
    steps = of(folder.sql("FROM segments ORDER BY segment"), sites.step_in_reference).reference_change
    assert steps.tolist() == [date(sites.step_day(seed)) for seed in range(3)]


def test_the_band_holds_95_percent_of_steady_periods(fleet):
    periods = of(fleet["periods"], sites.building)
    assert len(periods) == 20 * 365
    assert periods.observed.between(periods.lower, periods.upper).mean() == pytest.approx(0.95, abs=0.02)


def test_predict_gives_each_point_and_agrees_with_periods(fleet):
    readings = sites.readings(sites.building, [0])
    readings.loc[readings.ts.between(date(400), date(402), "left"), "load"] = np.nan
    points, later = flrwatch.predict(readings, MONITOR), readings[readings.ts >= date(365)]
    assert list(points) == ["segment", "time", "observed", "expected"]
    assert points.time.tolist() == later.ts.tolist()
    np.testing.assert_array_equal(points.observed, later.load)
    periods = fleet["periods"].query("segment == 'building 0'").sort_values("period_start")
    np.testing.assert_allclose(points.groupby(points.time.dt.date).expected.mean(), periods.expected)
    np.testing.assert_allclose(sites.building(0).y[365:].mean(axis=1), periods.observed)
    # The noise that was simulated is the root of 2^2 + 3^2, and some 50 columns fitted on 365 days add about a tenth.
    assert np.sqrt(((points.observed - points.expected) ** 2).mean()) < 1.15 * np.sqrt(13)


def test_holidays_are_expected_where_they_are_named():
    readings, days = (
        sites.readings(sites.building, [0]),
        ["2022-04-15", "2022-10-03", "2023-04-07", "2023-10-03"],
    )
    readings = readings[~readings.ts.dt.strftime("%m-%d").isin(["01-01", "12-25", "12-26"])]
    german = [*days, "2022-04-18", "2022-05-01", "2022-05-26", "2022-06-06"]
    readings.loc[readings.ts.dt.normalize().isin(pd.to_datetime(german)), "load"] -= 15
    for holidays, gap in (({}, -15), ({"holidays": "DE"}, 0), ({"holidays": german}, 0)):
        points = flrwatch.predict(readings, MONITOR | holidays)
        on_them = points[points.time.dt.normalize().isin(pd.to_datetime(days))]
        assert (on_them.observed - on_them.expected).mean() == pytest.approx(gap, abs=3)


def test_a_tolerance_can_be_of_the_mean_or_of_the_spread():
    readings, y = sites.readings(sites.building, [0]), sites.building(0).y[:365]
    spread = np.sqrt(y.var(axis=0).mean())
    for tolerance, size in (("5% of mean", y.mean()), ("5% of spread", spread), ("5%", spread)):
        found = flrwatch.evaluate(readings, MONITOR | {"tolerance": tolerance, "every": 365})
        assert found.tolerance[0] == pytest.approx(size / 20)


def test_a_site_that_joins_late_gets_its_own_reference(tmp_path):
    readings = sites.readings(sites.building, range(2))
    readings.loc[(readings.site == "building 1") & (readings.ts < date(200)), "load"] = np.nan
    folder = Folder(tmp_path, readings, **MONITOR | {"reference": {"first": 365}})
    folder.run(date(480))
    waiting = folder.sql("SELECT reference_problem AS why FROM segments ORDER BY segment").why
    assert (pd.isna(waiting[0]), waiting[1][-10:]) == (True, str(date(565).date()))
    folder.run()
    first = folder.sql(
        "SELECT min(window_start) AS day, mode(decision) FROM decisions GROUP BY segment ORDER BY 1"
    )
    assert first.to_numpy().tolist() == [[date(365), "equivalent"], [date(565), "equivalent"]]


@needs_shared
@pytest.mark.parametrize(("load", "opendsm"), list(zip(loads.LOADS, (7.1, 7.3, 5.58), strict=True)))
def test_public_loads_are_predicted_better_than_by_opendsm(load, opendsm):
    """Its errors are the lowest measured with version 1.2.7; `python -m benchmarks.model loads` repeats that."""
    assert loads.error(load.predicted(load.readings(SHARED / "data"))) <= 0.8 * opendsm


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terms": ["bent"]}, "`bent` is no term"),
        ({"terms": ["holidays"]}, "needs the key `holidays`"),
        ({"terms": ["bend"], "distance": "slope"}, "neither `slope`"),
        ({"holidays": "AU-VI"}, "use AU-VIC"),
        ({"tolerance": "5% of median"}, "`5% of mean`"),
        ({"x": {"peers": "median", "lag": 1}}, "no `lag`"),
    ],
)
def test_bad_settings_say_what_would_do(changes, message):
    with pytest.raises(ValueError, match=message):
        flrwatch.evaluate(pd.DataFrame(), MONITOR | changes)
