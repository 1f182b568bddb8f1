"""Choosing the report's path, and writing the file atomically."""

import glob
import re
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path

from flrwatch.digests import digest
from flrwatch.report.page import IN_FULL, page
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import Project

TITLE = b"<title>flrwatch report"


def report_path(results: Path, parts: Sequence[str] = ()) -> Path:
    """Return the report's path. A report on only some monitors or segments gets a name of its own."""
    name = "-".join(parts)
    plain = re.sub(r"[^a-z0-9_-]+", "_", name.lower())[:60]
    told_apart = plain if plain == name else f"{plain}-{digest(*parts)[:6]}"
    return results.with_suffix(f".{told_apart}.html" if parts else ".html")


def partial_reports(results: Path) -> list[Path]:
    """Return the reports of only some monitors or segments that lie beside the results."""
    return list(filter(_is_report, results.parent.glob(f"{glob.escape(results.stem)}.*.html")))


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return TITLE in file.read(1000)


def write_report(
    project: Project,
    monitors: Sequence[str] = (),
    segments: Sequence[str] = (),
    output: Path | None = None,
    most: int = IN_FULL,
) -> Path:
    """Write all the results, or those named, by default beside the results file. Return the path."""
    text, results = page(project, monitors, segments, most), project.results_path
    path = output or report_path(results, [*monitors, *segments])
    is_named_page = output and path.suffix.lower() in (".html", ".htm")
    try:
        if path.is_file() and not is_named_page and not _is_report(path):
            raise FlrwatchError(f"{path} exists and is not a report; move it, or name a new .html file")
        if output:
            path.write_text(text, encoding="utf-8")
        else:
            _replace(path, text, results)
    except OSError as error:
        raise FlrwatchError(
            f"cannot write {path}: {error.strerror}; see `flrwatch report --output`"
        ) from None
    return path


def _replace(path: Path, text: str, results: Path) -> None:
    """Replace the report atomically, and give it the permissions of the results file."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.touch(0o600)
        partial.write_text(text, encoding="utf-8")
        shutil.copymode(results, partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def refresh_report(project: Project) -> str:
    """Bring the report up to date with results that are already safe, and say how that went. Never raises."""
    try:
        return f"The report is {write_report(project)}"
    except Exception as error:
        why = error if isinstance(error, FlrwatchError) else f"unexpected {type(error).__name__}: {error}"
        return f"The report was not updated: {why}"
