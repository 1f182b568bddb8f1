"""How much each block of a sample moves its regression, allowing for leverage and for dependence."""

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Bools, Floats
from flrcore.inference import tuned
from flrcore.inference.design import ROTATED
from flrcore.inference.samples import Samples

# Turns the blocks' shares in an error, on both sides, into an unbiased estimate of its variance.
_VARIANCE_FORM = ROTATED.form / ROTATED.spectrum.sum()
# The part of a sample that a typical subset leaves out.
_LEFT_OUT = float(np.average(1 - ROTATED.fractions, weights=ROTATED.weights))


def variance_of(shares: Floats) -> Floats:
    """The variance of an error, from the blocks' shares in it along the last axis."""
    variance: Floats = np.maximum(np.vecdot(shares @ _VARIANCE_FORM, shares), 0)
    return variance


def variance_by_column(influence: Floats) -> Floats:
    """(m, columns): the expected squared length of each column's error, from (m, blocks, columns, q) shares."""
    mixed = _VARIANCE_FORM @ influence.reshape(*influence.shape[:2], -1)
    variance: Floats = np.vecdot(mixed.reshape(influence.shape), influence).sum(axis=1)
    return variance


def overlap(samples: Samples, scores: Floats) -> Floats:
    """(m, columns, columns): the sum over blocks of the squared entries of their moment matrices.

    Row j sums to the leverage of score j: the share of the noise along it that the fit absorbs from the
    blocks. That is about 1 / blocks for a score that is spread evenly in time, and 1 for one in a single block.
    """
    blocked = samples.by_block(scores)
    moments = blocked.mT @ blocked
    sizes = np.einsum("mbii->mi", moments) * samples.curves[:, None]
    return ratio(np.einsum("mbij,mbij->mij", moments, moments), sizes[..., None])


def coefficient_influence(
    samples: Samples, scores: Floats, errors: Floats, leverage: Floats, dependence: float
) -> tuple[Floats, Floats]:
    """Each block's share in the error of the coefficients on `scores`, (m, blocks, columns, q), and the
    plain lag-1 autocorrelation of each column's terms, (m, columns).

    The leverage counts 1 + `dependence` * autocorrelation times.
    """
    scores = np.ascontiguousarray(scores)
    squares, first, second = (_lagged_products(samples, scores, errors, lag) for lag in range(3))
    lag_one = _autocorrelation(samples, first, squares, 1)
    correlation = _unbiased(samples, lag_one)
    # The decay from lag 1 to lag 2 shows slow drift that white noise hides.
    lag_two = _autocorrelation(samples, second, squares, 2) + (1 + correlation) ** 2 / samples.curves[:, None]
    decay = lag_two / np.maximum(correlation, tuned.CLEAR_CORRELATION)
    correlation = np.clip(decay, correlation, tuned.STRONGEST_CORRELATION)
    retained = np.maximum(1 - leverage, 1 / samples.blocks) / (1 - 1 / samples.blocks)
    retained **= 1 + dependence * correlation
    scale = np.sqrt(_understatement(samples, correlation) / retained) / samples.curves[:, None]
    return samples.by_block(scores * scale[:, None]).mT @ samples.by_block(errors), lag_one


def mean_influence(samples: Samples, series: Floats) -> Floats:
    """(m, columns, blocks): each block's share in the error of the means of (m, columns, rows) series."""
    present = samples.present[:, None]
    centred = (series - (np.vecdot(series, present) / samples.curves[:, None])[..., None]) * present
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1] * _within_blocks(samples, 1))
    correlation = _unbiased(samples, _autocorrelation(samples, lagged, np.vecdot(centred, centred), 1))
    # No root is taken, as the autocorrelation of squares is much underestimated in a short sample.
    scale = _understatement(samples, correlation) / samples.curves[:, None]
    shares: Floats = (
        np.einsum("mjbl->mjb", centred.reshape(*scale.shape, samples.blocks, -1)) * scale[..., None]
    )
    return shares


def _within_blocks(samples: Samples, lag: int) -> Bools:
    """Whether each row, but for the last `lag`, shares its block with the one so many after it."""
    rows = samples.present.shape[1]
    within: Bools = np.arange(rows - lag) % (rows // samples.blocks) < rows // samples.blocks - lag
    return within


def _lagged_products(samples: Samples, z: Floats, e: Floats, lag: int) -> Floats:
    """(m, columns): the sum of <z_n e_n, z_(n + lag) e_(n + lag)> over the pairs within blocks."""
    late, early = slice(lag, None), slice(z.shape[1] - lag)
    products = np.vecdot(e[:, late], e[:, early]) * _within_blocks(samples, lag)
    sums: Floats = products[:, None] @ (z[:, late] * z[:, early])
    return sums[:, 0]


def _autocorrelation(samples: Samples, lagged: Floats, squares: Floats, lag: int) -> Floats:
    curves = samples.curves[:, None]
    return ratio(lagged, squares) * ratio(curves, curves - lag * samples.blocks)


def _unbiased(samples: Samples, raw: Floats) -> Floats:
    """An AR(1) coefficient: the lag-1 autocorrelation less its first-order small-sample bias."""
    return np.clip(raw + (1 + 3 * raw) / samples.curves[:, None], 0, tuned.STRONGEST_CORRELATION)


def _understatement(samples: Samples, correlation: Floats) -> Floats:
    """The factor by which short blocks understate the variance of the mean of an AR(1) series."""

    def seen(length: Floats) -> Floats:
        return 1 - 2 * correlation * (1 - correlation**length) / ((1 - correlation**2) * length)

    curves = samples.curves[:, None]
    return seen(curves) / seen(curves * _LEFT_OUT)
