"""No edit, wrong export or failing disk loses a reading, although the source keeps only 30 days."""

import shutil
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from support import Folder, assert_same_tables, day, pair, site

from flrwatch.cli import main
from flrwatch.pipeline.ingesting import changes
from flrwatch.schemas import monitor

DAYS = 270
TODAY = day(DAYS)
READINGS = pair(days=DAYS + 60, points=8).assign(flag="ok")


def recent(readings=READINGS, today=DAYS):
    return readings[readings.ts.between(day(today - 30), day(today), "left")]


def kept(path, readings=READINGS, **settings):
    """A folder whose history has all the readings, and whose source has the last 30 days."""
    folder = Folder(path, readings[readings.ts < TODAY], **settings)
    folder.run(TODAY)
    folder.store(recent(readings))
    return folder


def announced(path):
    return kept(path, notify="${HOOK_URL}")


@pytest.fixture
def folder(copy_of):
    return copy_of(announced)


def from_nothing(tmp_path, readings=READINGS, today=DAYS, **settings):
    whole = Folder(tmp_path / "whole", readings[readings.ts < day(today)], **settings)
    whole.run(day(today))
    return whole.tables()


def command(name, folder, *options):
    return main([name, str(folder.file), *map(str, options)])


def run(folder, *options):
    return command("run", folder, "--direct", "--as-of", TODAY.date(), *options)


def stored(folder, columns="*"):
    return duckdb.sql(
        f"SELECT {columns} FROM '{folder.path}/*.flrwatch/history/**/*.parquet' ORDER BY ALL"
    ).df()


def files_of(folder):
    return sorted(folder.path.glob("*.flrwatch/history/**/*.parquet"))


def quality(folder, issue):
    return folder.sql(f"SELECT count FROM quality WHERE issue LIKE '%{issue}%'")["count"].tolist()


def test_the_history_describes_itself_and_a_correction_only_adds(folder):
    before = {path: path.read_bytes() for path in files_of(folder)}
    folder.edit(f"UPDATE readings SET y = 7 WHERE site = 'steady' AND ts = '{day(260)}'")
    second = folder.run(TODAY).run_id
    assert {path: path.read_bytes() for path in before} == before
    rows = stored(folder)
    assert list(rows) == ["segment", "time", "x1", "y", "read_at", "run_id"]
    assert len(rows) == 2 * 8 * DAYS + 1
    assert rows[rows.run_id == second][["segment", "time", "y"]].to_numpy().tolist() == [
        ["steady", day(260), 7]
    ]


@pytest.mark.parametrize("stray", [False, True])
def test_a_renamed_column_keeps_the_history(folder, tmp_path, stray):
    if stray:
        folder.edit("INSERT INTO readings VALUES ('steady', '2000-01-01', 1, 1, 'ok')")
    folder.edit("ALTER TABLE readings RENAME x TO temperature")
    folder.define(x="temperature")
    assert run(folder) == 0
    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    folder.run(TODAY)
    found, whole = folder.tables(), from_nothing(tmp_path)
    assert_same_tables({name: found[name] for name in ("decisions", "periods")}, whole)


def test_a_date_order_that_reads_the_same_is_accepted(tmp_path):
    readings = READINGS.assign(stamp=READINGS.ts.dt.strftime("%d/%m/%Y %H:%M"))
    folder = kept(tmp_path, readings, time="stamp")
    before = folder.tables()
    folder.store(readings[readings.ts.between("2023-09-01", "2023-09-12")])
    folder.define(time="stamp", date_order="dmy")
    assert run(folder) == 0
    assert_same_tables({name: before[name] for name in ("decisions", "periods")}, folder.tables())


