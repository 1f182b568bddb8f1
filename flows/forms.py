"""The flows. Their parameters and docstrings are the forms in the Prefect UI, and none takes SQL."""

import logging
import os
from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

from prefect import Flow, flow
from prefect.client.schemas.objects import State
from prefect.exceptions import FailedRun
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flrwatch.flows.artifacts import leave_artifacts
from flrwatch.flows.failures import load_to_run, never_silent
from flrwatch.flows.home import BOUND_FILE
from flrwatch.flows.monitor import run_monitors
from flrwatch.flows.runner import PrefectRunner
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load, parse

P = ParamSpec("P")


def _without_traceback(record: logging.LogRecord) -> bool:
    """Prefect logs a traceback for any failure, also for one that we have put in words."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, FlrwatchError | FailedRun):
        record.msg, record.args, record.exc_info = str(error), None, None
    return True


for _name in ("prefect.engine", "prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_traceback)


def _plainly_failing(work: Callable[P, State[Any]]) -> Callable[P, State[Any]]:
    """What the user can put right fails the run with a message."""

    @wraps(work)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        try:
            return work(*args, **kwargs)
        except FlrwatchError as error:
            return Failed(message=str(error))

    return guarded


def _bound(file: str) -> Path:
    bound = os.environ.get(BOUND_FILE, "")
    if bound and file and file != bound:
        raise MonitorFileError("this deployment runs only its own monitor file; leave `file` empty")
    if not (bound or file):
        raise MonitorFileError(f"name the monitor file in the environment variable {BOUND_FILE}")
    return Path(bound or file)


def _update(
    project: Project, names: Sequence[str], as_of: datetime | None = None, with_changes: bool = False
) -> State[Any]:
    monitors = project.select(names)
    with never_silent(project, monitors, flow_run.id) as run_id:
        run = run_monitors(project, monitors, as_of, PrefectRunner(project.dask), run_id, with_changes)
    leave_artifacts(run, "changes" if with_changes else "monitor", run.summary())
    return (Completed if run.succeeded else Failed)(message=run.summary())


def _aside(
    project: Project, names: Sequence[str], purpose: str, settings: str, as_of: datetime | None = None
) -> State[Any]:
    """A run with a results file of its own, which says that it is not the real thing."""
    runner = PrefectRunner(project.dask)
    run = run_monitors(project, project.select(names), as_of, runner, flow_run.id, purpose=purpose)
    message = f"A {purpose} {settings}. It raises no alert, and the official results stay as they are.\n{run.summary()}"
    leave_artifacts(run, purpose, message)
    return Completed(message=message) if run.succeeded else Failed(message=message)


@flow(name="monitor", persist_result=False)
@_plainly_failing
def monitor(file: str = "", monitors: list[str] = [], schedule: str = "") -> State[Any]:
    """Evaluate every window that is new or whose readings changed.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
        schedule: Leave it empty: `flrwatch serve` sets it on scheduled runs.
    """

    def chosen(project: Project) -> list[str]:
        due = (names for one, names in project.schedules().items() if one.label in schedule.splitlines())
        return [name for names in due for name in names] if schedule else monitors

    project = load_to_run(_bound(file), None, chosen, flow_run.id)
    if schedule and not chosen(project):
        return Completed(message="No monitor has this schedule any more.")
    return _update(project, chosen(project))


@flow(name="find-changes", persist_result=False)
@_plainly_failing
def find_changes(file: str = "", monitors: list[str] = []) -> State[Any]:
    """Bring the results up to date, and date every change above the tolerance in the table change_points.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    return _update(
        load_to_run(_bound(file), None, lambda _: monitors, flow_run.id), monitors, with_changes=True
    )


@flow(name="replay", persist_result=False)
@_plainly_failing
def replay(file: str = "", *, until: date, monitors: list[str] = []) -> State[Any]:
    """Show the decisions as of an earlier day, in results.replay.duckdb. The official results stay as they are.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        until: The last day whose readings are used.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    end = datetime.combine(min(until, date.max - timedelta(1)) + timedelta(1), time.min)
    return _aside(load(_bound(file)), monitors, "replay", f"with the readings until {until}", end)


@flow(name="trial", persist_result=False)
@_plainly_failing
def trial(file: str = "", *, monitor: str, tolerance: str = "", window: int = 0) -> State[Any]:
    """Try another tolerance or window, in results.trial.duckdb. The official results stay as they are.

    Args:
        file: Leave it empty: a deployment runs its own monitor file.
        monitor: The name of the monitor to vary.
        tolerance: A percentage such as 30%, or a plain number. Leave it empty to keep the monitor's own.
        window: The periods in each window. Leave it at 0 to keep the monitor's own.
    """
    project = load(_bound(file))
    (original,) = project.select([monitor])
    changes = {name: value for name, value in {"tolerance": tolerance, "window": window}.items() if value}
    varied = parse(Monitor, original.model_dump(exclude_defaults=True) | changes, "the trial")
    settings = " and ".join(
        f"{name} {getattr(varied, name)}"
        + (f" (in place of {getattr(original, name)})" if name in changes else "")
        for name in ("tolerance", "window")
    )
    return _aside(
        project.model_copy(update={"monitors": (varied,)}), [], "trial", f"of {monitor} with {settings}"
    )


@flow(name="monitor", persist_result=False)
@_plainly_failing
def command(
    file: str, monitors: list[str], as_of: datetime | None, results: str, with_changes: bool
) -> State[Any]:
    """`flrwatch run` and `flrwatch changes`."""
    project = load_to_run(Path(file), Path(results), lambda _: monitors, flow_run.id)
    return _update(project, monitors, as_of, with_changes)


FORMS: tuple[Flow[..., Any], ...] = (monitor, find_changes, replay, trial)
