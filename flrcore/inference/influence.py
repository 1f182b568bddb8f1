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
    mixed = _VARIANCE_FORM.astype(influence.dtype) @ influence.reshape(*influence.shape[:2], -1)
    variance: Floats = np.vecdot(mixed.reshape(influence.shape), influence).sum(axis=1, dtype=float)
    return variance


def covariance_by_column(influence: Floats) -> Floats:
    """(m, columns, columns): the expected inner products of the columns' errors, from their shares."""
    mixed = _VARIANCE_FORM.astype(influence.dtype) @ influence.reshape(*influence.shape[:2], -1)
    covariance: Floats = (mixed.reshape(influence.shape) @ influence.mT).sum(axis=1)
    return covariance


def lagged_products(rows: Floats, lags: int) -> list[Floats]:
    """For each lag from 0, the (m, rows - lag) inner products of each row with the one so many after it."""
    return [np.vecdot(rows[:, lag:], rows[:, : rows.shape[1] - lag]) for lag in range(lags)]


def coefficient_influence(
    samples: Samples, scores: Floats, errors: Floats, products: list[Floats]
) -> tuple[Floats, Floats]:
    """Each block's share in the error of the coefficients on `scores`, (m, blocks, columns, q), and the
    plain lag-1 autocorrelation of each column's terms, (m, columns).

    `products` are the `lagged_products` of the `errors` at three lags.
    """
    squares, first, second = (_score_products(samples, scores, products[lag], lag) for lag in range(3))
    lag_one = _autocorrelation(samples, first, squares, 1)
    correlation = _unbiased(samples, lag_one)
    # The decay from lag 1 to lag 2 shows slow drift that white noise hides.
    lag_two = _autocorrelation(samples, second, squares, 2) + (1 + correlation) ** 2 / samples.curves[:, None]
    decay = lag_two / np.maximum(correlation, tuned.CLEAR_CORRELATION)
    correlation = np.clip(decay, correlation, tuned.STRONGEST_CORRELATION)
    retained = np.maximum(1 - _leverage(samples, scores), 1 / samples.blocks) / (1 - 1 / samples.blocks)
    retained **= 1 + tuned.DEPENDENT_LEVERAGE * correlation
    scale = np.sqrt(_understatement(samples, correlation) / retained) / samples.curves[:, None]
    return samples.by_block(scores * scale[:, None].astype(scores.dtype)).mT @ samples.by_block(
        errors
    ), lag_one


def _leverage(samples: Samples, scores: Floats) -> Floats:
    """(m, columns): the share of the noise along each score that the fit absorbs from the blocks.

    That is about 1 / blocks for a score that is spread evenly in time, and 1 for one in a single block.
    """
    blocked = samples.by_block(scores)
    moments = blocked.mT @ blocked
    return ratio(
        np.einsum("mbij,mbij->mi", moments, moments), np.einsum("mbii->mi", moments) * samples.curves[:, None]
    )


def mean_influence(samples: Samples, series: Floats) -> Floats:
    """(m, columns, blocks): each block's share in the error of the means of (m, columns, rows) series."""
    present = samples.present[:, None]
    centred = (series - (np.vecdot(series, present) / samples.curves[:, None])[..., None]) * present
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1] * within_blocks(samples, 1))
    correlation = _unbiased(samples, _autocorrelation(samples, lagged, np.vecdot(centred, centred), 1))
    # No root is taken, as the autocorrelation of squares is much underestimated in a short sample.
    scale = _understatement(samples, correlation) / samples.curves[:, None]
    shares: Floats = (
        np.einsum("mjbl->mjb", centred.reshape(*scale.shape, samples.blocks, -1)) * scale[..., None]
    )
    return shares


def within_blocks(samples: Samples, lag: int) -> Bools:
    """Whether each row, but for the last `lag`, shares its block with the one so many after it."""
    rows = samples.present.shape[1]
    within: Bools = np.arange(rows - lag) % (rows // samples.blocks) < rows // samples.blocks - lag
    return within


def _score_products(samples: Samples, z: Floats, products: Floats, lag: int) -> Floats:
    """(m, columns): the sum of <z_n e_n, z_(n + lag) e_(n + lag)> over the pairs within blocks."""
    sums: Floats = (products * within_blocks(samples, lag))[:, None] @ (z[:, lag:] * z[:, : z.shape[1] - lag])
    return sums[:, 0].astype(float)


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
