"""A rough and generous look at spans of all lengths at once. Most are calm, and need no closer one.

It fits the same gaps as `Spans` from running sums in single precision: on one regressor at a time, with no period
shrunk, and with no allowance for an unusual X or for grown noise.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.algebra import ratio
from flrcore.arrays import Floats, Ints
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import FOR_CALENDAR, LENGTHS, most_scores

_SHARPNESS = np.array([0.3, 1, 3, 10, 30, 100])[:, None]
# One regressor at a time misses up to a sixth of a gap on several days of the week.
_SQUARED_RADIUS = 0.8
# In standard deviations, or tolerances if those are larger. More would swamp the digits of later running sums.
_LARGEST = 100
_SCORES = most_scores(LENGTHS)
_RUNNING = np.tri(16, dtype=np.float32)


def rough_evidence(series: ScaledResiduals, kinds: Ints, ends: Ints) -> Floats:
    """About the log E of each span, or more. The spans have `LENGTHS[kinds]` rows, rising, and end at `ends`."""
    noise, m, total = series.noise, LENGTHS[kinds], np.zeros(len(ends))
    rows = slice((ends - m).min() + 1, ends.max() + 1)
    looks = _Looks(kinds, ends + 1 - m - rows.start, ends + 1 - rows.start, np.sqrt(1 + noise.variance))
    lengths = LENGTHS[:, None]
    if series.with_level:
        residuals = looks.scaled(series.residuals[rows])
        sums = looks.sums(_running(residuals))
        total += looks.evidence(sums, np.arange(len(m)), m**2, noise.of_level(lengths), 1)
        if series.calendar.shape[1] and m[-1] >= FOR_CALENDAR:
            # The sum stands for the day that has no column of its own.
            days = np.column_stack([series.calendar[rows], series.calendar[rows].sum(axis=1)])
            counts = days.shape[1] * (m >= FOR_CALENDAR)
            total += looks.of_slopes(days, residuals, sums, counts, noise.of_contrast(lengths), False)
    if series.scores.shape[1] and _SCORES[kinds[-1]]:
        innovations, scores = looks.scaled(series.innovations[rows]), series.whitened_scores[rows]
        sums, counts = looks.sums(_running(innovations)), np.minimum(_SCORES[kinds], scores.shape[1])
        total += looks.of_slopes(scores, innovations, sums, counts, noise.of_slope(lengths), True)
    return total


@dataclass(frozen=True)
class _Looks:
    kinds: Ints
    starts: Ints
    stops: Ints
    units: Floats

    def scaled(self, values: Floats) -> NDArray[np.float32]:
        return (values / self.units).clip(-_LARGEST, _LARGEST).astype(np.float32)

    def sums(self, running: NDArray[Any]) -> NDArray[Any]:
        return _differences(running, self.starts, self.stops)

    def of_slopes(
        self,
        regressors: Floats,
        values: NDArray[np.float32],
        sums: NDArray[np.float32],
        counts: Ints,
        variances: Floats,
        stretched: bool,
    ) -> Floats:
        """Of each span's first `counts` regressors, less their means. `sums` are those of the `values`."""
        regressors, (n, k) = regressors.clip(-_LARGEST, _LARGEST), regressors.shape
        look, column = np.nonzero(np.arange(k) < counts[:, None])
        starts, stops, m = (
            k * self.starts[look] + column,
            k * self.stops[look] + column,
            LENGTHS[self.kinds[look]],
        )
        powers = np.cumulative_sum(
            np.stack([regressors, regressors**2], axis=2), axis=0, include_initial=True
        )
        centres, squares = _differences(powers.reshape(-1, 2), starts, stops).T / m
        spreads = squares - centres**2

        products = np.einsum("nk,nq->nkq", regressors.astype(np.float32), values).reshape(n, -1)
        centred = _differences(_running(products).reshape(-1, values.shape[1]), starts, stops)
        level = sums.take(look, axis=0)
        level *= centres.astype(np.float32)[:, None]
        centred -= level
        radii = np.ones(len(counts))
        if stretched:
            np.minimum.at(radii, look, spreads.clip(0))
        return self.evidence(centred, look, spreads * m**2, variances, radii)

    def evidence(
        self,
        sums: NDArray[np.float32],
        look: Ints,
        divisors: Floats | Ints,
        variances: Floats,
        radii: Floats | float,
    ) -> Floats:
        """As `evidence` of the rows `sums**2 / divisors` on a coarse grid, given each length's `variances`."""
        scaled, kinds = 1 + variances[:, None] * _SHARPNESS, self.kinds[look]
        weights, squares = (_SHARPNESS * self.units**2 / scaled).astype(np.float32), np.square(sums)
        edges = enumerate(pairwise(np.searchsorted(kinds, np.arange(len(LENGTHS) + 1)).tolist()))
        by_row = np.hstack([weights[n] @ squares[a:b].T for n, (a, b) in edges if a < b])
        by_row = by_row * ratio(np.ones(len(look)), divisors.astype(float))
        by_row -= np.log(scaled).sum(axis=2).T.take(kinds, axis=1)
        totals = np.array([np.bincount(look, each, len(self.kinds)) for each in by_row.clip(0)])
        amounts: Floats = (totals - _SHARPNESS * _SQUARED_RADIUS * radii).max(axis=0, initial=0) / 2
        return amounts


def _running(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """The sums of the first 0, 1, 2... rows. A product within blocks is several times as quick as `cumsum`."""
    size = len(_RUNNING)
    padded = np.zeros((size * (len(values) // size + 1), values.shape[1]), np.float32)
    padded[1 : 1 + len(values)] = values
    blocks = _RUNNING @ padded.reshape(-1, size, values.shape[1])
    blocks[1:] += blocks[:-1, -1:].cumsum(axis=0)
    return blocks.reshape(padded.shape)


def _differences(running: NDArray[Any], starts: Ints, stops: Ints) -> NDArray[Any]:
    sums = running.take(stops, axis=0)
    sums -= running.take(starts, axis=0)
    return sums
