"""Rendering the report from the result tables."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from markupsafe import Markup

from flrwatch.report import drawing
from flrwatch.report.queries import segment_rows
from flrwatch.report.templating import templates
from flrwatch.schemas import wording
from flrwatch.schemas.calendar import EPOCH
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count, joined
from flrwatch.store.definitions import Definitions
from flrwatch.store.overview import STATES, SegmentState, only, segment_states
from flrwatch.store.reading import reading, rows_of
from flrwatch.words import account, fleet, phrases, sentences, steps

IN_FULL = 100
SCRIPTS = ("plot.js", "calendar.js", "segment.js", "charts.js", "diagnostics.js", "overview.js", "fleet.js")
WORDS = (account, drawing, fleet, phrases, sentences, steps, wording)
"""The modules that the templates call, each by its own name."""
MONITORS = """
SELECT monitor, file, clock, checked_at, stale_after, (
    SELECT list((issue, count) ORDER BY count DESC) FROM quality JOIN runs USING (run_id)
    WHERE quality.monitor = monitors.monitor AND started_at = checked_at
) AS quality
FROM monitors WHERE is_current
"""


def anchor(monitor: str, segment: str) -> str:
    """Return what follows the # in a link to a segment."""
    return f"{quote(monitor, safe='')}/{quote(segment, safe='')}"


def page(project: Project, monitors: Sequence[str], segments: Sequence[str], most: int) -> str:
    """Return the report's HTML. Each monitor's `most` worst segments get every chart, and the rest a timeline."""
    in_file = {monitor.name: monitor for monitor in project.select(monitors)}
    with reading(project.results_path) as con:
        states, definitions = segment_states(con), Definitions(con, project.monitors)
        # The results may hold other files' monitors too, and there is one report for them all.
        names = [name for name in states if name in in_file or (not monitors and name in definitions)]
        states = only(states, list(dict.fromkeys([*names, *in_file])), segments)
        runs = {row.monitor: row for row in rows_of(con, MONITORS)}
        shown = [(definitions.of(name), s, n < most) for name in states for n, s in enumerate(states[name])]
        # One set of queries serves all monitors, since a file may have thousands.
        rows = defaultdict(list)
        for row in segment_rows(con, shown) if shown else ():
            rows[row.monitor.name].append(row)
    sections = [
        {
            "monitor": definitions.of(name),
            "run": runs.get(name),
            "file": Path(runs[name].file) if name in runs and runs[name].file else project.file,
            "states": found,
            "tally": Counter(state.state for state in found),
            "rows": rows[name],
            "adopted": definitions.newly_adopted(name),
        }
        for name, found in states.items()
    ]
    script = "".join(files(__package__).joinpath(name).read_text("utf-8") for name in SCRIPTS)
    return templates.get_template("page.html").render(
        sections=sections,
        headline=_headline(states),
        is_part=bool(monitors or segments),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        definitions=definitions,
        options=project.options,
        anchor=anchor,
        EPOCH=EPOCH,
        STATES=STATES,
        **{module.__name__.rpartition(".")[2]: module for module in WORDS},
    )


def _headline(states: Mapping[str, list[SegmentState]]) -> str:
    every = [state for found in states.values() for state in found]
    failed = len({state.monitor for state in every if state.state == "failed"})
    incidents, blind = fleet.open_incidents(every), sum(state.state == "blind" for state in every)
    waiting = sum(not found for found in states.values())
    parts = []
    if failed:
        parts.append("the last run failed" + (f" for {count(failed, 'monitor')}" if len(states) > 1 else ""))
    if incidents:
        are = "are" if len(incidents) > 1 else "is"
        parts.append(f"{count(len(incidents), 'incident')} {are} open{fleet.settled(incidents)}")
    if blind:
        parts.append(f"{count(blind, 'segment')} cannot be judged")
    if waiting:
        parts.append(f"{count(waiting, 'monitor')} {'has' if waiting == 1 else 'have'} no results yet")
    words = joined(parts) or "no incident is open"
    return words[0].upper() + words[1:]
