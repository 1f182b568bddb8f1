"""`flrwatch report`."""

from pathlib import Path

from flrwatch.report import write_report
from flrwatch.schemas.project import load


def report(
    file: Path, results: Path | None, monitors: list[str], segments: list[str], output: Path | None, most: int
) -> int:
    print(write_report(load(file, results), monitors, segments, output, most))
    return 0
