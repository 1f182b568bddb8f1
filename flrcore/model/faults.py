"""What went wrong inside a reference: single wild periods, and stretches that stand apart from the rest."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import quantile
from flrcore.model.samples import ROUNDING, ratio, squared_norms

# In upper quartiles of the residuals' sizes. Between the two, a residual is wild only beyond an empty gap,
# because the heavy tail of an ordinary series will be in its windows too.
_ORDINARY, _WILD = 4, 12
_SHORTEST, _EDGES_TRIED = 7, 48
# Of the squared error that a stretch explains to the long-run variance. Chance gives the best one up to 18.
_EVIDENCE = 25
_SPAN_OF_DEPENDENCE = 14


def wild_periods(errors: Floats, response: Floats) -> Bools:
    """Which residuals are wild. Noise may grow with the `response`, the expected Y less its mean."""
    sizes = np.sqrt(squared_norms(errors))
    usual = quantile(sizes, 0.75)
    tail = np.sort(sizes[sizes >= usual])
    gaps = np.flatnonzero((tail[1:] > 2 * tail[:-1]) & (tail[1:] > _ORDINARY * usual))
    limit = min([_WILD * usual, *(2 * tail[gaps[:1]])])
    signal = np.sqrt(squared_norms(response))
    return np.asarray(sizes > np.maximum(limit, np.maximum(signal / 2, np.sqrt(ROUNDING) * signal.mean())))


@dataclass(frozen=True)
class Stretch:
    """Rows `start` to `stop`, whose Y lies `gap` (q,) from the model of the others, amid this much `noise`.

    It is `sudden` if at least half of the gap comes, and goes, within a few rows, as no season does.
    """

    start: int
    stop: int
    gap: Floats
    noise: float
    sudden: bool

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.gap))


def odd_stretch(features: Floats, residuals: Floats) -> Stretch | None:
    """The run of rows whose own intercept lowers the error most, if that is beyond chance.

    `features` are orthogonal with mean square 1, and `residuals` are those of least squares on them. So it
    does not matter how much of the stretch the features have absorbed.
    """
    n = len(residuals)
    if n < 4 * _SHORTEST:
        return None
    sums, shares = (
        np.pad(rows, ((1, 0), (0, 0))).cumsum(axis=0) for rows in (residuals, features / np.sqrt(n))
    )

    def best(starts: Ints, stops: Ints) -> tuple[Ints, Ints, float]:
        length = stops - starts[:, None]
        gains = ratio(
            _squared_gaps(sums[starts], sums[stops]),
            length - _squared_gaps(shares[starts], shares[stops]) + 1e-6,
        )
        gains[(length < _SHORTEST) | (length > n / 2)] = -1
        row, column = divmod(int(gains.argmax()), len(stops))
        return starts[row : row + 1], stops[column : column + 1], float(gains.max())

    every = np.arange(n + 1)
    coarse = np.unique(np.arange(_EDGES_TRIED + 1) * n // _EDGES_TRIED)
    starts, stops, gain = best(coarse, coarse)
    if gain <= _EVIDENCE / 2 * np.vdot(residuals, residuals) / n:
        return None
    starts, stops, gain = best(every, best(starts, every)[1])
    starts, stops, gain = best(starts, every)
    start, stop = int(starts[0]), int(stops[0])

    inside = ((every[:-1] >= start) & (every[:-1] < stop)).astype(float)
    unexplained = inside - features @ (inside @ features / n)
    gap = ratio(unexplained @ residuals, np.asarray(unexplained @ unexplained))
    rest = residuals - np.outer(unexplained, gap)
    along = inside + ratio(rest @ gap, np.asarray(gap @ gap))
    # One wild period is no stretch: the typical row must share the gap.
    if gain <= _EVIDENCE * _long_run_variance(rest) or np.median(along[start:stop]) < 1 / 2:
        return None
    steps = [
        along[max(edge - _SHORTEST, 0) : edge].mean() - along[edge : edge + _SHORTEST].mean()
        for edge in (start, stop)
        if 0 < edge < n
    ]
    noise = float(np.sqrt(squared_norms(rest[inside == 0]).mean()))
    return Stretch(start, stop, gap, noise, bool(np.abs(steps).min() > 1 / 2))


def _squared_gaps(left: Floats, right: Floats) -> Floats:
    return np.asarray(squared_norms(left)[:, None] + squared_norms(right) - 2 * left @ right.T)


def _long_run_variance(series: Floats) -> float:
    """The larger of an AR(1) estimate and that from moving sums, which see a drift under white noise."""
    span, sums = min(_SPAN_OF_DEPENDENCE, len(series) // 4), series.cumsum(axis=0)
    variance = squared_norms(series).mean()
    correlation = np.clip(ratio(np.tensordot(series[1:], series[:-1]), variance * len(series)), 0, 0.95)
    moving = squared_norms(sums[span:] - sums[:-span]).mean() / span
    return float(max(variance * (1 + correlation) / (1 - correlation), moving))


def wild_counts(errors: Floats, windows: Ints) -> Ints:
    """For each range of rows, how many of its residuals are wild beside the others."""
    rows = windows[:, :1] + np.arange(max(np.diff(windows).max(), 1))
    sizes = np.append(np.sqrt(squared_norms(errors)), np.nan)[np.where(rows < windows[:, 1:], rows, -1)]
    usual = np.take_along_axis(np.sort(sizes, axis=1), (np.diff(windows) - 1) * 3 // 4, axis=1)
    return np.asarray(np.count_nonzero(sizes > _WILD * usual, axis=1))
