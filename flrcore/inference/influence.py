"""How much each block of a window moves its regression, allowing for leverage and for dependence."""

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Bools, Floats
from flrcore.inference import tuned
from flrcore.inference.design import ROTATED
from flrcore.inference.windows import Windows
from flrcore.model.folds import BLOCKS

# Turns the blocks' shares in an error, on both sides, into an unbiased estimate of its variance.
_VARIANCE_FORM = ROTATED.form / ROTATED.spectrum.sum()
# The part of a sample that a typical subset leaves out.
_LEFT_OUT = float(np.average(1 - ROTATED.fractions, weights=ROTATED.weights))


def variance_of(shares: Floats) -> Floats:
    """Return the variance of an error, from the blocks' shares in it along the last axis."""
    variance: Floats = np.maximum(np.vecdot(shares @ _VARIANCE_FORM, shares), 0)
    return variance


def mixed(influence: Floats) -> Floats:
    """Mix (..., blocks, columns, q) shares, so that their products with the shares add up to the error's covariance."""
    flat = influence.reshape(*influence.shape[:-2], -1)
    return np.reshape(_VARIANCE_FORM.astype(influence.dtype) @ flat, influence.shape)


def lagged_products(rows: Floats, lag: int) -> Floats:
    """Return the inner product of each of (m, rows, q) with the one so many after it, as (m, rows - lag)."""
    products: Floats = np.vecdot(rows[:, lag:], rows[:, : rows.shape[1] - lag])
    return products


def by_block(series: Floats) -> Floats:
    """View (m, columns, rows) as (m, blocks, columns, rows of a block)."""
    return series.reshape(*series.shape[:2], BLOCKS, -1).swapaxes(1, 2)


def coefficient_influence(
    windows: Windows, scores: Floats, errors: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """Return each block's share in the error of the coefficients on `scores`, (m, blocks, columns, q), and the
    plain lag-1 autocorrelation of each column's terms, (m, columns). `squares` are the errors' squared norms.
    """
    curves = windows.curves[:, None]
    first, second = (_term_products(scores, lagged_products(errors, lag), lag) for lag in (1, 2))
    squares = _term_products(scores, squares, 0)
    lag_one = _autocorrelation(curves, first, squares, 1)
    correlation = _unbiased(curves, lag_one)
    # The decay from lag 1 to lag 2 shows slow drift that white noise hides.
    lag_two = _autocorrelation(curves, second, squares, 2) + (1 + correlation) ** 2 / curves
    decay = lag_two / np.maximum(correlation, tuned.CLEAR_CORRELATION)
    correlation = np.clip(decay, correlation, tuned.STRONGEST_CORRELATION)
    retained = np.maximum(1 - _leverage(curves, scores), 1 / BLOCKS) / (1 - 1 / BLOCKS)
    retained **= 1 + tuned.DEPENDENT_LEVERAGE * correlation
    scale = np.sqrt(_understatement(curves, correlation) / retained) / curves
    scaled = by_block(scores * scale[..., None].astype(scores.dtype))
    return scaled @ by_block(errors.mT).mT, lag_one


def mean_influence(windows: Windows, series: Floats) -> Floats:
    """Return each block's share in the error of the means of (m, columns, rows) series, as (m, columns, blocks)."""
    present, curves = windows.present[:, None], windows.curves[:, None]
    centred = (series - (np.vecdot(series, present) / curves)[..., None]) * present
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1] * within_blocks(present.shape[2], 1))
    correlation = _unbiased(curves, _autocorrelation(curves, lagged, np.vecdot(centred, centred), 1))
    # No root is taken, as the autocorrelation of squares is much underestimated in a short sample.
    scale = _understatement(curves, correlation) / curves
    shares: Floats = np.einsum("mjbl->mjb", centred.reshape(*scale.shape, BLOCKS, -1)) * scale[..., None]
    return shares


def within_blocks(rows: int, lag: int) -> Bools:
    """Say whether each of so many rows, but for the last `lag`, shares its block with the one so many after it."""
    within: Bools = np.arange(rows - lag) % (rows // BLOCKS) < rows // BLOCKS - lag
    return within


def _leverage(curves: Floats, scores: Floats) -> Floats:
    """Return the share of the noise along each score that the fit absorbs from the blocks, as (m, columns).

    That is about 1 / blocks for a score that is spread evenly in time, and 1 for one in a single block.
    """
    moments = by_block(scores) @ by_block(scores).mT
    return ratio(np.einsum("mbij,mbij->mi", moments, moments), np.einsum("mbii->mi", moments) * curves)


def _term_products(z: Floats, products: Floats, lag: int) -> Floats:
    """Return the sum of <z_n e_n, z_(n + lag) e_(n + lag)> over the pairs within blocks, as (m, columns)."""
    rows = z.shape[2]
    sums: Floats = np.matvec(z[..., lag:] * z[..., : rows - lag], products * within_blocks(rows, lag))
    return sums.astype(float)


def _autocorrelation(curves: Floats, lagged: Floats, squares: Floats, lag: int) -> Floats:
    return ratio(lagged, squares) * ratio(curves, curves - lag * BLOCKS)


def _unbiased(curves: Floats, raw: Floats) -> Floats:
    """Return an AR(1) coefficient: the lag-1 autocorrelation less its first-order small-sample bias."""
    return np.clip(raw + (1 + 3 * raw) / curves, 0, tuned.STRONGEST_CORRELATION)


def _understatement(curves: Floats, correlation: Floats) -> Floats:
    """Return the factor by which short blocks understate the variance of the mean of an AR(1) series."""

    def seen(length: Floats) -> Floats:
        return 1 - 2 * correlation * (1 - correlation**length) / ((1 - correlation**2) * length)

    return seen(curves) / seen(curves * _LEFT_OUT)
