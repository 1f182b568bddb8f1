"""Alerts on the demo and the public cases: each figure is the one in SQL, and the demo's are the planted ones."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from support import SHARED, needs_shared, query

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo
from flrwatch.commands.demo_fleet import CHANGE_DAY, DAYS, FAULT_DAYS

NUMBER = r"([\d,]+\.?\d*)"
ALERTS = """
SELECT message, incidents.* FROM alerts JOIN incidents USING (incident_id)
WHERE alerts.kind = 'opened' AND resolved IS NULL AND gap_total IS NOT NULL
"""


def figure(pattern, text):
    return float(re.search(pattern.replace("N", NUMBER), text)[1].replace(",", ""))


def check_alerts(results, unit):
    alerts = query(results, ALERTS)
    assert len(alerts)
    for row in alerts.itertuples():
        said = row.message
        assert figure("N%", said) == pytest.approx(
            abs(row.gap_percent), abs=0.5 if abs(row.gap_percent) > 9.9 else 0.05
        )
        assert figure(rf"\(N{unit}\) {'above' if row.gap > 0 else 'below'}", said) == pytest.approx(
            abs(row.gap), 0.005
        )
        assert figure(f"tolerance is N{unit}", said) == pytest.approx(row.tolerance, 0.005)
        assert f"since about {row.change_date.day} {row.change_date:%B %Y}" in said
        assert re.search(
            f"flrwatch acknowledge .* --monitor {row.monitor}( --segment {row.segment})? --note", said
        )
        assert not re.search("distance|kernel|component", said)
        if unit:
            # A large total is in the next unit up: MWh for kW, and GWh for MW.
            larger = 1 if re.search(f"That is {NUMBER}{unit}h so far", said) else 1000
            assert larger * figure("That is N [kMG]Wh so far", said) == pytest.approx(
                abs(row.gap_total), 0.005
            )


def test_the_demo_finds_what_was_planted_within_days(finished_demo):
    results = finished_demo / "results.duckdb"
    check_alerts(results, " kW")
    harbour, north = query(
        results, "FROM incidents WHERE segment IN ('harbour', 'north') ORDER BY segment"
    ).itertuples()
    first = datetime.now(UTC).date() - timedelta(DAYS)
    assert (north.segment, (north.change_date.date() - first).days) == ("north", CHANGE_DAY)
    assert (north.opened.date() - first).days - CHANGE_DAY < 5
    # 27 kW all day and 64 kW for three hours.
    assert north.gap == pytest.approx(27 + 64 * 3 / 24, rel=0.05)
    fault = [(day.date() - first).days for day in (harbour.change_date, harbour.recovered)]
    assert (harbour.segment, harbour.ended_by, range(*fault)) == ("harbour", "recovery", FAULT_DAYS)


def test_the_demo_tells_the_second_fault_and_the_dead_meter(finished_demo, capsys):
    assert (
        main(["status", str(finished_demo / "monitors.yaml"), "--segment", "school", "--segment", "library"])
        == 0
    )
    said = capsys.readouterr().out
    assert re.search("school: .* It no longer falls at night. Before that it was .* above since", said)
    assert re.search("Earlier, .* Weekends ran like weekdays", said)
    assert "library: load read zero for 3 days" in said


def test_a_demo_replaces_that_of_an_earlier_day(tmp_path):
    file = write_demo(tmp_path, datetime.now(UTC).date() - timedelta(30))
    early = datetime.now(UTC).date() - timedelta(DAYS)
    assert main(["run", str(file), "--direct", "--as-of", str(early)]) == 0
    assert query(tmp_path / "results.duckdb", "FROM segments").periods_held.min() == 30
    assert main(["demo", str(tmp_path), "--direct"]) == 0
    assert query(tmp_path / "results.duckdb", "FROM segments").usable_curves.max() == DAYS


@needs_shared
@pytest.mark.parametrize(("case", "unit"), [("lockdown", " MW"), ("air_quality", ""), ("bike", "")])
def test_the_public_cases_that_open_incidents(tmp_path, case, unit):
    results = tmp_path / "results.duckdb"
    assert main(["run", str(SHARED / f"cases/{case}.yaml"), "--direct", "--results", str(results)]) == 0
    check_alerts(results, unit)
