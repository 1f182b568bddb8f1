"""The commands, as a user types them."""

import subprocess
import sys
from datetime import date

import duckdb
import pytest
import yaml
from support import SHARED, Folder, day, flrwatch, needs_shared, pair, site

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo
from flrwatch.schemas.project import load


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path, pair())


@pytest.fixture
def cli(capsys):
    def call(*arguments, status=0):
        assert main(list(map(str, arguments))) == status
        return "".join(capsys.readouterr())

    return call


def files(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def test_the_demo(tmp_path, cli):
    lines = cli("demo", tmp_path / "demo", "--direct").splitlines()
    rows = [line.split() for line in lines if line.startswith(("  north ", "  mill ", "  south "))]
    assert [row[:2] for row in rows[-3:]] == [["north", "incident"], ["mill", "blind"], ["south", "ok"]]
    assert str(tmp_path / "demo/results.html") in lines[-1]


def test_what_the_system_refuses_is_one_line(tmp_path, cli):
    (tmp_path / "file").touch()
    assert cli("demo", tmp_path / "file/demo", status=1).startswith("error: ")
    file = write_demo(tmp_path / "demo", date(2024, 1, 1))
    before = file.read_bytes()
    with duckdb.connect(tmp_path / "demo/readings.duckdb", read_only=True):
        done = flrwatch("demo", tmp_path / "demo")
    assert (done.returncode, done.stderr.startswith("error: cannot write")) == (1, True)
    assert file.read_bytes() == before


def test_the_demo_overwrites_nothing_of_the_users(folder, cli):
    before = files(folder.path)
    assert "not a demo's" in cli("demo", folder.path, status=2)
    assert files(folder.path) == before


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"tolerence": 1}, 2, "unknown key `tolerence`; the nearest known key is `tolerance`"),
        ({"tolerance": None}, 2, "fill in `tolerance`"),
        ({"tolerance": "-3"}, 2, "`tolerance`: `-3` is not a tolerance"),
        ({"reference": "zero"}, 2, "give a plain number"),
        (
            {"reference": {"from": "2023-02-30", "to": "2023-03-01"}},
            2,
            "`reference.from`: `2023-02-30` is not a date",
        ),
        ({"exclude": ["2023-1-1"]}, 2, "`2023-1-1` is not a date such as 2024-01-31"),
        (
            {"source": "readings.csv"},
            2,
            "`source`: give keys, as in {KEY: VALUE}, such as table, query, file",
        ),
        ({"x": []}, 2, "`x`: The list should have at least 1 item, not 0"),
        ({"timezone": "Mars/Olympus"}, 2, "not a time zone"),
        ({"schedule": "0 25 * * *"}, 2, "not a cron schedule"),
        ({"grid": 10**6}, 2, "`grid`"),
        ({"source": {"table": "nothing"}}, 1, "no table `nothing`"),
        ({"y": "load"}, 1, "`y`: the table `readings` has no column `load`"),
        ({"y": "site"}, 1, "are not numbers"),
        ({"where": "sight = 'a'"}, 1, "`where` does not work"),
        ({"where": "false"}, 1, "no readings that pass `where`"),
    ],
)
def test_a_bad_monitor_says_why(tmp_path, cli, changes, status, words):
    folder = Folder(tmp_path, site("s", days=10), **changes)
    before = sorted(folder.path.iterdir())
    said = cli("run", folder.file, "--direct", status=status)
    assert words in said
    assert "Traceback" not in said
    if status == 2:
        assert sorted(folder.path.iterdir()) == before
    else:
        assert words in folder.sql("FROM health WHERE state = 'failed'").reason[0]


def test_aliases_that_multiply_are_refused(tmp_path, cli):
    levels = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}'] * 9)}]\n" for n in range(1, 12))
    (tmp_path / "m.yaml").write_text("k0: &k0 [1]\n" + levels)
    assert "holds over" in cli("check", tmp_path / "m.yaml", status=2)


def test_one_failing_monitor_stops_no_other(folder, cli):
    folder.define(others=[{"name": "broken", "y": "nothing"}])
    assert "monitor `broken` failed" in cli("run", folder.file, "--direct", status=1)
    assert folder.sql("SELECT DISTINCT monitor FROM decisions").monitor.tolist() == ["m"]
    assert folder.sql("FROM runs").status.tolist() == ["failed"]
    assert "The last run failed" in cli("status", folder.file)


def test_an_open_incident_fails_the_run_until_it_is_acknowledged(folder, cli):
    run = ("run", folder.file, "--direct", "--fail-on-alarm", "--as-of")
    cli(*run, day(200).date())
    cli(*run, day(210).date(), status=3)
    cli(*run, day(211).date(), status=3)
    assert "no incident is open in `steady`" in cli(
        "acknowledge", folder.file, "--segment", "steady", status=1
    )
    cli("acknowledge", folder.file, "--note", "a new boiler")
    assert "acknowledged" in cli(*run, day(360).date())
    assert folder.sql("SELECT segment, note FROM acknowledgements").to_numpy().tolist() == [
        ["moved", "a new boiler"]
    ]


