"""The sequential alarm and the table of incidents, through the whole pipeline."""

import numpy as np
import pandas as pd
import pytest
from support import CHANGE_DAY, SHARED, Folder, assert_same_tables, day, needs_shared, query, site

from flrwatch.flows.monitor import run_monitors
from flrwatch.schemas.project import load

pytestmark = pytest.mark.usefixtures("without_report")

TOLERANCE = 0.25


def faulty(name, gap, until=None, seed=1, **options):
    """A site that reads about 10, and `gap` more from CHANGE_DAY to `until`."""
    readings = site(name, seed=seed, **options)
    during = (readings.ts >= day(CHANGE_DAY)) & (readings.ts < day(until or 9999))
    return readings.assign(y=readings.y + 10 + gap * during)


def incidents(folder):
    return list(folder.sql("FROM incidents ORDER BY segment, opened").itertuples())


def test_an_incident_opens_within_days_and_its_figures_are_those_of_the_periods(tmp_path):
    readings = pd.concat([faulty("lasting", 2), faulty("short", -2, until=210), faulty("steady", 0)])
    folder = Folder(tmp_path, readings, tolerance=TOLERANCE)
    folder.run()
    lasting, short = incidents(folder)
    for found, gap in ((lasting, 2), (short, -2)):
        assert (found.change_date, found.gradual, found.opened_by) == (day(CHANGE_DAY), False, "alarm")
        assert found.opened <= day(CHANGE_DAY + 4)
        assert found.gap_lower < gap < found.gap_upper
        assert np.mean(found.gap_by_position) == pytest.approx(found.gap, rel=1e-5)
    assert pd.isna(lasting.resolved)
    assert (short.recovered, short.n_periods) == (day(210), 10)
    assert day(210) < short.resolved < day(231)
    ((gap, percent, total),) = folder.sql(
        """SELECT avg(observed - expected), 100 * sum(observed - expected) / sum(expected),
            24 * sum(observed - expected)
        FROM periods JOIN incidents USING (segment) WHERE period_start >= change_date AND period_start < recovered"""
    ).values
    assert (short.gap, short.gap_percent, short.gap_total) == pytest.approx((gap, percent, total))


@pytest.mark.parametrize(
    ("y", "per_day"),
    [("y", 2 * 24), ({"value": "y", "kind": "amount"}, 2 * 48), ({"value": "y", "reduce": "sum"}, 2 * 48)],
)
def test_the_total_is_over_hours_for_a_rate_and_over_readings_for_an_amount(tmp_path, y, per_day):
    folder = Folder(tmp_path, faulty("a", 2, days=240, points=48), y=y, tolerance="2% of mean")
    folder.run()
    (found,) = incidents(folder)
    assert found.gap_total_lower < 40 * per_day < found.gap_total_upper
    assert found.gap_total == pytest.approx(40 * per_day, rel=0.1)


@pytest.mark.parametrize(
    "settings",
    [
        {"reference": {"first": 100}, "window": 365},
        {"reference": {"from": "2023-01-01", "to": "2023-04-30", "frozen": True}, "method": "paper"},
        {"reference": {"lag": 120}},
        {"reference": "identity", "y": "x + y - x_part"},
        {"y": {"value": "y", "reduce": "mean"}, "alarm_scope": "fleet"},
        {"distance": "prediction", "y": "y + 1.5 * (y - x_part > 1)::int * x"},
        {"distance": "slope", "y": "y + 2 * (y - x_part > 1)::int * x", "tolerance": 0.5},
    ],
    ids=str,
)
def test_every_kind_of_reference_and_distance(tmp_path, settings):
    readings = faulty("a", 2, days=230).assign(x_part=faulty("a", 0, days=230).y)
    readings = readings[~readings.ts.between(day(150), day(160))]
    folder = Folder(tmp_path, readings, **{"tolerance": TOLERANCE} | settings)
    folder.run()
    (found,) = incidents(folder)
    assert day(CHANGE_DAY) <= found.opened <= day(CHANGE_DAY + 14)
    assert found.change_earliest <= day(CHANGE_DAY) <= found.change_latest


def test_daily_runs_and_a_late_reading_give_the_incidents_of_one_run(tmp_path):
    readings = pd.concat([faulty("a", 2, until=212, days=250), faulty("b", 2, seed=3, days=215)])
    whole = Folder(tmp_path / "whole", readings, tolerance=TOLERANCE)
    whole.run()
    late = (readings.site == "a") & readings.ts.between(day(CHANGE_DAY), day(CHANGE_DAY + 2))
    daily = Folder(tmp_path / "daily", readings[~late], tolerance=TOLERANCE)
    for today in (201, 206, 207, 225):
        daily.run(as_of=day(today))
    assert incidents(daily)[0].opened > incidents(whole)[0].opened
    daily.store(readings)
    daily.run()
    assert_same_tables(daily.tables(), whole.tables())


