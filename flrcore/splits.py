"""The best place to split each of many samples into two relations."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.design import ROTATED, distance_index
from flrcore.samples import ROUNDING, Samples, batches, gather, ratio, squared_norms, too_short

_CURVES_PER_COMPONENT = 6
_STRONGEST_CORRELATION = 0.8
# Whitening adds this share of the mean variance, so that a direction with next to no noise cannot dominate.
_SHRINKAGE = 0.1
# The likelihood is flattened by this factor because the noise is only roughly white and Gaussian.
_TEMPERATURE = 1.5
_COVERAGE = 0.95


@dataclass(frozen=True)
class Splits:
    """For each range, the row of the first curve after the change and a 95% interval, both ends included.

    Rows count from the start of the stacked arrays, and are -1 where there is a `reason`. Every sample has
    a best split: whether the change is real is for `measure` to say, across it.
    """

    index: Ints
    earliest: Ints
    latest: Ints
    reason: Texts


def best_splits(
    x: Floats, y: Floats, ranges: Ints, components: Ints, distance: str = "total", margin: int = 0
) -> Splits:
    """Date one change in each range, keeping at least `margin` curves, and k + 2, on either side.

    A change of level counts only for the total distance.
    """
    distance_index(distance)
    margins = np.maximum(margin, components + 2)
    reasons = too_short(ranges, np.maximum(ROTATED.curves_needed(components), 2 * margins), "sample")
    rows = np.full((3, len(ranges)), -1)
    for index, k in batches(ranges, components, reasons == "", max(x.shape[1], y.shape[1])):
        samples = gather(x, y, ranges[index])
        reasons[index] = samples.faults(k, "sample")
        gain = _gains(samples, k, distance == "total")
        before = np.arange(1, gain.shape[1] + 1)
        least = margins[index[0]]
        gain[(before < least) | (before > samples.curves[:, None] - least)] = -np.inf
        weight = np.exp((gain - gain.max(axis=1, keepdims=True)) / (2 * _TEMPERATURE)).cumsum(axis=1)
        # The median of the normalised likelihood misses by less than its peak does.
        for row, level in zip(rows, (0.5, (1 - _COVERAGE) / 2, (1 + _COVERAGE) / 2), strict=True):
            row[index] = ranges[index, 0] + 1 + (weight < level * weight[:, -1:]).sum(axis=1)
    rows[:, reasons != ""] = -1
    return Splits(rows[0], rows[1], rows[2], reasons.astype(np.str_))


def _gains(samples: Samples, components: int, with_level: bool) -> Floats:
    """(m, rows): the fall in the whitened sum of squares from separate fits up to each row and after it.

    It is the squared CUSUM of residual (x) score, weighted by the scores' moments on the two sides. That
    weighting is what keeps a change in the size of X from pulling the split towards itself.
    """
    # Components left in the residuals would pass for a change whenever the covariance of X turns.
    generous = np.maximum(components, samples.curves.astype(np.int64) // _CURVES_PER_COMPONENT)
    scores = samples.scores(samples.leading(generous))
    residuals = _whitened(samples.y - scores @ samples.regress(scores, samples.y), samples)
    lagged = np.einsum("mnq,mnq->m", residuals[:, 1:], residuals[:, :-1])
    correlation = ratio(lagged, squared_norms(residuals).sum(axis=1)).clip(0, _STRONGEST_CORRELATION)
    z, e = (
        _innovations(series, correlation, samples) for series in (scores[..., : components + 1], residuals)
    )
    e /= np.sqrt(1 - correlation**2)[:, None, None]
    gain = _gain_of(z, e)
    return gain if with_level else gain - _gain_of(z[..., :1], e)


def _whitened(residuals: Floats, samples: Samples) -> Floats:
    q = residuals.shape[2]
    covariance = residuals.mT @ residuals / samples.curves[:, None, None]
    ridge = _SHRINKAGE * np.trace(covariance, axis1=1, axis2=2) / q + ROUNDING * samples.variance_y
    root = np.linalg.cholesky(covariance + np.where(ridge > 0, ridge, 1)[:, None, None] * np.eye(q))
    whitened: Floats = residuals @ np.linalg.inv(root).mT
    return whitened


def _innovations(series: Floats, correlation: Floats, samples: Samples) -> Floats:
    filtered = series.copy()
    filtered[:, 1:] -= correlation[:, None, None] * series[:, :-1]
    filtered[:, 0] *= np.sqrt(1 - correlation**2)[:, None]
    return filtered * samples.present[..., None]


def _gain_of(z: Floats, e: Floats) -> Floats:
    ridge = 1e-8 * np.eye(z.shape[2])
    z = z @ np.linalg.inv(np.linalg.cholesky(z.mT @ z + ridge)).mT
    e = e - z @ (z.mT @ e)
    moments = np.einsum("mni,mnj->mnij", z, z).cumsum(axis=1)
    sums = np.einsum("mni,mnq->mniq", z, e).cumsum(axis=1)
    # With orthonormal z the two sides' moments are H and I - H, and their inverses add to this one.
    weights = np.linalg.inv(moments - moments @ moments + ridge)
    gain: Floats = np.einsum("mniq,mniq->mn", weights @ sums, sums)
    return gain
