"""What was read is kept: the source may lose it, and the results stay."""

import shutil
from datetime import UTC, datetime, timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
import yaml
from support import MONITOR, Folder, assert_same_tables, day, pair, query, site

from flrwatch.cli import main
from flrwatch.pipeline import batch, run
from flrwatch.pipeline.ingesting import changes
from flrwatch.schemas.project import load
from flrwatch.store.history import meaning

pytestmark = pytest.mark.usefixtures("without_report")

TODAY = day(360)


def first_run(path):
    folder = Folder(path, pair(), notify="${HOOK_URL}")
    folder.run(TODAY)
    return folder


@pytest.fixture
def folder(copy_of):
    return copy_of(first_run)


def command(name, folder, *options):
    return main([name, str(folder.file), *map(str, options)])


def run_failing(folder, capsys):
    assert command("run", folder, "--direct", "--as-of", TODAY.date()) == 1
    return capsys.readouterr().err


def tables_from(tmp_path, readings, as_of=TODAY, **monitor):
    whole = Folder(tmp_path / "whole", readings, **monitor)
    whole.run(as_of)
    return whole.tables()


@pytest.mark.parametrize(
    "loss",
    [
        "DELETE FROM readings WHERE ts < '2023-06-01'",
        "DELETE FROM readings WHERE ts < '2023-12-01 07:00'",
        "DELETE FROM readings WHERE ts > '2023-06-01 11:00'",
        "DELETE FROM readings WHERE hash(ts) % 2 = 0",
        "DELETE FROM readings WHERE site = 'moved'",
        "UPDATE readings SET y = NULL WHERE site = 'moved'",
    ],
    ids=["retention", "last-month", "first-half", "every-other-row", "absent", "null"],
)
def test_a_loss_in_the_source_changes_nothing(folder, hook, loss):
    before = folder.tables()
    folder.edit(loss)
    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    assert command("run", folder, "--direct", "--as-of", TODAY.date(), "--fail-on-alarm") == 3
    assert_same_tables(folder.tables(), before)
    folder.store(pair())
    assert folder.run(TODAY).windows_computed == 0
    assert (len(hook.messages), len(folder.sql("FROM superseded_decisions"))) == (0, 0)


@pytest.mark.parametrize(
    ("monitor", "each"),
    [({}, "M"), ({"reference": {"lag": 120}, "x": ["x", {"value": "y", "lag": 1}]}, "Q")],
    ids=["period", "lag"],
)
def test_two_years_fed_by_month_or_quarter_equal_one_whole_file(tmp_path, monkeypatch, monitor, each):
    readings = pair(days=730, points=12).sample(frac=0.99, random_state=0)
    folder = Folder(tmp_path / "fed", readings, **monitor)
    monkeypatch.setattr(batch, "BATCH_SIZE", 50_000)  # The segments are divided anew on the way.
    monkeypatch.setattr(changes, "ROWS_PER_FILE", 0)  # Each batch and each recent day gets a file.
    # These months end at 05:00, as those of an export in another zone would.
    for _, month in readings.groupby((readings.ts - pd.Timedelta(hours=5)).dt.to_period(each)):
        folder.store(month)
        folder.run(month.ts.max() + pd.Timedelta(hours=2))
    assert_same_tables(folder.tables(), tables_from(tmp_path, readings, day(730), **monitor))


def test_a_correction_of_part_of_a_day_joins_the_rest(folder, tmp_path):
    corrected = pair()
    rows = corrected.ts.between(day(140), day(140) + pd.Timedelta(hours=5))
    corrected.loc[rows, "y"] += 1
    folder.store(corrected[rows].assign(x=np.nan))
    assert folder.run(TODAY).windows_computed == 4
    assert_same_tables(folder.tables(), tables_from(tmp_path, corrected))


def test_retention_strays_and_earlier_readings_move_no_window(tmp_path):
    readings = pair(days=400)
    folder = Folder(tmp_path, readings[readings.ts >= day(20)], reference={"lag": 120})
    folder.run(TODAY)
    ends = set(folder.sql("FROM decisions").window_end)
    strays = pd.DataFrame({"site": ["moved", "steady"], "ts": pd.Timestamp(0), "x": 1.0, "y": 1.0})
    folder.store(pd.concat([readings[readings.ts >= day(23)], strays]))
    assert folder.run(TODAY + timedelta(1)).windows_computed == 0
    folder.store(readings)
    folder.run(TODAY)
    assert set(folder.sql("FROM decisions").window_end) == ends | {min(ends) - timedelta(15)}


def test_an_edit_that_needs_lost_readings_is_refused_until_they_are_given_up(folder, hook, capsys):
    before = folder.tables()
    folder.edit("DELETE FROM readings WHERE ts < '2023-01-11'")
    folder.define(x="2 * x")
    assert command("check", folder) == 1
    assert "no longer has all of" in capsys.readouterr().err
    assert "no longer has all of 2023-01-01 to 2023-01-10" in run_failing(folder, capsys)
    assert_same_tables(folder.tables(), before)
    assert folder.sql("FROM monitors").version.tolist() == [1]
    assert command("forget", folder, "--from", "2023-01-01", "--to", "2023-01-10") == 0
    folder.run(TODAY)
    assert folder.sql("SELECT DISTINCT version, first_period FROM segments").to_numpy().tolist() == [
        [2, day(10)]
    ]


