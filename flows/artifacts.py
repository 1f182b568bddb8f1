"""What a run leaves in the Prefect UI: a summary in words, a table and a chart."""

import re
from collections.abc import Sequence

from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from flrwatch.pipeline.run import Run
from flrwatch.report.charts import data_url, distance_chart
from flrwatch.report.details import histories
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import printable
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.store.sentences import (
    HEADER,
    about_decision,
    about_fleet,
    about_incident,
    about_staleness,
    as_row,
)

MONITORS_DESCRIBED, SEGMENTS_DESCRIBED, ROWS = 20, 3, 200


def _text(words: str) -> str:
    """Character references, which Markdown takes as text, for everything that it might not."""
    return re.sub(r"[^\w ,.;%-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(words))


def leave_artifacts(project: Project, monitors: Sequence[Monitor], run: Run, key: str) -> None:
    lines = [_text(line) for line in run.summary().splitlines()]
    if run.intakes:
        lines += [
            f"The results are in {_text(str(project.results_path))}.",
            *_describe(project, monitors, key),
        ]
    create_markdown_artifact("\n\n".join(lines), f"{key}-summary", "The outcome in words.")


def _describe(project: Project, monitors: Sequence[Monitor], key: str) -> list[str]:
    """Leave the table and the chart, and return the summary's paragraphs."""
    named = {monitor.name: monitor for monitor in monitors}
    with reading(project.results_path) as con:
        states = {name: found for name, found in segment_states(con).items() if name in named}
        if not states:
            return []
        worst = next(iter(states.values()))[0]
        history = histories(con, worst.monitor, [worst.segment])[worst.segment]
    share = max(ROWS // len(states), 1)
    rows = [
        dict(zip(("monitor", *HEADER), map(printable, (name, *as_row(named[name], state))), strict=True))
        for name, found in states.items()
        for state in found[:share]
    ]
    create_table_artifact(rows[:ROWS], f"{key}-decisions", "The latest decisions, worst first.")
    chart = data_url(distance_chart(named[worst.monitor], history).encode(), "image/svg+xml")
    title = _text(f"{worst.monitor} {worst.segment}".strip())
    create_image_artifact(chart, f"{key}-chart", f"The distance over time for the worst segment: {title}")
    lines = []
    for name, found in list(states.items())[:MONITORS_DESCRIBED]:
        lines += [f"## {_text(name)}", f"{about_fleet(found)}."]
        for state in found[:SEGMENTS_DESCRIBED]:
            told = (about(named[name], state) for about in (about_decision, about_incident, about_staleness))
            lines.append((f"**{_text(state.segment)}** " if state.segment else "") + _text(" ".join(told)))
    return lines
