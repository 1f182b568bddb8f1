"""What a run does. Prefect, `--direct`, Dask and `flrwatch.evaluate` differ only in who carries the steps out."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from flrwatch.pipeline.rows import Value
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.runner import Runner
from flrwatch.pipeline.starting import new_run, repairing, take_stock, workspace_of
from flrwatch.pipeline.steps import Step
from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.store.reading import reading
from flrwatch.store.versions import current_versions
from flrwatch.store.workspace import Workspace
from flrwatch.tasks.changes import search_history
from flrwatch.tasks.estimate import estimate
from flrwatch.tasks.explain import explain
from flrwatch.tasks.fit import fit
from flrwatch.tasks.ingest import ingest
from flrwatch.tasks.notify import notify
from flrwatch.tasks.peers import pool_peers
from flrwatch.tasks.report import report
from flrwatch.tasks.sketch import sketch
from flrwatch.tasks.smooth import smooth
from flrwatch.tasks.test import test
from flrwatch.tasks.validate import validate
from flrwatch.tasks.watch import watch
from flrwatch.tasks.write import write


@repairing
def take_steps(run: Run) -> None:
    run.each_monitor(ingest)
    run.each_fleet(pool_peers, lambda monitor: any(x.peers for x in monitor.x))
    readings = run.each_batch(validate)
    curves = run.each_batch(smooth, readings)
    models = run.each_batch(fit, curves)
    estimates = run.each_batch(estimate, curves, models)
    decisions = run.each_batch(test, estimates)
    incidents = run.each_batch(watch, curves, models, decisions)
    explanations = run.each_batch(explain, curves, models, decisions, incidents)
    sketches = run.each_batch(sketch, curves, models, incidents)
    changes = run.each_batch(search_history, curves, models, incidents) if run.with_changes else None
    run.once(write, [readings, curves, models, decisions, incidents, explanations, sketches], changes)
    run.once(notify)
    run.once(report)


def run_monitors(
    project: Project,
    monitors: Sequence[Monitor],
    as_of: datetime | None = None,
    runner: Runner | None = None,
    run_id: str | None = None,
    with_changes: bool = False,
    purpose: str | None = None,
) -> Run:
    """Bring the results up to date.

    A run with a `purpose` has a results file of its own, which it may take back in time, and raises no alert.
    """
    workspace = workspace_of(project.aside(purpose) if purpose else project)
    workspace.guide = project.results_path
    with workspace.locked():
        run = new_run(project, monitors, workspace, as_of, official=not purpose)
        run.runner, run.run_id, run.with_changes = runner or run.runner, run_id or run.run_id, with_changes
        if run.official:
            take_stock(run)
        take_steps(run)
    return run


@contextmanager
def dry_run(
    project: Project,
    monitors: Sequence[Monitor],
    last_step: Step[..., Value],
    as_of: datetime | None = None,
    frame: Any = None,
) -> Iterator[Run]:
    """Take the steps as far as `last_step`, in a temporary folder. A DataFrame may stand in for source and history."""
    with tempfile.TemporaryDirectory(prefix="flrwatch-") as folder:
        workspace = Workspace(Path(folder, "results"))
        workspace.scratch.mkdir(parents=True)
        run = new_run(project, monitors, workspace, as_of, official=False, frame=frame)
        run.last_step = last_step
        if frame is None:  # So that it refuses an edit that a real run would.
            with suppress(StoreError), reading(project.results_path) as con:
                run.stored = current_versions(con)
        take_steps(run)
        yield run


def __getattr__(name: str) -> Any:
    """Deployments name their flows by this module, but only they should wait for Prefect to load."""
    if name not in ("monitor", "find_changes", "replay", "trial"):
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    from flrwatch.flows import forms

    return getattr(forms, name)
