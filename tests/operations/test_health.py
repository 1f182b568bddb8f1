"""One state for each segment, and one alert for each change of it."""

import html
import os
import re
import shlex
import shutil
import sys
from unittest import mock

import pandas as pd
import pytest
from fleet import Fleet, readings
from support import day, flrwatch, query

from flrwatch.cli import main
from flrwatch.store import database

OPENED, RESOLVED = ("north", "opened", "failure"), ("north", "resolved", "success")
FAILED, RECOVERED = ("", "failed", "failure"), ("", "recovered", "success")


def status(fleet, capsys):
    capsys.readouterr()
    main(["status", str(fleet.file)])
    return "".join(capsys.readouterr())


def test_a_missing_source_is_recorded_and_announced_once_and_so_is_its_return(fleet):
    fleet.database.unlink()
    assert [fleet.go(), fleet.go()] == [1, 1]
    assert (fleet.heard(), fleet.health()) == ([FAILED], {"": "failed"})
    assert "readings.duckdb" in fleet.text
    assert fleet.advance(1).go("--fail-on-alarm") == 0
    assert (fleet.heard(), fleet.health()) == ([RECOVERED], {"north": "ok", "south": "ok"})
    assert fleet.sql("FROM runs").status.tolist() == ["failed", "failed", "completed"]
    assert set(fleet.sql("FROM health").since) == {day(fleet.today)}


def test_a_broken_file_is_announced_to_its_last_good_destinations(fleet, capsys):
    fleet.top["results"] = "out/r.duckdb"
    fleet.results = fleet.path / "out/r.duckdb"
    fleet.define()
    fleet.advance(60, north=8).go()
    fleet.heard()
    fleet.file.write_text(fleet.file.read_text().replace("notify:", "notify: [oops"))
    assert [fleet.go(), fleet.go()] == [2, 2]
    assert (fleet.heard(), set(fleet.health().values())) == ([FAILED], {"failed"})
    assert "not valid YAML" in status(fleet, capsys)
    assert "not valid YAML" in fleet.results.with_suffix(".html").read_text("utf-8")
    fleet.define()
    assert fleet.go() == 0
    assert fleet.heard() == [("", "recovered", "warning")]
    assert "with an open incident: north" in fleet.text
    assert fleet.sql("FROM runs").status.tolist() == ["completed", "failed", "failed", "completed"]


def test_a_failing_monitor_stays_failed_while_another_runs_and_ends_when_removed(fleet, capsys):
    fleet.define(others=[{"name": "broken", "y": "nothing"}])
    assert [fleet.go(), fleet.go("--monitor", "m")] == [1, 0]
    assert "no column `nothing`" in status(fleet, capsys)
    fleet.define()
    assert fleet.go() == 0
    assert (fleet.heard(), set(fleet.health().values())) == ([FAILED, ("", "retired", "info")], {"ok"})