def test_adopting_a_reference_for_one_segment_ends_its_incident_and_keeps_history(tmp_path, cli):
    folder = Folder(tmp_path, pair(days=450))
    folder.file.write_text("# Keep me\n" + folder.file.read_text())
    folder.run(day(450))
    steady = "SELECT window_end, round(upper, 6) FROM decisions WHERE segment = 'steady' ORDER BY 1"
    before = folder.sql(steady)
    cli("adopt", folder.file, "--segment", "moved", "--from", day(210).date(), "--to", day(339).date())
    folder.run(day(450))
    assert folder.file.read_text().startswith("# Keep me\n")
    assert folder.sql(steady).equals(before)
    assert folder.sql("SELECT min(window_start) AS at FROM decisions WHERE segment = 'moved'")["at"][
        0
    ] == day(340)
    assert "deviation" not in set(folder.sql("FROM decisions").decision)
    assert folder.sql("FROM incidents").ended_by.tolist() == ["adopt"]
    assert folder.sql("SELECT kind FROM alerts ORDER BY alert_id").kind.tolist() == ["opened", "ended"]


def test_adopting_leaves_a_monitor_that_inherits_from_this_one_alone(tmp_path, cli):
    file = tmp_path / "m.yaml"
    file.write_text(
        "monitors:\n  - &a\n    name: a\n    source: {file: f.csv}\n    time: t\n    x: x\n    y: y\n    window: 30\n"
        "    tolerance: 5%\n    reference: {from: 2020-01-01, to: 2020-12-31, frozen: true}\n"
        "  - <<: *a\n    name: b\n"
    )
    _, old = load(file).monitors
    cli("adopt", file, "--monitor", "a", "--from", "2021-01-01", "--to", "2021-12-31")
    first, second = load(file).monitors
    assert (first.reference.start.year, first.reference.frozen, second) == (2021, True, old)


def test_check_and_plan_write_nothing_and_advise(folder, cli):
    folder.define(y="sin(1e4 * x)", others=[{"name": "good"}])
    before = files(folder.path)
    assert "The fit is poor" in cli("check", folder.file, "--monitor", "m")
    good = cli("check", folder.file, "--monitor", "good")
    assert "720 usable curves" in good
    assert "poor" not in good
    assert "gives `deviation` in 80% of windows" in cli("plan", folder.file, "--monitor", "good")
    assert files(folder.path) == before


@pytest.mark.parametrize(("first", "last"), [("2020-01-01", "2023-04-30"), ("2023-01-01", "2026-12-31")])
def test_a_reference_longer_than_the_readings_does_not_make_windows_look_sparse(folder, cli, first, last):
    folder.define(reference={"from": first, "to": last})
    assert "holds about 90 usable curves" in cli("plan", folder.file, "--segment", "steady")
    assert "Set `window" not in cli("check", folder.file)


def test_changes_lists_the_one_change(folder, cli):
    assert "m: 1 found above the tolerance" in cli("changes", folder.file, "--direct")


def test_help_and_status_load_neither_prefect_nor_pandas(folder):
    folder.run()
    for arguments in (["--help"], ["status", str(folder.file)]):
        command = [sys.executable, "-X", "importtime", "-m", "flrwatch", *arguments]
        imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        loaded = {line.split()[-1] for line in imports.splitlines()}
        assert loaded & {"argparse", "prefect", "pandas", "scipy"} == {"argparse"}


def filled_draft(cli, source, path, **settings):
    cli("init", source, "-o", path)
    draft = yaml.safe_load(path.read_text())
    draft["monitors"][0] |= settings
    path.write_text(yaml.safe_dump(draft))
    return draft["monitors"][0]


@pytest.mark.parametrize("shape", ["columns", "series"])
def test_a_draft_from_a_table_runs(folder, cli, shape):
    if shape == "series":
        folder.store(pair().melt(["site", "ts"]))
    reference = {"from": "2023-01-01", "to": "2023-04-30"}
    draft = filled_draft(
        cli, folder.database, folder.path / "new.yaml", x="x", y="y", reference=reference, tolerance="40%"
    )
    assert (draft["time"], draft["by"]) == ("ts", ["site"])
    assert "1 open incident and 1 blind" in cli("run", folder.path / "new.yaml", "--direct")


@needs_shared
@pytest.mark.parametrize(
    ("name", "x", "y", "first", "last", "time"),
    [
        ("AirQualityUCI", "PT08.S4(NO2)", "NO2(GT)", "2004-03-11", "2004-06-30", ["Date", "Time"]),
        ("bike_hour", "temp", "cnt", "2011-01-01", "2011-12-31", ["dteday", "hr"]),
    ],
)
def test_a_draft_from_a_public_file_runs(tmp_path, cli, name, x, y, first, last, time):
    settings = {"x": x, "y": y, "reference": {"from": first, "to": last}, "tolerance": "50%"}
    assert filled_draft(cli, SHARED / f"data/{name}.csv", tmp_path / "m.yaml", **settings)["time"] == time
    assert "1 open incident" in cli("run", tmp_path / "m.yaml", "--direct")
