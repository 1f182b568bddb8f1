"""The default method: the rotated subsets' distances, expanded round the whole window's fit.

The gap between a window and its model is a matrix of coefficients: one row for the level and one for each
whitened score. A squared distance is a weighted sum of its squared rows. Each block moves that matrix by
its influence, so a subset's departure from the whole is linear plus quadratic in the blocks it holds. The
linear part gives the normaliser and the quadratic part the bias, and no subset needs a fit of its own.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.inference.corrections import Errors
from flrcore.inference.drift import Drift
from flrcore.inference.influence import coefficient_influence, mean_influence, overlap
from flrcore.inference.pairs import Pairs
from flrcore.inference.pivot import Pivot
from flrcore.model.samples import Samples, ratio, squared_norms

_CURVES_PER_COMPONENT = 3
_MOST_LEAKED = 0.5
# Which of the parts (slope, prediction, level) each distance adds up.
_PARTS = np.array([[1.0, 0, 0], [0, 1, 0], [0, 1, 1]])


@dataclass(frozen=True)
class Expansion:
    """Each is (m, 3), on the scale of squared distances. `wide` screens the further components too."""

    estimate: Floats
    lower: Pivot
    upper: Pivot
    wide: Pivot


def expand(pairs: Pairs, further: bool) -> Expansion:
    windows, k = pairs.windows, pairs.components
    count = np.maximum(k, windows.curves.astype(np.int64) // _CURVES_PER_COMPONENT) if further else k
    kept = windows.leading(count)
    scores = windows.scores(kept)
    gap = windows.regress(scores, windows.y)
    shared = overlap(windows, scores)
    known, stop = slice(windows.known), windows.known + k
    first, leading, rest = slice(stop), slice(windows.known, stop), slice(stop, None)

    fitted = scores[..., leading] @ gap[:, leading]
    fitted_further = scores[..., rest] @ gap[:, rest]
    errors = windows.y - fitted - scores[..., known] @ gap[:, known]
    absorbed = shared[:, first, first].sum(axis=2)
    influence, correlation = coefficient_influence(windows, scores[..., first], errors, absorbed)
    drift = Drift.of(windows, scores[..., leading], influence[:, :, 0], correlation[:, 0])
    beyond = influence[:, :, :0]
    if scores.shape[2] > stop:
        errors -= fitted_further
        beyond, _ = coefficient_influence(windows, scores[..., rest], errors, shared[:, rest].sum(axis=2))
    if pairs.error is not None:
        transfer = windows.regress(scores, pairs.error.features)
        # Window by window the product stays in cache, and no model is copied.
        for window, model in enumerate(pairs.error.model):
            theirs = transfer[window] @ pairs.error.influence[model]
            influence[window] -= theirs[:, first]
            beyond[window] -= theirs[:, rest]
    gap[:, 0] = windows.mean_y

    # The prediction gap is a mean over the window's X, so it also varies with which curves a subset holds.
    crossed = 2 * (fitted @ windows.mean_y[..., None])[..., 0]
    series = np.stack([crossed, squared_norms(fitted), squared_norms(fitted_further)], axis=2)
    through_x = mean_influence(windows, series)

    inverse = ratio(np.ones(1), windows.eigenvalues[:, :k])
    root = np.sqrt(inverse)[..., None]
    parts = (
        _terms(gap[:, leading] * root, influence[:, :, leading] * root[:, None], 0 * through_x[..., 1]),
        _terms(gap[:, leading], influence[:, :, leading], through_x[..., 1]),
        _terms(gap[:, known], influence[:, :, known], through_x[..., 0]),
    )
    narrow = _PARTS @ np.stack(parts, axis=1)
    # Dividing further components by their own tiny eigenvalues would drown the slope distance in noise.
    weights = np.insert(np.ones((len(gap), 2)), 0, inverse[:, -1], axis=1)
    extra = weights[..., None] * _terms(gap[:, rest], beyond, through_x[..., 2])[:, None]

    at_risk = squared_norms(gap[:, leading]) * _leaks(windows, k)
    leaked = np.column_stack([(at_risk * inverse).sum(axis=1), *[at_risk.sum(axis=1)] * 2])
    own, wide = _errors(narrow, windows.blocks), _errors(narrow + extra, windows.blocks)
    return Expansion(own.estimate(), own.lower(drift.hidden(own.bias)), own.upper(leaked), wide.screen())


def _terms(gap: Floats, influence: Floats, through_x: Floats) -> Floats:
    """The arguments of `Errors.of` for some rows of the gap, side by side so that parts can be added."""
    count, blocks, rows, q = influence.shape
    gap, influence = gap.reshape(count, rows * q), influence.reshape(count, blocks, rows * q)
    through_noise = 2 * (influence @ gap[..., None])[..., 0]
    gram = (influence @ influence.mT).reshape(count, -1)
    return np.column_stack([squared_norms(gap), through_noise, through_x, gram])


def _errors(terms: Floats, blocks: int) -> Errors:
    whole, through_noise, through_x, gram = np.split(terms, [1, 1 + blocks, 1 + 2 * blocks], axis=2)
    return Errors.of(whole[..., 0], through_noise, through_x, gram.reshape(*gram.shape[:2], blocks, blocks))


def _leaks(windows: Samples, k: int) -> Floats:
    """(m, k): the share of each true eigenvector that its estimate's error moves beyond the first k.

    It is twice the first-order value for independent Gaussian curves, to leave room for other kinds.
    """
    inside, outside = windows.eigenvalues[:, :k, None], windows.eigenvalues[:, None, k:]
    product = 2 * inside * outside / windows.curves[:, None, None]
    leaks: Floats = ratio(product, (inside - outside) ** 2 + product).sum(axis=2)
    return np.minimum(leaks, _MOST_LEAKED)
