"""Incidents as users meet them: their identity, notes, rank, cost and events."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from fleet import SETTINGS, Fleet
from support import Folder, assert_same_tables, day

from flrwatch.cli import main
from flrwatch.schemas.project import load
from flrwatch.words.sentences import EDITED

EIGHT = [f"s{n}" for n in range(8)]
PRICED = {"value": "y", "unit": "kW", "worse": "above", "price": "£0.25"}


def acknowledge(fleet, *options):
    return main(["acknowledge", str(fleet.file), "--note", "seen", *options])


def shift(fleet, name, first, stop, by):
    """Correct the readings of these days."""
    frame = fleet.frame.reset_index(drop=True)
    frame.loc[(frame.site == name) & (frame.ts >= day(first)) & (frame.ts < day(stop)), "y"] += by
    fleet.frame = frame
    fleet.store(frame)


def test_a_correction_that_moves_an_incident_keeps_its_identity_and_note_and_sends_nothing(tmp_path, hook):
    fleet = Fleet(tmp_path, hook)
    assert (fleet.advance(20, north=4).go(), acknowledge(fleet)) == (0, 0)
    assert fleet.heard() == [("north", "opened", "failure")]
    before = fleet.sql("FROM incidents").iloc[0]
    for first, stop, by in ((120, 127, -4), (110, 127, 4)):
        shift(fleet, "north", first, stop, by)
        assert (fleet.go("--fail-on-alarm"), fleet.heard()) == (0, [])
        (after,) = fleet.sql("FROM incidents JOIN worklist USING (incident_id)").itertuples()
        assert after.opened != before.opened
        assert (after.incident_id, after.acknowledged) == (before.incident_id, True)
    assert set(fleet.sql("FROM superseded_incidents").incident_id) == {before.incident_id}


def test_an_incident_that_a_backfill_reveals_is_announced_and_one_that_it_withdraws_is_ended(tmp_path, hook):
    fleet = Fleet(tmp_path, hook, days=220)
    assert (fleet.go(), fleet.heard()) == (0, [])
    shift(fleet, "north", 100, 125, 4)
    shift(fleet, "south", 200, 220, 4)
    fleet.go()
    assert sorted(kind[:2] for kind in fleet.heard()) == [
        ("north", "opened"),
        ("north", "resolved"),
        ("south", "opened"),
    ]
    shift(fleet, "south", 200, 220, -4)
    assert (fleet.go(), fleet.heard()) == (0, [("south", "ended", "info")])
    assert "its readings were corrected" in fleet.text


def test_the_worklist_puts_the_largest_waste_first_and_savings_are_information(tmp_path, hook):
    fleet = Fleet(tmp_path, hook, ["small", "large", "saver"])
    fleet.define(y=PRICED)
    assert fleet.advance(30, small=3, large=4, saver=-5).go("--fail-on-alarm") == 3
    assert fleet.heard() == [
        ("large", "opened", "failure"),
        ("small", "opened", "failure"),
        ("saver", "opened", "info"),
    ]
    found = fleet.sql(
        "FROM worklist JOIN (SELECT incident_id, cost FROM incidents) USING (incident_id) ORDER BY rank"
    )
    assert found.segment.tolist() == ["large", "small", "saver"]
    # A gap of 1 kW is 24 kWh a day, which at 0.25 a kWh is 6 a day.
    assert found.cost_per_day.tolist() == pytest.approx([24, 18, -30], rel=0.05)
    assert found.cost.tolist() == pytest.approx([720, 540, -900], rel=0.05)
    acknowledge(fleet, "--segment", "large")
    acknowledge(fleet, "--incident", found.incident_id[1])
    assert fleet.go("--fail-on-alarm") == 0
    assert fleet.sql("FROM worklist").acknowledged.tolist() == [True, True, False]

    fleet.define(y=PRICED | {"worse": "below", "price": 0.5})
    assert (fleet.go("--fail-on-alarm"), fleet.heard()) == (3, [])
    assert fleet.sql("FROM worklist").iloc[0][["segment", "cost_per_day"]].tolist() == [
        "saver",
        pytest.approx(-60, rel=0.05),
    ]
    assert fleet.sql("FROM monitors").version.tolist() == [1]


@pytest.mark.parametrize("price", ["cheap", "-1 GBP", "0,28 EUR", "28 p/kWh", "$1 USD"])
def test_a_price_is_a_positive_number_and_a_currency(fleet, capsys, price):
    fleet.define(y=PRICED | {"price": price})
    assert fleet.go() == 2
    assert "such as `0.28 GBP`" in capsys.readouterr().err


def test_an_event_is_one_alert_and_is_acknowledged_and_adopted_as_a_whole(tmp_path, hook):
    fleet = Fleet(tmp_path, hook, EIGHT)
    closed = dict.fromkeys(EIGHT[:5], -4)
    fleet.go()
    fleet.advance(5, **closed).go()
    assert fleet.heard() == [("", "opened", "failure")]
    (event,) = set(fleet.sql("FROM incidents").event_id)
    assert f"--event {event}" in fleet.text
    assert (acknowledge(fleet, "--event", "other"), acknowledge(fleet, "--event", event)) == (1, 0)

    # One more closes a little later and joins. Another rises instead, which is its own affair.
    assert fleet.advance(55, **closed, s5=-4, s6=4).go("--fail-on-alarm") == 3
    assert fleet.heard() == [("s6", "opened", "failure")]
    listed = fleet.sql("FROM worklist ORDER BY segment")
    assert (listed.event_id == event).tolist() == listed.acknowledged.tolist() == [True] * 6 + [False]

    fleet.define(top={"notify": [hook.url, hook.url.replace("/hook", "/newcomer")]})
    fleet.go()
    assert sorted(fleet.heard("/newcomer")) == [("", "opened", "failure"), ("s6", "opened", "failure")]

    assert fleet.adopt(125, 179, "--event", event) == 0
    assert list(load(fleet.file).monitors[0].reference.segments) == EIGHT[:6]
    assert EDITED[:30] in fleet.results.with_suffix(".html").read_text("utf-8")
    fleet.go()
    assert [alert[:2] for alert in fleet.heard()] == [("", "ended")]
    assert fleet.sql("FROM worklist").segment.tolist() == ["s6"]


def test_an_hourly_monitor_adopts_the_very_hours(tmp_path):
    stamps = pd.date_range(day(0), periods=6 * 24 * 12, freq="10min")
    x = np.random.default_rng(0).normal(size=len(stamps))
    readings = pd.DataFrame({"site": "a", "ts": stamps, "x": x, "y": 2 * x + 10})
    folder = Folder(tmp_path, readings, period="hour", window=48, every=24, reference={"first": 72})
    assert main(["adopt", str(folder.file), "--from", "2023-01-03T14:00", "--to", "2023-01-08T00:00"]) == 0
    folder.run(day(12))
    assert folder.sql("SELECT min(period_start) AS at FROM periods")["at"][0] == pd.Timestamp(
        "2023-01-08 01:00"
    )


def test_every_view_gives_the_same_when_attached_beside_tables_of_the_same_names(tmp_path, hook):
    fleet = Fleet(tmp_path, hook)
    fleet.advance(20, silent=["south"], north=4).go()
    views = fleet.sql(
        "SELECT schema_name || '.' || view_name AS name FROM duckdb_views() WHERE NOT internal"
    ).name
    assert {"main.health", "main.worklist"} <= set(views)
    assert fleet.sql(
        """FROM duckdb_views() WHERE NOT internal AND regexp_matches(sql, '\\bif"?\\(')"""
    ).empty  # DuckDB 1.0
    with duckdb.connect() as con:
        con.execute("CREATE SCHEMA private; CREATE TABLE private.failures (own INTEGER)")
        for table in ("segments", "incidents", "decisions", "monitors", "freshness"):
            con.execute(f"CREATE TABLE {table} (own INTEGER)")
        con.execute(f"ATTACH '{fleet.results}' AS results (READ_ONLY)")
        attached = {view: con.execute(f"FROM results.{view} ORDER BY ALL").df() for view in views}
    for view, rows in attached.items():
        assert len(rows)
        pd.testing.assert_frame_equal(rows, fleet.sql(f"FROM {view} ORDER BY ALL"))


def scale(fleet, name, days, by):
    frame = fleet.frame.reset_index(drop=True)
    frame.loc[(frame.site == name) & frame.ts.dt.floor("D").isin([day(n) for n in days]), "y"] *= by
    fleet.frame = frame
    fleet.store(frame)


def loaded(tmp_path, hook, names, days):
    """A fleet whose Y has a level of 20, as a building's load has."""
    fleet = Fleet(tmp_path, hook, names, days)
    for name in names:
        shift(fleet, name, 0, days, 20)
    return fleet


