"""What windows are compared with: a known operator, or a model fitted on reference curves."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference import tuned
from flrcore.inference.influence import coefficient_influence, overlap
from flrcore.model.samples import Samples, squared_norms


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


@dataclass(frozen=True)
class StraightFits:
    """r straight models. Each expects its sample's mean of Y, plus `features @ coefficients`."""

    samples: Samples
    whitener: Floats  # (r, p, components fitted)
    coefficients: Floats  # (r, f, q)
    influence: Floats | None  # (r, blocks, f, q), if sampling error counts

    def features(self, others: Samples, own: Ints) -> Floats:
        """(m, rows, f): the constant, calendar and scores of other samples, each as its `own` model has them."""
        source, present = self.samples, others.present[..., None]
        days = others.days + present * (others.mean_days - source.mean_days[own])[:, None]
        calendar = days @ source.day_whitener[own]
        x = others.x + others.calendar @ others.loadings - calendar @ source.loadings[own]
        x += present * (others.mean_x - source.mean_x[own])[:, None]
        return np.concatenate([present, calendar, x @ self.whitener[own]], axis=2)


def fit_models(samples: Samples, components: int, frozen: bool) -> StraightFits:
    """Fit each sample as a `Fitted` reference."""
    sure = tuned.SURE_MULTIPLE * components
    generous = np.maximum(sure, samples.curves.astype(np.int64) // tuned.CURVES_PER_FITTED)
    kept = samples.leading(components if frozen else generous)
    scores = samples.scores(kept)
    coefficients, influence = samples.regress(scores, samples.y), None
    if not frozen:
        errors, leverage = samples.y - scores @ coefficients, overlap(samples, scores).sum(axis=2)
        influence, _ = coefficient_influence(samples, scores, errors, leverage, tuned.DEPENDENT_LEVERAGE)
        clear = squared_norms(coefficients) > tuned.CLEAR_SIGNAL * squared_norms(influence).sum(axis=1)
        clear_or_before = np.logical_or.accumulate(clear[:, ::-1], axis=1)[:, ::-1]
        kept[:, sure:] &= clear_or_before[:, samples.known + sure :]
    return StraightFits(samples, samples.whitener(kept), coefficients, influence)
