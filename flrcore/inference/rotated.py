"""The default method: the rotated subsets' distances, expanded round the whole window's fit.

The gap between a window and its model is a matrix of coefficients: a row for the level, for each calendar
regressor and for each whitened score. A squared distance is a weighted sum of its squared rows. Each block
moves that matrix by its influence, so a subset's departure from the whole is linear plus quadratic in the
blocks it holds. The linear part gives the normaliser and the quadratic part the bias, and no subset needs a
fit of its own.
"""

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats
from flrcore.inference import tuned
from flrcore.inference.corrections import Moments
from flrcore.inference.decide import UNMEASURED, Evidence
from flrcore.inference.drift import hidden_drift
from flrcore.inference.further import with_further_components
from flrcore.inference.influence import coefficient_influence, lagged_products, mean_influence, mixed
from flrcore.inference.windows import Windows

_HOLDS_LEVEL = np.array([0.0, 0, 1])
# Which distances hold the square of the predicted gap, and its product with the level.
_FROM_X = np.array([[0.0, 0], [1, 0], [1, 1]])


def rotated_evidence(windows: Windows, k: int, further: bool) -> Evidence:
    """Measure the three distances on k components and, with `further`, bound them on all the others too."""
    known, floor = windows.known, windows.floor(k)
    scores, z = windows.scores[:, : known + k], windows.scores[:, known : known + k]
    gap = windows.regress(scores, windows.residuals)
    errors = scores.mT @ gap
    np.subtract(windows.residuals, errors, out=errors)
    squares = lagged_products(errors, 0)
    influence, lag_one = coefficient_influence(windows, scores, errors, squares)
    multiples, missed = hidden_drift(windows, z, influence[:, :, 0], lag_one[:, 0], gap[:, 0])
    # Block is set against block, so that seasons which both samples share are not taken for noise.
    for own, loadings, of_model in windows.model_loadings(scores):
        influence[own] -= loadings[:, None] @ of_model

    # (m, 3, rows): what each row of the gap counts in each distance.
    weights = np.ones((len(gap), 3, known + k))
    weights[:, :2, :known], weights[:, 0, known:] = 0, ratio(1.0, windows.eigenvalues[:, :k])
    sizes, noise = squared_norms(gap), np.vecdot(mixed(influence), influence).sum(axis=1, dtype=float)
    moments = Moments(
        np.matvec(weights, sizes),
        np.matvec(weights, noise),
        2 * weights @ np.vecdot(influence, gap[:, None]).mT,
        _through_x(windows, z, gap[:, :1], gap[:, known:]),
    )
    screen = UNMEASURED
    if further:
        screen = with_further_components(windows, k, moments, errors, squares).screen().above(floor)

    # A contrast between days of the week does not drift.
    of_level = np.outer(noise[:, 0], _HOLDS_LEVEL)
    hidden = np.maximum(
        multiples[0, :, None] * (moments.noise[:, [0, 1, 1]] + of_level), multiples[1, :, None] * of_level
    )
    leaked = np.matvec(weights[..., known:], tuned.LEAK * _leaking(windows, k) * sizes[:, known:])
    allowance = windows.mean(windows.take(lambda each: each.seen.allowance) ** 2)
    return Evidence(
        np.sqrt(np.maximum(moments.estimate, np.outer(_plain_gap(windows, gap[:, 0]), _HOLDS_LEVEL))),
        np.sqrt(windows.in_each_distance(allowance, k)),
        moments.lower(hidden, np.outer(missed, _HOLDS_LEVEL)).above(floor),
        moments.upper(leaked).above(floor),
        screen,
    )


def _through_x(windows: Windows, z: Floats, level: Floats, slopes: Floats) -> Floats:
    """Return each block's share in the error that comes from which X a window holds, as (m, 3, blocks)."""
    squared, crossed = (slopes @ slopes.mT @ z * z).sum(axis=1), 2 * (level @ slopes.mT @ z)[:, 0]
    return np.asarray(_FROM_X @ mean_influence(windows, np.stack([squared, crossed], axis=1)))


def _leaking(windows: Windows, k: int) -> Floats:
    """Return the (m, k) share of a gap on each component that its eigenvector's error turns to those beyond k."""
    inside, outside = windows.eigenvalues[:, :k, None], windows.eigenvalues[:, None, k:]
    product = inside * outside / windows.curves[:, None, None]
    # The first-order share for independent Gaussian curves, made to reach a half where two eigenvalues tie.
    return np.asarray(ratio(product, (inside - outside) ** 2 + 2 * product).sum(axis=2))


def _plain_gap(windows: Windows, mean: Floats) -> Floats:
    """Return the squared mean gap, less what independent noise across it adds.

    A change that begins inside a window looks like strong, slow noise, whose bias can cancel the whole gap.
    """
    size = squared_norms(mean)
    along = np.matvec(windows.residuals, ratio(mean, np.sqrt(size)[:, None]))
    return size - ratio(windows.mean(windows.squares - along**2).clip(0), windows.curves - 1)
