"""`flrwatch acknowledge`."""

from pathlib import Path

from flrwatch.flows import actions
from flrwatch.schemas.project import load


def acknowledge(
    file: Path,
    results: Path | None,
    monitors: list[str],
    segments: list[str],
    note: str,
    event: str | None,
    incident: str | None,
) -> int:
    print(*actions.acknowledge(load(file, results), monitors, segments, note, event, incident), sep="\n")
    return 0
