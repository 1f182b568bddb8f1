"""Readings on a server give what they give from a file, and the server is only ever read."""

import sqlite3
import sys
from contextlib import closing
from urllib.parse import quote

import pandas as pd
import pytest
from servers import PASSWORD, free_port, mariadb
from support import read, site

from flrwatch.cli import main
from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.schemas.layout import Layout
from flrwatch.sources import Sources

ROWS = pd.concat([site(name, days=30, seed=n) for n, name in enumerate(["007", 'a,"b"'])]).round(
    {"x": 3, "y": 3}
)
ROWS.loc[5, "y"] = None
LAYOUT = {"time": "ts", "by": "site"}
SINCE = (pd.Timestamp("2023-01-25") - pd.Timestamp("1970-01-01")).days
TABLE = {"table": "readings"}


def assert_same_as_from_a_file(folder, url, source=TABLE, **layout):
    ROWS.to_csv(folder / "rows.csv", index=False)
    for since in (None, SINCE):
        expected, _ = read(folder, {"file": "rows.csv"}, since, **LAYOUT)
        pd.testing.assert_frame_equal(read(folder, source, since, url, **LAYOUT | layout)[0], expected)


def fetched(folder, url, **layout):
    """The rows and columns of the largest table that a read of the recent periods brings over."""
    with Sources(folder, url, folder) as sources:
        sources.read(Layout(source=TABLE, x="x", y="y", **LAYOUT | layout), SINCE)
        return sources.connection.sql(
            "SELECT max((estimated_size, column_count)) FROM duckdb_tables()"
        ).fetchall()[0][0]


@pytest.mark.parametrize(
    "source",
    [TABLE, {"table": "public.Readings"}, {"query": "SELECT * FROM readings WHERE site LIKE '%' -- all\n;"}],
)
def test_postgres_gives_what_a_file_gives(tmp_path, database, source):
    database.store(ROWS)
    database.sql("INSERT INTO readings VALUES ('007', 'infinity', 1, 1), ('007', '-infinity', 1, 1)")
    assert_same_as_from_a_file(tmp_path, database.url, source)


@pytest.mark.parametrize(
    ("kind", "value", "time"),
    [
        ("timestamptz", "ts", "ts"),
        ("timestamp", "ts", "ts AT TIME ZONE 'UTC'"),
        ("bigint", "extract(epoch FROM ts) * 1000", "ts"),
        ("text", "ts::timestamp", "ts"),
    ],
)
def test_only_recent_rows_and_needed_columns_are_fetched(tmp_path, database, kind, value, time):
    database.store(ROWS)
    database.sql(f"ALTER TABLE readings ALTER ts TYPE {kind} USING {value}, ADD remarks text")
    assert_same_as_from_a_file(tmp_path, database.url, time=time)
    rows, columns = fetched(tmp_path, database.url, time=time)
    assert (6 * 48 <= rows <= 9 * 48, columns) == (True, 4)


def test_types_that_the_driver_would_garble(tmp_path, database):
    database.sql(
        "CREATE DOMAIN kwh AS numeric(8, 2); CREATE TABLE readings AS SELECT '10.0.0.1'::inet AS host, "
        "1001::numeric AS id, date '2024-01-31' AS day, time '13:30' AS at, 1.25::kwh AS x, 3.5::money AS y"
    )
    rows, _ = read(tmp_path, TABLE, None, database.url, time=["day", "at"], by=["host", "id"])
    expected = [r"10.0.0.1\/32/1001", pd.Timestamp("2024-01-31 13:30"), 1.25, 3.5]
    assert rows[["segment", "at", "v0", "v1"]].iloc[0].tolist() == expected


@pytest.mark.parametrize(
    "query",
    [
        "SELECT *, nextval('n') AS y2 FROM readings",
        "WITH gone AS (DELETE FROM readings RETURNING *) SELECT * FROM gone",
        "SELECT 1) AS a) AS b; COMMIT; DELETE FROM readings; SELECT * FROM (SELECT * FROM (SELECT 1",
    ],
)
def test_a_query_cannot_write(tmp_path, database, query):
    database.store(ROWS)
    database.sql("CREATE SEQUENCE n")
    with pytest.raises(SourceError, match="the server in `database` says"):
        read(tmp_path, {"query": query}, None, database.url, **LAYOUT, y="y2")
    assert database.sql("SELECT count(*), nextval('n') FROM readings") == [[str(len(ROWS)), "1"]]


