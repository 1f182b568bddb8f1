"""Charts as SVG and PNG. A plotting library would take minutes over a thousand segments."""

import base64
import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

import numpy as np
from markupsafe import Markup

from flrcore.arrays import Floats
from flrwatch.report.details import History
from flrwatch.report.templating import templates
from flrwatch.schemas.calendar import EPOCH
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import moment, number

LEFT, RIGHT, TOP, BOTTOM = 56, 14, 26, 24
BLUE, RED, GREY = "#1f5fa8", "#b3261e", "#667085"


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> int:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(max(share, 0), 1) * (self.end - self.start))

    def ticks(self) -> list[tuple[int, str]]:
        """A few round values."""
        if not self.high > self.low:
            return [(self(self.low), number(self.low))]
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 3))
        step = next(unit * m for m in (1, 2, 5, 10) if (self.high - self.low) / (unit * m) <= 5)
        steps = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(self(n * step), f"{n * step:,.6g}") for n in steps]


def _points(x: Axis, y: Axis, pairs: Sequence[tuple[float, float]]) -> str:
    return " ".join(f"{x(a)},{y(b)}" for a, b in pairs)


def _render(title: str, x: Axis, y: Axis, **parts: object) -> Markup:
    empty: dict[str, object] = {"bands": [], "spans": [], "marks": []}
    size = {"width": x.end + RIGHT, "height": y.start + BOTTOM}
    return Markup(templates.get_template("chart.svg").render(empty | size | parts, title=title, x=x, y=y))


def _seconds(stamp: datetime) -> float:
    return (stamp - EPOCH).total_seconds()


def distance_chart(monitor: Monitor, history: History) -> Markup:
    """The estimate with its bounds against the tolerance, with incidents and the dates of changes."""
    dates = [row["change_date"] for row in (*history.incidents, *history.changes) if row["change_date"]]
    ends = [row["window_end"] for row in history.windows]
    first, last = min([*dates, *ends], default=EPOCH), max(ends, default=EPOCH)
    known = [row for row in history.windows if row["estimate"] is not None]
    # One vast upper bound must not flatten everything else.
    reach = max((max(row["estimate"], row["tolerance"]) for row in known), default=1)
    top = max([reach, *(min(row["upper"], 2 * reach) for row in known)])
    x, y = Axis(_seconds(first), _seconds(last), LEFT, 900), Axis(0, top * 1.05, 230, TOP)
    bands, lines = [], []
    for evaluated, group in groupby(history.windows, lambda row: row["estimate"] is not None):
        if evaluated:
            rows = list(group)
            # A lone window is drawn a few pixels wide.
            at = [x(_seconds(row["window_end"])) for row in rows]
            rows, at = (rows, at) if len(rows) > 1 else (rows * 2, [at[0] - 4, at[0] + 4])
            lower, upper, estimate, tolerance = (
                [f"{place},{y(row[name])}" for place, row in zip(at, rows, strict=True)]
                for name in ("lower", "upper", "estimate", "tolerance")
            )
            bands.append(" ".join([*lower, *reversed(upper)]))
            lines += [(" ".join(estimate), BLUE, False), (" ".join(tolerance), RED, True)]
    stamps = [first + (last - first) * n / 4 for n in range(5) if ends]
    ticks = {moment(monitor, stamp): x(_seconds(stamp)) for stamp in stamps}
    return _render(
        f"{monitor.distance} distance from the reference, by the end of the window",
        x,
        y,
        x_ticks=[(place, label) for label, place in ticks.items()],
        lines=lines,
        bands=bands,
        spans=[
            (x(_seconds(row["opened"])), x(_seconds(row["resolved"] or last))) for row in history.incidents
        ],
        marks=sorted({x(_seconds(at)) for at in dates}),
        legend=[("estimate and bounds", BLUE), ("tolerance", RED), ("incident", "#d9822b"), ("change", GREY)],
    )


def positions(monitor: Monitor) -> list[str]:
    """Labels for five evenly spaced places along a curve."""
    if not monitor.timed:
        return ["start", "", "middle", "", "end"]
    if monitor.period == "day":
        return [f"{(monitor.starts_at + 6 * n - 1) % 24 + 1 if n else monitor.starts_at}h" for n in range(5)]
    return ["Mon", "", "Thu", "", "Sun"] if monitor.period == "week" else [f"{15 * n} min" for n in range(5)]


def curves_chart(monitor: Monitor, title: str, curves: dict[str, Sequence[float]]) -> Markup:
    """Up to two curves over one period. One value, as of a scalar, is a level line."""
    values = [value for curve in curves.values() for value in curve]
    x, y = Axis(0, 1, LEFT, 430), Axis(min(values), max(values), 190, TOP)
    named = list(zip(curves, (BLUE, GREY), strict=False))
    lines = []
    for name, colour in named:
        curve = curves[name]
        spaced = [((n + 0.5) / len(curve), value) for n, value in enumerate(curve)]
        lines.append(
            (_points(x, y, spaced if len(curve) > 1 else [(0, curve[0]), (1, curve[0])]), colour, False)
        )
    ticks = [(x(n / 4), label) for n, label in enumerate(positions(monitor))]
    return _render(title, x, y, x_ticks=ticks, lines=lines, legend=named if len(named) > 1 else [])


def heat_map(kernel: Floats, limit: float) -> str:
    """A pixel per value, the first row at the bottom: blue below 0 and red above, fully so at `limit`."""
    from PIL import Image

    levels = np.linspace(-1, 1, 31)[:, None]
    palette = 255 + np.abs(levels) * (np.where(levels > 0, [179, 38, 30], [31, 95, 168]) - 255)
    image = Image.fromarray(np.round(15 + 15 * kernel[::-1] / (limit or 1)).astype(np.uint8))
    image.putpalette(palette.astype(np.uint8).tobytes())
    content = io.BytesIO()
    image.save(content, "png")
    return data_url(content.getvalue(), "image/png")


def data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
