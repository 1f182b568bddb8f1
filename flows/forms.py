"""The flows. Their parameters and docstrings are the forms in the Prefect UI, and none takes SQL."""

import difflib
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import httpx
from prefect import Flow, flow
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flrwatch.flows.acknowledge import acknowledge as add_note
from flrwatch.flows.adopt import adopt as adopt_reference
from flrwatch.flows.announcing import LinkingRunner
from flrwatch.flows.artifacts import Artifacts
from flrwatch.flows.failures import Attempt, load_to_run
from flrwatch.flows.home import bound
from flrwatch.flows.monitor import run_monitors
from flrwatch.flows.pages import Pages, Subject
from flrwatch.pipeline.run import why_failed
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError
from flrwatch.schemas.monitor import Interval, Monitor
from flrwatch.schemas.project import Project, load, parse
from flrwatch.schemas.wording import printable
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.words.phrases import about_tolerance, segment_name
from flrwatch.words.sentences import about_decision

P = ParamSpec("P")


def form(name: str) -> Callable[[Callable[P, State[Any]]], Flow[P, State[Any]]]:
    """Make a function a flow, which fails with a plain message where the user can put things right."""

    def decorate(work: Callable[P, State[Any]]) -> Flow[P, State[Any]]:
        @wraps(work)
        def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
            try:
                return work(*args, **kwargs)
            except FlrwatchError as error:
                return Failed(message=str(error))

        about = (work.__doc__ or "").partition("\n")[0]
        return flow(name=name, description=about, persist_result=False)(guarded)

    return decorate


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

    return _run(bound(file), due if schedule else lambda _: monitors, full=full)


@form("find-changes")
def find_changes(file: str = "", monitors: list[str] = []) -> State[Any]:
    """Bring the results up to date, and date every change above the tolerance in the table change_points.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    return _run(bound(file), lambda _: monitors, with_changes=True)


@form("replay")
def replay(file: str = "", *, until: date, monitors: list[str] = []) -> State[Any]:
    """Show the decisions as of an earlier day. The official results stay as they are.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        until: The last day whose readings are used.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    project = load(bound(file))
    end = datetime.combine(min(until, date.max - timedelta(1)) + timedelta(1), time.min)
    return _run_aside(project, project.select(monitors), "replay", f"with the readings until {until}", end)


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
    settings = f"of {monitor} with tolerance {about_tolerance(varied)}"
    settings += f" (in place of {about_tolerance(original)})" * bool(tolerance)
    settings += f" and window {varied.window}" + f" (in place of {original.window})" * bool(window)
    return _run_aside(project, (varied,), "trial", settings)


@form("charts")
def charts(*, monitor: str, segment: str = "", event: str = "") -> State[Any]:
    """Show a segment's state, notes and charts, or an event's incidents, under this run's Artifacts.

    Args:
        monitor: The segment's monitor.
        segment: The segment's name. Leave it empty if the monitor has no segments.
        event: An event's id, in place of a segment.
    """
    (project := load(bound())).select([monitor])
    for link in Pages(project).leave([Subject(monitor, "" if event else segment, event)]).values():
        return Completed(message=f"See this run's Artifacts, or {link}")
    if event:
        raise MonitorFileError(f"no incident of the event `{event}` is open")
    with reading(project.results_path) as con:
        names = [state.segment for state in segment_states(con).get(monitor, [])]
    alike = ", ".join(difflib.get_close_matches(segment, names, 5, cutoff=0)) or "none"
    raise MonitorFileError(f"`{monitor}` has no segment `{segment}`; the nearest are {alike}")


