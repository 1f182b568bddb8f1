"""Rendering the report from the result tables."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import duckdb
import numpy as np
from markupsafe import Markup

from flrwatch.report import diagnostics, drawing, omissions
from flrwatch.report.drawing import Row, by_id, matrices
from flrwatch.report.glossary import GLOSSARY
from flrwatch.report.templating import templates
from flrwatch.schemas.calendar import EPOCH
from flrwatch.schemas.monitor import Monitor, Stretch
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count, joined, spelt
from flrwatch.store.definitions import Definitions
from flrwatch.store.overview import STATES, SegmentState, only, segment_states
from flrwatch.store.reading import reading
from flrwatch.words import account, fleet, sentences, steps
from flrwatch.words.phrases import about_monitor, in_tolerance_unit, segment_name

IN_FULL = 100
SCRIPTS = ("plot.js", "calendar.js", "segment.js", "charts.js", "diagnostics.js", "overview.js", "fleet.js")
MONITORS = "SELECT monitor, file, clock, checked_at, stale_after FROM monitors WHERE is_current"
QUALITY = """
SELECT monitor, issue, count FROM quality JOIN runs USING (run_id) JOIN monitors USING (monitor)
WHERE is_current AND started_at = checked_at ORDER BY count DESC
"""


@dataclass(frozen=True)
class Shown:
    """A segment's part of the page."""

    state: SegmentState
    in_full: bool
    drawn: Row
    usable: int
    unjudged: list[str]
    changes: list[str]
    about_test: str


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
        runs, quality = {row[0]: row[1:] for row in con.execute(MONITORS).fetchall()}, defaultdict(list)
        for name, *flaw in con.execute(QUALITY).fetchall():
            quality[name].append(flaw)
        rows = _rows(con, {name: found for name, found in states.items() if name in runs}, definitions, most)
    sections = []
    for name, found in states.items():
        monitor, (file, clock, checked_at, stale_after) = definitions.of(name), runs.get(name, (None,) * 4)
        sections.append(
            {
                "monitor": monitor,
                "file": Path(file) if file else project.file,
                "checked_at": checked_at,
                "failure": found[0] if found and found[0].state == "failed" else None,
                "states": found,
                "tally": Counter(state.state for state in found),
                "rows": rows[name],
                "quality": quality[name],
                "adopted": _newly_adopted(monitor, in_file.get(name)),
                "drawn": drawing.of_monitor(monitor, clock, checked_at, stale_after or 0),
            }
        )
    script = "".join(files(__package__).joinpath(name).read_text("utf-8") for name in SCRIPTS)
    return templates.get_template("page.html").render(
        sections=sections,
        headline=_headline(states),
        is_part=bool(monitors or segments),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        definitions=definitions,
        options=project.options,
        **_WORDS,
    )


def _newly_adopted(stored: Monitor, in_file: Monitor | None) -> dict[str, Stretch]:
    """Return the segments' own references that the monitor file has gained since the last run."""
    own = in_file.reference.segments if in_file else {}
    return {name: period for name, period in own.items() if stored.reference.segments.get(name) != period}


def _headline(states: Mapping[str, list[SegmentState]]) -> str:
    every = [state for found in states.values() for state in found]
    failed = len({state.monitor for state in every if state.state == "failed"})
    incidents, blind = fleet.open_incidents(every), sum(state.state == "blind" for state in every)
    waiting = sum(not found for found in states.values())
    parts = [
        failed and ("the last run failed" + (f" for {count(failed, 'monitor')}" if len(states) > 1 else "")),
        incidents
        and f"{count(len(incidents), 'incident')} {'are' if incidents[1:] else 'is'} open{fleet.settled(incidents)}",
        blind and f"{count(blind, 'segment')} cannot be judged",
        waiting and f"{count(waiting, 'monitor')} {'has' if waiting == 1 else 'have'} no results yet",
    ]
    words = joined([part for part in parts if isinstance(part, str)]) or "no incident is open"
    return words[0].upper() + words[1:]


def _rows(
    con: duckdb.DuckDBPyConnection,
    states: Mapping[str, list[SegmentState]],
    definitions: Definitions,
    most: int,
) -> dict[str, list[Shown]]:
    """Gather each segment's part of the page. One query serves all monitors, since a file may have thousands."""
    every = [
        (definitions.of(name), state, rank < most)
        for name in states
        for rank, state in enumerate(states[name])
    ]
    rows: dict[str, list[Shown]] = defaultdict(list)
    if not every:
        return rows
    drawing.register(con, every)
    sketches, explanations, changes = (
        by_id(con, q) for q in (drawing.SKETCHES, diagnostics.EXPLANATIONS, diagnostics.CHANGES)
    )
    series = matrices(con, drawing.SERIES, drawing.FINE_POINTS) | matrices(con, drawing.LATEST)
    windows = matrices(con, drawing.WINDOWS)
    left_out, unjudged = (
        omissions.omissions(con, query) for query in (omissions.LEFT_OUT, omissions.UNJUDGED)
    )
    for n, (monitor, state, in_full) in enumerate(every):
        if n not in sketches:
            continue
        drawn = drawing.of_segment(
            monitor, state, sketches[n], series.get(n), left_out[n], unjudged[n], in_full
        )
        drawn["windows"] = drawing.packed(windows.get(n, np.empty(0)))
        shown = Shown(
            state,
            in_full,
            drawn | (diagnostics.drawn(explanations[n], sketches[n]) if n in explanations else {}),
            sketches[n]["usable_curves"],
            list(omissions.in_words(monitor, left_out[n], unjudged[n])),
            [_about_change(monitor, *change) for change in changes.get(n, {}).get("changes", ())],
            " ".join(diagnostics.in_words(monitor, state, sketches[n], explanations.get(n)))
            if in_full
            else "",
        )
        rows[state.monitor].append(shown)
    return rows


def _about_change(monitor: Monitor, day: datetime, size: float) -> str:
    return f"A change of {in_tolerance_unit(monitor, size)} about {spelt(monitor, day)}."


_WORDS = {
    "MOST_LINKS": 8,
    "TOP": 10,
    "STATES": STATES,
    "GLOSSARY": GLOSSARY,
    "EPOCH": EPOCH,
    "account": account,
    "fleet": fleet,
    "sentences": sentences,
    "steps": steps,
    "segment_name": segment_name,
    "about_monitor": about_monitor,
    "anchor": anchor,
    "count": count,
    "spelt": spelt,
}
