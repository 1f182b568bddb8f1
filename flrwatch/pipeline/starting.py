"""What surrounds a run's steps: its workspace, and what earlier runs stored."""

from flrwatch.pipeline.alerting.journal import Unrecorded
from flrwatch.pipeline.run import Run
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import Project
from flrwatch.store.database import inspecting
from flrwatch.store.names import settle_names
from flrwatch.store.publishing import check_destination
from flrwatch.store.versions import current_versions
from flrwatch.store.workspace import Workspace


def workspace_of(project: Project) -> Workspace:
    """Return the project's workspace, once it is sure that writing the results there destroys nothing."""
    workspace, database = Workspace(project.results_path), project.database_path
    if database and database.exists() and workspace.results.exists() and database.samefile(workspace.results):
        raise MonitorFileError(
            "`results` is the source `database`, which is never written to; name a new file"
        )
    check_destination(workspace)
    return workspace


def take_stock(run: Run) -> None:
    """Learn what the store has of each monitor, once renamed and removed ones are seen to."""
    run.journal.note(Unrecorded(run_id=run.run_id, started_at=run.started_at))
    with inspecting(run.workspace) as con:
        run.stored = current_versions(con)
    if news := settle_names(run.workspace, run.project, run.stored):
        run.warnings += news
        with inspecting(run.workspace) as con:
            run.stored = current_versions(con)
    for monitor in run.monitors:
        stored = run.stored.get(monitor.name)
        if run.as_of and stored and stored.reached and stored.reached > run.clock(monitor):
            run.runner.say(
                f"{monitor.name}: the results already reach {stored.reached:%Y-%m-%d %H:%M}, and stay there. "
                "To replay an earlier date, write to another file with --results."
            )