def test_a_run_that_cannot_write_says_so_once_and_is_recorded_later(running, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(database, "publish", full)
        assert [running.go(), running.go()] == [1, 1]
    assert running.go() == 0
    assert running.heard() == [FAILED, RECOVERED]
    assert running.sql("FROM runs").status.tolist() == ["completed", "failed", "failed", "completed"]


def test_a_site_that_vanishes_is_blind_until_it_is_back(running):
    running.frame = running.frame[running.frame.site != "north"]
    assert running.advance(6, silent=["north"]).go("--fail-on-alarm") == 4
    assert (running.heard(), running.health()["north"]) == ([("north", "stale", "warning")], "blind")
    (blind,) = running.sql("FROM health WHERE state = 'blind'").itertuples()
    assert (blind.since, blind.reason in running.text, blind.action in running.text) == (day(119), True, True)
    assert running.advance(5).go("--fail-on-alarm") == 0
    assert running.heard() == [("north", "watching", "success")]


def test_a_new_site_and_one_that_reports_one_day_in_four_are_blind(running):
    sparse = [readings("north", n, n + 1) for n in range(120, 170, 4)]
    running.frame = pd.concat([running.frame, *sparse, readings("new", 167, 170)])
    assert running.advance(50, silent=["north"]).go("--fail-on-alarm") == 4
    assert running.heard() == [("new", "blind", "warning"), ("north", "blind", "warning")]
    assert running.sql("FROM health ORDER BY segment").blindness[:2].tolist() == [
        "no_reference",
        "not_evaluated",
    ]


@pytest.mark.parametrize(
    "settings", [{"window": 5}, {"reference": {"lag": 364}}, {"reference": {"first": 365}}]
)
def test_a_monitor_that_cannot_judge_is_blind(fleet, settings):
    fleet.define(**settings)
    assert fleet.go("--fail-on-alarm") == 4
    assert [kind for _, kind, _ in fleet.heard()] == ["blind", "blind"]


def test_an_incident_stays_open_while_its_site_is_silent(alarmed):
    assert alarmed.advance(6, silent=["north"]).go("--fail-on-alarm") == 3
    assert alarmed.health()["north"] == "incident"
    alarmed.advance(5, north=8).go()
    assert alarmed.heard() == [("north", "stale", "warning"), ("north", "watching", "warning")]


def test_an_incident_that_came_and_went_between_two_runs_is_announced(running):
    running.advance(60, north=8).advance(60)
    assert [running.go(), running.go()] == [0, 0]
    assert running.heard() == [OPENED, RESOLVED]
    assert running.sql("FROM incidents").ended_by.tolist() == ["recovery"]


def test_one_incident_may_end_and_another_open_between_two_runs(alarmed):
    alarmed.advance(70).advance(60, north=8).go()
    assert alarmed.heard() == [RESOLVED, OPENED]


@pytest.mark.parametrize("cause", ["adopt", "edit"])
def test_an_incident_ended_by_a_person_is_announced_as_that_and_kept(alarmed, capsys, cause):
    main(["acknowledge", str(alarmed.file), "--note", "a new boiler"])
    story = "SELECT * EXCLUDE (resolved, ended_by) FROM incidents"
    before = alarmed.sql(story)
    if cause == "adopt":
        assert alarmed.adopt(120, 179, "--segment", "north") == 0
        assert f"watching resumes with {day(180).date()}" in capsys.readouterr().out
    else:
        alarmed.define(tolerance=20)
    for _ in range(2):
        assert alarmed.advance(2, north=8).go("--fail-on-alarm") == 0
    assert alarmed.heard() == [("north", "ended", "info")]
    assert "not because it recovered" in alarmed.text
    pd.testing.assert_frame_equal(alarmed.sql(story), before)
    kept = alarmed.sql(
        "SELECT ended_by, resolved, note FROM incidents JOIN acknowledgements USING (segment, opened)"
    )
    assert kept.to_numpy().tolist() == [[cause, day(179), "a new boiler"]]


def test_the_commands_in_an_alert_reach_the_results_that_raised_it(fleet, capsys):
    other = fleet.path / "other.duckdb"
    fleet.advance(80, north=8).go("--results", str(other))
    fleet.heard()
    fleet.edit(f"DELETE FROM readings WHERE ts < '{day(195)}'")
    commands = re.findall(r": flrwatch (.*)", fleet.text)
    assert commands == re.findall(r": flrwatch (.*)", capsys.readouterr().out)
    page = html.unescape(other.with_suffix(".html").read_text())
    assert all(command.partition(".yaml")[2] in page for command in commands)
    assert [main(shlex.split(command)) for command in commands] == [0, 0]
    assert (len(query(other, "FROM acknowledgements")), fleet.results.exists()) == (1, False)


def test_a_superseded_incident_still_says_how_it_ended(fleet):
    fleet.advance(20, north=8).advance(40).go()
    fleet.define(tolerance=20)
    fleet.go()
    assert fleet.sql("FROM superseded_incidents").ended_by.tolist() == ["recovery"]


def test_an_incident_that_a_correction_withdraws_is_not_a_recovery(alarmed):
    alarmed.store(pd.concat([readings("north", 120, 180), readings("south", 120, 180)]))
    alarmed.go()
    assert alarmed.heard() == [("", "revised", "warning"), ("north", "ended", "info")]
    assert alarmed.sql("FROM incidents").empty


def test_a_removed_monitors_own_destination_hears_that_its_incident_ended(fleet):
    fleet.top = {}
    fleet.define(tolerance=20, others=[{"name": "n", "notify": fleet.hook.url}])
    fleet.advance(60, north=8).go()
    fleet.define(tolerance=20)
    assert [fleet.go(), fleet.go()] == [0, 0]
    assert fleet.heard() == [OPENED, ("north", "ended", "info")]


def test_a_forgotten_segments_incident_is_announced_as_ended(alarmed):
    alarmed.store(alarmed.frame[alarmed.frame.site != "north"])
    assert main(["forget", str(alarmed.file), "--segment", "north"]) == 0
    alarmed.database.unlink()
    assert (alarmed.go(), alarmed.heard()) == (1, [("north", "ended", "info"), FAILED])


def test_adopt_refuses_a_reference_that_would_switch_a_site_off(fleet, capsys):
    fleet.advance(50, silent=["north"]).advance(5).go()
    before = fleet.file.read_bytes()
    for first, last, options, words in [
        ("2062-01-01", "2062-12-31", ["--segment", "north"], "not over yet"),
        (125, 165, ["--segment", "north"], "no usable curve"),
        (110, 116, ["--segment", "south"], "the reference has 7"),
        (110, 116, [], "could not be watched"),
        (0, 100, ["--segment", "west"], "`west`, which is no segment"),
    ]:
        assert fleet.adopt(first, last, *options) == 2
        assert words in capsys.readouterr().err
    assert fleet.file.read_bytes() == before
    assert fleet.adopt(125, 165) == 0
    assert "1 segment that had no usable readings in it will stay blind" in capsys.readouterr().out


def test_adopt_keeps_comments_and_takes_any_name(tmp_path, hook):
    fleet = Fleet(tmp_path, hook, ["NO", "12:30"])
    text = fleet.file.read_text().replace("  reference:\n", "  reference:  # a calm year\n    # says Ann\n")
    fleet.file.write_text(text)
    for name in fleet.names:
        assert fleet.adopt(10, 89, "--segment", name) == 0
    fleet.go()
    lines = fleet.file.read_text().splitlines(keepends=True)
    assert "".join(line for line in lines if "segments:" not in line) == text
    assert set(fleet.sql("SELECT min(period_start) AS first FROM periods GROUP BY segment")["first"]) == {
        day(90)
    }


def test_a_corrected_address_gets_what_was_waiting_and_a_later_one_what_is_open(fleet):
    fleet.define(top={"notify": f"{fleet.hook.address}/mistyped"})
    fleet.go()
    assert fleet.advance(60, north=8, south=8).advance(60, south=8).go() == 1
    assert "could not be delivered" in fleet.sql("FROM runs WHERE status = 'failed'").error[0]
    fleet.define()
    assert fleet.go() == 0
    assert sorted(fleet.heard()) == [OPENED, RESOLVED, ("south", "opened", "failure")]
    fleet.define(notify=f"{fleet.hook.address}/later")
    assert [fleet.go(), fleet.go()] == [0, 0]
    assert (fleet.heard(), fleet.heard("/later")) == ([], [("south", "opened", "failure")])


def test_a_second_file_in_the_folder_leaves_waiting_alerts_alone(fleet):
    fleet.hook.failures = 3
    assert fleet.advance(60, north=8).go() == 1
    other = shutil.copy(fleet.file, fleet.path / "other.yaml")
    other.write_text(other.read_text().replace("name: m", "name: other").replace("/hook", "/other"))
    assert main(["run", str(other), *fleet.arguments()[2:]]) == 0
    assert (fleet.heard(), fleet.heard("/other")) == ([], [OPENED])
    assert (fleet.go(), fleet.heard()) == (0, [OPENED])


def test_the_heartbeat_is_called_after_every_run(fleet):
    fleet.define(top={"heartbeat": f"{fleet.hook.address}/beat"})
    fleet.go()
    fleet.database.unlink()
    fleet.go()
    fleet.file.unlink()
    fleet.go()
    beats = [(m["run_id"], m["status"]) for m in fleet.hook.messages if m["path"] == "/beat"]
    assert beats == list(fleet.sql("SELECT run_id, status FROM runs").itertuples(index=False))
    assert [outcome for _, outcome in beats] == ["completed", "failed", "failed"]


def test_an_ascii_locale_takes_an_accented_name(tmp_path, hook):
    fleet = Fleet(tmp_path, hook, ["Zürich"]).advance(60, Zürich=8)
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = flrwatch(*fleet.arguments(), env=plain)
    assert (done.returncode, "Z\\xfcrich" in done.stdout) == (0, True), done.stderr
    assert (
        flrwatch("acknowledge", fleet.file, "--segment", "Zürich", "--note", "é", env=plain).returncode == 0
    )
    assert fleet.sql("FROM acknowledgements").note[0] == "é"


def test_pagerduty_closes_an_incident_whose_monitor_was_renamed(fleet, pagerduty):
    fleet.top = {"notify": pagerduty}
    fleet.define()
    fleet.advance(60, north=8).go()
    assert len(fleet.hook.paging) == 1
    fleet.define(name="renamed")
    fleet.advance(70).go()
    assert fleet.hook.paging == {}


# The second is what DuckDB makes of Ctrl-C during a query.
@pytest.mark.parametrize("interruption", [KeyboardInterrupt(), RuntimeError("Query interrupted")])
def test_an_interrupted_run_is_recorded_by_the_next(fleet, interruption):
    with (
        mock.patch.object(database, "publish", side_effect=interruption),
        pytest.raises(SystemExit, match="130"),
    ):
        sys.exit(fleet.go())
    fleet.go()
    runs = fleet.sql("SELECT status, finished_at IS NULL FROM runs").to_numpy().tolist()
    assert (runs, fleet.heard()) == ([["failed", True], ["completed", False]], [])
