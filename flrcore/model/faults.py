"""What went wrong inside a reference: single outliers, and intervals that stand apart from the rest."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import quantile
from flrcore.curves.screening import FEWEST_FOR_A_SHAPE, is_intermittent

# In upper quartiles of the residuals' sizes. Between the two, a residual is an outlier only beyond an empty gap,
# because the heavy tail of an ordinary series will be in its windows too.
_ORDINARY, _OUTLIER = 4, 12
_FLAT, _SUSPECT = 1.5, 2.5
_SHORTEST, _EDGES_TRIED = 7, 48
# Of the squared error that an interval explains to the long-run variance. Chance gives the best one up to 18.
_EVIDENCE = 25
# A step must leave this many rows on each side, and no interval that ends again may explain this many times as much.
SHORTEST_REGIME, _PASSING = 21, 1.25
_MOST_INTERVALS = 3
_SPAN_OF_DEPENDENCE = 14


def outlier_periods(y: Floats, errors: Floats, mean: Floats, first_look: bool) -> Bools:
    """Say which curves are outliers, by their residuals. Noise may grow with the expected Y's distance from its `mean`.

    At the `first_look` the fit may be bent by them, so the largest residuals count if they hold most of the error.
    """
    sizes, signal = np.sqrt(squared_norms(errors)), np.sqrt(squared_norms(y - errors - mean))
    # The errors of a Y such as rain lie in the few periods in which anything happens.
    steady = not is_intermittent(y)
    usual = quantile(sizes, 0.75 if steady else 0.95)
    tail = np.sort(sizes[sizes >= usual])
    gaps = np.flatnonzero((tail[1:] > 2 * tail[:-1]) & (tail[1:] > _ORDINARY * usual))
    limit = min([_OUTLIER * usual, *(2 * tail[gaps[:1]])])
    # A stuck sensor may hold a plausible value. A plant at rest is flat too, but then as expected.
    flat = (y == y[:, :1]).all(axis=1) & (y.shape[1] >= FEWEST_FOR_A_SHAPE and steady)
    limits = np.where(flat, _FLAT * usual, np.maximum(limit, signal / 2))
    large = sizes > np.maximum(_SUSPECT * usual, signal / 2)
    dominant = first_look and steady and sizes[large] @ sizes[large] > sizes @ sizes / 2
    return np.asarray((sizes > np.maximum(limits, np.sqrt(ROUNDING) * signal.mean())) | (large & dominant))


@dataclass(frozen=True)
class OddInterval:
    """Some `rows` whose Y lies `gap` (q,) from the model of the others, amid this much `noise`.

    The interval is `sudden` if at least half of the gap comes, and goes, within a few rows, as no season does.
    `long_run` is the variance of the noise in a long sum, for each row in it.
    """

    rows: range
    gap: Floats
    noise: float
    sudden: bool
    long_run: float

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.gap))


def odd_interval(
    features: Floats,
    residuals: Floats,
    lasting: bool = False,
    evidence: float = _EVIDENCE,
    others: int = _MOST_INTERVALS - 1,
) -> OddInterval | None:
    """Return the run of rows whose own intercept lowers the error most, if that is beyond chance.

    `features` are orthogonal with mean square 1, and `residuals` are those of least squares on them. So it
    does not matter how much of the interval the features have absorbed. A `lasting` one begins or ends with the
    rows. Up to so many `others` are sought, because each would pass for noise in the judging of this one.
    """
    n = len(residuals)
    if (found := _best_run(features, residuals, lasting, evidence)) is None:
        return None
    rows, gain = found
    inside = np.zeros(n)
    inside[rows.start : rows.stop] = 1
    unexplained = inside - features @ (inside @ features / n)
    gap = unexplained @ residuals / (unexplained @ unexplained)
    rest = residuals - np.outer(unexplained, gap)
    along = inside + ratio(rest @ gap, np.asarray(gap @ gap))
    # One outlier is no interval: the typical row must share the gap.
    if quantile(along[rows.start : rows.stop], 0.5) < 1 / 2:
        return None
    noise, long_run = float(np.sqrt(squared_norms(rest)[inside == 0].mean())), _long_run_variance(rest)
    wider = np.column_stack([features, unexplained / np.sqrt(np.mean(unexplained**2))])
    if others and gap @ gap > noise**2 and (other := odd_interval(wider, rest, others=others - 1)):
        noise, long_run = min(noise, other.noise), other.long_run
    if gain <= evidence * long_run:
        return None
    jumps = [
        along[max(edge - _SHORTEST, 0) : edge].mean() - along[edge : edge + _SHORTEST].mean()
        for edge in (rows.start, rows.stop)
        if 0 < edge < n
    ]
    return OddInterval(rows, gap, noise, bool(np.abs(jumps).min() > 1 / 2), long_run)


def _best_run(
    features: Floats, residuals: Floats, lasting: bool, evidence: float
) -> tuple[range, float] | None:
    """Return the best run and the squared error that it explains; None if even white noise could do as well."""
    n = len(residuals)
    if n < 4 * _SHORTEST:
        return None
    sums, shares = (
        np.cumulative_sum(rows, axis=0, include_initial=True) for rows in (residuals, features / np.sqrt(n))
    )

    def best(starts: Ints, stops: Ints, longest: float = n / 2) -> tuple[Ints, Ints, float]:
        length = stops - starts[:, None]
        free = length - _squared_gaps(shares[starts], shares[stops])
        possible = (length >= _SHORTEST) & (length <= longest) & (free > np.sqrt(ROUNDING))
        gains = ratio(_squared_gaps(sums[starts], sums[stops]), free * possible)
        row, column = divmod(int(gains.argmax()), len(stops))
        return starts[row : row + 1], stops[column : column + 1], float(gains.max())

    every, coarse = np.arange(n + 1), np.unique(np.arange(_EDGES_TRIED + 1) * n // _EDGES_TRIED)
    starts, stops, gain = best(every[:1], every, n - _SHORTEST) if lasting else best(coarse, coarse)
    if gain <= evidence / 2 * np.vdot(residuals, residuals) / n:
        return None
    if lasting:
        # A change that is better explained as coming and going, as a heating season does, is no step.
        cut, passing = int(stops[0]), best(coarse[1:-1], coarse[1:-1], n)[2]
        rows = min(range(cut), range(cut, n), key=len)
        return (rows, gain) if len(rows) >= SHORTEST_REGIME and passing < _PASSING * gain else None
    starts, stops, gain = best(best(every, best(starts, every)[1])[0], every)
    return range(starts[0], stops[0]), gain


def _squared_gaps(left: Floats, right: Floats) -> Floats:
    return np.asarray(squared_norms(left)[:, None] + squared_norms(right) - 2 * left @ right.T)


def _long_run_variance(series: Floats) -> float:
    """Return the larger of an AR(1) estimate and that from moving sums, which see a drift under white noise."""
    span, sums = min(_SPAN_OF_DEPENDENCE, len(series) // 4), series.cumsum(axis=0)
    variance = squared_norms(series).mean()
    correlation = np.clip(ratio(np.tensordot(series[1:], series[:-1]), variance * len(series)), 0, 0.95)
    moving = squared_norms(sums[span:] - sums[:-span]).mean() / span
    return float(max(variance * (1 + correlation) / (1 - correlation), moving))


def outlier_counts(squares: Floats, curves: Floats) -> Ints:
    """Say how many of each window's (m, rows) squared residuals are outliers. Rows beyond its `curves` are 0."""
    quartile = squares.shape[1] - curves + (curves - 1) * 3 // 4
    usual = np.take_along_axis(
        np.sort(np.pad(squares, [(0, 0), (1, 0)])), 1 + quartile.astype(int)[:, None], axis=1
    )
    return np.asarray(np.count_nonzero(squares > _OUTLIER**2 * usual, axis=1))
