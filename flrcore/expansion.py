"""The default method's distances on subsets, expanded to second order round the whole window's fit.

The gap between a window and its model is a matrix of coefficients: one row for the level and one for each
whitened score. A squared distance is a weighted sum of its squared rows. Each block moves that matrix by
its influence, so a subset's departure from the whole is linear plus quadratic in the blocks it holds.
"""

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.design import ROTATED
from flrcore.influence import coefficient_influence, mean_influence, overlap
from flrcore.reference import Pairs
from flrcore.samples import ratio, squared_norms

_CURVES_PER_COMPONENT = 3
_PAIRED_CONTRASTS = np.einsum("sa,sb->abs", ROTATED.contrasts, ROTATED.contrasts).reshape(
    ROTATED.blocks**2, -1
)


def expanded_distances(pairs: Pairs, further: bool) -> tuple[Floats, Floats]:
    """Squared distances on the whole window (m, 2, 3), and each subset's departure from them (m, 2, 3, S).

    The second axis holds the distance on k components, then the one that takes in further components.
    """
    windows, k = pairs.windows, pairs.components
    count = np.maximum(k, windows.curves.astype(np.int64) // _CURVES_PER_COMPONENT) if further else k
    kept = windows.leading(count)
    scores = windows.scores(kept)
    gap = windows.regress(scores, pairs.residuals)
    shared = overlap(windows, scores)
    first, rest = slice(0, k + 1), slice(k + 1, None)

    fitted = scores[..., first] @ gap[:, first]
    fitted_further = scores[..., rest] @ gap[:, rest]
    errors = pairs.residuals - fitted
    influence = coefficient_influence(
        windows, scores[..., first], errors, shared[:, first, first].sum(axis=2)
    )
    if scores.shape[2] > k + 1:
        errors -= fitted_further
        beyond = coefficient_influence(windows, scores[..., rest], errors, shared[:, rest].sum(axis=2))
        influence = np.concatenate([influence, beyond], axis=2)
    if pairs.models.influence is not None:
        influence -= _reference_influence(pairs, kept)
    gap[:, 0] = pairs.level

    # The prediction gap is a mean over the window's X, so it also varies with which curves a subset holds.
    crossed = 2 * (fitted @ pairs.level[..., None])[..., 0]
    series = np.stack([crossed, squared_norms(fitted), squared_norms(fitted_further)], axis=2)
    through_x = mean_influence(windows, series)

    inverse_sd = ratio(np.ones(1), np.sqrt(windows.eigenvalues[:, :k]))[..., None]
    leading = slice(1, k + 1)
    level = _squared(gap[:, :1], influence[:, :, :1], through_x[..., 0])
    prediction = _squared(gap[:, leading], influence[:, :, leading], through_x[..., 1])
    slope = _squared(gap[:, leading] * inverse_sd, influence[:, :, leading] * inverse_sd[:, None], 0.0)
    extra = _squared(gap[:, rest], influence[:, :, rest], through_x[..., 2])

    narrow = np.stack([slope, prediction, prediction + level], axis=1)
    # Dividing by their own tiny eigenvalues would drown the slope distance in noise.
    wide = narrow + np.stack([extra * inverse_sd[:, -1] ** 2, extra, extra], axis=1)
    both = np.stack([narrow, wide], axis=1)
    return both[..., 0], both[..., 1:]


def _squared(gap: Floats, influence: Floats, through_x: Floats | float) -> Floats:
    """(m, 1 + S): the squared norm of some rows of the gap, then each subset's departure from it."""
    count, blocks, rows, q = influence.shape
    gap, influence = gap.reshape(count, rows * q), influence.reshape(count, blocks, rows * q)
    linear = 2 * (influence @ gap[..., None])[..., 0] + through_x
    quadratic = (influence @ influence.mT).reshape(count, -1)
    departures = linear @ ROTATED.contrasts.T + quadratic @ _PAIRED_CONTRASTS
    return np.column_stack([squared_norms(gap), departures])


def _reference_influence(pairs: Pairs, kept: Bools) -> Floats:
    """What each block of the reference adds to its model's level and slope along the window's scores."""
    windows, models, own = pairs.windows, pairs.models, pairs.model
    assert models.whitener is not None
    assert models.influence is not None
    whitener = models.whitener[own]
    count = kept.shape[1]
    deviations = np.sqrt(windows.eigenvalues[:, :count]) * kept
    transfer = np.zeros((len(own), count + 1, whitener.shape[2] + 1))
    transfer[:, 0, 0] = 1
    transfer[:, :1, 1:] = (windows.mean_x - models.mean_x[own])[:, None] @ whitener
    transfer[:, 1:, 1:] = (windows.eigenvectors[..., :count] * deviations[:, None]).mT @ whitener
    return transfer[:, None] @ models.influence[own]
