"""Runs that fail before or outside their steps. They are recorded and announced all the same."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flrwatch.flows.home import set_home_for_blocks
from flrwatch.flows.monitor import run_monitors
from flrwatch.pipeline.alerting.alerts import failure
from flrwatch.pipeline.alerting.journal import Unrecorded, is_same_failure, last_good
from flrwatch.pipeline.run import Run, exit_if_interrupted, why_failed
from flrwatch.pipeline.runner import Runner
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import MonitorFileError, StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.notify import call_heartbeat, deliver, notify
from flrwatch.tasks.publish import publish
from flrwatch.tasks.report import report
from flrwatch.tasks.write import write


@dataclass(frozen=True)
class Attempt:
    """An official run of some monitors, whose destinations hear of it however it fails."""

    project: Project
    monitors: Sequence[Monitor]
    runner: Runner = field(default_factory=Runner)
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))

    def run(self, **options: Any) -> Run:
        with self._announcing():
            return run_monitors(
                self.project, self.monitors, runner=self.runner, run_id=self.run_id, **options
            )

    def fail(self, error: Exception) -> None:
        """Record that the run could not begin."""
        with self._announcing(), workspace_of(self.project).locked():
            write(run := self._failed(error), {})
            publish(run)
            notify(run)
            report(run)

    @contextmanager
    def _announcing(self) -> Iterator[None]:
        """Announce, once and without the store, a failure that keeps the run from its store."""
        try:
            yield
        except Exception as error:
            exit_if_interrupted(error)
            run, why, project = self._failed(error), why_failed(error), self.project
            told = {name: other.error for other in run.journal.unrecorded() for name in other.told}
            untold = [m for m in self.monitors if not is_same_failure(why, told.get(m.name, ""))]
            for setting in project.all_destinations():
                if alerts := [failure(m.name, why) for m in untold if setting in project.destinations(m)]:
                    deliver(run, setting, alerts)
            names = [] if run.undelivered else [monitor.name for monitor in untold]
            run.journal.note(Unrecorded(run_id=self.run_id, started_at=run.started_at, error=why, told=names))
            call_heartbeat(run)
            raise

    def _failed(self, error: Exception) -> Run:
        run = Run(self.project, self.monitors, Workspace(self.project.results_path), is_stand_in=True)
        run.run_id, run.runner = self.run_id, self.runner
        run.failures = {monitor.name: why_failed(error) for monitor in self.monitors}
        return run


def load_to_run(
    file: Path,
    results: Path | None,
    chosen: Callable[[Project], Sequence[str] | None],
    attempt: Callable[[Project, Sequence[Monitor]], Attempt] = Attempt,
) -> Project:
    """Read a monitor file. If it is broken, the monitors `chosen` from its last good text have failed."""
    try:
        return load(file, results)
    except MonitorFileError as error:
        if project := last_good(file, results):
            set_home_for_blocks(project)
            monitors = [monitor for monitor in project.monitors if monitor.name in (chosen(project) or ())]
            with suppress(StoreError):
                attempt(project, monitors or project.monitors).fail(error)
        raise
