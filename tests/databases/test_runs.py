"""Whole runs that read from Postgres and publish to it."""

import duckdb
import pytest
import yaml
from servers import PASSWORD
from support import SHARED, Folder, assert_same_tables, day, needs_shared, pair

from flrwatch.cli import main
from flrwatch.servers.connecting import with_secrets
from flrwatch.servers.postgres import transaction

READINGS = pair(days=260).round({"x": 3, "y": 3})


def command(name, folder, *options):
    return main([name, str(folder.file), *map(str, options)])


def test_a_recent_correction_is_seen_and_an_older_one_with_full(database, tmp_path):
    database.store(READINGS)
    served, local = (
        Folder(tmp_path / "served", READINGS, top={"database": database.url}),
        Folder(tmp_path / "local", READINGS),
    )

    def correct(number):
        sql = f"UPDATE readings SET y = y + 1 WHERE ts = '{day(number)}'"
        database.sql(sql)
        local.edit(sql)
        for folder in (served, local):
            folder.run(day(260))

    served.run(day(259))
    correct(240)
    assert_same_tables(served.tables(), local.tables())
    before = served.tables()
    correct(130)
    assert_same_tables(served.tables(), before)
    assert command("run", served, "--direct", "--as-of", day(260), "--full") == 0
    assert_same_tables(served.tables(), local.tables())
    assert not served.tables()["periods"].equals(before["periods"])


@needs_shared
def test_the_estate_gives_the_same_tables_from_postgres_as_from_its_file(database, tmp_path):
    file = SHARED / "data/cambridge_electricity.parquet"
    monitor = yaml.safe_load((SHARED / "cases/estate.yaml").read_text())["monitors"][0]
    with duckdb.connect() as con, transaction(with_secrets(database.url, ""), "", con) as server:
        names = ["temperature", *[name for name in con.read_parquet(str(file)).columns if name[0] == "b"][:3]]
        con.execute("SET TimeZone = 'UTC'")
        server.execute(
            f"CREATE TABLE readings (ts timestamptz, {', '.join(f'{name} float8' for name in names)})"
        )
        server.append("public", "readings", f"SELECT ts::TIMESTAMPTZ AS ts, {', '.join(names)} FROM '{file}'")
        server.execute("ALTER TABLE readings " + ", ".join(f"ALTER {name} TYPE numeric" for name in names))
        server.server.commit()
    monitor |= {"by": [], "y": {"each": [names[1], names[-1]]}}
    tables = []
    for name, source in {"file": {"file": str(file)}, "table": {"table": "readings"}}.items():
        folder = Folder(
            tmp_path / name, READINGS[:1], top={"database": database.url}, **monitor | {"source": source}
        )
        folder.run("2020-04-22")
        tables.append(folder.tables())
    assert len(tables[0]["incidents"])
    assert_same_tables(*tables)


@pytest.mark.parametrize("lost", ["database", "publish"])
def test_a_server_that_is_away_is_announced_and_caught_up_with(database, tmp_path, hook, capsys, lost):
    database.store(READINGS)
    folder = Folder(tmp_path, READINGS, top={lost: database.url, "publish": database.url, "notify": hook.url})
    assert command("run", folder, "--direct", "--as-of", day(150)) == 0
    database.cluster.crash()
    try:
        assert command("run", folder, "--direct", "--as-of", day(260)) == 1
    finally:
        database.cluster.start()
    assert f"the server in `{lost}` cannot be reached" in str(hook.messages)
    assert command("run", folder, "--direct", "--as-of", day(260)) == 0
    states = "SELECT segment, state FROM flrwatch.health ORDER BY 1"
    assert database.sql(states) == [["moved", "incident"], ["steady", "ok"]]

    assert command("forget", folder, "--monitor", "m", "--segment", "steady") == 0
    assert database.sql("SELECT DISTINCT segment FROM flrwatch.periods") == [["moved"]]
    manifests = f"read_parquet('{tmp_path}/*.flrwatch/postgres/*/periods')"
    assert duckdb.sql(f"SELECT DISTINCT segment FROM {manifests}").fetchall() == [("moved",)]
    secret = PASSWORD[-7:]
    assert secret not in "".join(capsys.readouterr()) + str(hook.messages)
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()
    ]
    assert secret not in str(
        folder.sql("SELECT r::VARCHAR FROM runs AS r UNION ALL SELECT message FROM alerts").to_numpy()
    )