def test_an_edit_that_the_history_can_serve_needs_no_source(folder, tmp_path):
    edit = {"window": 60, "grid": 12, "y": {"value": "y", "valid": [-9, 9]}}
    folder.edit("CREATE TABLE recent AS FROM readings WHERE ts >= '2023-12-01'; DROP TABLE readings")
    folder.define(source={"table": "recent"}, **edit)
    folder.run(TODAY)
    assert_same_tables(folder.tables(), tables_from(tmp_path, pair(), **edit))


def test_a_renamed_column_is_read_again(folder):
    before = folder.tables()
    folder.edit("ALTER TABLE readings RENAME x TO temperature")
    folder.define(x="temperature")
    folder.run(TODAY)
    assert_same_tables(folder.tables(), before)


def test_the_name_of_a_history_is_the_same_in_every_release(folder):
    (monitor,) = load(folder.file).monitors
    assert meaning(monitor) == '{"by": ["site"], "time": ["ts"], "x": [{"value": "x"}], "y": {"value": "y"}}'


def test_a_deleted_history_stops_only_the_segments_that_the_source_cannot_restore(folder, hook):
    before = folder.sql("FROM decisions ORDER BY ALL")
    shutil.rmtree(folder.path / "results.duckdb.flrwatch")
    folder.edit("DELETE FROM readings WHERE site = 'moved' AND ts < '2023-06-01'")
    assert "m moved: 151 days that the results rest on" in folder.run(TODAY).summary()
    pd.testing.assert_frame_equal(folder.sql("FROM decisions ORDER BY ALL"), before)
    assert "success" not in [message["type"] for message in hook.messages]
    folder.store(pair())
    folder.run(TODAY)
    assert folder.sql("FROM segments WHERE problem IS NOT NULL").empty


@pytest.mark.parametrize("pattern", ["*.parquet", "index", "index.*.base"])
def test_a_damaged_file_of_the_history_is_made_good(folder, pattern):
    before = folder.tables()
    if pattern != "*.parquet":
        folder.edit("DELETE FROM readings WHERE ts < '2023-06-01'")
    (path,) = folder.path.glob(f"*.flrwatch/history/*/*/{pattern}")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    folder.run(TODAY)
    assert_same_tables(folder.tables(), before)


def test_as_of_after_an_edit_withdraws_nothing(folder):
    folder.define(tolerance="45%")
    folder.run(day(220))
    assert len(folder.sql("FROM decisions")) == 22


@pytest.mark.parametrize("years", [-1, 1])
def test_a_clock_that_is_a_year_wrong_for_one_run_leaves_no_trace(tmp_path, monkeypatch, years):
    def run_at(moment):
        class Clock(datetime):
            @classmethod
            def now(cls, zone=None):
                return moment.to_pydatetime().replace(tzinfo=UTC)

        folder.store(readings[readings.ts < today])
        with monkeypatch.context() as patch:
            patch.setattr(run, "datetime", Clock)
            folder.run()

    readings, today = pair(), day(300)
    folder = Folder(tmp_path / "kept", readings)
    run_at(today)
    run_at(today + timedelta(365 * years))
    assert len(folder.sql("FROM decisions")) == 14
    today = day(314) + pd.Timedelta(hours=20)
    run_at(today)
    assert folder.sql("FROM monitors").clock.tolist() == [today]
    assert_same_tables(folder.tables(), tables_from(tmp_path, readings, today))


