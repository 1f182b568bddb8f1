"""The private store. A change is made to a copy, which replaces the store and the results once it reads back."""

import logging
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.quoting import literal
from flrwatch.store.connection import FORMAT, WRITABLE, attached, stored_format
from flrwatch.store.history import ROW_GROUP
from flrwatch.store.migrations import migrate
from flrwatch.store.publishing import (
    check_destination,
    copy_whole,
    is_ours,
    publish,
    record,
    set_aside,
    wal_of,
)
from flrwatch.store.workspace import Workspace

log = logging.getLogger(__name__)
TABLES = """SELECT format('"{}"."{}"', schema_name, table_name), estimated_size FROM duckdb_tables()"""


@contextmanager
def _explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise StoreError(
            f"cannot use the store in {workspace.folder}: {error}. {workspace.results.name} is as the last "
            "run left it. Free disk space, or close what holds the store"
        ) from None


@contextmanager
def inspecting(workspace: Workspace) -> Iterator[duckdb.DuckDBPyConnection | None]:
    """Open the store read-only, or give None before the first run. The workspace must be locked."""
    with _explained(workspace):
        _recover(workspace)
        if not workspace.store.exists():
            yield None
            return
        with attached(workspace.store) as con:
            if stored_format(con, workspace.store) == FORMAT:
                yield con
                return
    with transaction(workspace) as con:
        yield con


@contextmanager
def transaction(workspace: Workspace, compact: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """Change the store, all or nothing, and publish it. The workspace must be locked.

    With `compact` the file is written anew, so that its free pages keep nothing of deleted rows.
    """
    with _explained(workspace):
        _recover(workspace)
        draft = workspace.scratch / "draft.duckdb"
        draft.unlink(missing_ok=True)
        if workspace.store.exists():
            shutil.copyfile(workspace.store, draft)
        # A draft that is left unfinished is thrown away, so it needs no log.
        with attached(draft, f"{WRITABLE}, RECOVERY_MODE 'no_wal_writes'") as con:
            migrate(con, stored_format(con, workspace.store) or 0)
            sizes = {} if compact else dict(con.execute(TABLES).fetchall())
            con.begin()
            yield con
            con.execute("UPDATE private.format SET commit_id = uuid()")
            con.commit()
            if compact:
                (draft := draft.with_name("compact.duckdb")).unlink(missing_ok=True)
                con.execute(
                    f"ATTACH {literal(draft)} AS compact ({WRITABLE}); COPY FROM DATABASE results TO compact"
                )
                con.execute("USE compact")
            # Closing would do this too, but in silence if it failed, and the copy would then lack rows.
            con.execute("CHECKPOINT")
        if not _reads_back(draft, sizes):
            raise OSError("what was just written does not read back, so check the disk")
        publish(workspace, draft)


def _reads_back(path: Path, copied: Mapping[str, int] = {}) -> bool:
    """Read every column of every table, since DuckDB compares each block with its checksum as it reads it.

    `copied` is how many rows each table took from a store that was sound. Their whole row groups are skipped.
    """
    try:
        with attached(path) as con:
            if stored_format(con, path) is None:
                return False
            scans = (
                f"SELECT max(hash(*COLUMNS(*))) FROM {name} WHERE rowid >= {copied.get(name, 0) - ROW_GROUP}"
                for name, _ in con.execute(TABLES).fetchall()
            )
            con.execute(" UNION ALL ".join(scans)).fetchall()
    except (duckdb.Error, UnicodeDecodeError):
        return False
    return True


def _is_restored(workspace: Workspace) -> bool:
    """Say whether the results are whole ones from another commit than the store's. Edited ones have the same."""
    store, results = workspace.store, workspace.results
    if not (store.exists() and results.exists()) or is_ours(workspace, results) or wal_of(results).exists():
        return False
    commits = []
    for path in (store, results):
        if not _reads_back(path):
            return False
        with attached(path) as con:
            # Earlier formats have no id for a commit.
            commits.append(
                con.execute("SELECT *, (SELECT count(*) FROM runs) FROM private.format").fetchall()
            )
    return commits[0] != commits[1]


def _recover(workspace: Workspace) -> None:
    """Make sure of the store. The results hold all that it does, so they stand in for one that is lost or damaged."""
    store, results = workspace.store, workspace.results
    if _is_restored(workspace):
        kept = set_aside(store, "replaced").name
        log.warning(
            "%s was restored from a backup, so the run goes on from it. The store is kept as %s.",
            results,
            kept,
        )
        copy_whole(results, store, workspace)
        record(workspace, [store])
    if is_ours(workspace, store) and not wal_of(store).exists():
        return
    if store.exists():
        if _reads_back(store) and not is_ours(workspace, results):
            with attached(store, WRITABLE) as con:
                con.execute("CHECKPOINT")
            return
        log.warning(
            "%s is damaged, so it is rebuilt, and kept as %s.", store, set_aside(store, "damaged").name
        )
        store.unlink(missing_ok=True)
    wal_of(store).unlink(missing_ok=True)
    if is_ours(workspace, results) or check_destination(workspace):
        if not (is_ours(workspace, results) or _reads_back(results)):
            raise StoreError(
                f"{results} is damaged, and no good store is left; restore either from a backup, or move it "
                "away to compute the results again from the history and the source"
            )
        copy_whole(results, store, workspace)
