"""The flows that bring the results up to date."""

from datetime import datetime
from typing import Any

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.states import Completed, Failed

from flrwatch.flows.runner import PrefectRunner
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import load
from flrwatch.tasks.pipeline import run_monitors


def _update(
    file: str, monitors: list[str], as_of: datetime | None, results: str, with_changes: bool
) -> State[Any]:
    try:
        project = load(file, results)
        runner = PrefectRunner(project.dask)
        run = run_monitors(project, project.select(monitors), as_of, runner, flow_run.id, with_changes)
    except FlrwatchError as error:
        return Failed(message=str(error))
    return (Failed if run.failures else Completed)(message=run.summary())


@flow(name="monitor", persist_result=False)
def monitor(file: str, monitors: list[str], as_of: datetime | None = None, results: str = "") -> State[Any]:
    """Evaluate every window that is new or whose readings changed."""
    return _update(file, monitors, as_of, results, with_changes=False)


@flow(name="find-changes", persist_result=False)
def find_changes(
    file: str, monitors: list[str], as_of: datetime | None = None, results: str = ""
) -> State[Any]:
    """Bring the results up to date, and date every change above the tolerance."""
    return _update(file, monitors, as_of, results, with_changes=True)
