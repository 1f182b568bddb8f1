"""Acknowledge incidents, or adopt a new reference. The commands and the Prefect forms share these functions."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb

from flrwatch.flows.monitor import fitting, segments_of
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.pipeline.starting import workspace_of
from flrwatch.report import refresh_report
from flrwatch.schemas.editing import with_settings
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError, StoreError
from flrwatch.schemas.monitor import Day, Monitor
from flrwatch.schemas.project import Project, load, load_text, parse
from flrwatch.schemas.syntax import inline
from flrwatch.schemas.wording import count, printable
from flrwatch.servers.publishing import publish_results
from flrwatch.store.database import transaction
from flrwatch.store.incidents import StoredIncident, incidents_of
from flrwatch.store.reading import reading
from flrwatch.store.tables import insert
from flrwatch.tasks.fit import NO_CURVES

BLINDNESS = (
    "SELECT segment, blindness FROM health SEMI JOIN segments USING (monitor, segment) WHERE monitor = ?"
)


def acknowledge(
    project: Project,
    monitors: list[str],
    segments: list[str],
    note: str,
    event: str | None = None,
    incident: str | None = None,
) -> list[str]:
    """Add a note to each open incident that the filters leave, and return the lines to show."""
    workspace = workspace_of(project)
    if not workspace.results.exists():
        raise FlrwatchError(f"there are no results at {workspace.results} yet; `flrwatch run` makes them")
    with workspace.locked():
        with transaction(workspace) as con:
            chosen = _open_incidents(con, project.select(monitors), segments, event, incident)
            shared = {
                "event_id": None if segments or incident else event,
                "acknowledged_at": utc_now(),
                "note": note,
            }
            rows = [
                {name: getattr(each, name) for name in ("monitor", "segment", "incident_id", "opened")}
                | {"window_end": max(each.opened, each.last_curve or each.opened), **shared}
                for each in chosen
            ]
            insert(con, "acknowledgements", rows)
        lines = [refresh_report(project), f"Acknowledged {count(len(rows), 'incident')}."]
        try:
            publish_results(project)
        except FlrwatchError as error:
            lines.append(f"The note is stored, and the next run publishes it: {error}")
    return lines


def _open_incidents(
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
    calm = [f" in `{name}`" for name in segments if name not in {each.segment for each in chosen}]
    if calm or not chosen:
        which = f" with the id `{incident}`" if incident else f" of the event `{event}`" if event else ""
        raise FlrwatchError(
            printable(
                f"no incident{which} is open{''.join(calm[:1])}; `flrwatch status` lists those that are"
            )
        )
    return chosen


def adopt(
    project: Project,
    file: Path,
    monitors: list[str],
    segments: list[str],
    first: Day,
    last: Day,
    event: str | None = None,
) -> list[str]:
    """Rewrite `reference` in the monitor file, and return the lines to show.

    An `event` stands for the segments in which an incident of it is open.
    """
    if event is not None:
        with reading(project.results_path) as con:
            members = _open_incidents(con, project.select(monitors), segments, event)
        if members[0].on_readings:
            raise MonitorFileError(
                "that event is a fault of the readings, which a new reference does not mend"
            )
        monitors, segments = [members[0].monitor], sorted(member.segment for member in members)
    chosen = project.select(monitors)
    if len(chosen) > 1 and not monitors:
        raise MonitorFileError("the file has several monitors; say which with --monitor")
    if segments and not all(monitor.reference.is_period for monitor in chosen):
        raise MonitorFileError("--segment needs a monitor whose reference is a period")
    period = {"from": first, "to": last}
    draft = _rewritten(project, file, {m.name: _adopted(m, segments, period) for m in chosen})
    adopted = draft.select([monitor.name for monitor in chosen])
    with fitting(draft, adopted) as run:
        lines = [line for monitor in adopted for line in _try(run, monitor, segments, first, last)]
    _replace(file, draft.text)
    report = [refresh_report(draft)] if project.results_path.exists() else []
    done = f"{file} now has that reference. The next run closes the incidents before its end, and keeps them."
    return [*report, done, *lines]


def _try(run: Run, monitor: Monitor, segments: list[str], first: Day, last: Day) -> Iterator[str]:
    """Refuse a reference that would switch a segment off, or else say when watching resumes."""
    end, name = monitor.calendar.between(first, last).stop, printable(monitor.name)
    if monitor.timed and end > monitor.calendar.holding(run.clock(monitor)):
        raise MonitorFileError(f"a reference to {last} is not over yet; adopt it then, or end it earlier")
    if why := run.failures.get(monitor.name):
        if not _is_unready(load(run.journal.file, run.project.results_path), monitor.name):
            raise MonitorFileError(f"monitor `{name}` would fail with that reference: {why}")
        yield f"{name} has never run, and the reference could not be tried: {why}"
        return
    ingest_results = [ingested for ingested in run.ingest_results if ingested.monitor is monitor]
    problems = {
        data.name: data.problem
        for ingested in ingest_results
        for own in segments_of(ingested)
        for data in own
    }
    known = _blindness(run.project, monitor)
    off = {s: why for s in segments or (known | problems) if (why := problems.get(s, NO_CURVES))}
    # One dead site must not keep the rest of a fleet from a new reference.
    refused = [s for s in off if segments or len(off) == len(known | problems) or not known.get(s)]
    if refused or not problems:
        segment = printable(f"{monitor.name} {refused[0] if refused else ''}".strip())
        raise MonitorFileError(
            f"{segment} could not be watched with that reference, so the file stays as it is: "
            f"{off[refused[0]] if refused else NO_CURVES}"
        )
    closing = monitor.name_period(end + monitor.window - 1)
    yield (
        f"{name}: watching resumes with {monitor.name_period(end)}, and the first window ends with "
        f"{'the week of ' * (monitor.timed and monitor.period == 'week')}{closing}."
    )
    if off:
        yield f"{name}: {count(len(off), 'segment')} that had no usable readings in it will stay blind."


def _is_unready(project: Project, name: str) -> bool:
    """Tell whether a monitor has never run and cannot yet, so that there is nothing to switch off."""
    if project.results_path.exists():
        return False
    with fitting(project, project.select([name])) as run:
        return bool(run.failures)


def _blindness(project: Project, monitor: Monitor) -> dict[str, str | None]:
    with suppress(StoreError), reading(project.results_path) as con:
        return dict(con.execute(BLINDNESS, [monitor.name]).fetchall())
    return {}


def _adopted(monitor: Monitor, segments: list[str], period: dict[str, Any]) -> dict[str, Any]:
    old = monitor.reference.model_dump(exclude_defaults=True)
    if not segments:
        return period | ({"frozen": True} if monitor.reference.frozen else {})
    return old | {"segments": old.get("segments", {}) | dict.fromkeys(segments, period)}


def _rewritten(project: Project, file: Path, references: dict[str, dict[str, Any]]) -> Project:
    """Return the project with these monitors' references replaced in its text, and every other setting as it was."""
    wanted = [
        parse(Monitor, m.model_dump(exclude_defaults=True) | {"reference": references[m.name]}, "adopt")
        if m.name in references
        else m
        for m in project.monitors
    ]
    draft = project
    with suppress(UnicodeError, MonitorFileError):
        # A monitor that inherits its reference from a changed one is given its own in a later round.
        for _ in range(len(wanted) + 1):
            wrong = {
                place: new.reference.model_dump(exclude_defaults=True)
                for place, (new, now) in enumerate(zip(wanted, draft.monitors, strict=True))
                if new.definition() != now.definition()
            }
            if not wrong:
                return draft
            text = with_settings(draft.text.decode(), "reference", wrong)
            draft = load_text(text.encode(), file.absolute(), project.results_path)
    raise MonitorFileError(
        f"cannot change the reference in {file} and leave the rest as it is; set it by hand, to "
        + inline(next(iter(references.values())))
    )


def _replace(file: Path, text: bytes) -> None:
    target = file.resolve()
    draft = target.with_name(f".{target.name}.draft")
    try:
        draft.touch()
        shutil.copymode(target, draft)
        draft.write_bytes(text)
        draft.replace(target)
    except OSError as error:
        raise MonitorFileError(f"cannot rewrite {file}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
