"""Runs that fail before or outside their steps. They are recorded and announced all the same."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from flrwatch.flows.home import set_home_for_blocks
from flrwatch.pipeline.alerting.alerts import failure
from flrwatch.pipeline.alerting.journal import Unrecorded, is_same_failure, last_good
from flrwatch.pipeline.run import Run, why_failed
from flrwatch.pipeline.runner import Runner
from flrwatch.pipeline.starting import new_run, workspace_of
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.notify import call_heartbeat, deliver, notify
from flrwatch.tasks.publish import publish
from flrwatch.tasks.report import report
from flrwatch.tasks.write import write


def load_to_run(
    file: Path,
    results: Path | None,
    chosen: Callable[[Project], Sequence[str]],
    run_id: str | None = None,
    runner: Callable[[Project], Runner] | None = None,
) -> Project:
    """Read a monitor file. If it is broken, the monitors `chosen` from its last good text have failed."""
    try:
        return load(file, results)
    except MonitorFileError as error:
        if project := last_good(file, results):
            set_home_for_blocks(project)
            names = chosen(project)
            monitors = [monitor for monitor in project.monitors if monitor.name in names] or project.monitors
            with suppress(StoreError):
                record_failure(project, monitors, error, run_id, runner and runner(project))
        raise


def record_failure(
    project: Project,
    monitors: Sequence[Monitor],
    error: Exception,
    run_id: str | None = None,
    runner: Runner | None = None,
) -> None:
    with announcing_failure(project, monitors, run_id, runner) as run_id:
        workspace = workspace_of(project)
        with workspace.locked():
            run = _failed(project, monitors, error, run_id, runner)
            write(run, {})
            publish(run)
            notify(run)
            report(run)


@contextmanager
def announcing_failure(
    project: Project, monitors: Sequence[Monitor], run_id: str | None = None, runner: Runner | None = None
) -> Iterator[str]:
    """Give the run's id. A failure that keeps the run from its store is announced without the store, once."""
    run_id = run_id or str(uuid.uuid4())
    try:
        yield run_id
    except Exception as error:
        run = _failed(project, monitors, error, run_id, runner)
        why = why_failed(error)
        told = {name: other.error for other in run.journal.unrecorded() for name in other.told}
        untold = [m for m in monitors if m.name not in told or not is_same_failure(why, told[m.name])]
        for setting in project.all_destinations():
            if alerts := [failure(m.name, why) for m in untold if setting in project.destinations(m)]:
                deliver(run, setting, alerts)
        names = [] if run.undelivered else [monitor.name for monitor in untold]
        run.journal.note(Unrecorded(run_id=run_id, started_at=run.started_at, error=why, told=names))
        call_heartbeat(run)
        raise


def _failed(
    project: Project, monitors: Sequence[Monitor], error: Exception, run_id: str, runner: Runner | None
) -> Run:
    run = new_run(project, monitors, Workspace(project.results_path), None, official=True)
    run.run_id, run.is_stand_in, run.runner = run_id, True, runner or run.runner
    run.failures = {monitor.name: why_failed(error) for monitor in monitors}
    return run
