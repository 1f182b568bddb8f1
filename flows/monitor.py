"""What a run does. Prefect, `--direct`, Dask and `flrwatch.evaluate` differ only in who carries the steps out."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import Results
from flrwatch.pipeline.run import IngestResult, Run
from flrwatch.pipeline.starting import take_stock, workspace_of
from flrwatch.pipeline.steps import Steps
from flrwatch.schemas.errors import DamagedFileError, StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.store.reading import reading
from flrwatch.store.versions import current_versions
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.changes import add_changes, search_history
from flrwatch.tasks.estimate import estimate
from flrwatch.tasks.explain import add_explanations, explain
from flrwatch.tasks.ingest import ingest
from flrwatch.tasks.notify import notify
from flrwatch.tasks.peers import pool_peers
from flrwatch.tasks.publish import publish
from flrwatch.tasks.report import report
from flrwatch.tasks.screen import add_faults, screen
from flrwatch.tasks.segments import SegmentData, add_segments, fitted_segments
from flrwatch.tasks.sketch import add_sketches, sketch
from flrwatch.tasks.test import add_decisions, test
from flrwatch.tasks.watch import add_incidents, watch
from flrwatch.tasks.write import write

T = TypeVar("T")


def take_steps(run: Run) -> None:
    results = _computed(run, partial(advance, with_changes=run.with_changes))
    run.once(write, results)
    run.once(publish)
    run.once(notify)
    run.once(report)


def advance(step: Steps, with_changes: bool = False) -> Results:
    """Take one batch from its readings to its new rows in the result tables."""
    segments = fitted_segments(step)
    estimates = step(estimate, segments)
    screened = step(screen, segments)
    decisions = step(test, segments, estimates, screened)
    watched = step(watch, segments, screened, decisions)
    explanations = step(explain, segments, decisions, watched)
    sketches = step(sketch, segments, screened, watched)

    results, monitor = Results(step, [each.since for each in screened]), step.batch.monitor
    add_segments(results, segments)
    add_faults(results, screened)
    add_decisions(results, step.batch, decisions)
    add_incidents(results, monitor, watched)
    add_explanations(results, monitor, explanations)
    add_sketches(results, monitor, sketches)
    if with_changes:
        add_changes(results, monitor, step(search_history, segments, watched))
    return results


def _computed(run: Run, work: Callable[[Steps], T]) -> dict[Batch, T]:
    """Read the sources and work on the batches. A damaged file in a history makes that start again, once a monitor."""
    while True:
        with suppress(DamagedFileError):
            run.each_monitor(ingest)
            run.each_fleet(pool_peers, lambda monitor: any(x.peers for x in monitor.x))
            everything = run.with_changes or not run.official or run.runner.shows_cached_steps
            return run.each_batch(work, run.batches if everything else run.outdated)


def run_monitors(
    project: Project,
    monitors: Sequence[Monitor],
    as_of: datetime | None = None,
    purpose: str = "",
    **options: Any,
) -> Run:
    """Bring the results up to date. The `options` are fields of `Run`.

    A run with a `purpose` has a results file of its own, which it may take back in time, and raises no alert.
    """
    workspace = workspace_of(project.aside(purpose) if purpose else project)
    workspace.guide = project.results_path
    with workspace.locked():
        run = Run(project, monitors, workspace, as_of, official=not purpose, **options)
        if run.official:
            take_stock(run)
        take_steps(run)
    return run


@contextmanager
def dry_run(
    project: Project,
    monitors: Sequence[Monitor],
    work: Callable[[Steps], T],
    as_of: datetime | None = None,
    frame: Any = None,
) -> Iterator[tuple[Run, dict[Batch, T]]]:
    """Do some work on each batch, in a temporary folder. A DataFrame may stand in for source and history."""
    with tempfile.TemporaryDirectory(prefix="flrwatch-") as folder:
        workspace = Workspace(Path(folder, "results"))
        workspace.scratch.mkdir(parents=True)
        run = Run(project, monitors, workspace, as_of, official=False, frame=frame)
        if frame is None:  # So that it refuses an edit that a real run would.
            with suppress(StoreError), reading(project.results_path) as con:
                run.stored = current_versions(con)
        yield run, _computed(run, work)


@contextmanager
def fitting(project: Project, monitors: Sequence[Monitor]) -> Iterator[Run]:
    """Make a dry run as far as the models. While it lasts, `segments_of` gives them."""
    with dry_run(project, monitors, _fit) as (run, _):
        yield run


def _fit(step: Steps) -> None:
    fitted_segments(step)


def segments_of(ingested: IngestResult) -> Iterator[list[SegmentData]]:
    """Yield the fitted segments of each batch."""
    return (fitted_segments(Steps(batch)) for batch in ingested.batches)


def __getattr__(name: str) -> Any:
    """Deployments name their flows by this module, but only they should wait for Prefect to load."""
    if name not in ("monitor", "find_changes", "replay", "trial"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from flrwatch.flows import forms

    return getattr(forms, name)
