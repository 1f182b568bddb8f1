"""The monitor's SQL only reads, and names from data stay names."""

import http.server
import subprocess
import sys
import threading

import duckdb
import pytest
from support import Folder, pair, read

from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.sources import session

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
    monkeypatch.setattr(session, "SECONDS_FOR_A_LOCK", 0.3)
    hold = "import duckdb, sys; con = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    with subprocess.Popen([sys.executable, "-c", hold, folder.database], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        with pytest.raises(TransientError, match=f"open for writing.*PID {writer.pid}"):
            read(folder.path, {"table": "readings"}, time="ts")
        writer.communicate(b"\n")
