"""What a run leaves in the Prefect UI: a summary in words, a table and a chart."""

import re

from prefect.artifacts import create_image_artifact, create_markdown_artifact, create_table_artifact

from flrwatch.digests import digest
from flrwatch.pipeline.run import Run
from flrwatch.report.picture import picture
from flrwatch.schemas.wording import printable
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.words.changes import CHANGE_HEADER, change_rows
from flrwatch.words.fleet import about_fleet
from flrwatch.words.sentences import about_segment, decision_rows

MONITORS_DESCRIBED, SEGMENTS_DESCRIBED, ROWS = 20, 3, 200


def _text(words: str) -> str:
    """Character references, which Markdown takes as text, for everything that it might not."""
    return re.sub(r"[^\w ,.;%-]|_|(?<=www)\.", lambda found: f"&#{ord(found[0])};", printable(words))


def leave_artifacts(run: Run, purpose: str, message: str) -> None:
    """The keys differ between monitor files, whose runs would else be shown as versions of one artifact."""
    key = f"flrwatch-{purpose}-{digest(str(run.project.file))[:6]}"
    lines = [_text(line) for line in message.splitlines()]
    if run.intakes:
        lines += [f"The results are in {_text(str(run.workspace.results))}.", *_describe(run, key)]
    if run.intakes and run.with_changes:
        _leave_changes(run, key)
    create_markdown_artifact("\n\n".join(lines), f"{key}-summary", "The outcome in words.")


def _leave_changes(run: Run, key: str) -> None:
    with reading(run.workspace.results) as con:
        rows = [
            dict(zip(("monitor", *CHANGE_HEADER), map(printable, (monitor.name, *row)), strict=True))
            for monitor in run.monitors
            for row in change_rows(con, monitor)
        ]
    if rows:
        create_table_artifact(rows[:ROWS], f"{key}-found", "The changes above the tolerance.")


def _describe(run: Run, key: str) -> list[str]:
    """Leave the table and the chart, and return the summary's paragraphs."""
    named = {intake.monitor.name: intake.monitor for intake in run.intakes}
    with reading(run.workspace.results) as con:
        states = {name: found for name, found in segment_states(con).items() if name in named}
        if not states:
            return []
        worst = next(iter(states.values()))[0]
        chart = picture(con, named[worst.monitor], worst)
    share = max(ROWS // len(states), 1)
    rows = [
        {header: printable(cell) for header, cell in ({"monitor": name} | row).items()}
        for name, found in states.items()
        for row in decision_rows(named[name], found[:share])
    ]
    create_table_artifact(rows[:ROWS], f"{key}-decisions", "The latest decisions, worst first.")
    if chart:
        title = _text(f"{worst.monitor} {worst.segment}".strip())
        create_image_artifact(chart, f"{key}-chart", f"Observed and expected in the worst segment: {title}")
    lines = []
    for name, found in list(states.items())[:MONITORS_DESCRIBED]:
        lines += [f"## {_text(name)}", f"{about_fleet(found)}."]
        for state in found[:SEGMENTS_DESCRIBED]:
            told = about_segment(named[name], state)
            lines.append((f"**{_text(state.segment)}** " if state.segment else "") + _text(told))
    return lines
