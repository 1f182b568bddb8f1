"""What the flows share: running the monitors, and wording the outcome as the state of a flow run."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import httpx
from prefect import Flow, flow
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flrwatch.flows.announcing import LinkingRunner
from flrwatch.flows.artifacts import (
    about_fleets,
    key_of,
    leave_artifacts,
    leave_changes,
    leave_failure,
    read_fleets,
)
from flrwatch.flows.failures import announcing_failure, load_to_run
from flrwatch.flows.home import BOUND_FILE
from flrwatch.flows.monitor import run_monitors
from flrwatch.flows.pages import Pages
from flrwatch.flows.runner import PrefectRunner
from flrwatch.pipeline.run import why_failed
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import printable
from flrwatch.store.reading import reading
from flrwatch.words.phrases import segment_name
from flrwatch.words.sentences import about_decision

P = ParamSpec("P")


def _without_traceback(record: logging.LogRecord) -> bool:
    """Prefect logs a traceback for any failure, also for one that we have put in words."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, FlrwatchError | FailedRun):
        record.msg, record.args, record.exc_info = str(error), None, None
    return True


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_traceback)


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


def bound(file: str = "") -> Path:
    """Give the monitor file that this deployment may run."""
    own = os.environ.get(BOUND_FILE, "")
    if own and file and file != own:
        raise MonitorFileError("this deployment runs only its own monitor file; leave `file` empty")
    if not (own or file):
        raise MonitorFileError(f"name the monitor file in the environment variable {BOUND_FILE}")
    return Path(own or file)


def run_officially(
    file: Path,
    chosen: Callable[[Project], Sequence[str] | None],
    results: Path | None = None,
    as_of: datetime | None = None,
    with_changes: bool = False,
    preface: str = "",
    **reading_options: bool,
) -> State[Any]:
    """Run the monitors that are `chosen`. The state's message opens with the fleet's state, and its data does not."""
    key = key_of(file.expanduser().absolute(), "changes" if with_changes else "monitor")
    try:
        project = load_to_run(file, results, lambda good: chosen(good) or [], flow_run.id, LinkingRunner)
        if (names := chosen(project)) is None:
            return Completed(message="No monitor has this schedule any more.")
        monitors, runner = project.select(names), LinkingRunner(project)
        with announcing_failure(project, monitors, flow_run.id, runner) as run_id:
            run = run_monitors(
                project, monitors, as_of, runner, run_id, with_changes, None, **reading_options
            )
    except Exception as error:
        with suppress(httpx.HTTPError):
            leave_failure(key, why_failed(error))
        raise
    with reading(project.results_path) as con:
        fleets = read_fleets(con, project.monitors)
        leave_artifacts(con, runner.pages, fleets, key, run.summary())
        if with_changes:
            leave_changes(con, monitors, key)
    message = "\n".join(filter(None, [preface, *about_fleets(fleets), run.summary()]))
    return (Completed if run.succeeded else Failed)(message=message, data=run.summary())


def run_aside(
    project: Project, names: Sequence[str], purpose: str, settings: str, as_of: datetime | None = None
) -> State[Any]:
    """Run with a results file of its own, and say that it is not the real thing. It fails if it judges nothing."""
    monitors, aside = project.select(names), project.aside(purpose)
    run = run_monitors(project, monitors, as_of, PrefectRunner(project.dask), flow_run.id, purpose=purpose)
    lines = [f"A {purpose} {settings}. It raises no alert, and the official results stay as they are."]
    with reading(aside.results_path) as con:
        fleets = read_fleets(con, monitors)
        states = [(monitor, state) for monitor, found in fleets for state in found]
        # The alarm needs no window, so its incidents say nothing of the window that a trial tries.
        judged = any(s.estimate is not None or (s.incidents and purpose != "trial") for _, s in states)
        if run.succeeded and not judged:
            why = (
                f"{segment_name(m, s.segment)}: {s.blind_reason or about_decision(m, s)}" for m, s in states
            )
            lines.append(printable(f"Nothing could be judged. {next(why, 'There are no readings.')}"))
        summary = [run.summary(), f"The results are in {aside.results_path}."]
        # Its links would lead to the official results, so it has none.
        leave_artifacts(
            con, Pages(aside, linked=False), fleets, key_of(project.file, purpose), "\n".join(lines + summary)
        )
    message = "\n".join([*lines, *about_fleets(fleets), *summary])
    return (Completed if run.succeeded and judged else Failed)(message=message)
