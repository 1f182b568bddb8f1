"""Add a note to open incidents, for `flrwatch acknowledge` and its form."""

from collections.abc import Sequence
from pathlib import Path

import duckdb

from flrwatch.pipeline.run import utc_now
from flrwatch.pipeline.starting import workspace_of
from flrwatch.report import refresh_report
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count, printable
from flrwatch.servers.publishing import publish_results
from flrwatch.store.database import transaction
from flrwatch.store.incidents import StoredIncident, incidents_of
from flrwatch.store.tables import insert


def acknowledge(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    note: str,
    event: str | None,
    incident: str | None = None,
) -> list[str]:
    """Add the note to each open incident that passes the filters, and return the lines to show."""
    workspace = workspace_of(project := load(file, results))
    if not workspace.results.exists():
        raise FlrwatchError(f"there are no results at {workspace.results} yet; `flrwatch run` makes them")
    shared = {"event_id": None if segments or incident else event, "acknowledged_at": utc_now(), "note": note}
    with workspace.locked():
        with transaction(workspace) as con:
            rows = [
                {name: getattr(each, name) for name in ("monitor", "segment", "incident_id", "opened")}
                | {"window_end": max(each.opened, each.last_curve or each.opened), **shared}
                for each in chosen_incidents(con, project.select(monitors), segments, event, incident)
            ]
            insert(con, "acknowledgements", rows)
        lines = [refresh_report(project), f"Acknowledged {count(len(rows), 'incident')}."]
        try:
            publish_results(project)
        except FlrwatchError as error:
            lines.append(f"The note is stored, and the next run publishes it: {error}")
    return lines


def chosen_incidents(
    con: duckdb.DuckDBPyConnection,
    monitors: Sequence[Monitor],
    segments: list[str],
    event: str | None,
    incident: str | None = None,
) -> list[StoredIncident]:
    """Return the open incidents that pass the filters. Refuse a filter that matches none."""
    names = {monitor.name for monitor in monitors}
    chosen = [
        each
        for (monitor, segment), found in incidents_of(con).items()
        if monitor in names and (not segments or segment in segments)
        for each in found
        if each.resolved is None and event in (None, each.event_id) and incident in (None, each.incident_id)
    ]
    unmatched = [f" in `{name}`" for name in segments if name not in {each.segment for each in chosen}]
    if unmatched or not chosen:
        which = f" with the id `{incident}`" if incident else f" of the event `{event}`" if event else ""
        problem = printable(f"no incident{which} is open{''.join(unmatched[:1])}")
        raise FlrwatchError(f"{problem}; `flrwatch status` lists those that are")
    return chosen
