"""Windows, each paired with what its reference expects of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.design import ROTATED, Design
from flrcore.inference.drift import LongRun
from flrcore.inference.reference import Fitted, Known, Modelled, StraightFits, fit_models
from flrcore.inference.samples import Reasons, Samples, batches, lengths, samples_of, too_short

# Keeps a Y that is 0 throughout, as expected, from giving 0 / 0.
_TINY = 1e-200


AnyReference = Known | Fitted | Modelled


@dataclass(frozen=True)
class ModelError:
    """The sampling error of r models, and which of them each of m windows has."""

    influence: Floats  # (r, blocks, f, q)
    model: Ints  # (m,)
    features: Floats  # (m, rows, f)
    long_run: LongRun | None

    def on(self, windows: Samples, scores: Floats) -> Floats:
        """(m, blocks, columns, q): each reference block's share in what is expected along the windows' scores."""
        influence = self.influence if len(self.influence) == 1 else self.influence[self.model]
        return windows.regress(scores, self.features)[:, None] @ influence


@dataclass(frozen=True)
class Pairs:
    """A batch of m windows that share k. Their `y` is the residual from the reference."""

    index: Ints  # of the windows, among all those asked for
    components: int
    windows: Samples
    error: ModelError | None
    allowance: Floats  # (m, 3): how much of each distance may come from X that the reference could not fit
    rounding: Floats  # (m,): a squared distance that is too small to tell from rounding error

    @property
    def floor(self) -> Floats:
        """(m, 3): `rounding` for each distance."""
        weakest = self.windows.eigenvalues[:, self.components - 1]
        floor: Floats = np.column_stack([ratio(self.rounding, weakest), self.rounding, self.rounding]) + _TINY
        return floor


def pair_up(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    reasons: Reasons,
    design: Design = ROTATED,
    calendar: Floats | None = None,
) -> Iterator[Pairs]:
    """Yield windows in batches, in the design's blocks, and fill in `reasons` for any that cannot be compared."""
    needed, width = design.curves_needed(components), max(x.shape[1], y.shape[1])
    reasons[:] = too_short(windows, needed, "window")

    def gathered(members: Ints, response: Floats) -> Iterator[tuple[Ints, int, Samples]]:
        for chosen, k in batches(windows[members], components[members], reasons[members] == "", width):
            samples = samples_of(x, response, windows[members[chosen]], design, calendar)
            reasons[members[chosen]] = samples.faults(k, "window", y_may_be_flat=True)
            if k <= x.shape[1]:
                yield chosen, k, samples

    if not isinstance(reference, Fitted):
        with np.errstate(over="ignore", invalid="ignore"):
            given = Modelled(x @ reference.operator.T) if isinstance(reference, Known) else reference
            residuals, sizes = y - given.expected, squared_norms(y)
        for index, k, samples in gathered(np.arange(len(windows)), residuals):
            yield _against_given(index, k, samples, given, ROUNDING**2 * samples.mean_of(sizes))
        return

    short = too_short(reference.ranges, needed, "reference")
    reasons[:] = np.where(short == "", reasons, short)
    usable = np.flatnonzero(reasons == "")
    keys = np.column_stack([reference.ranges, components])[usable]
    distinct, which, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    users = np.split(usable[np.argsort(which.ravel(), kind="stable")], counts.cumsum()[:-1])
    for fitted, k in batches(distinct[:, :2], distinct[:, 2], counts > 0, width):
        members = np.concatenate([users[i] for i in fitted])
        model = np.repeat(np.arange(len(fitted)), counts[fitted])
        models = fit_models(samples_of(x, y, distinct[fitted, :2], ROTATED, calendar), k, reference.frozen)
        reasons[members] = models.samples.faults(k, "reference")[model]
        for chosen, _, samples in gathered(members, y):
            yield _against_fitted(members[chosen], k, samples, models, model[chosen])


def _against_given(index: Ints, k: int, windows: Samples, given: Modelled, rounding: Floats) -> Pairs:
    error, allowance = None, np.zeros((len(index), 3))
    if given.influence is not None and given.features is not None:
        own, long_run = given.of_windows(index), None
        if given.fitted_on is not None:
            long_run = LongRun(lengths(given.fitted_on)[own].astype(float), given.level_influence[own])
        error = ModelError(given.influence, own, windows.take(given.features), long_run)
    if given.allowance is not None:
        squared = windows.mean_of(given.allowance**2)
        allowance = np.sqrt(
            np.column_stack([ratio(squared, windows.eigenvalues[:, k - 1]), squared, squared])
        )
    return Pairs(index, k, windows, error, allowance, rounding)


def _against_fitted(index: Ints, k: int, windows: Samples, models: StraightFits, own: Ints) -> Pairs:
    features = models.features(windows, own)
    mean_features = windows.present[:, None] @ features / windows.curves[:, None, None]
    coefficients = models.coefficients[own]
    level = windows.mean_y - models.samples.mean_y[own] - (mean_features @ coefficients)[:, 0]
    residuals = windows.y - (features - windows.present[..., None] * mean_features) @ coefficients
    error, allowance = None, np.zeros((len(index), 3))
    if models.influence is not None:
        long_run = LongRun(models.samples.curves[own], models.influence[own, :, 0])
        error = ModelError(models.influence, own, features, long_run)
        allowance = _unseen(windows, k, models, own)
    rounding = ROUNDING**2 * (windows.variance_y + squared_norms(windows.mean_y))
    return Pairs(index, k, replace(windows, y=residuals, mean_y=level), error, allowance, rounding)


def _unseen(windows: Samples, k: int, models: StraightFits, own: Ints) -> Floats:
    """(m, 3): how much of each distance may come from directions of X that the reference could not fit.

    The model predicts no response along them, so a response there is no evidence of a change. The
    allowance is the window's excess of X along them times the larger ratio of the spreads of Y and X.
    """
    source, most = models.samples, models.whitener.shape[2]
    fitted = squared_norms(models.whitener.mT) > 0
    span = (source.eigenvectors[..., :most] * fitted[:, None])[own]
    usual = (source.eigenvalues[:, most:].sum(axis=1) + np.vecdot(source.eigenvalues[:, :most], ~fitted))[own]
    shift = windows.mean_x - source.mean_x[own]
    directions = np.concatenate([shift[:, None], windows.eigenvectors[..., :k].mT], axis=1)
    outside = squared_norms(directions - directions @ span @ span.mT)
    moved = np.vecdot(outside[:, 1:], windows.eigenvalues[:, :k])
    excess = np.maximum(moved - usual, 0)
    slope = outside[:, 1:].sum(axis=1) * ratio(excess, moved)
    total = np.maximum(moved + outside[:, 0] - usual, 0)
    gain = np.maximum(_gain(windows), _gain(source)[own])
    allowance: Floats = np.sqrt(gain[:, None] * np.column_stack([slope, excess, total]))
    return allowance


def _gain(samples: Samples) -> Floats:
    return ratio(samples.variance_y, samples.eigenvalues.sum(axis=1))
