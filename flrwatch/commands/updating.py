"""What the commands that update results share: running through Prefect, or directly."""

import os
import sys
from datetime import datetime
from pathlib import Path

from flrwatch.flows.monitor import run_monitors
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import TransientError
from flrwatch.schemas.project import Project
from flrwatch.store.workspace import Workspace


def update(
    file: Path,
    project: Project,
    names: list[str],
    as_of: datetime | None,
    direct: bool,
    with_changes: bool = False,
) -> bool:
    """Run the monitors, and say how it went. True if none failed."""
    monitors, workspace = project.select(names), Workspace(project.results_path)
    is_first = not workspace.folder.exists()
    if direct:
        run = run_monitors(project, monitors, as_of, with_changes=with_changes)
        succeeded, message = not run.failures, run.summary()
    else:
        succeeded, message = _through_prefect(file, project, names, as_of, with_changes)
    if is_first and not succeeded:
        workspace.discard_if_unused()
    print(message if succeeded else f"error: {message}", file=sys.stdout if succeeded else sys.stderr)
    return succeeded


def house_prefect(workspace: Workspace) -> None:
    """Keep Prefect's own files beside the results, unless this user has set Prefect up."""
    if not (Path.home() / ".prefect/profiles.toml").exists():
        workspace.folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("PREFECT_HOME", str(workspace.folder / "prefect"))


def _through_prefect(
    file: Path, project: Project, names: list[str], as_of: datetime | None, with_changes: bool
) -> tuple[bool, str]:
    house_prefect(workspace_of(project))
    # The Prefect UI still gets every line. On the terminal, failures are reported once, in our words.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from flrwatch.flows.forms import command

    try:
        state = command(
            str(file.absolute()), names, as_of, str(project.results_path), with_changes, return_state=True
        )
    except RuntimeError as error:
        raise TransientError(
            f"cannot reach Prefect: {error}. Check PREFECT_API_URL, or use --direct"
        ) from None
    return state.is_completed(), state.message or ""
