"""`flrwatch adopt`."""

from pathlib import Path

from flrwatch.flows import actions
from flrwatch.schemas.monitor import Day
from flrwatch.schemas.project import load


def adopt(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    first: Day,
    last: Day,
    event: str | None,
) -> int:
    print(*actions.adopt(load(file, results), file, monitors, segments, first, last, event), sep="\n")
    return 0
