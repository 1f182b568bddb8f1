"""A rough and generous look at spans of all lengths at once. Most are calm, and need no closer one.

It fits the same gaps as `Spans` from running sums: on one regressor at a time, with no period shrunk, and with
no allowance for an unusual X or for grown noise.
"""

from itertools import pairwise

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.samples import ratio
from flrcore.monitoring.constants import PER_SCORE
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import FOR_CALENDAR, LENGTHS, most_scores

_SHARPNESS = np.array([0.3, 1, 3, 10, 30, 100])[:, None]
# One regressor at a time misses up to a sixth of a gap on several days of the week.
_SQUARED_RADIUS = 0.8
# A larger number would swamp the digits of all the running sums after it.
_LARGEST = 1e5


def rough_evidence(series: ScaledResiduals, kinds: Ints, ends: Ints) -> Floats:
    """About the log E of each span, or more. The spans have `LENGTHS[kinds]` rows, rising, and end at `ends`."""
    noise, m, total = series.noise, LENGTHS[kinds], np.zeros(len(ends))
    first = (ends - m).min() + 1
    starts, stops = ends + 1 - m - first, ends + 1 - first
    of_fit = 1 / LENGTHS[:, None] + 1 / noise.fitted_on

    def part(values: Floats) -> Floats:
        return values[first:].clip(-_LARGEST, _LARGEST)

    if series.with_level:
        residuals = part(series.residuals)
        sums = _sums(residuals, starts, stops)
        total += _evidence(sums[:, None], m[:, None] ** 2, noise.of_level(LENGTHS[:, None]), kinds, 1)
        if series.calendar.shape[1] and m[-1] >= FOR_CALENDAR:
            long, days = slice(np.searchsorted(m, FOR_CALENDAR), None), part(series.calendar)
            # The sum stands for the day that has no column of its own.
            days = np.column_stack([days, days.sum(axis=1)])
            products, spreads = _centred(days, residuals, starts[long], stops[long])
            divisors = spreads * m[long, None] ** 2
            total[long] += _evidence(products, divisors, noise.variance * of_fit, kinds[long], 1)
    if series.scores.shape[1] and m[-1] >= PER_SCORE:
        long = slice(np.searchsorted(m, PER_SCORE), None)
        products, spreads = _centred(
            part(series.whitened_scores), part(series.innovations), starts[long], stops[long]
        )
        spreads[np.arange(spreads.shape[1]) >= most_scores(m[long, None])] = np.inf
        divisors, radii = spreads * m[long, None] ** 2, spreads.min(axis=1).clip(0, 1)
        total[long] += _evidence(products, divisors, noise.innovation * of_fit, kinds[long], radii)
    return total


def _sums(values: Floats, starts: Ints, stops: Ints) -> Floats:
    running = np.cumulative_sum(values, axis=0, include_initial=True)
    sums = running.take(stops, axis=0)
    sums -= running.take(starts, axis=0)
    return sums


def _centred(regressors: Floats, values: Floats, starts: Ints, stops: Ints) -> tuple[Floats, Floats]:
    """(spans, k, q): the sums of the values times each regressor less its mean. And (spans, k): its variance."""
    centres, squares = (
        _sums(rows, starts, stops) / (stops - starts)[:, None] for rows in (regressors, regressors**2)
    )
    products = _sums(np.einsum("nk,nq->nkq", regressors, values), starts, stops)
    products -= np.einsum("lk,lq->lkq", centres, _sums(values, starts, stops))
    return products, squares - centres**2


def _evidence(
    sums: Floats, divisors: Floats | Ints, variances: Floats, kinds: Ints, radii: Floats | float
) -> Floats:
    """As `evidence` of `sums**2 / divisors` on a coarse grid, given each length's `variances`. Overwrites `sums`."""
    spans, rows, q = sums.shape
    scaled = variances[:, None] * _SHARPNESS
    weights, squares = _SHARPNESS / (1 + scaled), np.square(sums, out=sums).reshape(-1, q)
    edges = (rows * np.searchsorted(kinds, np.arange(len(variances) + 1))).tolist()
    by_row = np.hstack([weights[n] @ squares[a:b].T for n, (a, b) in enumerate(pairwise(edges)) if a < b])
    by_row *= ratio(np.ones(divisors.size), divisors.astype(float).ravel())
    by_row -= np.log1p(scaled).sum(axis=2).T.take(kinds.repeat(rows), axis=1)
    total = np.maximum(by_row, 0).reshape(-1, spans, rows) @ np.ones(rows)
    amounts: Floats = (total - _SHARPNESS * _SQUARED_RADIUS * radii).max(axis=0, initial=0) / 2
    return amounts
