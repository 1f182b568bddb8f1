"""One segment's observed and expected as a still picture, for the Prefect UI, which runs no script."""

import base64

import duckdb
import numpy as np

from flrcore.arrays import Floats
from flrwatch.report import drawing
from flrwatch.report.templating import templates
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, printable
from flrwatch.store.overview import SegmentState
from flrwatch.words.phrases import response

ACROSS, UP = (100, 790), (235, 30)


def picture(con: duckdb.DuckDBPyConnection, monitor: Monitor, state: SegmentState) -> str | None:
    """A data URL, or None if no period has been judged."""
    drawing.register(con, [(monitor, state, False)])
    if (series := drawing.matrices(con, drawing.SERIES).get(0)) is None:
        return None
    step, middle, _, observed, expected = series.T[:5]
    times, values = (middle[0] - step[0] / 2, middle[-1] + step[0] / 2), np.r_[0, observed, expected]
    levels, period = (values.min(), values.max()), monitor.calendar.holding
    moves = np.where(np.diff(middle, prepend=-np.inf) < 2 * step, "L", "M")

    def path(line: Floats) -> str:
        points = np.column_stack([np.interp(middle, times, ACROSS), np.interp(line, levels, UP)])
        return "".join(f"{move}{x:.0f} {y:.0f}h0" for move, (x, y) in zip(moves, points, strict=True))

    spans = [
        (period(i.onset), period(end) if (end := i.recovered or i.resolved) else np.inf)
        for i in state.incidents
    ]
    svg = templates.get_template("picture.svg").render(
        title=printable(response(monitor))[:60],
        incidents=np.interp(spans, times, ACROSS).round(),
        levels=[
            (np.interp(level, levels, UP), printable(amount(level, monitor.y.unit))) for level in {0, *levels}
        ],
        dates=[monitor.name_period(round(time)) for time in middle[[0, -1]]],
        observed=path(observed),
        expected=path(expected),
    )
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
