"""A run: ingest each monitor, take each batch from readings to decisions, and write them all."""

import logging
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from flrwatch.schemas.errors import FlrwatchError, MonitorFileError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.sources import Sources
from flrwatch.store.cache import prune
from flrwatch.store.database import inspecting
from flrwatch.store.publishing import check_destination
from flrwatch.store.versions import Stored, current_versions
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.alerts import changes_of_state
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.changes import find_changes
from flrwatch.tasks.curves import Curves
from flrwatch.tasks.estimate import estimate
from flrwatch.tasks.explain import explain
from flrwatch.tasks.ingest import ingest
from flrwatch.tasks.notify import notify, pending
from flrwatch.tasks.run import Run
from flrwatch.tasks.runner import Runner
from flrwatch.tasks.smooth import smooth
from flrwatch.tasks.test import test
from flrwatch.tasks.validate import validate
from flrwatch.tasks.write import write

SECONDS_BETWEEN_PROGRESS = 5
Work = Callable[[Runner, Batch], Batch]


def prepare(runner: Runner, batch: Batch) -> Batch:
    """Readings to curves."""
    screened = runner.call(validate, batch)
    runner.cached(batch.curves, smooth, batch, screened)
    return batch


def decide(runner: Runner, batch: Batch, curves: Curves | None = None) -> Batch:
    """Readings to decisions."""
    prepare(runner, batch)
    runner.cached(batch.estimates, estimate, curves or Curves(batch))
    runner.cached(batch.decisions, test, batch)
    return batch


def assess(runner: Runner, batch: Batch) -> Batch:
    """Readings to decisions and their explanations."""
    curves = Curves(batch)
    decide(runner, batch, curves)
    runner.cached(batch.explanations, explain, curves)
    return batch


def assess_history(runner: Runner, batch: Batch) -> Batch:
    """Readings to decisions, explanations and change points."""
    runner.cached(batch.changes, find_changes, Curves(assess(runner, batch)))
    return batch


def run_monitors(
    project: Project,
    monitors: Sequence[Monitor],
    as_of: datetime | None = None,
    runner: Runner | None = None,
    run_id: str | None = None,
    with_changes: bool = False,
    official: bool = True,
) -> Run:
    """Bring the results up to date. A monitor that fails is noted in the run and stops no other.

    A run that is not `official` raises no alert, and may take its results back in time.
    """
    runner, workspace = runner or Runner(), workspace_of(project)
    with workspace.locked():
        run = Run(run_id or str(uuid.uuid4()), with_changes=with_changes, official=official)
        with inspecting(workspace) as con:
            stored = current_versions(con if official else None)
            # A source that stays unreadable must still be reported as stale, and a failed delivery retried.
            overdue = con is not None and official and bool(changes_of_state(con, (m.name for m in monitors)))
            undelivered = con is not None and official and bool(pending(con))
        clocks = {monitor.name: _clock(runner, monitor, as_of, stored) for monitor in monitors}
        gather(runner, run, project, monitors, clocks, workspace.cache, workspace.scratch)
        process(runner, run, assess_history if with_changes else assess)
        if run.intakes or overdue:
            runner.call(write, workspace, project, run)
            prune(workspace.cache, project.cache_mb * 2**20)
        if run.alerts or undelivered:
            runner.announce(run.alerts)
            run.warnings += runner.call(notify, workspace, project)
    return run


@contextmanager
def rehearsal(project: Project, monitors: Sequence[Monitor], as_of: datetime | None = None) -> Iterator[Run]:
    """Read and smooth the monitors' curves in a temporary folder. Nothing is kept."""
    runner, run = Runner(), Run(str(uuid.uuid4()))
    with tempfile.TemporaryDirectory(prefix="flrwatch-") as name:
        clocks = {monitor.name: local_clock(monitor, as_of) for monitor in monitors}
        gather(runner, run, project, monitors, clocks, Path(name, "cache"), Path(name))
        process(runner, run, prepare)
        yield run