def test_each_failure_names_its_remedy_and_no_secret(tmp_path, database, monkeypatch):
    database.store(ROWS)
    database.sql(f"CREATE ROLE guest{database.name} LOGIN PASSWORD '{PASSWORD}'")
    url, name = database.cluster.url, database.name
    for address, source, error, words in [
        (url(name, password="hunter2"), TABLE, SourceError, "check the user and the password"),
        (url(name, password="%hunter2"), TABLE, SourceError, r"special characters as \${NAME}"),
        (url(name, password="${UNSET}"), TABLE, SourceError, "no variable UNSET"),
        (url("elsewhere"), TABLE, SourceError, "check the database's name"),
        (url(name, user=f"guest{name}"), TABLE, SourceError, "permission denied.*GRANT"),
        (url(name), {"table": "reading"}, SourceError, "the nearest is `readings`"),
        (
            url(name),
            {"query": "SELECT ts, site, x, y AS z FROM readings"},
            SourceError,
            "it has ts, site, x, z$",
        ),
        (f"postgres://ann:hunter2@127.0.0.1:{free_port()}/db", TABLE, TransientError, "cannot be reached"),
        (
            f"mariadb+pymysql://ann:hunter2@127.0.0.1:{free_port()}/db",
            TABLE,
            TransientError,
            "cannot be reached",
        ),
        ("mariadb+pymysql://ann:hunter2/db", TABLE, SourceError, "check its form"),
        ("nosuch://ann:hunter2@127.0.0.1/db", TABLE, SourceError, "driver that is not installed"),
        ("sqlite:///none.db", TABLE, SourceError, "there is no database at"),
    ]:
        with pytest.raises(error, match=words) as raised:
            read(tmp_path, source, None, address, **LAYOUT)
        assert "hunter2" not in str(raised.value)
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql", None)
    with pytest.raises(SourceError, match=r"pip install 'flrwatch\[postgres\]'"):
        read(tmp_path, TABLE, None, database.url, **LAYOUT)


def test_a_server_that_comes_back_is_tried_again(tmp_path, database, monkeypatch):
    database.store(ROWS)
    database.cluster.crash()
    monkeypatch.setattr("flrwatch.servers.connecting.sleep", lambda _: database.cluster.start())
    assert len(read(tmp_path, TABLE, None, database.url, **LAYOUT)[0]) == len(ROWS)


def test_sqlite_gives_what_a_file_gives(tmp_path):
    with closing(sqlite3.connect(tmp_path / "meters.db")) as con:
        ROWS.assign(remarks="").to_sql("readings", con, index=False)
    assert_same_as_from_a_file(tmp_path, "sqlite:///meters.db")
    query = "SELECT * FROM readings WHERE ts NOT LIKE '%:x%' AND site <> ' :y'"
    assert_same_as_from_a_file(tmp_path, "sqlite:///meters.db", {"query": query})
    assert fetched(tmp_path, "sqlite:///meters.db")[0] == 8 * 48
    assert read(tmp_path, TABLE, SINCE + 99, "sqlite:///meters.db", **LAYOUT)[0].empty


def test_mariadb_gives_what_a_file_gives_and_is_not_written_to(tmp_path):
    with mariadb() as port:
        import pymysql

        with pymysql.connect(
            host="127.0.0.1", port=port, user="ann", password=PASSWORD, database="meters"
        ) as con:
            cursor = con.cursor()
            cursor.execute("CREATE TABLE readings (site text, ts datetime, x decimal(9, 3), y double)")
            rows = ROWS.astype({"ts": str}).astype(object).where(ROWS.notna(), None).to_numpy().tolist()
            cursor.executemany("INSERT INTO readings VALUES (%s, %s, %s, %s)", rows)
            cursor.execute("CREATE SEQUENCE n")
        url = f"mariadb+pymysql://ann:${{PG_SECRET}}@127.0.0.1:{port}/meters"
        assert_same_as_from_a_file(tmp_path, url)
        assert_same_as_from_a_file(tmp_path, url, {"query": "SELECT * FROM readings WHERE site LIKE '%'"})
        assert fetched(tmp_path, url)[0] == 8 * 48
        with pytest.raises(SourceError, match="READ ONLY"):
            read(
                tmp_path, {"query": "SELECT site, ts, x, nextval(n) AS y FROM readings"}, None, url, **LAYOUT
            )
        with pytest.raises(SourceError, match="check the user and the password"):
            read(tmp_path, TABLE, None, url.replace("${PG_SECRET}", "wrong"), **LAYOUT)


@pytest.mark.parametrize("form", ["ann:{}@127.0.0.1:{}/{}", "ann@127.0.0.1:{1}/{2}?password={0}"])
def test_init_drafts_a_monitor_that_runs_and_holds_no_password(tmp_path, database, monkeypatch, capsys, form):
    database.store(ROWS)
    url = "postgresql://" + form.format(quote(PASSWORD, safe=""), database.cluster.port, database.name)
    assert main(["init", url, "-o", str(file := tmp_path / "monitors.yaml")]) == 0
    monkeypatch.setenv("DATABASE_PASSWORD", PASSWORD)
    assert main(["check", str(file)]) == 0
    printed = "".join(capsys.readouterr())
    assert "2 segments, readings from 2023-01-01 to 2023-01-30" in printed
    assert "hunter2" not in printed + file.read_text()
