"""Results and a history that release 7e8c825 wrote upgrade whole. See format2/README.md."""

import multiprocessing
import os
import shutil
import tarfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support import query

from flrwatch.cli import main
from flrwatch.store.database import inspecting
from flrwatch.store.workspace import Workspace

HERE = Path(__file__).parent
READINGS = f"'{HERE}/format1/readings.parquet'"
RUN = ["run", "monitors.yaml", "--direct", "--as-of", "2024-02-10"]
DECISIONS = "SELECT segment, window_end, n_curves, decision, estimate FROM decisions ORDER BY ALL"
STORED = """
SELECT DISTINCT segment, time, x1, y FROM 'results.duckdb.flrwatch/history/**/*.parquet' WHERE time < '2024-02-10'
ORDER BY ALL
"""


@pytest.fixture
def released(tmp_path, monkeypatch, hook):
    """The path of an untouched copy of the results. The source has since lost all but its last weeks."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOOK_URL", hook.url.partition("?")[0])
    shutil.copy(HERE / "format1/monitors.yaml", ".")
    with tarfile.open(HERE / "format2/results.tar.gz") as archive:
        archive.extractall(filter="data")
    duckdb.sql(f"COPY (FROM {READINGS} WHERE ts >= '2024-01-20') TO 'readings.parquet'")
    return shutil.copy("results.duckdb", "released.duckdb")


def assert_whole(released, hook):
    read = duckdb.sql(f"SELECT site, ts, x, y FROM {READINGS} WHERE ts < '2024-02-10' ORDER BY ALL")
    assert duckdb.sql(STORED).fetchall() == read.fetchall()
    assert not list(Path().glob("*.flrwatch/history/*/*/*.readings"))
    assert hook.messages == []
    for sql in (
        "SELECT segment, kind, message FROM alerts",
        "SELECT segment, note FROM acknowledgements",
        "SELECT segment FROM incidents WHERE resolved IS NULL",
    ):
        pd.testing.assert_frame_equal(query("results.duckdb", sql), query(released, sql))
    duckdb.sql(f"COPY (FROM {READINGS}) TO 'readings.parquet'")
    assert main([*RUN, "--results", "whole.duckdb"]) == 0
    pd.testing.assert_frame_equal(query("results.duckdb", DECISIONS), query("whole.duckdb", DECISIONS))


def test_every_row_survives(released):
    workspace = Workspace(Path("results.duckdb"))
    with workspace.locked(), inspecting(workspace):
        pass
    for table in query(
        released, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'"
    ).table_name:
        # The report's map is packed in another way now, so the next run draws it again.
        old = query(released, f"SELECT COLUMNS(lambda name: name <> 'gap_map') FROM {table} ORDER BY ALL")
        columns = ", ".join(f'"{name}"' for name in old)
        pd.testing.assert_frame_equal(
            query("results.duckdb", f"SELECT {columns} FROM {table} ORDER BY ALL"), old
        )


def test_the_history_is_converted_and_no_alert_is_repeated(released, hook):
    before = sorted(Path().rglob("*.flrwatch/history/**/*"))
    assert main(["check", "monitors.yaml"]) == 0
    assert sorted(Path().rglob("*.flrwatch/history/**/*")) == before
    assert main([*RUN, "--fail-on-alarm"]) == 0  # The open incident is still acknowledged.
    assert_whole(released, hook)


def run_until(moves):
    """Die just before the so-manyth time that a file is moved or deleted outside the scratch folder and the cache."""

    def counted(action):
        def act(path, *args, **kwargs):
            nonlocal moves
            target = Path(args[0] if args else path)
            moves -= target.suffix != ".json" and not {"scratch", "cache", "files"} & {*target.parts}
            if not moves:
                os._exit(9)
            return action(path, *args, **kwargs)

        return act

    Path.replace, Path.unlink = counted(Path.replace), counted(Path.unlink)
    main(RUN)


def test_the_upgrade_survives_a_kill_at_every_step(released, hook):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["flrwatch.commands.run", "flrwatch.store.ddl", "pytest"])
    kills, moves = 0, 2
    while kills < 40:
        process = context.Process(target=run_in, args=(Path.cwd(), os.environ["HOOK_URL"], moves))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == 9
        # Each try gets one step further, and starts from whatever the last one left.
        kills, moves = kills + 1, moves + 1
    assert kills >= 5
    assert_whole(released, hook)


def run_in(folder, url, moves):
    os.chdir(folder)
    os.environ["HOOK_URL"] = url
    run_until(moves)
