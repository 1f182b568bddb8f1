"""What a run leaves in the Prefect UI: a summary with the worklist, a table and a chart."""

from collections.abc import Sequence
from pathlib import Path

import duckdb
from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from flrwatch.digests import digest
from flrwatch.flows.pages import ROWS, Pages, text
from flrwatch.report.picture import picture
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import printable
from flrwatch.store.overview import SegmentState, segment_states
from flrwatch.words.changes import CHANGE_HEADER, change_rows
from flrwatch.words.fleet import about_fleet, about_totals
from flrwatch.words.phrases import segment_name
from flrwatch.words.sentences import about_segment, decision_rows

MONITORS_DESCRIBED, SEGMENTS_DESCRIBED, INCIDENTS_LISTED = 20, 3, 20
Fleets = Sequence[tuple[Monitor, Sequence[SegmentState]]]
"""Monitors with the states of their segments, worst first."""


def key_of(file: Path | None, purpose: str) -> str:
    """Begin an artifact's key. Keys differ between monitor files, whose runs would else be versions of one."""
    return f"flrwatch-{purpose}-{digest(str(file))[:6]}"


def read_fleets(con: duckdb.DuckDBPyConnection, monitors: Sequence[Monitor]) -> Fleets:
    named = {monitor.name: monitor for monitor in monitors}
    return [(named[name], states) for name, states in segment_states(con).items() if name in named]


def about_fleets(fleets: Fleets) -> list[str]:
    """Give the state and the totals of each monitor, for a run's message."""
    return [
        printable(
            " ".join([f"{monitor.name}: {about_fleet(states)}.", *about_totals(monitor, states).splitlines()])
        )
        for monitor, states in fleets[:MONITORS_DESCRIBED]
    ]


def leave_artifacts(
    con: duckdb.DuckDBPyConnection, pages: Pages, fleets: Fleets, key: str, message: str
) -> None:
    parts = [text(line) for line in message.splitlines()]
    for monitor, states in fleets[:MONITORS_DESCRIBED]:
        totals = map(text, about_totals(monitor, states).splitlines())
        parts += [f"## {text(monitor.name)}: {about_fleet(states)}", *totals]
        parts.append(pages.worklist(monitor, states, INCIDENTS_LISTED))
        for state in states[:SEGMENTS_DESCRIBED]:
            name = text(segment_name(monitor, state.segment))
            parts.append(f"**{name}:** {text(about_segment(monitor, state))}")
    create_markdown_artifact("\n\n".join(filter(None, parts)), f"{key}-summary", "The outcome in words.")
    if not fleets:
        return
    share = max(ROWS // len(fleets), 1)
    # The UI shows only the first few columns without scrolling.
    rows = [
        dict.fromkeys(("segment", "state", "decision", "note"), "") | row | {"monitor": monitor.name}
        for monitor, states in fleets
        for row in decision_rows(monitor, states[:share])
    ]
    total = sum(len(states) for _, states in fleets)
    _leave_table(
        rows, total, f"{key}-decisions", "Each segment's state and latest window, worst first.", "health"
    )
    monitor, (worst, *_) = fleets[0]
    if chart := picture(con, monitor, worst):
        name = text(f"{segment_name(monitor, worst.segment)} ({worst.state})")
        create_image_artifact(chart, f"{key}-chart", f"The worst segment of {text(monitor.name)}: {name}")


def leave_changes(con: duckdb.DuckDBPyConnection, monitors: Sequence[Monitor], key: str) -> None:
    header = ("monitor", *CHANGE_HEADER)
    rows = [dict(zip(header, (m.name, *row), strict=True)) for m in monitors for row in change_rows(con, m)]
    if rows:
        _leave_table(rows, len(rows), f"{key}-found", "The changes above the tolerance.", "change_points")


def leave_failure(key: str, message: str) -> None:
    """Replace the latest summary and table, which would else still show the last good run's states."""
    create_markdown_artifact(f"## The run failed\n\n{text(message)}", f"{key}-summary", "The run failed.")
    _leave_table([{"state": "failed", "note": message}], 1, f"{key}-decisions", "The run failed.", "health")


def _leave_table(rows: Sequence[dict[str, str]], total: int, key: str, about: str, source: str) -> None:
    """Leave the first rows. Monitors' units make their headers differ, and the UI takes those of the first row."""
    headers = dict.fromkeys(header for row in rows[:ROWS] for header in row)
    cells = [{header: printable(row.get(header, "")) for header in headers} for row in rows[:ROWS]]
    cut = f" These are {len(cells):,} of {total:,} rows; `{source}` has them all." * (len(cells) < total)
    create_table_artifact(cells, key, about + cut)
