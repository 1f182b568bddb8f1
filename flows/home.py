"""What ties a monitor file to Prefect: its deployments' names, and the home of Prefect's files and Secret blocks."""

import os
import re
from pathlib import Path

from flrwatch.delivery.secrets import needs_prefect
from flrwatch.digests import digest
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import Project
from flrwatch.store.workspace import Workspace

BOUND_FILE = "FLRWATCH_FILE"
"""The environment variable that holds the only monitor file that a deployment may run."""


def bound(file: str = "") -> Path:
    """Give the monitor file that this deployment may run."""
    own = os.environ.get(BOUND_FILE, "")
    if own and file and file != own:
        raise MonitorFileError("this deployment runs only its own monitor file; leave `file` empty")
    if not (own or file):
        raise MonitorFileError(f"name the monitor file in the environment variable {BOUND_FILE}")
    return Path(own or file)


def deployment_name(file: Path) -> str:
    """Name a monitor file's deployments. The digest keeps apart two files of one name on a shared server."""
    return re.sub(r"[^\w]+", "-", f"{file.parent.name}-{file.stem}-{digest(str(file))[:6]}").strip("-")


def set_prefect_home(project: Project) -> None:
    """Keep Prefect's files beside the results, unless this user has set Prefect up, or keeps secrets there."""
    own = Path.home() / ".prefect"
    if not ((own / "profiles.toml").exists() or (_has_blocks(project) and (own / "prefect.db").exists())):
        folder = Workspace(project.results_path).folder
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("PREFECT_HOME", str(folder / "prefect"))


def set_home_for_blocks(project: Project) -> None:
    """Choose Prefect's home for a command that needs Prefect only if the file names a Secret block."""
    if _has_blocks(project):
        set_prefect_home(project)


def _has_blocks(project: Project) -> bool:
    settings = [*project.all_destinations(), project.heartbeat, project.database, project.publish]
    return any(needs_prefect(setting or "") for setting in settings)
