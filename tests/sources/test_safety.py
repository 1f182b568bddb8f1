"""The monitor's SQL only reads, and names from data stay names."""

import http.server
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import duckdb
import pytest
from support import Folder, pair, read

from flrwatch.schemas.errors import MonitorFileError, SourceError, TransientError
from flrwatch.schemas.project import load
from flrwatch.sources import database

NASTY = "x\"'); DROP TABLE readings; -- {0} ../<b>%s"


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path, pair(days=5))


@pytest.mark.parametrize(
    "settings",
    [
        {"source": {"query": "COPY readings TO '{out}'"}},
        {"source": {"query": "FROM readings; COPY readings TO '{out}'"}},
        {"source": {"query": "WITH c AS (COPY readings TO '{out}') FROM readings"}},
        {"source": {"query": "DELETE FROM readings"}},
        {"source": {"query": "ATTACH '{out}' AS other"}},
        {"source": {"query": "FROM readings, enable_logging(storage = 'file', storage_path = '{out}')"}},
        {"source": {"query": "FROM query('FROM enable_profiling(save_location = ''{out}'')')"}},
        {"where": "true); COPY readings TO '{out}'; SELECT (1"},
        {"x": "x); COPY readings TO '{out}'; SELECT (x"},
        {"x": "x + (SELECT count(*) FROM enable_logging(storage = 'file', storage_path = '{out}'))"},
    ],
)
def test_sql_that_would_write_is_refused(folder, settings):
    def filled(value):
        if isinstance(value, dict):
            return {key: filled(part) for key, part in value.items()}
        return value.format(out=folder.path / "out.csv")

    before = {path: path.read_bytes() for path in folder.path.iterdir()}
    with pytest.raises(SourceError, match=r"may only read|not valid SQL"):
        read(folder.path, **{"source": {"table": "readings"}, "time": "ts"} | filled(settings))
    assert {path: path.read_bytes() for path in folder.path.iterdir()} == before


def test_sql_reaches_no_network(folder):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            asked.append(self.client_address)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with pytest.raises(SourceError, match="neither the network"):
            read(folder.path, {"query": f"FROM 'http://127.0.0.1:{server.server_port}/a.csv'"}, time="ts")
        server.shutdown()
    assert not asked


def test_a_query_may_read_tables_and_files_beside_the_monitor_file(folder):
    duckdb.sql("SELECT 'steady' AS site").to_parquet(str(folder.path / "sites.parquet"))
    query = "SELECT * FROM readings JOIN read_parquet('sites.parquet') USING (site); -- only one"
    assert len(read(folder.path, {"query": query}, time="ts")[0]) == 5 * 24


@pytest.mark.parametrize("x", ["avg(x)", "lead(x, 24) OVER (ORDER BY ts)"])
def test_an_expression_sees_only_its_own_row(folder, x):
    with pytest.raises(SourceError, match=r"`x` does not work.*cannot contain"):
        read(folder.path, {"table": "readings"}, time="ts", x=x)


def test_names_from_data_stay_text(tmp_path):
    readings = pair(days=215).replace({"steady": NASTY}).rename(columns={"x": NASTY})
    folder = Folder(tmp_path / "it's {a} [b]", readings, x=NASTY, name=NASTY)
    folder.run()
    assert folder.sql("SELECT monitor, segment FROM decisions ORDER BY 2").to_numpy().tolist() == [
        [NASTY, "moved"],
        [NASTY, NASTY],
    ]


def test_a_missing_table_names_the_nearest(folder):
    with pytest.raises(SourceError, match="no table `reading`; the nearest is `readings`"):
        read(folder.path, {"table": "reading"}, time="ts")


def test_a_source_held_by_a_writer_is_a_transient_error_that_names_the_holder(folder, monkeypatch):
    monkeypatch.setattr(database, "PAUSES_FOR_A_LOCK", (0.1,))
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, folder.database], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        with pytest.raises(TransientError, match=f"open for writing.*PID {writer.pid}"):
            read(folder.path, {"table": "readings"}, time="ts")
        writer.communicate(b"\n")


@pytest.mark.parametrize(
    "query",
    [
        "FROM 'data.csv'",
        "FROM data.csv",
        "SELECT data.* FROM 'data.csv'",
        "FROM read_csv(['da' || 'ta.csv'], header = true)",
        "WITH rows AS (FROM read_csv('d*.csv')) FROM rows",
    ],
)
def test_a_querys_files_lie_beside_the_monitor_file(tmp_path, monkeypatch, query):
    folder = Folder(tmp_path / "north, south [1]", pair(days=1))
    for path, value in ((folder.path, 1), (tmp_path, 2)):
        (path / "data.csv").write_text(f"ts,x,y\n2024-01-01,{value},0\n")
    monkeypatch.chdir(tmp_path)
    where = "x IN (SELECT x FROM 'data.csv')"
    assert read(folder.path, {"query": query}, time="ts", where=where)[0].v0.tolist() == [1]
    (folder.path / "data.csv").unlink()
    with pytest.raises(SourceError, match="No files found"):
        read(folder.path, {"query": query}, time="ts")


def test_a_sqlite_file_is_named_as_one(tmp_path):
    with closing(sqlite3.connect(tmp_path / "readings.duckdb")) as con:
        con.execute("CREATE TABLE readings (x)")
    with pytest.raises(SourceError, match=r"is a SQLite database.*sqlite:///"):
        read(tmp_path, {"table": "readings"}, time="ts")


@pytest.mark.parametrize(
    "settings",
    [
        {"source": {"file": "postgresql://ann:hunter2@127.0.0.1/db"}},
        {"top": {"database": "host=127.0.0.1 password=hunter2 dbname=db"}},
        {"top": {"publish": "mysql://ann:hunter2@127.0.0.1/db"}},
    ],
)
def test_a_misplaced_address_is_refused_and_never_repeated(folder, settings):
    folder.define(**settings)
    with pytest.raises(MonitorFileError, match="URL such as postgresql://") as raised:
        load(folder.file)
    assert "hunter2" not in str(raised.value)


def test_a_column_named_like_an_extension_is_just_missing(folder):
    with pytest.raises(SourceError, match='"extension_id" not found'):
        read(folder.path, {"query": "SELECT extension_id FROM readings"}, time="ts")


@pytest.mark.parametrize("text", ["t\x1b[2J,x,y\n2024-01-01,1,1\n", "ts,x,y\n2024-01-01,\x1b[2J,1\n"])
def test_escape_codes_in_a_file_are_spelt_out(tmp_path, text):
    (tmp_path / "data.csv").write_text(text)
    with pytest.raises(SourceError, match=r"\\x1b\[2J") as raised:
        read(tmp_path, {"file": "data.csv"}, time="ts")
    assert "\x1b" not in str(raised.value)