def test_a_dead_meter_has_an_incident_of_its_own_and_leaves_the_relations_alone(tmp_path, hook):
    fleet = loaded(tmp_path, hook, ["third", "tenth", "once", "high"], 240)
    shift(fleet, "high", 130, 240, 3)
    fleet.go()
    (clean,) = fleet.sql("FROM incidents").itertuples()
    fleet.heard()
    for name, days in (
        ("third", range(150, 240, 3)),
        ("tenth", range(150, 240, 10)),
        ("once", [150]),
        ("high", range(228, 238)),
    ):
        scale(fleet, name, days, 0)
    assert fleet.go("--fail-on-alarm") == 3
    assert [alert[:2] for alert in fleet.heard() if alert[1] == "opened"] == [
        (name, "opened") for name in ("once", "third", "high", "tenth")
    ]
    assert "read zero for 10 days" in fleet.text

    found = fleet.sql("FROM incidents WHERE incident_id <> '" + clean.incident_id + "' ORDER BY segment")
    assert found[["segment", "kind", "opened", "n_periods"]].to_numpy().tolist() == [
        ["high", "zero", day(228), 10],
        ["once", "zero", day(150), 1],
        ["tenth", "zero", day(150), 9],
        ["third", "zero", day(150), 30],
    ]
    assert found.resolved.tolist() == [pd.NaT, day(164), pd.NaT, pd.NaT]
    (high,) = fleet.sql(f"FROM incidents WHERE incident_id = '{clean.incident_id}'").itertuples()
    assert (high.change_date, high.n_periods, high.gap) == (day(130), 100, pytest.approx(clean.gap, rel=0.01))
    assert fleet.sql("FROM periods WHERE fault = 'zero'").observed.tolist() == [0] * 50
    held = fleet.sql(
        "FROM decisions WHERE segment = 'once' AND DATE '2023-05-31' BETWEEN window_start AND window_end"
    )
    assert set(held.decision) == {"inconclusive"}


