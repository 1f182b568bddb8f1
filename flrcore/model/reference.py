"""What windows are compared with: a known operator, or a model fitted on reference curves."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.design import ROTATED, Design
from flrcore.inference.influence import coefficient_influence, overlap
from flrcore.model.samples import (
    Reasons,
    Samples,
    batches,
    gather,
    no_reasons,
    ratio,
    squared_norms,
    too_short,
)

_CURVES_PER_COMPONENT = 6
_CURVES_PER_SURE_COMPONENT = 30
# A coefficient is clear when its square is this many times its variance.
_CLEAR_SIGNAL = 6.0
_MOST_ABSORBED = 0.7


@dataclass(frozen=True)
class Known:
    """Y = operator X, with no intercept and no sampling error. The operator is (q, p)."""

    operator: Floats


@dataclass(frozen=True)
class Fitted:
    """One range of reference rows for each window.

    A frozen reference is its k-component model, taken as exact. Otherwise the reference stands for the
    relation behind its curves: it is fitted on more components, and its sampling error counts.
    """

    ranges: Ints
    frozen: bool = False


Reference = Known | Fitted


@dataclass(frozen=True)
class Models:
    """r reference models, each predicting mean_y + (x - mean_x) @ operator."""

    mean_x: Floats
    mean_y: Floats
    operator: Floats  # (r, p, q)
    reasons: Reasons
    ranges: Ints | None = None
    samples: Samples | None = None
    whitener: Floats | None = None  # (r, p, components fitted)
    influence: Floats | None = None  # (r, blocks, 1 + components fitted, q), if sampling error counts


@dataclass(frozen=True)
class Pairs:
    """A batch of windows that share k, each with its model."""

    index: Ints  # of the windows, among all those asked for
    components: int
    windows: Samples
    models: Models
    model: Ints  # which of the models each window has
    residuals: Floats  # (m, rows, q), centred
    level: Floats  # (m, q): the mean residual


def pair_up(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: Reference,
    design: Design,
    reasons: Reasons,
) -> Iterator[Pairs]:
    """Yield windows with their models in batches, and fill in `reasons` for those that cannot be compared."""
    width = max(x.shape[1], y.shape[1])
    needed = design.curves_needed(components)
    reasons[:] = too_short(windows, needed, "window")
    for members, model, models in _models(x, y, components, reference, needed, reasons):
        faults = models.reasons[model]
        reasons[members] = np.where(faults == "", reasons[members], faults)
        for chosen, k in batches(windows[members], components[members], reasons[members] == "", width):
            index, own = members[chosen], model[chosen]
            samples = gather(x, y, windows[index], ROTATED)
            reasons[index] = samples.faults(k, "window")
            if k > x.shape[1]:
                continue
            operator = models.operator[own]
            shift = (samples.mean_x - models.mean_x[own])[:, None] @ operator
            level = samples.mean_y - models.mean_y[own] - shift[:, 0]
            yield Pairs(index, k, samples, models, own, samples.y - samples.x @ operator, level)


def _models(
    x: Floats, y: Floats, components: Ints, reference: Reference, needed: Ints, reasons: Reasons
) -> Iterator[tuple[Ints, Ints, Models]]:
    """Yield a batch of models after the windows that use them and which one each uses."""
    p, q = x.shape[1], y.shape[1]
    if isinstance(reference, Known):
        known = Models(np.zeros((1, p)), np.zeros((1, q)), reference.operator.T[None], no_reasons(1))
        yield np.arange(len(components)), np.zeros_like(components), known
        return
    short = too_short(reference.ranges, needed, "reference")
    reasons[:] = np.where(short == "", reasons, short)
    usable = np.flatnonzero(reasons == "")
    keys = np.column_stack([reference.ranges, components])[usable]
    distinct, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    users = np.split(usable[np.argsort(which.ravel(), kind="stable")], counts.cumsum()[:-1])
    for chosen, k in batches(distinct[:, :2], distinct[:, 2], counts > 0, max(p, q)):
        members = np.concatenate([users[i] for i in chosen])
        model = np.repeat(np.arange(len(chosen)), counts[chosen])
        yield members, model, _fit(x, y, distinct[chosen, :2], k, reference.frozen)


def _fit(x: Floats, y: Floats, ranges: Ints, components: int, frozen: bool) -> Models:
    samples = gather(x, y, ranges, ROTATED)
    # With k components only, a mere turn in the covariance of X would read as a change of slope.
    generous = np.maximum(2 * components, samples.curves.astype(np.int64) // _CURVES_PER_COMPONENT)
    kept = samples.leading(components if frozen else generous)
    scores = samples.scores(kept)
    if not frozen:
        shared = overlap(samples, scores)
        # A component that lives in one block is fitted exactly there, so its error cannot be estimated.
        kept[:, components:] &= shared.sum(axis=2)[:, 1 + components :] < _MOST_ABSORBED
        columns = np.insert(kept, 0, True, axis=1).astype(float)
        scores *= columns[:, None]
    coefficients = samples.regress(scores, samples.y)
    influence = None
    if not frozen:
        absorbed = (shared @ columns[..., None])[..., 0]
        influence, _ = coefficient_influence(samples, scores, samples.y - scores @ coefficients, absorbed)
        # A minor component that shows no clear slope would only add noise wherever a window strays along it.
        sure = np.maximum(2 * components, samples.curves.astype(np.int64) // _CURVES_PER_SURE_COMPONENT)
        clear = squared_norms(coefficients) > _CLEAR_SIGNAL * squared_norms(influence).sum(axis=1)
        kept &= clear[:, 1:] | (np.arange(kept.shape[1]) < sure[:, None])
    whitener = samples.whitener(kept)
    operator = whitener @ coefficients[:, 1:]
    reasons = samples.faults(components, "reference")
    return Models(samples.mean_x, samples.mean_y, operator, reasons, ranges, samples, whitener, influence)


def unseen_allowance(pairs: Pairs) -> Floats:
    """(m, 3): how much of each distance may come from directions of X that the reference could not fit.

    The model predicts no response along them, so a response there is no evidence of a change. The
    allowance is the window's excess of X along them times the larger ratio of the spreads of Y and X.
    """
    windows, models, own, k = pairs.windows, pairs.models, pairs.model, pairs.components
    if models.influence is None or models.samples is None or models.whitener is None:
        return np.zeros((len(own), 3))
    source = models.samples
    most = models.whitener.shape[2]
    fitted = squared_norms(models.whitener.mT) > 0
    span = (source.eigenvectors[..., :most] * fitted[:, None])[own]
    usual = (source.eigenvalues[:, most:].sum(axis=1) + np.vecdot(source.eigenvalues[:, :most], ~fitted))[own]
    shift = windows.mean_x - models.mean_x[own]
    directions = np.concatenate([shift[:, None], windows.eigenvectors[..., :k].mT], axis=1)
    outside = squared_norms(directions - directions @ span @ span.mT)
    variance = outside[:, 1:] * windows.eigenvalues[:, :k]
    moved = variance.sum(axis=1)
    excess = np.maximum(moved - usual, 0)
    slope = outside[:, 1:].sum(axis=1) * ratio(excess, moved)
    total = np.maximum(moved + outside[:, 0] - usual, 0)
    gain = np.maximum(_gain(windows), _gain(source)[own])
    allowance: Floats = np.sqrt(gain[:, None] * np.column_stack([slope, excess, total]))
    return allowance


def _gain(samples: Samples) -> Floats:
    return ratio(samples.variance_y, samples.eigenvalues.sum(axis=1))
