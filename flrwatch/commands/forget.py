"""`flrwatch forget`: remove stored readings on purpose."""

import shutil
from datetime import date
from pathlib import Path

import duckdb

from flrwatch.pipeline.starting import workspace_of
from flrwatch.report import refresh_report
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Day
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count, printable
from flrwatch.store.database import inspecting, transaction
from flrwatch.store.erasing import Erasure, erase
from flrwatch.store.history import History, folder_of
from flrwatch.store.migrations.history import convert
from flrwatch.store.tables import tables_with
from flrwatch.store.versions import Stored, current_versions
from flrwatch.store.workspace import Workspace

# From these the next run tells the destinations that what they last heard of has ended.
FOR_LAST_WORDS = ("private.announced", "private.listeners")


def forget(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    first: Day | None,
    last: Day | None,
) -> int:
    if (first is None) != (last is None):
        raise MonitorFileError("a stretch needs both --from and --to")
    if not (monitors or segments or first is not None):
        raise MonitorFileError("say what to forget, with --monitor, --segment, or --from and --to")
    workspace = workspace_of(project := load(file, results))
    if not workspace.results.exists() and not workspace.store.exists():
        raise StoreError(f"there are no results at {workspace.results}, so there is nothing to forget")
    with workspace.locked():
        with inspecting(workspace) as con:
            assert con is not None
            chosen = _chosen(con, current_versions(con), monitors, segments)
        stretches = [None if first is None or last is None else _periods(old, first, last) for old in chosen]
        with transaction(workspace) as con:
            for old, stretch in zip(chosen, stretches, strict=True):
                _forget_rows(con, old.name, segments, stretch)
        for old, stretch in zip(chosen, stretches, strict=True):
            removed = _forget_readings(workspace, old, segments, stretch)
            print(f"{printable(old.name)}: forgot {count(removed, 'reading')}.")
        shutil.rmtree(workspace.cache, ignore_errors=True)
        print(refresh_report(project))
    print(
        ("The next run revises the decisions that rested on them. " if first is not None else "")
        + "Readings that the source still has are read again; `where` or `exclude` leaves those out."
    )
    return 0


def _chosen(
    con: duckdb.DuckDBPyConnection, stored: dict[str, Stored], monitors: list[str], segments: list[str]
) -> list[Stored]:
    if not monitors and len(stored) > 1:
        raise MonitorFileError("the results hold several monitors; say which with --monitor")
    if unknown := [name for name in monitors if name not in stored]:
        raise MonitorFileError(f"the results hold no monitor `{unknown[0]}`; they hold {', '.join(stored)}")
    names = list(dict.fromkeys(monitors or stored))
    known = {
        name for (name,) in con.execute("SELECT segment FROM segments WHERE monitor IN ?", [names]).fetchall()
    }
    if unknown := [name for name in segments if name not in known]:
        raise MonitorFileError(f"there is no segment `{unknown[0]}`; `flrwatch status --all` lists them")
    return [stored[name] for name in names]


def _periods(old: Stored, first: Day, last: Day) -> range:
    if not isinstance(first, date) == isinstance(last, date) == old.monitor.timed:
        raise MonitorFileError(
            f"--from and --to take {'dates' if old.monitor.timed else 'curve numbers'} here"
        )
    if not (periods := old.monitor.calendar.excluded_by(first, last)):
        raise MonitorFileError(f"--to ({last}) is before --from ({first})")
    return periods


def _forget_rows(
    con: duckdb.DuckDBPyConnection, monitor: str, segments: list[str], stretch: range | None
) -> None:
    chosen = "monitor = ?" + (" AND segment IN ?" if segments else "")
    values = [monitor, segments] if segments else [monitor]
    con.execute("DELETE FROM private.batches WHERE monitor = ?", [monitor])
    if stretch is not None:
        con.execute(f"DELETE FROM private.held WHERE {chosen}", values)
        return
    for table in tables_with(con, "segment" if segments else "monitor"):
        if table not in FOR_LAST_WORDS:
            con.execute(f"DELETE FROM {table} WHERE {chosen}", values)
    con.execute("DELETE FROM private.outbox WHERE alert_id NOT IN (SELECT alert_id FROM alerts)")


def _forget_readings(workspace: Workspace, old: Stored, segments: list[str], stretch: range | None) -> int:
    history = History.of(workspace.histories, workspace.scratch, old.monitor)
    with duckdb.connect() as con:
        convert(con, history, commit=True)
        return erase(
            con, folder_of(workspace.histories, old.name), Erasure(segments, stretch, old.monitor.calendar)
        )
