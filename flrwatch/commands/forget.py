"""`flrwatch forget`: remove stored readings on purpose.

The history goes last, so that a `forget` that was killed still finds what it was asked to remove.
"""

import glob
import re
import shutil
from datetime import date
from pathlib import Path

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.flows.home import set_home_for_blocks
from flrwatch.pipeline.alerting.news import Concern
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.starting import workspace_of
from flrwatch.report import refresh_report
from flrwatch.report.files import partial_reports
from flrwatch.schemas.calendar import Calendar
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Day
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, printable
from flrwatch.servers.publishing import publish_results
from flrwatch.store.database import inspecting, transaction
from flrwatch.store.erasing import Erasure, erase, matches
from flrwatch.store.history import History, folder_of
from flrwatch.store.migrations.history import convert
from flrwatch.store.tables import tables_with
from flrwatch.store.versions import Stored, current_versions
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.notify import deliver

ANNOUNCED = """
SELECT DISTINCT segment, topic, subject, known_as FROM private.announced JOIN private.listeners USING (monitor)
WHERE {chosen} ORDER BY ALL
"""
MENTIONS = (
    ("alerts", "message", "segment = ''"),
    ("runs", "error", "true"),
    ("private.failures", "reason", "true"),
)


def forget(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    first: Day | None,
    last: Day | None,
    run_id: str | None,
) -> int:
    if (first is None) != (last is None):
        raise MonitorFileError("give both --from and --to")
    if not (monitors or segments or run_id or first is not None):
        raise MonitorFileError("say what to forget, with --monitor, --segment, --run, or --from and --to")
    workspace, is_whole = workspace_of(project := load(file, results)), first is None and not run_id
    if not workspace.results.exists() and not workspace.store.exists():
        raise StoreError(f"there are no results at {workspace.results}, so there is nothing to forget")
    with workspace.locked(), duckdb.connect() as files:
        with inspecting(workspace) as con:
            assert con is not None
            stored = current_versions(con)
            chosen = {
                name: Erasure(segments, *_periods(stored.get(name), first, last), run_id)
                for name in _monitors(workspace, stored, monitors, run_id)
            }
            for name in chosen.keys() & stored.keys():
                convert(History.of(files, workspace.histories, workspace.scratch, stored[name].monitor), True)
            chosen = _found(con, files, workspace, chosen)
            endings = {name: _endings(con, name, segments) for name in chosen if is_whole}
        _tell(project, workspace, endings)
        _remove_copies(project, workspace)
        with transaction(workspace, compact=True) as con:
            for name in chosen:
                _forget_rows(con, name, segments, is_whole)
        for name, erasure in chosen.items():
            removed = erase(files, folder_of(workspace.histories, name), erasure)
            print(f"{printable(name)}: forgot {count(removed, 'row')} of readings.")
        print(refresh_report(project))
        print(*_what_stays(workspace, is_whole), sep="\n")
        try:
            publish_results(project)
        except StoreError as error:
            raise StoreError(
                f"it is forgotten here, but only the next run can remove it from `publish`: {error}"
            ) from None
    return 0


def _monitors(
    workspace: Workspace, stored: dict[str, Stored], monitors: list[str], run_id: str | None
) -> list[str]:
    if not (monitors or run_id) and len(stored) > 1:
        raise MonitorFileError("the results hold several monitors; say which with --monitor")
    for name in monitors:
        if name not in stored and not folder_of(workspace.histories, name).exists():
            raise MonitorFileError(f"the results hold no monitor `{name}`; they hold {', '.join(stored)}")
    return list(dict.fromkeys(monitors or stored))


def _periods(old: Stored | None, first: Day | None, last: Day | None) -> tuple[range | None, Calendar]:
    if first is None or last is None:
        return None, Calendar()
    if old is None:
        raise MonitorFileError("that monitor has no results, so it can only be forgotten whole")
    if not isinstance(first, date) == isinstance(last, date) == old.monitor.timed:
        raise MonitorFileError(
            f"--from and --to take {'dates' if old.monitor.timed else 'curve numbers'} here"
        )
    if not (periods := old.monitor.calendar.excluded_by(first, last)):
        raise MonitorFileError(f"--to ({last}) is before --from ({first})")
    return periods, old.monitor.calendar


