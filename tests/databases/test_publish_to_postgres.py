"""Postgres holds what the results file holds, whole at every moment, and loses nothing of its users'."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pandas as pd
import pytest
from servers import PASSWORD
from support import ROOT, Folder, day, pair, wait_for

from flrwatch.cli import main
from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.project import load
from flrwatch.servers.connecting import with_secrets
from flrwatch.servers.postgres import transaction
from flrwatch.servers.publishing import publish_results

pytestmark = pytest.mark.usefixtures("without_report")

COUNTS = "SELECT (SELECT count(*) FROM flrwatch.periods), (SELECT count(*) FROM flrwatch.runs)"


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Copies of one folder: after a run, after a later one, and after a correction of an old reading."""
    root = tmp_path_factory.mktemp("stages")
    folder = Folder(root / "work", pair(days=300))
    for name, clock in {"first": 290, "second": 300, "corrected": 300}.items():
        if name == "corrected":
            folder.edit("UPDATE readings SET y = y + 1 WHERE site = 'steady' AND ts = '2023-09-01'")
        folder.run(day(clock))
        shutil.copytree(folder.path, root / name)
    return root


@pytest.fixture
def publish(stages, database, tmp_path):
    def publish(stage, folder="here", send=True):
        shutil.copytree(stages / stage, tmp_path / folder, dirs_exist_ok=True)
        with (file := tmp_path / folder / "monitors.yaml").open("a") as text:
            text.write(f"publish: {database.url}\n")
        if send:
            publish_results(load(file))
        return file

    return publish


def assert_same(database, results):
    """Every public table and view has the same columns, comments and rows on both sides."""
    with duckdb.connect() as con, transaction(with_secrets(database.url, ""), "", con) as server:
        con.execute(f"ATTACH '{results}' AS results (READ_ONLY); USE results")
        names = [name for (name,) in con.sql("SHOW TABLES").fetchall()]
        assert {"decisions", "health", "worklist", "superseded_decisions"} <= {*names}
        for name in names:
            with server.stream(f"SELECT * FROM flrwatch.{name}") as rows:
                found = rows.order("ALL").df()
            pd.testing.assert_frame_equal(found, con.sql(f"FROM {name} ORDER BY ALL").df(), obj=name)
        described = (
            "SELECT comment FROM duckdb_columns() WHERE table_name = 'health' AND column_name = 'state'"
        )
        assert (
            server.rows("SELECT col_description('flrwatch.health'::regclass, 3)")
            == con.sql(described).fetchall()
        )


def test_each_run_is_copied_and_only_what_changed_is_sent(database, publish, tmp_path):
    def written_last():
        rows = "flrwatch.periods WHERE xmin = (SELECT xmin FROM flrwatch._owners)"
        return database.sql(f"SELECT segment, count(*) FROM {rows} GROUP BY 1 ORDER BY 1")

    publish("first")
    assert_same(database, tmp_path / "here/results.duckdb")
    publish("second")
    assert written_last() == [["moved", "10"], ["steady", "10"]]
    publish("corrected")
    assert written_last() == [["steady", "1"]]
    assert_same(database, tmp_path / "here/results.duckdb")


def test_health_goes_stale_by_the_servers_clock(database, publish):
    publish("second")
    states = (
        "SELECT state, blindness, stale, periods_behind FROM flrwatch.health JOIN flrwatch.latest_decisions"
    )
    states += " USING (monitor, segment) ORDER BY segment"
    assert database.sql(states) == [["incident", "", "f", "0"], ["ok", "", "f", "0"]]
    database.sql("UPDATE flrwatch.monitors SET checked_at = checked_at - interval '6 days'")
    assert database.sql(states) == [["incident", "stale", "t", "6"], ["blind", "stale", "t", "6"]]


@pytest.mark.parametrize(
    "damage",
    ["manifest", "DROP TABLE flrwatch.periods", "DROP VIEW flrwatch.health", "DROP SCHEMA flrwatch CASCADE"],
)
def test_what_is_lost_on_either_side_is_sent_again(database, publish, tmp_path, damage):
    publish("first")
    if damage == "manifest":
        for path in tmp_path.glob("here/*.flrwatch/postgres/*/*"):
            path.write_text("damaged")
    else:
        database.sql(damage)
    publish("second")
    assert_same(database, tmp_path / "here/results.duckdb")


def test_a_new_column_keeps_users_views_and_grants(database, publish):
    file = publish("first")
    database.sql(
        f"CREATE ROLE viewer{database.name}; GRANT SELECT ON flrwatch.decisions TO viewer{database.name}; "
        "CREATE VIEW mine AS SELECT segment, state, decision FROM flrwatch.health "
        "JOIN flrwatch.latest_decisions USING (monitor, segment)"
    )
    with duckdb.connect(file.with_name("results.duckdb")) as con:
        con.execute("ALTER TABLE decisions ADD COLUMN later DOUBLE DEFAULT 1")
        (view,) = con.sql("SELECT sql FROM duckdb_views() WHERE view_name = 'latest_decisions'").fetchall()[0]
        con.execute(view.replace("CREATE", "CREATE OR REPLACE", 1))
    publish_results(load(file))
    assert database.sql("SELECT sum(later) FROM flrwatch.latest_decisions") == [["2"]]
    assert database.sql("SELECT count(*) FROM mine") == [["2"]]
    assert database.sql(
        f"SELECT has_table_privilege('viewer{database.name}', 'flrwatch.decisions', 'SELECT')"
    ) == [["t"]]


