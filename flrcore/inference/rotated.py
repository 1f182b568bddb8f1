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
from flrcore.inference.drift import hidden_multiples
from flrcore.inference.evidence import FIELDS, UNMEASURED, Evidence
from flrcore.inference.influence import (
    coefficient_influence,
    mean_influence,
    overlap,
    variance_by_column,
    variance_of,
)
from flrcore.inference.pairs import AnyReference, Pairs, pair_up
from flrcore.inference.samples import Reasons, Samples

_HOLDS_LEVEL = np.array([0.0, 0, 1])
# Which distances hold the square of the predicted gap, and its product with the level.
_FROM_X = np.array([[0.0, 0], [1, 0], [1, 1]])


def evidence(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    reasons: Reasons,
    further: bool,
    calendar: Floats | None,
) -> Evidence:
    """The arguments are those of `measure`. It fills in `reasons`."""
    values = np.full((len(windows), 3, FIELDS), np.nan)
    for pairs in pair_up(x, y, windows, components, reference, reasons, calendar=calendar):
        values[pairs.index] = _expand(pairs, further).pack()
    return Evidence.unpack(values)


def _expand(pairs: Pairs, further: bool) -> Evidence:
    windows, k, floor = pairs.windows, pairs.components, pairs.floor
    scores = windows.scores(windows.leading(np.maximum(k, _screened(windows)) if further else k))
    gap, shared = windows.regress(scores, windows.y), overlap(windows, scores)
    theirs = None if pairs.error is None else pairs.error.on(windows, scores)

    def moves(columns: int, dependence: float) -> tuple[Floats, Floats]:
        z, leverage = scores[..., :columns], shared[:, :columns, :columns].sum(axis=2)
        errors = z @ gap[:, :columns]
        np.subtract(windows.y, errors, out=errors)
        return coefficient_influence(windows, z, errors, leverage, dependence)

    def moments(influence: Floats) -> Moments:
        rows = slice(influence.shape[2])
        if theirs is not None:
            # Block is set against block, so that seasons which both samples share are not taken for noise.
            influence -= theirs[:, :, rows]
        return _moments(pairs, scores[..., rows], gap[:, rows], influence)

    leading = windows.known + k
    influence, lag_one = moves(leading, tuned.DEPENDENT_LEVERAGE)
    score_sums = windows.by_block(scores[..., windows.known : leading]).sum(axis=2)
    multiples = hidden_multiples(windows.curves, score_sums, influence[:, :, 0], lag_one[:, 0])
    missed = np.zeros_like(windows.curves)
    if pairs.error and (long_run := pairs.error.long_run):
        multiples = long_run.limited(multiples, windows.curves, influence[:, :, 0])
        missed = long_run.missed_variance(windows.curves, influence[:, :, 0], windows.mean_y)
    own = moments(influence)
    # Over many components a bias that is a little too large would hide a change, so this one errs low.
    screen = moments(moves(scores.shape[2], 0.0)[0]).screen().above(floor) if further else UNMEASURED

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
        own.upper(_leaked(pairs, gap[:, windows.known : leading])).above(floor),
        screen,
    )


def _screened(windows: Samples) -> Ints:
    free = windows.curves - windows.known
    spare = np.round(free * tuned.SPARE_SHARE).astype(np.int64)
    return np.where(windows.rank <= free - spare, windows.rank, spare)


def _moments(pairs: Pairs, scores: Floats, centred_gap: Floats, influence: Floats) -> Moments:
    gap = np.concatenate([pairs.windows.mean_y[:, None], centred_gap[:, 1:]], axis=1)
    weights = _weights(pairs, gap.shape[1])
    whole, noise = (
        np.vecdot(weights, rows[:, None]) for rows in (squared_norms(gap), variance_by_column(influence))
    )
    through_noise = 2 * weights @ np.vecdot(influence, gap[:, None]).mT
    through_x = _through_x(pairs.windows, scores, gap)
    return Moments(
        whole, noise, *variance_of(np.array([through_noise + through_x, through_noise, through_x]))
    )


def _weights(pairs: Pairs, rows: int) -> Floats:
    """(m, 3, rows): what each row of the gap counts in each distance."""
    known, eigenvalues = pairs.windows.known, pairs.windows.eigenvalues
    weights = np.ones((len(eigenvalues), 3, rows))
    weights[:, :2, :known] = 0
    # Dividing further components by their own tiny eigenvalues would drown the slope distance in noise.
    component = np.minimum(np.arange(rows - known), pairs.components - 1)
    weights[:, 0, known:] = ratio(np.ones(1), eigenvalues[:, component])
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
    along = ratio(squared_norms((windows.y @ windows.mean_y[..., None])[..., 0]), size)
    flat = windows.y.reshape(len(size), -1)
    across: Floats = np.vecdot(flat, flat) - along
    return size - np.maximum(across, 0) / (windows.curves * (windows.curves - 1))
