"""Where a variable's slots lie in a period. That is learnt on the reference, and then fixed."""

from cmath import phase
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.counters import Register
from flrcore.curves.intervals import BEFORE, HOUR, Meaning, Trace, alike, stamps_of

MOST_POINTS_UNASKED = 1440
CURVES_FOR_SPACING = 24
IN_STEP = 0.9


class Grid(NamedTuple):
    left: float = 0
    """Where the first slot starts."""
    step: float = 0
    points: int = 0
    """0 if the reference has no readings."""
    readings: float = 0
    """The usual intervals in a complete curve, before any are averaged into a slot."""
    interval: float = 0
    """The usual time between this variable's own readings."""
    cover: float = 0
    """The share of the slots that these usually cover; 0 if they come at no rate, as events do."""
    lead: float = 0
    """The share of its interval that lies before a stamp."""
    spot: bool = False
    """Whether a slot stands for the instant at its middle, as it does beside a slower variable's samples."""
    register: Register | None = None
    """How it behaves, if it is a counter."""
    mean_curve: Floats | None = None
    """That of the reference, by which a reading of several slots is spread. It is learnt when it is first needed."""
    silence_limit: float = 0
    """With `absent`: a longer silence of the variable may be a dead sensor."""
    logger_silence_limit: float = 0
    """A longer silence of all that its logger writes is a stop."""
    doubt: int = 0
    """The flaw of readings that do not seem to mean what they are taken to mean."""
    steady: tuple[int, float, float] | None = None
    """After a change of rate: a period, and two limits of the interval within which later ones leave `doubt` alone."""

    @property
    def span(self) -> tuple[float, float]:
        return float(self.left), float(self.left + self.step * self.points)

    def middles(self, periods: Ints, length: int) -> Floats:
        """Return the time at the middle of each slot, as (periods, points)."""
        return np.asarray(periods[:, None] * length + self.left + self.step * (np.arange(self.points) + 0.5))


def quantile(values: NDArray[Any], share: float) -> float:
    """Return the value nearest to a quantile. On small arrays this is ten times quicker than numpy's."""
    return float(np.sort(values)[round(share * (len(values) - 1))])


def learn_grid(trace: Trace, meaning: Meaning, length: int | None, cap: int | None) -> Grid:
    """Learn a grid of at most `cap` points. `length` is the seconds in a period, or None for numbered curves."""
    if not len(trace):
        return Grid()
    lead = 0.5 if not length else 0 if meaning.kind == "counter" else BEFORE[stamps_of(trace, meaning)]
    if length and meaning.absent != "gap":
        grid = _whole_period(trace, meaning, length, lead)
    else:
        grid = _usual_span(trace, meaning, length, lead)
    points = min(grid.points, cap or MOST_POINTS_UNASKED)
    return grid._replace(step=grid.step * grid.points / points, points=points, lead=lead)


def _usual_span(trace: Trace, meaning: Meaning, length: int | None, lead: float) -> Grid:
    curves = _typical_curves(trace)
    if not len(curves):
        return Grid(0, length, 1, 1, length, 1) if length else Grid(-1e30, 2e30, 1, 1, 1, 1)
    seen = ~np.isnan(curves)
    gaps, count = np.diff(curves)[seen[:, 1:]], np.count_nonzero(seen) / len(curves)
    first, last = quantile(curves[:, 0], 0.15), quantile(np.fmax.reduce(curves, axis=1), 0.85)
    # Where half the readings are skipped, the median gap may be of two intervals, yet one is the commonest.
    share = max((0.5, 0.25), key=lambda share: np.count_nonzero(alike(gaps, quantile(gaps, share))))
    # Bursts of readings have a tiny typical gap, which would leave nearly every slot empty.
    step = max(_typical(gaps, share), (last - first) / (4 * count))
    if length:
        most = max(round(length / step), 1)
        step = length / most
        readings = min(round((last - first) / step) + 1, most)
        left = _on_the_clock(first - lead * step, step)
        if meaning.kind == "counter":
            whole = readings == most
            left, readings = (
                (left - step * round(left / step), most) if whole else (left, max(readings - 1, 1))
            )
    else:
        readings = round((last - first) / step) + 1
        step = (last - first) / (readings - 1) if readings > 1 else step
        left = first - step / 2
    return Grid(left, step, readings, readings, step, min(count / readings, 1))


