"""Keeping the store's monitors in step with the names in a monitor file."""

import os
from collections.abc import Callable, Mapping
from itertools import product
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.store.database import transaction
from flrwatch.store.history import folder_of, meaning
from flrwatch.store.tables import tables_with
from flrwatch.store.versions import Stored
from flrwatch.store.workspace import Workspace

RETIRE = (
    "UPDATE monitors SET retired_at = make_timestamp(epoch_us(now())) WHERE is_current AND monitor = $1",
    """UPDATE incidents SET resolved = greatest(opened, clock), ended_by = 'retired' FROM monitors
    WHERE is_current AND monitors.monitor = $1 AND incidents.monitor = $1 AND resolved IS NULL""",
    "DELETE FROM private.batches WHERE monitor = $1",
)


def file_of(workspace: Workspace, file: Path) -> str:
    """Return the monitor file's path from the results, so that the two can move together."""
    return os.path.relpath(file.resolve(), workspace.results.parent)


def settle_names(workspace: Workspace, project: Project, stored: Mapping[str, Stored]) -> list[str]:
    """Give a renamed monitor its history, and retire one that the file no longer has. Say what was done."""
    names, ours = {monitor.name for monitor in project.monitors}, _own_files(workspace, project, stored)
    left = [old for name, old in stored.items() if name not in names and old.file in (*ours, None)]
    renamed = _renames(left, [monitor for monitor in project.monitors if monitor.name not in stored])
    # With no `file`, a monitor dates from format 1 and may well belong to another file.
    retired = [old.name for old in left if old.file and not old.retired and old.name not in renamed]
    if not (renamed or retired):
        return []
    with transaction(workspace) as con:
        for old, new in renamed.items():
            _rename(con, workspace, old, new)
        for name, statement in product(retired, RETIRE):
            con.execute(statement, [name])
    return [f"Monitor `{old}` is now `{new}`, and keeps its history." for old, new in renamed.items()] + [
        f"Monitor `{name}` is no longer in the file, so it is retired; `flrwatch forget` removes what it stored."
        for name in retired
    ]


def _own_files(workspace: Workspace, project: Project, stored: Mapping[str, Stored]) -> set[str]:
    """Return this file, and any that it replaces. Refuse a name that another file still uses."""
    assert project.file is not None
    own = file_of(workspace, project.file)
    shared = [stored[monitor.name] for monitor in project.monitors if monitor.name in stored]
    files = {own}
    for file in {old.file for old in shared if old.file and old.file != own}:
        path = workspace.results.parent / file
        if not path.exists():
            files.add(file)
            continue
        theirs = {monitor.name for monitor in load(path).monitors}
        if clash := [old.name for old in shared if old.file == file and old.name in theirs]:
            raise MonitorFileError(
                f"{path.resolve()} already keeps a monitor named `{clash[0]}` in {workspace.results.name}, and the two "
                "would overwrite each other; rename this one, or give this file its own `results`"
            )
    return files


def _renames(left: list[Stored], arrived: list[Monitor]) -> dict[str, str]:
    """Pair old and new names by their definition, and then by their readings, where that is unambiguous."""
    found: dict[str, str] = {}
    likenesses: list[Callable[[Monitor], object]] = [Monitor.definition, lambda m: (m.source, meaning(m))]
    for likeness in likenesses if left and arrived else ():
        groups: dict[object, tuple[list[str], list[str]]] = {}
        for side, monitors in enumerate(([old.monitor for old in left], arrived)):
            for monitor in monitors:
                if monitor.name not in (*found, *found.values()):
                    groups.setdefault(likeness(monitor), ([], []))[side].append(monitor.name)
        found |= {old[0]: new[0] for old, new in groups.values() if len(old) == len(new) == 1}
    return found


def _rename(con: duckdb.DuckDBPyConnection, workspace: Workspace, old: str, new: str) -> None:
    source, target = (folder_of(workspace.histories, name) for name in (old, new))
    if source.exists():
        if target.exists():  # Read by a run that never got as far as storing the monitor.
            target.rename(workspace.scratch / target.name)
        source.rename(target)
    for table in tables_with(con, "monitor"):
        con.execute(f"UPDATE {table} SET monitor = ? WHERE monitor = ?", [new, old])
