"""`flrwatch run`."""

from datetime import datetime
from pathlib import Path

from flrwatch.commands.status import show
from flrwatch.commands.updating import update
from flrwatch.flows.failures import load_to_run
from flrwatch.store.reading import reading

OPEN_INCIDENT, BLIND = 3, 4
ANY_BLIND = "FROM health WHERE monitor IN ? AND blindness IS NOT NULL LIMIT 1"


def run(
    file: Path,
    results: Path | None,
    monitors: list[str],
    as_of: datetime | None,
    direct: bool,
    fail_on_alarm: bool,
) -> int:
    project = load_to_run(file, results, lambda _: monitors)
    if not update(file, project, monitors, as_of, direct):
        return 1
    open_incidents = show(project, monitors)
    if not fail_on_alarm:
        return 0
    with reading(project.results_path) as con:
        blind = con.execute(ANY_BLIND, [[monitor.name for monitor in project.select(monitors)]]).fetchall()
    return OPEN_INCIDENT if open_incidents else BLIND if blind else 0