@pytest.mark.parametrize("named", [True, False])
def test_numbered_curves_keep_their_numbers_when_old_ones_are_deleted(tmp_path, named):
    readings = site("s", points=6).assign(
        batch=lambda r: "b" + (r.index // 6).astype(str), at=lambda r: r.index % 6
    )
    layout = {"curve": "batch", "position": "at"}
    if not named:
        readings = pd.DataFrame(np.hstack([readings[v].to_numpy().reshape(-1, 6) for v in "xy"]))
        readings.columns = [f"{v}{n}" for v in "xy" for n in range(6)]
        layout = {v: {"columns": [f"{v}0", f"{v}5"]} for v in "xy"}
    monitor = {"time": [], "by": [], "reference": {"from": 1, "to": 120}} | layout
    folder = Folder(tmp_path / "kept", readings[: len(readings) * 2 // 3], **monitor)
    folder.run()
    folder.store(readings[len(readings) // 3 :])
    folder.run()
    assert_same_tables(folder.tables(), tables_from(tmp_path, readings, **monitor))


def test_forgetting_a_segment_leaves_nothing_of_it(folder, tmp_path):
    folder.edit("DELETE FROM readings WHERE site = 'moved'")
    assert command("forget", folder, "--segment", "moved") == 0
    folder.run(TODAY)
    steady = pair().query("site == 'steady'")
    assert_same_tables(folder.tables(), tables_from(tmp_path, steady))
    stored = duckdb.sql(f"SELECT DISTINCT segment FROM '{folder.path}/*.flrwatch/history/**/*.parquet'")
    assert stored.fetchall() == [("steady",)]


def test_forgetting_some_days_equals_never_having_read_them(folder, tmp_path):
    folder.edit("DELETE FROM readings WHERE ts::DATE BETWEEN '2023-08-01' AND '2023-08-09'")
    assert command("forget", folder, "--from", "2023-08-01", "--to", "2023-08-09") == 0
    folder.run(TODAY)
    rest = pair().query("not '2023-08-01' <= ts < '2023-08-10'")
    assert_same_tables(folder.tables(), tables_from(tmp_path, rest))


def test_forgetting_a_monitor(folder):
    assert command("forget", folder, "--monitor", "m") == 0
    assert all(table.empty for table in folder.tables().values())
    assert not list(folder.path.glob("*.flrwatch/history/*"))


@pytest.mark.parametrize(
    "options",
    [[], ["--segment", "mooved"], ["--monitor", "n"], ["--from", "2023-08-01"], ["--from", "1", "--to", "9"]],
)
def test_forget_does_nothing_unless_it_is_clear_what_to_forget(folder, options):
    before = folder.results.read_bytes()
    assert command("forget", folder, *options) == 2
    assert folder.results.read_bytes() == before


@pytest.mark.parametrize("edit", [{}, {"tolerance": "45%"}])
def test_a_renamed_monitor_keeps_its_history_and_its_notes(folder, hook, edit):
    assert command("acknowledge", folder, "--note", "seen") == 0
    folder.edit("DELETE FROM readings WHERE ts < '2023-12-01'")
    folder.define(name="n", notify="${HOOK_URL}", **edit)
    assert folder.run(TODAY).windows_computed == (22 if edit else 0)
    for table in ("decisions", "incidents", "acknowledgements", "alerts", "monitors"):
        assert set(folder.sql(f"FROM {table}").monitor) == {"n"}
    assert hook.messages == []


def test_a_removed_monitor_is_retired_and_may_come_back(folder, hook):
    folder.define(name="other", y="x", x="y", notify="${HOOK_URL}")
    assert "`m` is no longer in the file" in folder.run(TODAY).summary()
    assert folder.sql("FROM incidents WHERE monitor = 'm' AND resolved IS NULL").empty
    assert set(folder.sql("FROM latest_decisions").monitor) == {"other"}
    assert len(folder.sql("FROM decisions WHERE monitor = 'm'")) == 22
    assert "success" not in [message["type"] for message in hook.messages]
    folder.define(notify="${HOOK_URL}")
    folder.run(TODAY)
    assert len(folder.sql("FROM incidents WHERE monitor = 'm' AND resolved IS NULL")) == 1


def test_two_files_may_share_results_but_not_a_name(folder, capsys):
    second = folder.path / "second.yaml"
    arguments = ["run", str(second), "--direct", "--as-of", str(TODAY.date())]
    second.write_text(yaml.safe_dump({"database": "readings.duckdb", "monitors": [MONITOR | {"window": 60}]}))
    assert main(arguments) == 2
    assert "monitors.yaml already keeps a monitor named `m`" in capsys.readouterr().err
    second.write_text(second.read_text().replace("name: m", "name: n"))
    assert main(arguments) == 0
    folder.file.rename(second := folder.path / "moved.yaml")
    assert main(["run", str(second), *arguments[2:]]) == 0
    assert folder.sql(
        "SELECT monitor, version, file FROM monitors WHERE retired_at IS NULL ORDER BY ALL"
    ).to_numpy().tolist() == [
        ["m", 1, "moved.yaml"],
        ["n", 1, "second.yaml"],
    ]


@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_private_files_get_the_permissions_of_the_results(folder, mode):
    folder.results.chmod(mode)
    folder.run(TODAY)
    private = folder.path / "results.duckdb.flrwatch"
    (copy,) = private.rglob("last-good.yaml")
    modes = {
        (path.is_dir(), path.stat().st_mode & 0o777)
        for path in (private, folder.results, *private.rglob("*"))
        if path != copy
    }
    assert copy.stat().st_mode & 0o777 == 0o600
    assert modes == {(False, mode), (True, mode | (mode & 0o444) >> 2)}


def test_a_replay_sees_the_history_and_is_as_private_as_the_results(folder):
    folder.results.chmod(0o600)
    folder.edit("DELETE FROM readings WHERE ts < '2023-06-01'")
    folder.run(day(300), purpose="replay")
    replay, sql = folder.path / "results.replay.duckdb", "SELECT segment, window_end, estimate FROM decisions"
    expected = folder.sql(f"{sql} WHERE window_end < '{day(300)}' ORDER BY ALL")
    pd.testing.assert_frame_equal(query(replay, f"{sql} ORDER BY ALL"), expected)
    assert [path.stat().st_mode & 0o077 for path in folder.path.glob("results.replay*")] == [0, 0]
