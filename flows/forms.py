"""The flows. Their parameters and docstrings are the forms in the Prefect UI, and none takes SQL."""

import difflib
from datetime import date, datetime, time, timedelta
from pathlib import Path
from typing import Any

from prefect import Flow
from prefect.client.schemas.objects import State
from prefect.states import Completed

from flrwatch.flows import actions
from flrwatch.flows.artifacts import key_of, leave_artifacts, read_fleets
from flrwatch.flows.outcomes import bound, form, run_aside, run_officially
from flrwatch.flows.pages import Pages
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.monitor import Monitor, Stretch
from flrwatch.schemas.project import Project, load, parse
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.words.phrases import about_tolerance


@form("monitor")
def monitor(file: str = "", monitors: list[str] = [], schedule: str = "", full: bool = False) -> State[Any]:
    """Read the new readings, bring the results up to date, and send the alerts.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
        schedule: Leave it empty: `flrwatch serve` sets it on scheduled runs.
        full: Read the whole source, whatever `lookback` says.
    """

    def due(project: Project) -> list[str] | None:
        groups = (names for one, names in project.schedules().items() if one.label in schedule.splitlines())
        return [name for names in groups for name in names] or None

    return run_officially(bound(file), due if schedule else lambda _: monitors, full=full)


@form("find-changes")
def find_changes(file: str = "", monitors: list[str] = []) -> State[Any]:
    """Bring the results up to date, and date every change above the tolerance in the table change_points.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    return run_officially(bound(file), lambda _: monitors, with_changes=True)


@form("replay")
def replay(file: str = "", *, until: date, monitors: list[str] = []) -> State[Any]:
    """Show the decisions as of an earlier day. The official results stay as they are.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        until: The last day whose readings are used.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    end = datetime.combine(min(until, date.max - timedelta(1)) + timedelta(1), time.min)
    return run_aside(load(bound(file)), monitors, "replay", f"with the readings until {until}", end)


@form("trial")
def trial(file: str = "", *, monitor: str, tolerance: str = "", window: int = 0) -> State[Any]:
    """Try another tolerance or window. The official results stay as they are.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitor: The monitor to vary.
        tolerance: Such as "10% of mean", "30% of spread", or a number in Y's unit. Empty keeps the monitor's own.
        window: The periods in each window. 0 keeps the monitor's own.
    """
    project = load(bound(file))
    (original,) = project.select([monitor])
    changes = {name: value for name, value in {"tolerance": tolerance, "window": window}.items() if value}
    checked = parse(Monitor, original.model_dump(exclude_defaults=True) | changes, "the trial")
    varied = checked.model_copy(update={"y": original.y})  # A dump leaves out `worse` and `price`.
    settings = (
        f"of {monitor} with tolerance {about_tolerance(varied)}"
        + f" (in place of {about_tolerance(original)})" * bool(tolerance)
        + f" and window {varied.window}"
        + f" (in place of {original.window})" * bool(window)
    )
    return run_aside(project.model_copy(update={"monitors": (varied,)}), [], "trial", settings)


@form("charts")
def charts(*, monitor: str, segment: str = "", event: str = "") -> State[Any]:
    """Show a segment's state, notes and charts, or an event's incidents, under this run's Artifacts.

    Args:
        monitor: The segment's monitor.
        segment: The segment's name. Leave it empty if the monitor has no segments.
        event: An event's id, in place of a segment.
    """
    return Completed(message=_show(load(bound()), monitor, segment, event))


@form("acknowledge")
def acknowledge(*, monitor: str, segment: str = "", event: str = "", note: str = "") -> State[Any]:
    """Mark open incidents as seen, with a note.

    Args:
        monitor: The incident's monitor.
        segment: The incident's segment. Empty means ALL of the monitor, or of the event.
        event: An event's id, to take its incidents.
        note: What was found or done.
    """
    project = load(bound())
    *_, done = actions.acknowledge(project, [monitor], [segment] * bool(segment), note, event or None)
    _show(project, monitor, segment, event, must_exist=False)
    with reading(project.results_path) as con:
        fleets = read_fleets(con, project.monitors)
        leave_artifacts(con, Pages(project), fleets, key_of(project.file, "monitor"), done)
    return Completed(message=done)


@form("adopt")
def adopt(*, monitor: str, segment: str = "", event: str = "", first: str, last: str) -> State[Any]:
    """Accept a change as the new normal: take these days as the reference in the monitor file, and run.

    Args:
        monitor: The monitor whose reference changes.
        segment: The segment that gets this reference. Empty means ALL of the monitor, or of the event.
        event: An event's id, to take its segments.
        first: The reference's first day, as 2026-07-05. It may be a time, as 2026-07-05T14:00, or a curve's number.
        last: Its last day, time or number.
    """
    path, ends = bound(), {"from": first.strip(), "to": last.strip()}
    period = parse(Stretch, {key: int(end) if end.isdecimal() else end for key, end in ends.items()}, "adopt")
    actions.adopt(
        load(path), path, [monitor], [segment] * bool(segment), period.first, period.last, event or None
    )
    done = f"Adopted {first} to {last} as the reference of {segment or event or monitor}."
    return run_officially(path, lambda _: [monitor], preface=done)


@form("monitor")
def command(
    file: str,
    monitors: list[str],
    as_of: datetime | None,
    results: str,
    with_changes: bool,
    full: bool,
    keep_history: bool,
) -> State[Any]:
    """Do the work of `flrwatch run` or `flrwatch changes`."""
    return run_officially(
        Path(file),
        lambda _: monitors,
        Path(results),
        as_of,
        with_changes,
        full=full,
        keep_history=keep_history,
    )


def _show(project: Project, name: str, segment: str, event: str, must_exist: bool = True) -> str:
    """Leave the page of a segment or an event, and say where it is."""
    (chosen,) = project.select([name])
    with reading(project.results_path) as con:
        states = segment_states(con).get(name, [])
        page = Pages(project).leave(con, chosen, states, segment, event)
    if page or not must_exist:
        return f"See this run's Artifacts, or {page}"
    if event:
        raise MonitorFileError(f"no incident of the event `{event}` is open")
    alike = difflib.get_close_matches(segment, [state.segment for state in states], 5, cutoff=0)
    raise MonitorFileError(
        f"`{name}` has no segment `{segment}`; the nearest are {', '.join(alike) or 'none'}"
    )


FORMS: tuple[Flow[..., Any], ...] = (monitor, find_changes, replay, trial, charts, acknowledge, adopt)