@pytest.mark.parametrize("edit", [{"y": "y + 1"}, {"x": ["x", "x * x"]}, {"where": "site = 'steady'"}])
def test_an_edit_that_reads_differently_needs_keep_history(folder, capsys, edit):
    before, rows = folder.tables(), stored(folder)
    folder.define(**edit)
    assert run(folder) == 1
    assert "--keep-history" in capsys.readouterr().err
    assert_same_tables(folder.tables(), before)
    pd.testing.assert_frame_equal(stored(folder), rows)
    assert run(folder, "--keep-history") == 0
    # The rows that now fail `where` are withdrawn, as far as the source has them.
    assert folder.sql("FROM segments ORDER BY segment").periods_held.tolist() == [
        DAYS - 30 * ("where" in edit),
        DAYS,
    ]
    if "y" in edit:
        moved = folder.tables()["periods"].observed - before["periods"].observed
        np.testing.assert_allclose(moved, before["periods"].period_start >= day(DAYS - 30), atol=1e-5)


def test_an_edit_that_reads_the_source_anew_deletes_nothing(tmp_path):
    folder = Folder(tmp_path, READINGS)
    folder.run(TODAY)
    before = files_of(folder)
    folder.define(y="2 * y")
    folder.run(TODAY)
    assert set(before) < set(files_of(folder))


def test_a_run_on_another_export_is_announced_and_can_be_taken_back(folder, hook, tmp_path):
    other = pd.concat(
        [site(name, 1.0, DAYS, 8, seed) for name, seed in (("moved", 7), ("steady", 8), ("new", 9))]
    )
    folder.store(recent(other))
    wrong = folder.run(TODAY).run_id
    folder.run(TODAY)
    (alert,) = folder.sql("FROM alerts WHERE kind = 'revised'").itertuples()
    assert f"--run {wrong}" in alert.message
    assert sum("replaced 480 stored readings" in message["message"] for message in hook.messages) == 1
    folder.store(recent(today=DAYS + 29).query(f"ts >= '{TODAY}' and ts < '{day(DAYS + 1)}'"))
    assert command("forget", folder, "--run", "no-such-run") == 2
    assert command("forget", folder, "--run", wrong) == 0
    folder.run(day(DAYS + 1))
    assert_same_tables(folder.tables(), from_nothing(tmp_path, today=DAYS + 1))


def test_a_few_corrections_are_not_announced(folder):
    folder.edit(f"UPDATE readings SET y = y + 0.01 WHERE ts >= '{day(DAYS - 3)}'")
    folder.run(TODAY)
    assert folder.sql("FROM alerts WHERE kind = 'revised'").empty


@pytest.mark.parametrize("name", ["index", ".parquet"])
def test_a_read_error_is_not_damage(folder, monkeypatch, capsys, name):
    before, paths, opened = folder.tables(), files_of(folder), Path.open

    def failing(path, *args, **kwargs):
        if "history" in path.parts and path.name.endswith(name):
            raise OSError(5, "Input/output error")
        return opened(path, *args, **kwargs)

    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    folder.define(tolerance="41%")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", failing)
        assert run(folder) == 1
    assert "Input/output error" in capsys.readouterr().err
    folder.define()
    assert (run(folder), files_of(folder)) == (0, paths)
    assert_same_tables(folder.tables(), before)


def test_a_deleted_file_is_repaired_while_the_source_still_can(folder):
    folder.store(recent(today=DAYS + 10))
    before = files_of(folder)
    folder.run(day(DAYS + 10))
    rows = stored(folder, "segment, time, x1, y")
    (newest,) = set(files_of(folder)) - set(before)
    newest.unlink()
    folder.run(day(DAYS + 10))
    pd.testing.assert_frame_equal(stored(folder, "segment, time, x1, y"), rows)


def test_lost_lasts_until_the_backup_is_put_back(tmp_path):
    readings = pd.concat([site("past", 3.0, 530, 8, until=215)])
    folder = kept(tmp_path / "kept", readings)
    incidents, private = folder.sql("FROM incidents"), folder.path / "results.duckdb.flrwatch"
    assert set(incidents.ended_by) >= {"recovery"}
    shutil.move(private / "history", tmp_path / "backup")
    # More days arrive than were lost.
    for today in (DAYS, 530):
        folder.store(readings[readings.ts >= day(DAYS - 30)])
        folder.run(day(today))
        assert folder.sql("FROM health").blindness.tolist() == ["lost"]
        pd.testing.assert_frame_equal(folder.sql("FROM incidents"), incidents)
    shutil.copytree(tmp_path / "backup", private / "history", dirs_exist_ok=True)
    folder.run(day(530))
    assert_same_tables(folder.tables(), from_nothing(tmp_path, readings, 530))


