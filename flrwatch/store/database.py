"""The private store: every change to it is one transaction, followed by publishing."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.store.connection import WRITABLE, attached, stored_format
from flrwatch.store.publishing import check_destination, copy_whole, publish
from flrwatch.store.workspace import Workspace


@contextmanager
def _explained(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.IOException, duckdb.TransactionException, duckdb.FatalException) as error:
        raise StoreError(
            f"cannot use the store in {workspace.folder}: {error}. {workspace.results.name} is as the last "
            f"run left it. Free disk space or close what holds the store; if it is damaged, delete "
            f"{workspace.store.name} and the next run restores it from the results"
        ) from None


@contextmanager
def inspecting(workspace: Workspace) -> Iterator[duckdb.DuckDBPyConnection | None]:
    """Open the store read-only, or give None before the first run. The workspace must be locked."""
    with _explained(workspace):
        _restore(workspace)
        if not workspace.store.exists():
            yield None
            return
        with attached(workspace.store) as con:
            stored_format(con, workspace.store)
            yield con


@contextmanager
def transaction(workspace: Workspace) -> Iterator[duckdb.DuckDBPyConnection]:
    """Change the store, all or nothing, and publish it. The workspace must be locked."""
    with _explained(workspace):
        _restore(workspace)
        if not workspace.store.exists():
            _create(workspace)
        with attached(workspace.store, WRITABLE) as con:
            stored_format(con, workspace.store)
            con.begin()
            yield con
            con.commit()
            # Closing would do this too, but in silence if it failed, and the copy would then lack rows.
            con.execute("CHECKPOINT")
        publish(workspace)


def _restore(workspace: Workspace) -> None:
    """The published file holds everything, so it can stand in for a store that was lost."""
    if not workspace.store.exists():
        workspace.store.with_suffix(".duckdb.wal").unlink(missing_ok=True)
        if check_destination(workspace):
            copy_whole(workspace.results, workspace.store, workspace.scratch)


def _create(workspace: Workspace) -> None:
    from flrwatch.store.ddl import create_tables

    new = workspace.scratch / "new.duckdb"
    with attached(new, WRITABLE) as con:
        con.begin()
        create_tables(con)
        con.commit()
        con.execute("CHECKPOINT")
    new.replace(workspace.store)
