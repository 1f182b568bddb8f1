"""The default method: the rotated subsets' distances, expanded round the whole window's fit.

The gap between a window and its model is a matrix of coefficients: a row for the level, for each calendar
regressor and for each whitened score. A squared distance is a weighted sum of its squared rows. Each block
moves that matrix by its influence, so a subset's departure from the whole is linear plus quadratic in the
blocks it holds. The linear part gives the normaliser and the quadratic part the bias, and no subset needs a
fit of its own.
"""

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference import tuned
from flrcore.inference.corrections import Moments
from flrcore.inference.drift import LongRun, hidden_multiples
from flrcore.inference.evidence import FIELDS, UNMEASURED, Evidence
from flrcore.inference.further import with_further_components
from flrcore.inference.influence import (
    coefficient_influence,
    lagged_products,
    mean_influence,
    variance_by_column,
)
from flrcore.inference.pairs import Pairs, pair_up
from flrcore.inference.reference import Comparison
from flrcore.inference.samples import Reasons, Samples

_HOLDS_LEVEL = np.array([0.0, 0, 1])
# Which distances hold the square of the predicted gap, and its product with the level.
_FROM_X = np.array([[0.0, 0], [1, 0], [1, 1]])


def evidence(given: Comparison, components: Ints, reasons: Reasons, further: bool, single: bool) -> Evidence:
    """Measure the windows as `measure` describes, and fill in `reasons` for those that cannot be measured."""
    values = np.full((len(given.windows), 3, FIELDS), np.nan)
    for pairs in pair_up(given, components, reasons, single=single):
        values[pairs.index] = _expand(pairs, further).pack()
    return Evidence.unpack(values)


def _expand(pairs: Pairs, further: bool) -> Evidence:
    windows, modelled, floor = pairs.windows, pairs.modelled, pairs.floor
    scores = windows.scores(windows.leading(pairs.components))
    gap = windows.regress(scores, windows.y)
    errors = scores @ gap
    np.subtract(windows.y, errors, out=errors)
    products = lagged_products(errors, 3)
    influence, lag_one = coefficient_influence(windows, scores, errors, products)
    score_sums = windows.by_block(scores[..., windows.known :]).sum(axis=2)
    multiples = hidden_multiples(windows.curves, score_sums, influence[:, :, 0], lag_one[:, 0])
    missed, features = np.zeros_like(windows.curves), None
    if modelled.influence is not None and modelled.features is not None:
        features = windows.take(modelled.features).astype(errors.dtype, copy=False)
        if (curves := pairs.reference_curves) is not None:
            long_run = LongRun(curves, modelled.influence[pairs.model, :, 0])
            multiples = long_run.limited(multiples, windows.curves, influence[:, :, 0])
            missed = long_run.missed_variance(windows.curves, influence[:, :, 0], windows.mean_y)
        # Block is set against block, so that seasons which both samples share are not taken for noise.
        loadings = windows.regress(scores, features)
        for rows, model in pairs.by_model():
            influence[rows] -= loadings[rows, None] @ modelled.influence[model].astype(errors.dtype)
    own = _moments(pairs, scores, gap, influence)
    screen = UNMEASURED
    if further:
        screen = (
            with_further_components(pairs, own, scores, errors, products[0], features).screen().above(floor)
        )

    # A contrast between days of the week does not drift.
    of_level = variance_by_column(influence[:, :, :1]) * _HOLDS_LEVEL
    hidden = np.maximum(
        multiples[0, :, None] * (own.noise[:, [0, 1, 1]] + of_level), multiples[1, :, None] * of_level
    )
    estimate = np.maximum(own.estimate, np.outer(_plain_gap(windows), _HOLDS_LEVEL))
    return Evidence(
        np.sqrt(estimate),
        pairs.allowance,
        own.lower(hidden, np.outer(missed, _HOLDS_LEVEL)).above(floor),
        own.upper(_leaked(pairs, gap[:, windows.known :])).above(floor),
        screen,
    )


def _moments(pairs: Pairs, scores: Floats, centred_gap: Floats, influence: Floats) -> Moments:
    gap = np.concatenate([pairs.windows.mean_y[:, None], centred_gap[:, 1:]], axis=1, dtype=scores.dtype)
    weights = _weights(pairs, gap.shape[1])
    whole, noise = (
        np.vecdot(weights, rows[:, None]) for rows in (squared_norms(gap), variance_by_column(influence))
    )
    through_noise = 2 * weights @ np.vecdot(influence, gap[:, None]).mT
    return Moments(whole, noise, through_noise, _through_x(pairs.windows, scores, gap))


def _weights(pairs: Pairs, rows: int) -> Floats:
    """(m, 3, rows): what each row of the gap counts in each distance."""
    known, eigenvalues = pairs.windows.known, pairs.windows.eigenvalues
    weights = np.ones((len(eigenvalues), 3, rows))
    weights[:, :2, :known] = 0
    weights[:, 0, known:] = ratio(1.0, eigenvalues[:, : rows - known])
    return weights


def _through_x(windows: Samples, scores: Floats, gap: Floats) -> Floats:
    """(m, 3, blocks): a prediction gap is a mean over the window's X, so it varies with a subset's curves."""
    z, slopes = scores[..., windows.known :], gap[:, windows.known :]
    crossed = 2 * (z @ (slopes @ gap[:, :1].mT))[..., 0]
    shares = mean_influence(windows, np.stack([np.vecdot(z @ (slopes @ slopes.mT), z), crossed], axis=1))
    through_x: Floats = _FROM_X @ shares
    return through_x


def _leaked(pairs: Pairs, gap: Floats) -> Floats:
    """(m, 3): what estimated eigenvectors leave beyond the k rows of `gap`, by turning towards others."""
    windows, k = pairs.windows, pairs.components
    inside, outside = np.split(windows.eigenvalues, [k], axis=1)
    product = inside[..., None] * outside[:, None] / windows.curves[:, None, None]
    # The first-order share for independent Gaussian curves, made to reach a half where two eigenvalues tie.
    shares = ratio(product, (inside[..., None] - outside[:, None]) ** 2 + 2 * product).sum(axis=2)
    weights = _weights(pairs, windows.known + k)[..., windows.known :]
    leaked: Floats = np.vecdot(weights, (tuned.LEAK * shares * squared_norms(gap))[:, None])
    return leaked


def _plain_gap(windows: Samples) -> Floats:
    """The squared mean gap, less what independent noise across it adds.

    A change that begins inside a window looks like strong, slow noise, whose bias can cancel the whole gap.
    """
    size = squared_norms(windows.mean_y)
    direction = ratio(windows.mean_y, np.sqrt(size)[:, None]).astype(windows.y.dtype)
    along = squared_norms((windows.y @ direction[..., None])[..., 0])
    across: Floats = windows.variance_y * windows.curves - along
    return size - np.maximum(across, 0) / (windows.curves * (windows.curves - 1))
