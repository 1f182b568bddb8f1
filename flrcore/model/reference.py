"""What windows are compared with: a known operator, or a model fitted on reference curves."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.influence import coefficient_influence, overlap
from flrcore.model.samples import Samples, squared_norms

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


@dataclass(frozen=True)
class Models:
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


def fit_models(samples: Samples, components: int, frozen: bool) -> Models:
    """Fit each sample as a `Fitted` reference."""
    # With k components only, a mere turn in the covariance of X would read as a change of slope.
    generous = np.maximum(2 * components, samples.curves.astype(np.int64) // _CURVES_PER_COMPONENT)
    kept, known = samples.leading(components if frozen else generous), samples.known
    scores = samples.scores(kept)
    if not frozen:
        shared = overlap(samples, scores)
        # A component that lives in one block is fitted exactly there, so its error cannot be estimated.
        kept[:, components:] &= shared.sum(axis=2)[:, known + components :] < _MOST_ABSORBED
        columns = np.pad(kept, ((0, 0), (known, 0)), constant_values=True).astype(float)
        scores *= columns[:, None]
    coefficients = samples.regress(scores, samples.y)
    influence = None
    if not frozen:
        absorbed = (shared @ columns[..., None])[..., 0]
        influence, _ = coefficient_influence(samples, scores, samples.y - scores @ coefficients, absorbed)
        # A minor component that shows no clear slope would only add noise wherever a window strays along it.
        sure = np.maximum(2 * components, samples.curves.astype(np.int64) // _CURVES_PER_SURE_COMPONENT)
        clear = squared_norms(coefficients) > _CLEAR_SIGNAL * squared_norms(influence).sum(axis=1)
        kept &= clear[:, known:] | (np.arange(kept.shape[1]) < sure[:, None])
    return Models(samples, samples.whitener(kept), coefficients, influence)