@pytest.mark.parametrize("accident", ["forget", "run"])
def test_copying_the_backup_back_restores_it(folder, tmp_path, accident):
    assert command("acknowledge", folder, "--note", "seen") == 0
    before, private = folder.tables(), folder.path / "results.duckdb.flrwatch"
    shutil.copy(folder.results, tmp_path / "backup.duckdb")
    shutil.copytree(private / "history", tmp_path / "history")
    if accident == "forget":
        assert command("forget", folder, "--segment", "moved") == 0
    else:
        folder.edit("UPDATE readings SET y = 0")
        folder.run(TODAY)
        folder.store(recent())
        shutil.rmtree(private / "history")
    shutil.copy(tmp_path / "backup.duckdb", folder.results)
    shutil.copytree(tmp_path / "history", private / "history", dirs_exist_ok=True)
    folder.run(TODAY)
    assert_same_tables(folder.tables(), before)
    assert (folder.sql("FROM acknowledgements").note.tolist(), len(folder.sql("FROM runs"))) == (["seen"], 2)
    assert quality(folder, "duplicate") == []
    assert not list(folder.path.glob("results.edited-*"))


@pytest.mark.parametrize(
    ("settings", "change"),
    [
        ({"where": "flag = 'ok'"}, {"flag": "bad"}),
        ({"where": "y > -100"}, {"y": -999.0}),
        ({"y": {"value": "y", "where": "flag = 'ok'"}}, {"flag": "bad"}),
    ],
    ids=["flag", "value", "variable"],
)
def test_rows_that_come_to_fail_where_are_withdrawn_and_may_return(tmp_path, settings, change):
    folder, flagged = kept(tmp_path / "kept", **settings), READINGS.copy()
    before = folder.tables()
    flagged.loc[flagged.ts.between(day(250), day(253)) & (flagged.site == "steady"), list(change)] = [
        *change.values()
    ]
    folder.store(recent(flagged))
    folder.run(TODAY)
    assert quality(folder, "withdrawn") == [25]
    assert_same_tables(folder.tables(), from_nothing(tmp_path, flagged, **settings))
    folder.store(recent())
    folder.run(TODAY)
    assert_same_tables(folder.tables(), before)


def test_another_meters_rows_withdraw_nothing(tmp_path):
    twins = pd.concat([READINGS.query("site == 'steady'").assign(site=name) for name in "ab"])
    twins["y"] += twins.site == "b"
    folder = kept(tmp_path, twins, by=[], where="site = 'a'")
    before = folder.tables()
    folder.edit(f"DELETE FROM readings WHERE site = 'a' AND ts < '{day(260)}'")
    folder.run(TODAY)
    assert_same_tables(folder.tables(), before)


def test_readings_that_became_null_are_counted(folder):
    folder.edit(f"UPDATE readings SET y = NULL WHERE ts::DATE = '{day(260)}'")
    assert folder.run(TODAY).windows_computed == 0
    assert quality(folder, "became NULL") == [16]


def test_forget_leaves_no_trace_and_closes_what_was_announced(tmp_path, hook, capsys):
    readings = READINGS.replace({"site": {"moved": "Zanzibar"}})
    folder = kept(tmp_path, readings, notify=hook.url)
    assert command("acknowledge", folder, "--note", "Quetzalcoatl") == 0
    assert command("report", folder, "--segment", "Zanzibar") == 0
    folder.run(day(250), purpose="replay")
    folder.edit("DELETE FROM readings WHERE site = 'Zanzibar'")
    assert command("forget", folder, "--segment", "Zanzibar") == 0
    assert "Prefect's database keeps" in capsys.readouterr().out
    assert "flrwatch forget" in hook.messages[-1]["message"]
    for _ in range(2):
        paths = [path for path in tmp_path.rglob("*") if path.is_file() and path != folder.database]
        assert [
            p for p in paths if any(w in p.read_bytes() + bytes(p) for w in (b"anzibar", b"Quetzal"))
        ] == []
        assert set(stored(folder).segment) == {"steady"}
        folder.run(TODAY)
    assert len(hook.messages) == 2
    bare = "FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main' AND comment IS NULL"
    assert folder.sql(bare).empty


