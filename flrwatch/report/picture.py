"""One segment's charts as a still picture, for the Prefect UI, which runs no script."""

import base64
from typing import Any

import duckdb
import numpy as np

from flrcore.arrays import Bools, Floats
from flrwatch.report.drawing import periods_of
from flrwatch.report.queries import segment_rows
from flrwatch.report.templating import templates
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, printable
from flrwatch.store.overview import SegmentState
from flrwatch.words.phrases import WEEKDAYS, label, segment_name, series_names

ACROSS, UP = (100, 790), (165, 30)
MOST_POINTS, TICKS = 400, np.linspace(0, 1, 5)


def picture(con: duckdb.DuckDBPyConnection, monitor: Monitor, state: SegmentState) -> str | None:
    """Draw observed and expected, their gap, and a typical period. Return a data URL, or None without data."""
    rows = segment_rows(con, [(monitor, state, True)], MOST_POINTS)
    if not rows or not len(rows[0].series):
        return None
    (row,) = rows
    step, (middle, _, _, observed, expected, *_) = row.step, row.series.T
    times = middle[0] - step / 2, middle[-1] + step / 2
    across, breaks = np.interp(middle, times, ACROSS), np.diff(middle, prepend=-np.inf) >= 2 * step
    spans = [periods_of(monitor, incident) for incident in state.incidents]
    edges = [(start - 0.5, (stop or np.inf) - 0.5) for start, stop in spans]
    ticks = [monitor.name_period(round(at)) for at in np.interp(TICKS, (0, 1), np.add(times, (0.5, -0.5)))]
    over_time = {"incidents": np.interp(edges, times, ACROSS), "ticks": ticks}
    name, y = segment_name(monitor, state.segment), label(monitor)
    gap, tolerance = observed - expected, 0 if monitor.distance == "slope" else row.tolerance or 0
    panels = [
        over_time | _panel(monitor, f"{name}: {y}", across, breaks, [observed, expected]),
        over_time | _panel(monitor, "Gap, and your tolerance", across, breaks, [gap], tolerance),
    ]
    own = state.incident and state.incident.typical_curves
    curves = np.array(own or np.frombuffer(base64.b64decode(row.typical_curves or ""), "<f4"), float)
    if len(curves) > 4 and np.isfinite(latest := curves.reshape(4, -1)[2:]).all():
        shares = (np.arange(latest.shape[1]) + 0.5) / latest.shape[1]
        title = f"A typical {monitor.noun} {'of the incident' if own else 'of late'}"
        panel = _panel(monitor, title, np.interp(shares, (0, 1), ACROSS), shares == shares[0], list(latest))
        ticks = [_place(monitor, share) for share in np.interp(TICKS, (0, 1), row.y_span)]
        panels.append(panel | {"incidents": [], "ticks": ticks})
    key = [printable(series)[:30] for series in series_names(monitor)]
    svg = templates.get_template("picture.svg").render(panels=panels, key=key)
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"


def _panel(
    monitor: Monitor, title: str, across: Floats, breaks: Bools, lines: list[Floats], band: float = 0
) -> dict[str, Any]:
    """Scale the lines, of which the first is drawn as observed, to one axis that includes `band` round zero."""
    levels, moves = (min(-band, np.min(lines)) + 0, max(band, np.max(lines))), np.where(breaks, "M", "L")
    points = [zip(moves, across, np.interp(line, levels, UP), strict=True) for line in lines]
    return {
        "title": printable(title)[:50],
        "levels": [(np.interp(at, levels, UP), printable(amount(at, monitor.y.unit))) for at in levels],
        "band": np.interp([-band, band], levels, UP),
        "paths": ["".join(f"{move}{x:.0f} {y:.0f}h0" for move, x, y in line) for line in points],
    }


def _place(monitor: Monitor, share: float) -> str:
    if monitor.noun == "day":
        return f"{round(monitor.starts_at + 24 * share) % 24:02}:00"
    places = {"week": WEEKDAYS[min(int(7 * share), 6)], "hour": f"{60 * share:.0f} min"}
    return places.get(monitor.noun, f"{share:.0%}")
