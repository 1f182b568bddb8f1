"""`flrwatch report`."""

from pathlib import Path

from flrwatch.report import write_report
from flrwatch.schemas.project import load


def report(file: Path, results: Path | None, monitors: list[str], output: Path | None, most: int) -> int:
    project = load(file, results)
    print(write_report(project, project.select(monitors), output, most))
    return 0