@pytest.mark.parametrize("option", [("--segment", "moved"), ("--monitor", "m")])
def test_forget_can_be_repeated_after_a_kill(folder, monkeypatch, option):
    with monkeypatch.context() as patch:
        patch.setattr("flrwatch.commands.forget.erase", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert command("forget", folder, *option) == 130
    assert command("forget", folder, *option) == 0
    assert not files_of(folder) or set(stored(folder).segment) == {"steady"}


def test_a_segment_that_where_excludes_can_be_forgotten(tmp_path):
    folder = Folder(tmp_path, READINGS)
    folder.run(TODAY)
    folder.define(where="site <> 'moved'")
    folder.run(TODAY)
    assert command("forget", folder, "--segment", "moved") == 0
    assert set(stored(folder).segment) == {"steady"}
    assert folder.sql("FROM superseded_decisions WHERE segment = 'moved'").empty


def test_small_files_are_compacted_and_keep_every_row(folder, tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "MOST_SMALL_FILES", 2)
    folder.edit(f"UPDATE readings SET y = 7 WHERE site = 'steady' AND ts = '{day(260)}'")
    folder.run(TODAY)
    for today in range(DAYS + 1, DAYS + 5):
        folder.store(recent(today=today))
        folder.run(day(today))
        assert len(files_of(folder)) <= 3
    assert len(stored(folder)) == 2 * 8 * (DAYS + 4) + 2
    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    folder.define(tolerance="41%")
    folder.run(day(today))
    assert_same_tables(folder.tables(), from_nothing(tmp_path, today=today, tolerance="41%"))


def test_a_new_release_of_the_calendars_rewrites_no_decision(tmp_path, monkeypatch):
    folder = kept(tmp_path, holidays="DE", terms=["holidays"])
    before, released = folder.tables(), monitor.public_holidays
    monkeypatch.setattr(
        monitor, "public_holidays", lambda *key: [*released(*key), day(40).date(), day(230).date()]
    )
    shutil.rmtree(folder.path / "results.duckdb.flrwatch/cache")
    folder.store(recent(today=DAYS + 1))
    folder.run(day(DAYS + 1))
    assert folder.sql("FROM superseded_decisions").empty
    assert_same_tables({"decisions": before["decisions"]}, folder.tables())


def test_an_edit_of_exclude_reaches_the_fit(folder, tmp_path):
    exclude = [{"from": "2023-02-01", "to": "2023-02-20"}]
    folder.define(exclude=exclude)
    folder.run(TODAY)
    assert_same_tables(folder.tables(), from_nothing(tmp_path, exclude=exclude))


def test_lookback_sees_recent_corrections_and_a_returning_segment(tmp_path):
    source = {"table": "readings", "lookback": 5}
    folder = Folder(
        tmp_path / "kept",
        READINGS[READINGS.ts < np.where(READINGS.site == "moved", day(210), TODAY)],
        source=source,
    )
    folder.run(TODAY)
    corrected = READINGS.copy()
    corrected.loc[corrected.ts.isin([day(130), day(DAYS - 2)]), "y"] += 1
    folder.store(corrected)
    folder.run(day(DAYS + 1))
    seen = corrected.assign(y=np.where(corrected.ts == day(130), READINGS.y, corrected.y))
    assert_same_tables(folder.tables(), from_nothing(tmp_path, seen, DAYS + 1))
    assert command("run", folder, "--direct", "--as-of", day(DAYS + 1).date(), "--full") == 0
    shutil.rmtree(tmp_path / "whole")
    assert_same_tables(folder.tables(), from_nothing(tmp_path, corrected, DAYS + 1))