def _found(
    con: duckdb.DuckDBPyConnection,
    files: duckdb.DuckDBPyConnection,
    workspace: Workspace,
    chosen: dict[str, Erasure],
) -> dict[str, Erasure]:
    """Refuse a segment or a run of which nothing is stored. Returns the monitors that a run has readings in."""

    def is_stored(name: str, erasure: Erasure) -> bool:
        return bool(matches(files, folder_of(workspace.histories, name), erasure))

    listing = " UNION ".join(
        f"SELECT segment FROM {t} WHERE monitor IN $names" for t in tables_with(con, "segment")
    )
    known = {name for (name,) in con.execute(listing, {"names": list(chosen)}).fetchall()}
    asked = next(iter(chosen.values()), Erasure([], None, Calendar()))
    for segment in (name for name in asked.segments if name not in known):
        if not any(is_stored(name, Erasure([segment], None, Calendar())) for name in chosen):
            raise MonitorFileError(f"there is no segment `{segment}`; `flrwatch status --all` lists them")
    found = {name: own for name, own in chosen.items() if not own.run_id or is_stored(name, own)}
    if asked.run_id and not found:
        problem = f"no stored reading comes from a run `{asked.run_id}`"
        raise MonitorFileError(f"{problem}; the table `runs` has the ids")
    return found


def _chosen(monitor: str, segments: list[str]) -> tuple[str, list[object]]:
    return ("monitor = ? AND segment IN ?", [monitor, segments]) if segments else ("monitor = ?", [monitor])


def _endings(con: duckdb.DuckDBPyConnection, monitor: str, segments: list[str]) -> list[Alert]:
    """Return the alerts that close whatever destinations last heard was wrong. They are sent, but not stored."""
    condition, values = _chosen(monitor, segments)
    message = "This is no longer watched, because it was removed with `flrwatch forget`."
    rows = con.execute(ANNOUNCED.format(chosen=condition), values).fetchall()
    return [Concern(monitor, *row).closing(message)._replace(known_as=known_as) for *row, known_as in rows]


def _tell(project: Project, workspace: Workspace, endings: dict[str, list[Alert]]) -> None:
    run = Run(project, [], workspace)
    # A monitor's own destinations leave the file with it.
    files = filter(None, (run.journal.last_good(workspace.results), project))
    destinations = {monitor.name: file.destinations(monitor) for file in files for monitor in file.monitors}
    for name in filter(endings.get, endings):
        set_home_for_blocks(project)
        for setting in destinations.get(name, ()):
            deliver(run, setting, endings[name])
    if run.undelivered:
        print(
            "A destination could not be told, so close by hand what it has open:", *run.undelivered, sep="\n"
        )


def _remove_copies(project: Project, workspace: Workspace) -> None:
    """Remove all that is only derived from the history and the results."""
    asides = [Workspace(project.aside(purpose).results_path) for purpose in ("replay", "trial")]
    for folder in (workspace.cache, *(aside.folder for aside in asides)):
        shutil.rmtree(folder, ignore_errors=True)
    stores = workspace.folder.glob(f"{workspace.store.stem}.*-*")
    for path in (*(aside.results for aside in asides), *stores, *partial_reports(workspace.results)):
        path.unlink(missing_ok=True)


def _forget_rows(con: duckdb.DuckDBPyConnection, monitor: str, segments: list[str], is_whole: bool) -> None:
    condition, values = _chosen(monitor, segments)
    con.execute("DELETE FROM private.batches WHERE monitor = ?", [monitor])
    for table in tables_with(con, "segment" if segments else "monitor") if is_whole else ["private.held"]:
        con.execute(f"DELETE FROM {table} WHERE {condition}", values)
    con.execute("DELETE FROM private.outbox WHERE alert_id NOT IN (SELECT alert_id FROM alerts)")
    # A shorter name would be mistaken for the words and numbers round it.
    for name in (name for name in segments if is_whole and len(name) > 2):
        pattern = rf"(^|[^\pL\pN]){re.escape(name)}($|[^\pL\pN])"
        for table, column, rows in MENTIONS:
            scrubbed = rf"regexp_replace({column}, ?, '\1(forgotten)\2', 'g')"
            con.execute(f"UPDATE {table} SET {column} = {scrubbed} WHERE {rows}", [pattern])


def _what_stays(workspace: Workspace, is_whole: bool) -> list[str]:
    edited = sorted(workspace.results.parent.glob(f"{glob.escape(workspace.results.stem)}.edited-*"))
    return [
        *["The next run revises the decisions that rested on them."] * (not is_whole),
        "Readings that the source still has are read again; `where` or `exclude` leaves those out.",
        "Prefect's database keeps the logs, artifacts and events of earlier runs; delete those runs in its UI.",
        *(f"{path} may hold your own work, and is left as it is." for path in edited),
    ]