def test_a_spike_that_lasts_stays_one_incident_day_by_day_and_from_nothing(tmp_path, hook):
    fleet, heard = loaded(tmp_path / "daily", hook, ["north"], 130), []
    scale(fleet, "north", range(120, 130), 3)
    for fleet.today in (120, 121, 122, 123, 130):
        fleet.go()
        heard += [(fleet.today, kind) for _, kind, _ in fleet.heard()]
    assert [kind for _, kind in heard] == ["opened", "lasting"]
    assert heard[0][0] == 121
    (found,) = fleet.sql("FROM incidents").itertuples()
    assert (found.opened, found.change_date, found.gap) == (day(120), day(120), pytest.approx(40, rel=0.1))
    assert set(fleet.sql("FROM alerts").incident_id) == {found.incident_id}
    fresh = Folder(tmp_path / "fresh", fleet.frame, **SETTINGS)
    fresh.run(day(130))
    assert_same_tables(fleet.tables(), fresh.tables())


def test_a_second_fault_takes_over_in_one_alert_and_a_return_stays_acknowledged(tmp_path, hook):
    fleet = Fleet(tmp_path, hook)
    assert (fleet.advance(50, north=2.5).go(), acknowledge(fleet), len(fleet.heard())) == (0, 0, 1)
    assert fleet.advance(30, north=8).go("--fail-on-alarm") == 3
    assert fleet.heard() == [("north", "opened", "failure")]
    assert "Before that it was" in fleet.text

    assert fleet.advance(30, north=5).go("--fail-on-alarm") == 3
    assert fleet.heard() == [("north", "opened", "info")]
    assert "This is an improvement" in fleet.text
    assert f"--from {day(200).date()}" in fleet.text

    assert fleet.advance(30, north=2.5).go("--fail-on-alarm") == 0
    assert fleet.heard() == [("north", "opened", "info")]
    assert fleet.advance(50).go() == 0
    assert fleet.heard() == [("north", "resolved", "success")]
    found = fleet.sql("FROM incidents ORDER BY opened")
    assert found.ended_by.tolist() == ["change", "change", "change", "recovery"]
    assert found.gap_total.sum() == pytest.approx(24 * (80 * 2.5 + 30 * 8 + 30 * 5), rel=0.02)

    fresh = Folder(tmp_path / "fresh", fleet.frame, **SETTINGS)
    fresh.run(day(fleet.today))
    assert fresh.sql("FROM incidents ORDER BY opened").incident_id.tolist() == found.incident_id.tolist()
