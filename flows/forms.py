"""The flows. Their parameters and docstrings are the forms in the Prefect UI, and none takes SQL."""

from collections.abc import Callable, Sequence
from datetime import date, datetime, time, timedelta
from functools import wraps
from typing import Any, ParamSpec

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flrwatch.flows.artifacts import leave_artifacts
from flrwatch.flows.monitor import run_monitors
from flrwatch.flows.runner import PrefectRunner
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load, parse

P = ParamSpec("P")


def _plainly_failing(work: Callable[P, State[Any]]) -> Callable[P, State[Any]]:
    """What the user can put right fails the run with a message, and no traceback."""

    @wraps(work)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> State[Any]:
        try:
            return work(*args, **kwargs)
        except FlrwatchError as error:
            return Failed(message=str(error))

    return guarded


def _run(
    project: Project,
    names: Sequence[str],
    as_of: datetime | None = None,
    with_changes: bool = False,
    purpose: str | None = None,
) -> State[Any]:
    """With a `purpose`, the run has a results file of its own and raises no alert."""
    monitors = project.select(names)
    run = run_monitors(
        project, monitors, as_of, PrefectRunner(project.dask), flow_run.id, with_changes, purpose
    )
    leave_artifacts(
        project.aside(purpose) if purpose else project, monitors, run, f"flrwatch-{purpose or 'monitor'}"
    )
    return (Failed if run.failures else Completed)(message=run.summary())


@flow(name="monitor", persist_result=False)
@_plainly_failing
def monitor(file: str, monitors: list[str] = []) -> State[Any]:
    """Evaluate every window that is new or whose readings changed.

    Args:
        file: The whole path of the monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    return _run(load(file), monitors)


@flow(name="find-changes", persist_result=False)
@_plainly_failing
def find_changes(file: str, monitors: list[str] = []) -> State[Any]:
    """Bring the results up to date, and date every change above the tolerance in the table change_points.

    Args:
        file: The whole path of the monitor file.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    return _run(load(file), monitors, with_changes=True)


@flow(name="replay", persist_result=False)
@_plainly_failing
def replay(file: str, until: date, monitors: list[str] = []) -> State[Any]:
    """Show the decisions as of an earlier day, in results.replay.duckdb. The official results stay as they are.

    Args:
        file: The whole path of the monitor file.
        until: The last day whose readings are used.
        monitors: The names of the monitors to run. Leave it empty for all.
    """
    end = datetime.combine(min(until, date.max - timedelta(1)) + timedelta(1), time.min)
    return _run(load(file), monitors, end, purpose="replay")


@flow(name="trial", persist_result=False)
@_plainly_failing
def trial(file: str, monitor: str, tolerance: str = "", window: int = 0) -> State[Any]:
    """Try another tolerance or window, in results.trial.duckdb. The official results stay as they are.

    Args:
        file: The whole path of the monitor file.
        monitor: The name of the monitor to vary.
        tolerance: A percentage such as 30%, or a plain number. Leave it empty to keep the monitor's own.
        window: The periods in each window. Leave it at 0 to keep the monitor's own.
    """
    project = load(file)
    (original,) = project.select([monitor])
    changes = {name: value for name, value in {"tolerance": tolerance, "window": window}.items() if value}
    varied = parse(Monitor, original.model_dump(exclude_defaults=True) | changes, "the trial")
    return _run(project.model_copy(update={"monitors": (varied,)}), [], purpose="trial")


@flow(name="monitor", persist_result=False)
@_plainly_failing
def command(
    file: str, monitors: list[str], as_of: datetime | None, results: str, with_changes: bool
) -> State[Any]:
    """`flrwatch run` and `flrwatch changes`."""
    return _run(load(file, results), monitors, as_of, with_changes)
