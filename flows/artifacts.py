"""What a run leaves in the Prefect UI: a summary with the worklist, a table and a chart."""

from collections.abc import Sequence
from pathlib import Path

from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from flrwatch.digests import digest
from flrwatch.flows.pages import ROWS, Pages, text
from flrwatch.report.picture import picture
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import printable
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.words.fleet import about_fleet, about_totals
from flrwatch.words.phrases import segment_name
from flrwatch.words.rows import change_rows, decision_rows
from flrwatch.words.sentences import about_segment

MONITORS_DESCRIBED, SEGMENTS_DESCRIBED, INCIDENTS_LISTED = 20, 3, 20
# The UI shows only the first few columns of a table without scrolling.
FIRST_COLUMNS = dict.fromkeys(("segment", "state", "decision", "note"), "")


class Artifacts:
    """The artifacts of one kind of run. Each monitor file has keys of its own, so that none hides another's."""

    def __init__(self, file: Path | None, purpose: str) -> None:
        self._key = f"flrwatch-{purpose}-{digest(str(file))[:6]}"

    def leave(self, project: Project, message: str, linked: bool = True) -> list[str]:
        """Show the project's results under a message. Return each monitor's state and totals, in a line."""
        named = {monitor.name: monitor for monitor in project.monitors}
        with reading(project.results_path) as con:
            fleets = [(named[name], states) for name, states in segment_states(con).items() if name in named]
            for monitor, (worst, *_) in fleets[:1]:
                if chart := picture(con, monitor, worst):
                    about = f"The worst segment of {monitor.name}: {segment_name(monitor, worst.segment)}"
                    create_image_artifact(chart, f"{self._key}-chart", text(f"{about} ({worst.state})"))
        pages, lines = Pages(project, linked), []
        parts = [text(line) for line in message.splitlines()]
        for monitor, states in fleets[:MONITORS_DESCRIBED]:
            title = f"{monitor.name}: {about_fleet(states)}"
            totals = about_totals(monitor, states).splitlines()
            lines.append(printable(" ".join([f"{title}.", *totals])))
            parts += [f"## {text(title)}", *map(text, totals)]
            parts.append(pages.worklist(monitor, states, INCIDENTS_LISTED))
            for state in states[:SEGMENTS_DESCRIBED]:
                name = text(segment_name(monitor, state.segment))
                parts.append(f"**{name}:** {text(about_segment(monitor, state))}")
        self._summary(parts, "The outcome in words.")
        rows = [
            FIRST_COLUMNS | row | {"monitor": monitor.name}
            for monitor, states in fleets
            for row in decision_rows(monitor, states[: max(ROWS // len(fleets), 1)])
        ]
        total = sum(len(states) for _, states in fleets)
        about = "Each segment's state and latest window, worst first."
        self._table("decisions", rows, total, about, "health")
        return lines

    def leave_changes(self, results: Path, monitors: Sequence[Monitor]) -> None:
        with reading(results) as con:
            rows = [{"monitor": m.name} | row for m in monitors for row in change_rows(con, m)]
        self._table("found", rows, len(rows), "The changes above the tolerance.", "change_points")

    def leave_failure(self, why: str) -> None:
        """Replace the latest summary and table, which would else still show the last good run's states."""
        self._summary(["## The run failed", text(why)], "The run failed.")
        self._table("decisions", [{"state": "failed", "note": why}], 1, "The run failed.", "health")

    def _summary(self, paragraphs: Sequence[str], about: str) -> None:
        create_markdown_artifact("\n\n".join(filter(None, paragraphs)), f"{self._key}-summary", about)

    def _table(self, name: str, rows: Sequence[dict[str, str]], total: int, about: str, source: str) -> None:
        """Leave the first rows. Monitors' units make their headers differ, and the UI takes those of the first row."""
        headers = dict.fromkeys(header for row in rows[:ROWS] for header in row)
        if cells := [{header: printable(row.get(header, "")) for header in headers} for row in rows[:ROWS]]:
            if len(cells) < total:
                about += f" These are {len(cells):,} of {total:,} rows; `{source}` has them all."
            create_table_artifact(cells, f"{self._key}-{name}", about)