@form("acknowledge")
def acknowledge(*, monitor: str, segment: str = "", event: str = "", note: str = "") -> State[Any]:
    """Mark open incidents as seen, with a note.

    Args:
        monitor: The incident's monitor.
        segment: The incident's segment. Empty means ALL of the monitor, or of the event.
        event: An event's id, to take its incidents.
        note: What was found or done.
    """
    project = load(file := bound())
    *_, done = add_note(file, None, [monitor], [segment] * bool(segment), note, event or None)
    Pages(project).leave([Subject(monitor, "" if event else segment, event)])
    Artifacts(project.file, "monitor").leave(project, done)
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
    start, end = (int(text) if text.isdecimal() else text for text in (first.strip(), last.strip()))
    period = parse(Interval, {"from": start, "to": end}, "adopt")
    path, segments = bound(), [segment] * bool(segment)
    adopt_reference(path, None, [monitor], segments, period.first, period.last, event or None)
    done = f"Adopted {first} to {last} as the reference of {segment or event or monitor}."
    return _run(path, lambda _: [monitor], preface=done)


@form("monitor")
def command(file: str, results: str, monitors: list[str], options: dict[str, Any]) -> State[Any]:
    """Do the work of `flrwatch run` or `flrwatch changes`."""
    return _run(Path(file), lambda _: monitors, Path(results), **options)


FORMS: tuple[Flow[..., Any], ...] = (monitor, find_changes, replay, trial, charts, acknowledge, adopt)


def _run(
    file: Path,
    chosen: Callable[[Project], Sequence[str] | None],
    results: Path | None = None,
    preface: str = "",
    **options: Any,
) -> State[Any]:
    """Run the monitors that are `chosen`. The state's message opens with the fleet's state, and its data does not."""

    def attempt(project: Project, monitors: Sequence[Monitor]) -> Attempt:
        return Attempt(project, monitors, LinkingRunner(project), flow_run.id)

    purpose = "changes" if options.get("with_changes") else "monitor"
    artifacts = Artifacts(file.expanduser().absolute(), purpose)
    try:
        project = load_to_run(file, results, chosen, attempt)
        if (names := chosen(project)) is None:
            return Completed(message="No monitor has this schedule any more.")
        run = attempt(project, project.select(names)).run(**options)
    except Exception as error:
        with suppress(httpx.HTTPError):
            artifacts.leave_failure(why_failed(error))
        raise
    lines = [preface, *artifacts.leave(project, summary := run.summary()), summary]
    if run.with_changes:
        artifacts.leave_changes(project.results_path, run.monitors)
    return (Completed if run.succeeded else Failed)(message="\n".join(filter(None, lines)), data=summary)


def _run_aside(
    project: Project, monitors: Sequence[Monitor], purpose: str, settings: str, as_of: datetime | None = None
) -> State[Any]:
    """Run with a results file of its own, and say that it is not the real thing. It fails if it judges nothing."""
    project = project.model_copy(update={"monitors": monitors})
    run = run_monitors(project, monitors, as_of, purpose, runner=LinkingRunner(project), run_id=flow_run.id)
    aside, artifacts = project.aside(purpose), Artifacts(project.file, purpose)
    lines = [f"A {purpose} {settings}. It raises no alert, and the official results stay as they are."]
    with reading(aside.results_path) as con:
        fleets = segment_states(con)
    states = [(monitor, state) for monitor in monitors for state in fleets.get(monitor.name, [])]
    # The alarm needs no window, so its incidents say nothing of the window that a trial tries.
    judged = any(s.estimate is not None or (s.incidents and purpose != "trial") for _, s in states)
    if run.succeeded and not judged:
        why = (f"{segment_name(m, s.segment)}: {s.blind_reason or about_decision(m, s)}" for m, s in states)
        lines.append(printable(f"Nothing could be judged. {next(why, 'There are no readings.')}"))
    summary = [run.summary(), f"The results are in {aside.results_path}."]
    lines += artifacts.leave(aside, "\n".join(lines + summary), linked=False)
    return (Completed if run.succeeded and judged else Failed)(message="\n".join(lines + summary))


def _without_traceback(record: logging.LogRecord) -> bool:
    """Prefect logs a traceback for any failure, also for one that we have put in words."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, FlrwatchError | FailedRun):
        record.msg, record.args, record.exc_info = str(error), None, None
    return True


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_traceback)