def workspace_of(project: Project) -> Workspace:
    """The project's workspace, once it is sure that writing the results there destroys nothing."""
    workspace, database = Workspace(project.results_path), project.database_path
    if database and database.exists() and workspace.results.exists() and database.samefile(workspace.results):
        raise MonitorFileError(
            "`results` is the source `database`, which is never written to; name a new file"
        )
    check_destination(workspace)
    return workspace


def local_clock(monitor: Monitor, as_of: datetime | None = None) -> datetime:
    """The monitor's wall-clock time at `as_of`, which is local if it has no offset, but never after now."""
    zone = ZoneInfo(monitor.timezone)
    now = datetime.now(UTC).astimezone(zone).replace(tzinfo=None)
    if as_of is None:
        return now
    return min(now, as_of.astimezone(zone).replace(tzinfo=None) if as_of.tzinfo else as_of)


def _clock(
    runner: Runner, monitor: Monitor, as_of: datetime | None, stored: Mapping[str, Stored]
) -> datetime:
    """Stored results never go back in time: that would withdraw decisions and reopen incidents."""
    clock, before = local_clock(monitor, as_of), stored.get(monitor.name)
    if before is None or before.definition != monitor.definition() or before.clock <= clock:
        return clock
    if as_of is not None:
        runner.say(
            f"{monitor.name}: the results already reach {before.clock:%Y-%m-%d %H:%M}, and stay there. "
            "To replay an earlier date, write to another file with --results."
        )
    return before.clock


def gather(
    runner: Runner,
    run: Run,
    project: Project,
    monitors: Sequence[Monitor],
    clocks: Mapping[str, datetime],
    cache: Path,
    scratch: Path,
) -> None:
    """Ingest every monitor before any is computed, so that the source is held only briefly."""
    progress = _Progress(runner, "Read {} of {} monitors.", len(monitors))
    with Sources(project.folder, project.database_path, scratch) as sources:
        for monitor in monitors:
            try:
                run.intakes.append(
                    runner.call(ingest, sources, monitor, clocks[monitor.name], cache, scratch)
                )
            except Exception as error:
                run.failures[monitor.name] = _message(error)
            progress.advance(1)


def process(runner: Runner, run: Run, work: Work) -> None:
    """Apply `work` to every batch, and drop the monitors for which it fails."""
    batches = [batch for intake in run.intakes for batch in intake.batches]
    progress = _Progress(runner, "Finished {} of {} segments.", sum(len(b.census.names) for b in batches))
    finished: dict[str, list[Batch]] = {intake.monitor.name: [] for intake in run.intakes}
    for batch, result in zip(batches, runner.each(work, batches), strict=True):
        if isinstance(result, Exception):
            run.failures[batch.monitor.name] = _message(result)
        else:
            finished[batch.monitor.name].append(result)
        progress.advance(len(batch.census.names))
    run.intakes = [
        replace(intake, batches=finished[intake.monitor.name])
        for intake in run.intakes
        if intake.monitor.name not in run.failures
    ]


def _message(error: Exception) -> str:
    if isinstance(error, FlrwatchError | OSError):
        return str(error)
    logging.getLogger("flrwatch").error("Unexpected error; please report it.", exc_info=error)
    return f"unexpected {type(error).__name__}: {error}"


class _Progress:
    """Speaks up now and then, so a short run stays silent."""

    def __init__(self, runner: Runner, template: str, total: int) -> None:
        self._runner, self._template, self._total = runner, template, total
        self._done, self._spoke = 0, time.monotonic()

    def advance(self, amount: int) -> None:
        self._done += amount
        if time.monotonic() - self._spoke > SECONDS_BETWEEN_PROGRESS:
            self._runner.say(self._template.format(f"{self._done:,}", f"{self._total:,}"))
            self._spoke = time.monotonic()
