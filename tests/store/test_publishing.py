"""Whatever happens around a run, nothing is lost and nobody sees half of one."""

import resource
import signal
import subprocess
import sys

import duckdb
import pytest
from support import Folder, assert_same_tables, day, flrwatch, pair

from flrwatch.schemas.errors import FlrwatchError, StoreError
from flrwatch.store.database import inspecting
from flrwatch.store.workspace import Workspace

HEADERS, BLOCK = 3 * 4096, 2**18
HOLD = """
import duckdb, sys
con = duckdb.connect(sys.argv[1], read_only=sys.argv[2] == "True")
con.execute(sys.argv[3])
print(flush=True)
input()
print(con.execute("SELECT count(*) FROM decisions").fetchall()[0][0])
"""


def first_run(path):
    folder = Folder(path, pair())
    folder.run(day(300))
    return folder


@pytest.fixture
def folder(copy_of):
    return copy_of(first_run)


def store_of(folder):
    return folder.path / "results.duckdb.flrwatch/store.duckdb"


def rows(path, table):
    with duckdb.connect(path, read_only=True) as con:
        return con.execute(f"FROM {table}").fetchall()


@pytest.mark.parametrize(
    ("read_only", "sql"), [(True, "SELECT 1"), (False, "SELECT 1"), (False, "CREATE TABLE mine AS SELECT 7")]
)
def test_someone_holding_the_results_neither_blocks_a_run_nor_loses_work(folder, read_only, sql):
    command = [sys.executable, "-c", HOLD, folder.results, str(read_only), sql]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as holder:
        holder.stdout.readline()
        folder.run(day(360))
        assert len(folder.sql("FROM decisions")) == 22
        assert holder.communicate("\n")[0].strip() == "14"
    assert len(folder.sql("FROM decisions")) == 22
    kept = list(folder.path.glob("results.edited-*.duckdb"))
    assert len(kept) == (not read_only)
    if "mine" in sql:
        assert rows(kept[0], "mine") == [(7,)]


def test_a_users_table_in_the_results_is_kept(folder):
    with duckdb.connect(folder.results) as con:
        con.execute("CREATE TABLE mine AS SELECT 7")
    folder.run(day(360))
    (kept,) = folder.path.glob("results.edited-*.duckdb")
    assert rows(kept, "mine") == [(7,)]


@pytest.mark.parametrize("target", ["readings.duckdb", "other.duckdb", "notes.txt"])
def test_results_that_point_at_something_else_are_refused(folder, target):
    with duckdb.connect(folder.path / "other.duckdb") as con:
        con.execute("CREATE TABLE theirs AS SELECT 1")
    (folder.path / "notes.txt").write_text("mine")
    before = (folder.path / target).read_bytes()
    folder.define(top={"results": target})
    with pytest.raises(FlrwatchError, match=r"never written to|left as it is"):
        folder.run()
    assert (folder.path / target).read_bytes() == before


@pytest.mark.parametrize("which", ["store", "results"])
def test_a_newer_format_is_refused_untouched(folder, which):
    path = store_of(folder) if which == "store" else folder.results
    with duckdb.connect(path) as con:
        con.execute("UPDATE private.format SET version = 99")
    before = store_of(folder).read_bytes(), folder.results.read_bytes()
    with pytest.raises(StoreError, match="upgrade flrwatch"):
        folder.run()
    assert (store_of(folder).read_bytes(), folder.results.read_bytes()) == before


@pytest.mark.parametrize("lost", ["store", "results"])
def test_either_file_restores_the_other(folder, lost):
    (store_of(folder) if lost == "store" else folder.results).unlink()
    assert folder.run(day(360)).windows_computed == 8
    assert len(folder.sql("FROM runs")) == 2


@pytest.mark.parametrize("room", [20_000, 300_000, 1_500_000])
def test_a_full_disk_fails_clearly_and_loses_nothing(folder, room):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    before = folder.results.read_bytes()
    failed = flrwatch("run", folder.file, "--direct", "--as-of", day(360).date(), preexec_fn=limit_file_size)
    assert (failed.returncode, "Traceback" in failed.stderr) == (1, False)
    assert "File too large" in failed.stderr
    assert folder.results.read_bytes() == before
    folder.run(day(360))
    fresh = Folder(folder.path.with_name("fresh"), pair())
    fresh.run(day(360))
    assert_same_tables(folder.tables(), fresh.tables())


def test_the_source_is_never_written(folder):
    before = folder.database.read_bytes(), folder.database.stat().st_mtime_ns
    folder.run()
    assert (folder.database.read_bytes(), folder.database.stat().st_mtime_ns) == before


def test_results_are_in_the_oldest_storage_format_and_every_column_is_described(folder):
    assert int.from_bytes(folder.results.read_bytes()[12:20], "little") == 64
    bare = "FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main' AND comment IS NULL"
    assert folder.sql(bare).empty


def test_a_byte_flipped_in_any_block_of_the_store_never_reaches_the_results(folder):
    good, expected, store = folder.results.read_bytes(), folder.tables(), store_of(folder)
    workspace = Workspace(folder.results)
    places = [2000, 6000, 10_000, *range(HEADERS + 100, len(good), BLOCK)]
    for place in places:
        store.write_bytes(good[:place] + bytes([good[place] ^ 0x10]) + good[place + 1 :])
        with workspace.locked(), inspecting(workspace):
            assert store.read_bytes() == good
    assert len(list(store.parent.glob("store.damaged-*.duckdb"))) == len(places)
    store.write_bytes(good[:-BLOCK])
    assert folder.run(day(300)).windows_computed == 0
    assert_same_tables(folder.tables(), expected)


def test_damaged_results_are_replaced_and_never_become_the_store(folder):
    expected = folder.tables()
    damaged = folder.results.read_bytes()[: HEADERS + 2 * BLOCK]
    folder.results.write_bytes(damaged)
    folder.run(day(300))
    assert_same_tables(folder.tables(), expected)
    folder.results.write_bytes(damaged)
    store_of(folder).unlink()
    with pytest.raises(StoreError, match=r"left as it is|is damaged"):
        folder.run(day(300))
    assert not store_of(folder).exists()