def test_other_files_keep_their_rows_and_their_names(database, publish, tmp_path):
    publish("first")
    other = Folder(tmp_path / "other", pair(days=130), name="it's \\ other", top={"publish": database.url})
    other.run(day(130))
    publish_results(load(other.file))
    publish("second")
    assert database.sql("SELECT monitor, count(*) FROM flrwatch.health GROUP BY 1 ORDER BY 1") == [
        ["it's \\ other", "2"],
        ["m", "2"],
    ]
    with duckdb.connect(other.results) as con:
        con.execute("UPDATE monitors SET monitor = 'm'")
    with pytest.raises(StoreError, match="already publishes a monitor named `m`"):
        publish_results(load(other.file))


def test_check_tries_the_server_and_leaves_it_as_it_was(database, publish, tmp_path, capsys):
    def check(url):
        folder.define(top={"publish": url})
        return main(["check", str(folder.file)]), capsys.readouterr().err

    folder, name = Folder(tmp_path / "new", pair(days=20)), database.name
    assert check(database.url) == (0, "")
    assert database.sql("SELECT to_regnamespace('flrwatch') IS NULL") == [["t"]]
    database.sql(f"CREATE ROLE guest{name} LOGIN PASSWORD '{PASSWORD}'")
    file = publish("first")
    for url, words in [
        (database.cluster.url(name, password="hunter2"), "`publish`: password authentication failed"),
        (database.cluster.url(name, user=f"guest{name}"), "GRANT that to the user"),
        (database.url, "already publishes a monitor named `m`"),
    ]:
        status, said = check(url)
        assert (status, words in said, "hunter2" in said) == (1, True, False), said
    assert main(["check", str(file)]) == 0
    assert database.sql("SELECT monitor FROM flrwatch._owners") == [["m"]]


@pytest.mark.parametrize("victim", ["nobody", "run", "server"])
def test_a_reader_never_sees_half_a_run(database, publish, tmp_path, monkeypatch, victim):
    publish("first")
    before, file = database.sql(COUNTS), publish("second", send=False)
    monkeypatch.setattr("flrwatch.servers.publishing.SECONDS_BETWEEN_TRIES", ())
    script = "import sys; from flrwatch.schemas.project import load; from flrwatch.servers import publishing as p; "
    script += "p.publish_results(load(sys.argv[1]))"
    # The lock stops the publisher at a late table, once it has written `periods` and `runs`.
    with (
        ThreadPoolExecutor() as pool,
        duckdb.connect() as con,
        transaction(with_secrets(database.url, ""), "", con) as blocker,
    ):
        blocker.execute("LOCK flrwatch.segments IN EXCLUSIVE MODE")
        if victim == "run":
            process = subprocess.Popen([sys.executable, "-c", script, file])
        else:
            publishing = pool.submit(publish_results, load(file))
        wait_for(lambda: database.sql("SELECT 1 FROM pg_locks WHERE NOT granted"), 60, 0.2)
        assert database.sql(COUNTS) == before
        if victim == "run":
            process.kill()
            process.wait()
        elif victim == "server":
            database.cluster.crash()
            error = publishing.exception()
            database.cluster.start()
            assert "TransientError" in repr(error)
            assert "the server in `publish` went away" in str(error)
    assert (database.sql(COUNTS) == before) == (victim != "nobody")
    publish_results(load(file))
    assert_same(database, tmp_path / "here/results.duckdb")


def test_the_manuals_dashboard_queries_work_for_a_user_who_may_only_read(database, publish):
    publish("second")
    viewer = f"dashboard{database.name}"
    database.sql(
        f"CREATE ROLE {viewer}; GRANT USAGE ON SCHEMA flrwatch TO {viewer}; "
        f"GRANT SELECT ON ALL TABLES IN SCHEMA flrwatch TO {viewer}"
    )
    queries = re.findall(r"```postgresql\n(.*?)```", (ROOT / "docs/databases.md").read_text(), re.S)
    states, worklist, periods = (
        database.sql(f"SET ROLE {viewer}; " + sql.replace("$monitor", "m").replace("$segment", "steady"))
        for sql in queries
    )
    assert states == [["m", "incident", "1"], ["m", "ok", "1"]]
    assert [row[:3] for row in worklist] == [["m", "1", "moved"]]
    assert [row[0] for row in periods] == [str(day(n)) for n in range(120, 300)]
