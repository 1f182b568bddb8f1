"""A store that release 6dc90ed wrote opens whole. See format1/README.md."""

import gzip
import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from support import Folder, day, pair, query

from flrwatch.cli import main
from flrwatch.store.database import inspecting
from flrwatch.store.workspace import Workspace

FIXTURE = Path(__file__).with_name("format1")
RUN = ["run", "monitors.yaml", "--direct", "--as-of", "2024-03-01"]
SHAPE = """
SELECT schema_name, table_name, column_name, data_type, is_nullable, comment FROM duckdb_columns()
WHERE NOT internal AND schema_name = 'main' ORDER BY table_name, column_index
"""


@pytest.fixture
def released(tmp_path, monkeypatch, hook):
    """The path of an untouched copy of the results. The working folder holds them as a user would."""
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "user"))
    monkeypatch.setenv("HOOK_URL", hook.url.partition("?")[0])
    content = gzip.decompress((FIXTURE / "results.duckdb.gz").read_bytes())
    Path("results.duckdb.flrwatch").mkdir()
    for path in ("results.duckdb", "results.duckdb.flrwatch/store.duckdb", tmp_path / "released.duckdb"):
        Path(path).write_bytes(content)
    return tmp_path / "released.duckdb"


def test_every_row_survives_and_the_tables_are_those_of_a_new_store(released, tmp_path):
    workspace = Workspace(Path("results.duckdb"))
    with workspace.locked(), inspecting(workspace):
        pass
    tables = query(released, "SELECT table_name FROM duckdb_tables() WHERE schema_name = 'main'").table_name
    assert len(tables) == 16
    for table in tables:
        old = query(released, f"FROM {table} ORDER BY ALL")
        columns = ", ".join(f'"{name}"' for name in old)
        pd.testing.assert_frame_equal(
            query("results.duckdb", f"SELECT {columns} FROM {table} ORDER BY ALL"), old
        )
    new = Folder(tmp_path / "new", pair(days=30))
    new.run(day(30))
    pd.testing.assert_frame_equal(query("results.duckdb", SHAPE), new.sql(SHAPE))


def test_a_run_sends_the_waiting_alert_and_repeats_none(released, hook):
    assert main([*RUN, "--fail-on-alarm"]) != 3  # The open incident is still acknowledged.
    assert main(RUN) == 0
    (message,) = hook.messages
    assert "silent" in message["message"]
    for sql in (
        "SELECT segment, kind, message FROM alerts ORDER BY alert_id",
        "SELECT segment, note FROM acknowledgements",
        "SELECT version, is_current, definition FROM monitors ORDER BY ALL",
        "SELECT segment, window_end FROM decisions ORDER BY ALL",
        "SELECT segment, resolved IS NULL FROM incidents ORDER BY ALL",
    ):
        pd.testing.assert_frame_equal(query("results.duckdb", sql), query(released, sql))


def test_readings_that_were_gone_before_the_upgrade_withdraw_nothing(released, hook):
    duckdb.sql(f"COPY (FROM '{FIXTURE}/readings.parquet' WHERE ts >= '2024-01-01') TO 'readings.parquet'")
    main(RUN)
    for table in ("decisions", "incidents"):
        sql = f"SELECT segment, estimate FROM {table} ORDER BY ALL"
        pd.testing.assert_frame_equal(query("results.duckdb", sql), query(released, sql))
    assert "success" not in [message["type"] for message in hook.messages]


def test_status_and_report_read_it_before_any_run(released, capsys):
    assert main(["status", "monitors.yaml"]) == main(["report", "monitors.yaml"]) == 0
    assert "moved" in capsys.readouterr().out
    assert Path("results.duckdb").read_bytes() == released.read_bytes()


def test_the_released_manuals_queries_still_give_rows(released):
    main(RUN)
    with duckdb.connect("readings.duckdb") as con:
        con.execute("CREATE TABLE readings AS SELECT site, ts, y AS load FROM 'readings.parquet'")
    with duckdb.connect("results.duckdb", read_only=True) as con:
        for sql in (FIXTURE / "queries.sql").read_text().split("\n\n"):
            assert con.execute(sql).fetchall(), sql
