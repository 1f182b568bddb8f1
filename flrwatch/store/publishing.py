"""Replacing the results file with a copy of the store, in one step and without destroying anyone's work."""

import logging
import os
import shutil
import zlib
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.store.connection import attached, stored_format
from flrwatch.store.workspace import Workspace

log = logging.getLogger(__name__)


def check_destination(workspace: Workspace) -> bool:
    """Refuse a results path that holds something else. Says whether it holds results."""
    results = workspace.results
    if results.is_dir():
        raise StoreError(f"`results` is the folder {results}; name a file, such as results.duckdb")
    if not results.exists() or results.stat().st_size == 0:
        return False
    try:
        with attached(results) as con:
            if stored_format(con, results) is not None:
                return True
            contents = (
                "SELECT 1 FROM duckdb_tables() UNION ALL SELECT 1 FROM duckdb_views() WHERE NOT internal"
            )
            if not con.execute(contents).fetchall():
                return False
        problem = "it is someone else's database"
    except duckdb.Error as error:
        if workspace.store.exists():
            return False  # Held open for writing, or damaged. Publishing sets it aside.
        problem = str(error)
    raise StoreError(f"{results} was left as it is; point `results` at a new file: {problem}")


def copy_whole(source: Path, target: Path, scratch: Path) -> None:
    """Copy so that `target` is, at every moment, either as it was or complete."""
    partial = scratch / "copy.duckdb"
    shutil.copyfile(source, partial)
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    if target.exists():
        shutil.copymode(target, partial)
    partial.replace(target)


def publish(workspace: Workspace) -> None:
    """Publish the store, which must be closed. Readers keep the file that they opened."""
    results, record = workspace.results, workspace.folder / "published"
    ours = record.read_text().split() if record.exists() else []
    current = _checksum(results) if results.exists() else None
    if _wal(results).exists() or (current and (current not in ours or _held_for_writing(results))):
        _set_aside(results)
    # Both are recorded, since a crash can leave either in place.
    partial = workspace.scratch / "published"
    partial.write_text(f"{current if current in ours else ''} {_checksum(workspace.store)}")
    partial.replace(record)
    copy_whole(workspace.store, results, workspace.scratch)


def _wal(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def _checksum(path: Path) -> str:
    value = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            value = zlib.crc32(block, value)
        return f"{file.tell()}-{value}"


def _held_for_writing(results: Path) -> bool:
    try:
        with attached(results):
            return False
    except duckdb.Error:
        return True


def _set_aside(results: Path) -> None:
    aside = results.with_name(f"{results.stem}.edited-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{results.suffix}")
    if results.exists():
        try:
            aside.hardlink_to(results)  # Leaves no moment at which readers find no file.
        except OSError:
            results.rename(aside)
    if _wal(results).exists():
        _wal(results).rename(_wal(aside))
    log.warning(
        "%s was changed or is open for writing, so that copy is kept as %s. Open results read-only, "
        "and keep your own tables in a database of your own.",
        results.name,
        aside.name,
    )
