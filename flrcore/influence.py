"""How much each block of a sample moves its regression, allowing for leverage and for dependence."""

import numpy as np

from flrcore.arrays import Floats
from flrcore.samples import Samples, ratio, squared_norms

_STRONGEST_CORRELATION = 0.95
# The rotated subsets leave out one to three twelfths; weighted, they act like gaps of an eighth.
_GAP = 1 / 8
_LEAST_RETAINED = 0.1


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
    lag-1 autocorrelation of each column's terms, (m, columns). `absorbed` is the row sums of `overlap`.
    """
    z, e = samples.by_block(scores), samples.by_block(residuals)
    neighbours = np.einsum("mblq,mblq->mbl", e[:, :, 1:], e[:, :, :-1])
    lagged = _weighted_sum(neighbours, z[:, :, 1:] * z[:, :, :-1])
    correlation = _correlation(samples, lagged, _weighted_sum(squared_norms(e), z * z))
    retained = np.maximum((1 - absorbed) / (1 - 1 / samples.blocks), _LEAST_RETAINED)
    # That share is exact for independent errors. A fit absorbs more of errors that follow their neighbours.
    retained **= 1 + 2 * correlation
    scale = np.sqrt(_shortfall(samples, correlation) / retained) / samples.curves[:, None]
    return (z * scale[:, None, None]).mT @ e, correlation


def mean_influence(samples: Samples, series: Floats) -> Floats:
    """(m, blocks, columns): each block's share in the error of the means of (m, rows, columns) series."""
    weights = samples.present / samples.curves[:, None]
    centred = samples.by_block((series - weights[:, None] @ series) * samples.present[..., None])
    lagged = np.einsum("mblj,mblj->mj", centred[:, :, 1:], centred[:, :, :-1])
    correlation = _correlation(samples, lagged, np.einsum("mblj,mblj->mj", centred, centred))
    # The shortfall counts twice, as the autocorrelation of squares is much underestimated in a short sample.
    scale = _shortfall(samples, correlation) / samples.curves[:, None]
    shares: Floats = np.einsum("mblj->mbj", centred) * scale[:, None]
    return shares


def _weighted_sum(weights: Floats, terms: Floats) -> Floats:
    count = len(weights)
    return (weights.reshape(count, 1, -1) @ terms.reshape(count, -1, terms.shape[-1]))[:, 0]


def _correlation(samples: Samples, lagged: Floats, squares: Floats) -> Floats:
    """Lag-1 autocorrelation from the pairs within blocks, less its first-order small-sample bias."""
    curves = samples.curves[:, None]
    raw = ratio(lagged, squares) * curves / (curves - samples.blocks)
    return np.clip(raw + (1 + 3 * raw) / curves, 0, _STRONGEST_CORRELATION)


def _shortfall(samples: Samples, correlation: Floats) -> Floats:
    """The factor by which short blocks understate the variance of the mean of an AR(1) series."""

    def seen(length: Floats) -> Floats:
        return 1 - 2 * correlation * (1 - correlation**length) / ((1 - correlation**2) * length)

    curves = samples.curves[:, None]
    return seen(curves) / seen(curves * _GAP)
