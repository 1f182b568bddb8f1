"""Where Prefect keeps its files, and so its Secret blocks. Every command must choose alike."""

import os
from pathlib import Path

from flrwatch.delivery.secrets import needs_prefect
from flrwatch.schemas.project import Project
from flrwatch.store.workspace import Workspace


def house_prefect(project: Project) -> None:
    """Keep Prefect's files beside the results, unless this user has set Prefect up, or keeps secrets there."""
    own = Path.home() / ".prefect"
    if not ((own / "profiles.toml").exists() or (_has_blocks(project) and (own / "prefect.db").exists())):
        folder = Workspace(project.results_path).folder
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("PREFECT_HOME", str(folder / "prefect"))


def house_secrets(project: Project) -> None:
    """For commands that need Prefect only if the file names a Secret block."""
    if _has_blocks(project):
        house_prefect(project)


def _has_blocks(project: Project) -> bool:
    return any(map(needs_prefect, [*project.all_destinations(), project.heartbeat or ""]))
