"""The best place to split each of many samples into two relations."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference.design import ROTATED, distance_index
from flrcore.inference.samples import Samples, batches, samples_of, too_short
from flrcore.model.band import COVERAGE

# On k components alone a mere turn of X reads as a change, so the pooled fit has one for so many curves.
_CURVES_PER_FITTED = 6
_MOST_DIRECTIONS = 32
_STRONGEST_CORRELATION = 0.8
# Whitening adds this share of the mean variance, so that a direction with next to no noise cannot dominate.
_SHRINKAGE = 0.1
# The likelihood is flattened by this factor because the noise is only roughly white and Gaussian.
_TEMPERATURE = 1.5
RIDGE = 1e-8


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
    reasons = too_short(
        ranges, np.maximum(list(map(ROTATED.curves_needed, components)), 2 * margins), "sample"
    )
    rows = np.full((3, len(ranges)), -1)
    for index, k in batches(ranges, components, reasons == "", max(x.shape[1], y.shape[1])):
        samples = samples_of(x, y, ranges[index])
        reasons[index] = samples.faults(k, "sample")
        gain = _gains(samples, k, distance == "total", margins[index[0]])
        weight = np.exp((gain - gain.max(axis=1, keepdims=True)) / (2 * _TEMPERATURE)).cumsum(axis=1)
        # The median of the normalised likelihood misses by less than its peak does.
        for row, level in zip(rows, (0.5, (1 - COVERAGE) / 2, (1 + COVERAGE) / 2), strict=True):
            row[index] = ranges[index, 0] + 1 + (weight < level * weight[:, -1:]).sum(axis=1)
    rows[:, reasons != ""] = -1
    return Splits(rows[0], rows[1], rows[2], reasons.astype(np.str_))


def pooled_fit(samples: Samples, components: int) -> tuple[Floats, Floats]:
    """The scores of one fit on each whole sample, and its residuals along their leading directions."""
    # Components left in the residuals would pass for a change whenever the covariance of X turns.
    generous = np.maximum(components, samples.curves.astype(np.int64) // _CURVES_PER_FITTED)
    scores = samples.scores(samples.leading(generous))
    residuals = samples.y - scores @ samples.regress(scores, samples.y)
    _, rows, q = residuals.shape
    if q > _MOST_DIRECTIONS:
        # One step of the power method, from slow waves in time, keeps lasting changes and the loudest noise.
        waves = np.cos(np.pi * np.outer(np.arange(rows) + 0.5, 1 + np.arange(_MOST_DIRECTIONS)) / rows)
        residuals = residuals @ np.linalg.qr(residuals.mT @ (residuals @ (residuals.mT @ waves)))[0]
    return scores, residuals


def _gains(samples: Samples, components: int, with_level: bool, margin: int) -> Floats:
    """(m, rows): the evidence for separate fits up to each row and after it.

    It rests on the squared CUSUM of residual (x) score, weighted by the scores' moments on the two sides.
    That weighting is what keeps a change in the size of X from pulling the split towards itself.
    """
    scores, residuals = pooled_fit(samples, components)
    leading = scores[..., : components + 1]
    before = np.arange(1, scores.shape[1] + 1)
    allowed = (before >= margin) & (before <= samples.curves[:, None] - margin)

    # In the pooled residuals a large change passes for large, slow noise, which blurs its own date. So the
    # noise is judged after a first, unweighted split.
    level, slope = _falls(leading, residuals)
    early = before <= 1 + np.where(allowed, level + slope, -np.inf).argmax(axis=1)[:, None]
    sides = _orthonormal(np.concatenate([scores, leading * early[..., None]], axis=2))
    whitener, correlation = _law_of(residuals - sides @ (sides.mT @ residuals), samples)

    z, e = (_innovations(series, correlation, samples) for series in (leading, residuals @ whitener))
    level, slope = _falls(z, e / np.sqrt(1 - correlation**2)[:, None, None])
    q = e.shape[2]
    return np.where(
        allowed, with_level * _beyond_chance(level, q) + _beyond_chance(slope, q * components), -np.inf
    )


def _beyond_chance(fall: Floats, coefficients: int) -> Floats:
    """Twice the log Bayes factor for a normal change of the likeliest size. Mere noise gets about 0."""
    excess = np.maximum(fall / coefficients, 1)
    evidence: Floats = coefficients * (excess - 1 - np.log(excess))
    return evidence


def _law_of(noise: Floats, samples: Samples) -> tuple[Floats, Floats]:
    """The matrix that whitens each curve of the noise, and the lag-1 autocorrelation that is left."""
    q = noise.shape[2]
    covariance = noise.mT @ noise / samples.curves[:, None, None]
    ridge = _SHRINKAGE * np.trace(covariance, axis1=1, axis2=2) / q + ROUNDING * samples.variance_y
    root = np.linalg.cholesky(covariance + np.where(ridge > 0, ridge, 1)[:, None, None] * np.eye(q))
    whitener = np.linalg.inv(root).mT.astype(float)
    white = noise @ whitener
    lagged = np.einsum("mnq,mnq->m", white[:, 1:], white[:, :-1])
    return whitener, ratio(lagged, squared_norms(white).sum(axis=1)).clip(0, _STRONGEST_CORRELATION)


def _orthonormal(columns: Floats) -> Floats:
    gram = columns.mT @ columns + RIDGE * np.eye(columns.shape[2])
    basis: Floats = columns @ np.linalg.inv(np.linalg.cholesky(gram)).mT
    return basis


def _innovations(series: Floats, correlation: Floats, samples: Samples) -> Floats:
    filtered = series.copy()
    filtered[:, 1:] -= correlation[:, None, None] * series[:, :-1]
    filtered[:, 0] *= np.sqrt(1 - correlation**2)[:, None]
    return filtered * samples.present[..., None]


def _falls(z: Floats, e: Floats) -> tuple[Floats, Floats]:
    """The fall in the sum of squares from splitting the level after each row, and then the slope too."""
    z = _orthonormal(z)
    e = e - z @ (z.mT @ e)
    moments = np.einsum("mni,mnj->mnij", z, z).cumsum(axis=1)
    sums = np.einsum("mni,mnq->mniq", z, e).cumsum(axis=1)
    # With orthonormal z the two sides' moments are H and I - H, and their inverses add to this one.
    weights = np.linalg.inv(moments - moments @ moments + RIDGE * np.eye(z.shape[2]))
    level = ratio(squared_norms(sums[:, :, 0]), moments[..., 0, 0] - squared_norms(moments[:, :, 0]) + RIDGE)
    return level, np.einsum("mniq,mniq->mn", weights @ sums, sums) - level
