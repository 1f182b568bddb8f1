"""`flrwatch run`."""

from datetime import datetime
from pathlib import Path

from flrwatch.commands.status import show
from flrwatch.commands.updating import update
from flrwatch.flows.failures import load_to_run

OPEN_INCIDENT, BLIND = 3, 4


def run(
    file: Path,
    results: Path | None,
    monitors: list[str],
    as_of: datetime | None,
    direct: bool,
    fail_on_alarm: bool,
    full: bool,
    keep_history: bool,
) -> int:
    project = load_to_run(file, results, lambda _: monitors)
    if not update(project, monitors, as_of, direct, full=full, keep_history=keep_history):
        return 1
    states = show(file, project, monitors)
    if not fail_on_alarm:
        return 0
    if any(state.needs_action for state in states):
        return OPEN_INCIDENT
    return BLIND if any(state.blindness for state in states) else 0
