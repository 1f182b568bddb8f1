"""`flrwatch run`."""

from datetime import datetime
from pathlib import Path

from flrwatch.commands.status import show
from flrwatch.commands.updating import update
from flrwatch.schemas.project import load

OPEN_INCIDENT = 3


def run(
    file: Path,
    results: Path | None,
    monitors: list[str],
    as_of: datetime | None,
    direct: bool,
    fail_on_alarm: bool,
) -> int:
    project = load(file, results)
    if not update(file, project, monitors, as_of, direct):
        return 1
    open_incidents = show(project, monitors)
    return OPEN_INCIDENT if fail_on_alarm and open_incidents else 0