def test_a_second_fault_takes_over_with_its_own_kind_and_daily_runs_agree(tmp_path):
    readings = faulty("a", 2, days=270)
    readings["y"] += 4 * ((readings.ts >= day(235)) & (readings.ts.dt.hour < 6))
    whole, daily = (Folder(tmp_path / name, readings, tolerance=TOLERANCE) for name in ("whole", "daily"))
    whole.run()
    first, second = incidents(whole)
    assert (first.kind, first.ended_by, first.resolved) == ("level", "change", second.opened)
    assert (first.recovered, second.change_date, first.n_periods + second.n_periods) == (
        day(235),
        day(235),
        70,
    )
    assert (second.kind, list(second.change_hours), second.improvement) == ("hours", [0, 0.25], False)
    assert second.change_step == pytest.approx(4, rel=0.1)
    assert second.gap_per_day == pytest.approx(2 * 24 + 4 * 6, rel=0.1)
    for today in (204, 237, 239, 270):
        daily.run(as_of=day(today))
    assert_same_tables({"incidents": daily.tables()["incidents"]}, {"incidents": whole.tables()["incidents"]})


def test_a_segment_that_joins_a_fleet_leaves_earlier_incidents_alone(tmp_path):
    old = faulty("a", 0.5, days=260)
    folder = Folder(tmp_path, old, tolerance=TOLERANCE, alarm_scope="fleet")
    folder.run()
    (alone,) = incidents(folder)
    others = pd.concat([faulty(f"b{n}", 0, days=260) for n in range(12)])
    folder.store(pd.concat([old, others[others.ts >= day(255)]]))
    folder.run()
    assert [found.opened for found in incidents(folder)] == [alone.opened]
    folder.store(pd.concat([old, others]))
    folder.run()
    assert incidents(folder)[0].opened > alone.opened


def test_grown_noise_is_no_incident_and_an_absurd_segment_stops_nothing(tmp_path):
    noisy = faulty("noisy", 0)
    noisy["y"] += (noisy.ts >= day(CHANGE_DAY)) * np.random.default_rng(0).normal(0, 2, len(noisy))
    folder = Folder(tmp_path, pd.concat([noisy, faulty("absurd", 1e30)]), tolerance=TOLERANCE)
    folder.run()
    assert [found.segment for found in incidents(folder)] == ["absurd"]
    (stretch,) = folder.sql("FROM noisy_stretches").itertuples()
    assert (stretch.segment, pd.isna(stretch.until)) == ("noisy", True)
    assert abs(stretch.since - day(CHANGE_DAY)) <= pd.Timedelta(days=7)


def test_changes_lists_each_incident_once_however_new(tmp_path):
    folder = Folder(tmp_path, pd.concat([faulty("new", 2, days=206), faulty("old", 2)]), tolerance=TOLERANCE)
    folder.run(with_changes=True)
    found = folder.sql("SELECT segment, change_date, lower IS NULL FROM change_points ORDER BY ALL")
    assert found.values.tolist() == [["new", day(CHANGE_DAY), True], ["old", day(CHANGE_DAY), False]]


def run_case(name, tmp_path):
    project = load(SHARED / "cases" / f"{name}.yaml", tmp_path / "results.duckdb")
    assert not run_monitors(project, project.monitors).failures
    return project.results_path


@needs_shared
def test_the_lockdown_of_2020(tmp_path):
    results = run_case("lockdown", tmp_path)
    found = query(results, "FROM incidents ORDER BY monitor")
    assert found.monitor.tolist() == ["boston", "germany"]
    assert found.opened.between("2020-03-01", "2020-04-05").all()
    assert found.opened[1] <= pd.Timestamp("2020-03-28")
    assert (found.resolved.isna() & (found.gap_upper < 0)).all()
    april = query(
        results,
        "SELECT sum(observed) / sum(expected) - 1 AS gap FROM periods WHERE month(period_start) = 4 GROUP BY monitor",
    )
    assert april.gap.between(-0.13, -0.06).all()


@needs_shared
@pytest.mark.parametrize("name", ["beijing", "vic_elec"])
def test_steady_real_series_open_at_most_one_incident(tmp_path, name):
    assert (
        query(run_case(name, tmp_path), "SELECT count(*) AS n FROM incidents GROUP BY monitor").n <= 1
    ).all()


def test_numbered_curves(tmp_path):
    readings = faulty("a", 2, days=230)
    readings = readings.assign(batch=(readings.ts - day(0)).dt.days, step=readings.ts.dt.hour)
    layout = {"curve": "batch", "position": "step", "reference": {"first": 120}}
    folder = Folder(tmp_path, readings, tolerance=TOLERANCE, **layout)
    folder.file.write_text(folder.file.read_text().replace("  time: ts\n", ""))
    folder.run()
    (found,) = incidents(folder)
    assert found.n_periods == 30
    assert found.gap_total_lower < 30 * 2 < found.gap_total_upper


@pytest.mark.parametrize("starts_at", [0, 18])
def test_a_day_that_starts_in_the_evening_has_the_weekday_of_its_middle_in_every_column(tmp_path, starts_at):
    readings = faulty("s", 0)
    middles = (readings.ts - pd.Timedelta(hours=starts_at)).dt.normalize() + pd.Timedelta(
        hours=starts_at + 12
    )
    readings["y"] += 6 * ((middles.dt.day_of_week >= 5) & (middles >= day(CHANGE_DAY)))
    folder = Folder(tmp_path, readings, tolerance=TOLERANCE, starts_at=starts_at)
    folder.run()
    (found,) = incidents(folder)
    assert list(found.change_days) == [5, 6]
    assert found.observed_by_weekday == pytest.approx([10] * 5 + [16] * 2, abs=1)
