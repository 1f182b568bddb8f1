"""Replacing the results file with a copy of the store, in one step and without destroying anyone's work."""

import logging
import shutil
import zlib
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.store.connection import attached, stored_format
from flrwatch.store.history import sync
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
    except (duckdb.Error, UnicodeDecodeError) as error:
        if workspace.store.exists():
            return False  # Held open for writing, or damaged. Publishing sets it aside.
        problem = str(error)
    raise StoreError(f"{results} was left as it is; point `results` at a new file: {problem}")


def copy_whole(source: Path, target: Path, workspace: Workspace) -> None:
    """Copy so that `target` is, at every moment, either as it was or complete."""
    partial = workspace.scratch / "copy.duckdb"
    shutil.copyfile(source, partial)
    sync(partial)
    if workspace.guide.exists():
        shutil.copymode(workspace.guide, partial)
    partial.replace(target)


def publish(workspace: Workspace, draft: Path) -> None:
    """Make a closed database the store and the results. Readers keep the file that they opened."""
    results = workspace.results
    ours = [path for path in (results, workspace.store) if is_ours(workspace, path)]
    if wal_of(results).exists() or (results.exists() and (results not in ours or _held_for_writing(results))):
        log.warning(
            "%s was changed, is damaged or is open for writing, so that copy is kept as %s. Open results "
            "read-only, and keep your own tables in a database of your own.",
            results.name,
            set_aside(results, "edited").name,
        )
    # A crash can leave either file as it was, so those that are ours stay on record beside the new one.
    record(workspace, [*ours, draft])
    # Only the results are synced: a store that a power cut damages fails its checksum, and is restored from them.
    draft.replace(workspace.store)
    copy_whole(workspace.store, results, workspace)
    # From now on the earlier file can only be a backup that someone put back.
    record(workspace, [workspace.store])


def record(workspace: Workspace, paths: list[Path]) -> None:
    """Note the checksums of the files that count as ours."""
    partial = workspace.scratch / "published"
    partial.write_text(" ".join(_checksum(workspace, path) for path in paths))
    partial.replace(workspace.published)


def is_ours(workspace: Workspace, path: Path) -> bool:
    """Say whether a file is, to the byte, one that was last published."""
    return path.exists() and _checksum(workspace, path).encode() in _recorded(workspace)


def _recorded(workspace: Workspace) -> list[bytes]:
    return workspace.published.read_bytes().split() if workspace.published.exists() else []


def wal_of(database: Path) -> Path:
    return database.with_name(database.name + ".wal")


def _checksum(workspace: Workspace, path: Path) -> str:
    """Each file is read once while the workspace is locked, unless it changes."""
    found = path.stat()
    key = found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns
    if key not in workspace.checksums:
        value, block = 0, memoryview(bytearray(2**18))
        with path.open("rb", buffering=0) as file:
            while size := file.readinto(block):
                value = zlib.crc32(block[:size], value)
            workspace.checksums[key] = f"{file.tell()}-{value}"
    return workspace.checksums[key]


def _held_for_writing(results: Path) -> bool:
    try:
        with attached(results):
            return False
    except duckdb.Error:
        return True


def set_aside(path: Path, why: str) -> Path:
    """Keep a database and its log under another name."""
    aside = path.with_name(f"{path.stem}.{why}-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}{path.suffix}")
    if path.exists():
        try:
            aside.hardlink_to(path)  # Leaves no moment at which readers find no file.
        except OSError:
            path.rename(aside)
    if wal_of(path).exists():
        wal_of(path).rename(wal_of(aside))
    return aside
