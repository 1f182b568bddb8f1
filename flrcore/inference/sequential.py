"""The sequential estimator: the spectral cut-off fit made afresh on each subset, from block moments."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.inference.design import Design
from flrcore.inference.pivot import Pivot
from flrcore.model.reference import Pairs
from flrcore.model.samples import ROUNDING, Samples, leading_eigenpairs, ratio, squared_norms


@dataclass(frozen=True)
class SubsetFits:
    """Fits on (m, 1 + S) subsets, the whole sample first. Means are departures from the whole's."""

    mean_x: Floats
    mean_response: Floats
    covariance: Floats  # (m, 1 + S, p, p)
    operator: Floats  # (m, 1 + S, p, q)
    deficient: Bools  # (m,): some subset's X has a rank below k


def fit_subsets(samples: Samples, response: Floats, components: int, design: Design) -> SubsetFits:
    """Fit a centred response on the leading components of each subset's own X."""
    p = samples.x.shape[2]
    regressors = samples.by_block(np.concatenate([samples.present[..., None], samples.x], axis=2))
    moments = regressors.mT @ np.concatenate([regressors, samples.by_block(response)], axis=3)
    members = np.vstack([np.ones(design.blocks), design.members])
    sums = (members @ moments.reshape(*moments.shape[:2], -1)).reshape(len(moments), -1, *moments.shape[2:])
    means = sums / sums[..., :1, :1]
    mean = means[..., 0, 1:]
    centred = means[..., 1:, 1:] - mean[..., :p, None] * mean[..., None, :]
    values, vectors = leading_eigenpairs(centred[..., :p])
    values, vectors = values[..., :components], vectors[..., :components]
    values = np.where(values > ROUNDING * samples.eigenvalues[:, None, :1], values, 0)
    operator = ratio(vectors, values[..., None, :]) @ (vectors.mT @ centred[..., p:])
    return SubsetFits(
        mean[..., :p], mean[..., p:], centred[..., :p], operator, (values == 0).any(axis=(1, 2))
    )


def refitted_distances(
    pairs: Pairs, windows: Samples, references: tuple[Samples, SubsetFits] | None, design: Design
) -> tuple[Floats, Bools]:
    """Squared distances (m, 3, 1 + S), the whole window first, and where a subset could not be fitted.

    `windows` are the pairs' windows in the design's blocks. With `references`, which are the models' own
    samples and fits, each subset's estimate is compared with that of the same subset of the reference.
    """
    own = pairs.model
    if references is None:
        residuals = windows.y - windows.x @ pairs.models.operator[own]
        fits = fit_subsets(windows, residuals, pairs.components, design)
        gap, level, deficient = fits.operator, pairs.level[:, None] + fits.mean_response, fits.deficient
    else:
        source, theirs = references
        fits = fit_subsets(windows, windows.y, pairs.components, design)
        operator = theirs.operator[own]
        shift_x = (windows.mean_x - source.mean_x[own])[:, None] + fits.mean_x - theirs.mean_x[own]
        shift_y = (
            (windows.mean_y - source.mean_y[own])[:, None] + fits.mean_response - theirs.mean_response[own]
        )
        gap, level = fits.operator - operator, shift_y - (shift_x[..., None, :] @ operator)[..., 0, :]
        deficient = fits.deficient | theirs.deficient[own]
    prediction = np.maximum(np.einsum("mspq,mspq->ms", fits.covariance @ gap, gap), 0)
    slope = squared_norms(gap).sum(axis=2)
    return np.stack([slope, prediction, prediction + squared_norms(level)], axis=1), deficient


def self_normalise(squared: Floats, design: Design) -> Pivot:
    """Turn squared distances on the whole sample and on its subsets, along the last axis, into a pivot."""
    scaled = squared**design.power
    whole, departures = scaled[..., 0], scaled[..., 1:] - scaled[..., :1]
    bias = np.zeros_like(whole)
    if design.runs:
        # A bias that is inversely proportional to the sample size shows in a subset in this proportion.
        excess = 1 / design.fractions - 1
        bias = departures @ (design.weights * excess) / (design.weights @ excess**2)
        departures -= bias[..., None] * excess
    return Pivot(whole, bias, np.sqrt(departures**2 @ design.weights), np.ones(1))
