"""How much each block of a sample moves its regression, allowing for leverage and for dependence."""

import numpy as np

from flrcore.arrays import Floats
from flrcore.model.samples import Samples, ratio

_STRONGEST_CORRELATION = 0.95
# The rotated subsets leave out one to three twelfths; weighted, they act like gaps of an eighth.
_GAP = 1 / 8
_LEAST_RETAINED = 0.1
# Dividing by a weaker autocorrelation would mistake noise for drift.
_WEAKEST_DIVISOR = 0.3


def overlap(samples: Samples, scores: Floats) -> Floats:
    """(m, columns, columns): the sum over blocks of the squared entries of their moment matrices.

    Row j sums to the share of the noise along score j that the fit absorbs from the blocks. That is about
    1 / blocks for a score that is spread evenly in time, and 1 for a score that lives in a single block.
    """
    blocked = samples.by_block(scores)
    moments = blocked.mT @ blocked
    squares: Floats = np.einsum("mbij,mbij->mij", moments, moments)
    return squares / samples.curves[:, None, None] ** 2


def coefficient_influence(
    samples: Samples, scores: Floats, residuals: Floats, absorbed: Floats
) -> tuple[Floats, Floats]:
    """Each block's share in the error of the coefficients on `scores`, (m, blocks, columns, q), and the
    plain lag-1 autocorrelation of each column's terms, (m, columns). `absorbed` is the row sums of `overlap`.
    """
    z, e = samples.by_block(np.ascontiguousarray(scores)), samples.by_block(residuals)
    squares, first, second = (_lagged_products(z, e, lag) for lag in range(3))
    lag_one = _lag_one(samples, first, squares)
    correlation = _unbiased(samples, lag_one)
    correlation = np.maximum(correlation, _decay(samples, correlation, ratio(second, squares)))
    retained = np.maximum((1 - absorbed) / (1 - 1 / samples.blocks), _LEAST_RETAINED)
    # That share is exact for independent errors. A fit absorbs more of errors that follow their neighbours.
    retained **= 1 + 2 * correlation
    scale = np.sqrt(_shortfall(samples, correlation) / retained) / samples.curves[:, None]
    return (z * scale[:, None, None]).mT @ e, lag_one


def mean_influence(samples: Samples, series: Floats) -> Floats:
    """(m, blocks, columns): each block's share in the error of the means of (m, rows, columns) series."""
    weights = samples.present / samples.curves[:, None]
    centred = samples.by_block((series - weights[:, None] @ series) * samples.present[..., None])
    lagged = np.einsum("mblj,mblj->mj", centred[:, :, 1:], centred[:, :, :-1])
    correlation = _unbiased(samples, _lag_one(samples, lagged, np.einsum("mblj,mblj->mj", centred, centred)))
    # The shortfall counts twice, as the autocorrelation of squares is much underestimated in a short sample.
    scale = _shortfall(samples, correlation) / samples.curves[:, None]
    shares: Floats = np.einsum("mblj->mbj", centred) * scale[:, None]
    return shares


def _lagged_products(z: Floats, e: Floats, lag: int) -> Floats:
    """(m, columns): the sum of <z_n e_n, z_(n + lag) e_(n + lag)> over the pairs within blocks."""
    count, _, length, columns = z.shape
    late, early = slice(lag, None), slice(length - lag)
    products = np.einsum("mblq,mblq->mbl", e[:, :, late], e[:, :, early]).reshape(count, 1, -1)
    sums: Floats = products @ (z[:, :, late] * z[:, :, early]).reshape(count, -1, columns)
    return sums[:, 0]


def _lag_one(samples: Samples, lagged: Floats, squares: Floats) -> Floats:
    """Lag-1 autocorrelation from the pairs within blocks."""
    curves = samples.curves[:, None]
    return ratio(lagged, squares) * curves / (curves - samples.blocks)


def _unbiased(samples: Samples, raw: Floats) -> Floats:
    """An AR(1) coefficient: the lag-1 autocorrelation less its first-order small-sample bias."""
    return np.clip(raw + (1 + 3 * raw) / samples.curves[:, None], 0, _STRONGEST_CORRELATION)


def _decay(samples: Samples, first: Floats, raw_second: Floats) -> Floats:
    """The autocorrelation at lag 2 over that at lag 1, which shows slow drift that white noise hides."""
    curves = samples.curves[:, None]
    second = raw_second * ratio(curves, curves - 2 * samples.blocks) + (1 + first) ** 2 / curves
    return np.minimum(second / np.maximum(first, _WEAKEST_DIVISOR), _STRONGEST_CORRELATION)


def _shortfall(samples: Samples, correlation: Floats) -> Floats:
    """The factor by which short blocks understate the variance of the mean of an AR(1) series."""

    def seen(length: Floats) -> Floats:
        return 1 - 2 * correlation * (1 - correlation**length) / ((1 - correlation**2) * length)

    curves = samples.curves[:, None]
    return seen(curves) / seen(curves * _GAP)
