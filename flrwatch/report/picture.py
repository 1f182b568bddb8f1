"""One segment's charts as a still picture, for the Prefect UI, which runs no script."""

import base64
from typing import Any

import duckdb
import numpy as np

from flrcore.arrays import Floats
from flrwatch.report import drawing
from flrwatch.report.templating import templates
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, printable
from flrwatch.store.overview import SegmentState
from flrwatch.words.phrases import WEEKDAYS, response, segment_name, series_names

ACROSS, UP = (100, 790), (165, 30)
MOST_POINTS = 230


def picture(con: duckdb.DuckDBPyConnection, monitor: Monitor, state: SegmentState) -> str | None:
    """Draw observed and expected, their gap, and a typical period. Return a data URL, or None without data."""
    drawing.register(con, [(monitor, state, True)])
    if (series := drawing.matrices(con, drawing.SERIES, MOST_POINTS).get(0)) is None:
        return None
    step, middle, _, _, observed, expected = series.T[:6]
    times = middle[0] - step[0] / 2, middle[-1] + step[0] / 2
    across, breaks = np.interp(middle, times, ACROSS), np.diff(middle, prepend=-np.inf) >= 2 * step
    spans = [
        (start, stop or np.inf) for start, stop in (drawing.periods_of(monitor, i) for i in state.incidents)
    ]
    over_time = {
        "incidents": np.interp(np.array(spans) - 0.5, times, ACROSS).round(),
        "ends": [monitor.name_period(round(time)) for time in middle[[0, -1]]],
    }
    name, y = segment_name(monitor, state.segment), response(monitor).removeprefix("the ")
    panels = [
        _panel(monitor, f"{name}: {y}", across, breaks, observed, expected) | over_time,
        _panel(monitor, "Gap", across, breaks, observed - expected) | over_time,
    ]
    sketch = drawing.by_id(con, drawing.SKETCHES)[0]
    if state.incident and state.incident.typical_curves:
        title, curves = (
            f"A typical {monitor.noun} of the incident",
            np.array(state.incident.typical_curves, float),
        )
    else:
        title, curves = (
            f"A typical recent {monitor.noun}",
            np.frombuffer(base64.b64decode(sketch["typical"] or ""), "<f4"),
        )
    if len(curves) > 4 and np.isfinite(latest := curves.reshape(4, -1)[2:]).all():
        points = np.arange(latest.shape[1])
        panel = _panel(monitor, title, np.linspace(*ACROSS, len(points)), points == 0, *latest)
        panels.append(
            panel | {"incidents": [], "ends": [_place(monitor, share) for share in sketch["y_span"]]}
        )
    key = [printable(label)[:30] for label in series_names(monitor)]
    svg = templates.get_template("picture.svg").render(panels=panels, key=key)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _panel(monitor: Monitor, title: str, across: Floats, breaks: Any, *lines: Floats) -> dict[str, Any]:
    """Scale the lines, of which the first is drawn as observed, to one axis that includes zero."""
    levels = min(0, np.min(lines)), max(0, np.max(lines))
    moves = np.where(breaks, "M", "L")
    return {
        "title": printable(title)[:50],
        "levels": [(np.interp(at, levels, UP), printable(amount(at, monitor.y.unit))) for at in levels],
        "zero": np.interp(0, levels, UP),
        "paths": [
            "".join(
                f"{move}{x:.0f} {y:.0f}h0"
                for move, x, y in zip(moves, across, np.interp(line, levels, UP), strict=True)
            )
            for line in lines
        ],
    }


def _place(monitor: Monitor, share: float) -> str:
    if monitor.noun == "day":
        return f"{round(monitor.starts_at + 24 * share) % 24:02}:00"
    return {"week": WEEKDAYS[min(int(7 * share), 6)], "hour": f"{60 * share:.0f} min"}.get(
        monitor.noun, f"{share:.0%}"
    )