def _typical_curves(trace: Trace) -> Floats:
    """Return the positions in a few curves at the usual rate, padded with NaN, or none if most have one reading."""
    trace = trace[~repeats] if (repeats := trace.repeats()).any() else trace
    edges = np.flatnonzero(np.concatenate([[True], trace.period[1:] != trace.period[:-1], [True]]))
    chosen = np.unique(np.arange(CURVES_FOR_SPACING) * (len(edges) - 1) // CURVES_FOR_SPACING)
    starts, sizes = edges[chosen, None], np.diff(edges)[chosen, None]
    if 2 * np.count_nonzero(sizes > 1) < len(sizes):
        return np.empty((0, 0))
    places = np.arange(sizes.max())
    curves = np.where(places < sizes, trace.position.take(starts + places, mode="clip"), np.nan)
    # A curve's rate is the median of its gaps.
    rates = np.take_along_axis(np.sort(np.diff(curves)), np.rint(sizes / 2 - 1).astype(int), axis=1)[:, 0]
    return curves[alike(rates, quantile(rates[~np.isnan(rates)], 0.5))]


def _whole_period(trace: Trace, meaning: Meaning, length: int, lead: float) -> Grid:
    """Learn the grid where rows are left out on purpose: its step is the shortest usual gap between them."""
    gaps = trace.gaps(length)
    gaps, coarse = gaps[gaps > 0], min(length / 24, HOUR)
    step = _typical(gaps, 0.02) if len(gaps) else length
    multiples = gaps[gaps < 10 * step] / step
    events = len(gaps) > 0 and np.mean(np.abs(multiples - np.rint(multiples)) < 0.1) < 0.6
    if events:
        step = coarse / 4 if np.median(gaps) < coarse / 4 else coarse
    if meaning.absent == "previous":
        # Changes may be rare, and yet all fall on the ticks at which the logger looks.
        # Slots as fine as those would turn a counter's pulses into noise.
        ticks = () if meaning.kind == "counter" else (coarse / parts for parts in (1, 2, 4, 6, 12))
        step = min(
            step,
            next((tick for tick in ticks if abs(_circular_mean(trace.position / tick)) > IN_STEP), coarse),
        )
    points = max(round(length / step), 1)
    step, left = length / points, 0.0
    if points > 1 and meaning.absent == "zero":
        turn = _circular_mean(trace.position / step - lead)
        left = _on_the_clock(phase(turn) / (2 * np.pi) * step, step) if abs(turn) > IN_STEP else 0
    return Grid(left, step, points, points, step, float(not events))


def _circular_mean(turns: Floats) -> complex:
    """Return the circular mean of the fractional parts: its angle is their phase, its modulus their agreement."""
    return complex(np.exp(2j * np.pi * turns[:: len(turns) // 2000 + 1]).mean())


def _typical(gaps: Floats, share: float) -> float:
    """Return the mean of the gaps near a quantile, in which jitter cancels and skipped readings do not count."""
    near = quantile(gaps, share)
    return float(gaps[np.abs(gaps - near) < near / 2].mean())


def _on_the_clock(left: float, step: float) -> float:
    nearest = round(left / step) * step
    return nearest if abs(left - nearest) < step / 20 else left


def shared(grids: list[Grid]) -> list[Grid]:
    """Return the grids with the slots of the slowest variable, cut to the span that all variables reach."""
    if not all(grid.points for grid in grids):
        return grids
    slowest = max(reversed(grids), key=lambda grid: grid.step)
    starts = slowest.left + slowest.step * np.arange(slowest.points)
    for grid in grids:
        middles = starts + slowest.step / 2
        reach = grid.step / 2 + slowest.step / 4
        starts = starts[
            (middles > grid.left - reach) & (middles < grid.left + grid.step * grid.points + reach)
        ]
    if not len(starts):
        return [Grid()] * len(grids)
    readings = len(starts) * slowest.step / max(grid.interval for grid in grids)
    slots = {"left": starts[0], "step": slowest.step, "points": len(starts), "readings": readings}
    sampled = slowest.lead == BEFORE["instant"] and slowest.step == slowest.interval
    # A variable that is sampled at the same times needs no interpolation.
    apart = [(g.left, g.interval, g.cover) != (slowest.left, slowest.interval, slowest.cover) for g in grids]
    return [grid._replace(**slots, spot=sampled and own) for grid, own in zip(grids, apart, strict=True)]
