"""Draw the pictures of method.md from a simulated building: `python -m docs.figures`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

import flrwatch
from flrcore.simulation import autoregress

GREY, BLUE, RED, GREEN, INK = "#9aa0a6", "#1a5fb4", "#c01c28", "#26804a", "#222"
COLOURS = {"equivalent": GREEN, "inconclusive": GREY, "deviation": RED}
TOLERANCE, CHANGE_DAY, DAYS = 3, 530, 700
MONITOR = {
    "time": "ts", "x": "temperature", "y": "load", "window": 90, "every": 7, "tolerance": TOLERANCE,
    "reference": {"from": "2018-01-01", "to": "2018-12-31"},
}  # fmt: skip


@dataclass
class Chart:
    """An SVG of 720 by 240, drawn in the data's units."""

    xs: tuple[float, float]
    ys: tuple[float, float]
    parts: list[str] = field(default_factory=list)

    def place(self, x: ArrayLike, y: ArrayLike) -> Iterable[tuple[float, float]]:
        across, down = np.interp(x, self.xs, (50, 705)), np.interp(y, self.ys, (212, 30))
        return zip(*np.broadcast_arrays(np.atleast_1d(across), down), strict=True)

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, width: float = 1.5) -> None:
        points = " ".join(f"{a:.0f},{b:.0f}" for a, b in self.place(x, y))
        self.parts.append(
            f'<polyline points="{points}" stroke="{colour}" stroke-width="{width}" fill="none"/>'
        )

    def text(
        self, x: float, y: float, words: object, colour: str = INK, shift: tuple[int, int] = (0, 0)
    ) -> None:
        ((a, b),) = self.place(x, y)
        self.parts.append(
            f'<text x="{a + shift[0]:.0f}" y="{b + shift[1]:.0f}" fill="{colour}">{words}</text>'
        )

    def save(self, name: str, title: str, xs: Mapping[int, str], ys: Iterable[int]) -> None:
        for x, label in xs.items():
            self.text(x, self.ys[0], label, shift=(0, 18))
        for y in ys:
            self.text(self.xs[0], y, y, shift=(-35, 4))
        Path(__file__).with_name(name).write_text(
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 240" font-family="sans-serif" font-size="13">\n'
            f'<rect width="720" height="240" fill="white"/><text x="15" y="16" font-weight="bold">{title}</text>\n'
            + "\n".join(self.parts)
            + "\n</svg>\n",
            "utf-8",
        )


def building() -> pd.DataFrame:
    """It heats and cools, and from CHANGE_DAY on it draws 20 kW more from 18:00 to 21:00."""
    stamps, random = pd.date_range("2018-01-01", periods=24 * DAYS, freq="h"), np.random.default_rng(0)
    hour, day = stamps.hour.to_numpy(), np.arange(24 * DAYS) / 24
    weather, noise = autoregress(random.standard_normal((len(day), 2)), np.array([0.98, 0.7])).T
    temperature = (
        14 - 9 * np.cos(2 * np.pi * day / 365) - 4 * np.cos(2 * np.pi * (hour - 3) / 24) + 3 * weather
    )
    load = 80 + np.exp(-(((hour - 13) / 5) ** 4)) * np.where(stamps.day_of_week < 5, 30, 10) + 5 * noise
    load += 2 * np.maximum(14 - temperature, 0) + 3 * np.maximum(temperature - 20, 0)
    load += 20 * ((day >= CHANGE_DAY) & (hour >= 18) & (hour < 21))
    return pd.DataFrame({"ts": stamps, "temperature": temperature, "load": load})


def main() -> None:
    readings = building()
    points, decisions = flrwatch.predict(readings, MONITOR), flrwatch.evaluate(readings, MONITOR)

    week, chart = points.tail(168), Chart((0, 167), (65, 165))
    chart.line(range(168), week.expected, BLUE)
    chart.line(range(168), week.observed, INK, 1)
    chart.text(130, 160, "expected", BLUE)
    chart.text(150, 160, "observed")
    days = {24 * n: name[:3] for n, name in enumerate(week.time.dt.day_name()[::24])}
    chart.save("expected.svg", "Load in the last week, kW", days, (80, 120, 160))

    gaps, chart = (
        (points.observed - points.expected).to_numpy().reshape(-1, 24)[-90:],
        Chart((0, 23), (-20, 40)),
    )
    for gap in gaps:
        chart.line(range(24), gap, GREY, 0.3)
    chart.line(range(24), gaps.mean(axis=0), RED, 3)
    chart.text(1, 30, "grey: each day; red: their mean, the lasting gap")
    hours = {hour: f"{hour}:00" for hour in range(0, 24, 3)}
    chart.save("gap.svg", "Observed less expected over the last 90 days, kW", hours, (-20, 0, 20, 40))

    chart = Chart((-1, len(decisions)), (0, 9))
    chart.line(chart.xs, TOLERANCE, INK, 1)
    chart.text(-1, TOLERANCE, "tolerance", shift=(0, -6))
    for n, row in enumerate(decisions.itertuples()):
        chart.line(n, [row.lower, row.upper], COLOURS[row.decision], 3)
        chart.line([n - 0.3, n + 0.3], row.estimate, INK, 2)
    for n, (decision, colour) in enumerate(COLOURS.items()):
        chart.text(-1, 8.3, decision, colour, (0, 17 * n))
    ends = {n: f"{end:%d %b}" for n, end in decisions.window_end[:-2:5].items()}
    chart.save("decisions.svg", "Distance of each window, with its bounds, kW", ends, (0, 3, 6, 9))


if __name__ == "__main__":
    main()
