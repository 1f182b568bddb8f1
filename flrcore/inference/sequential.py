"""The sequential estimator: the spectral cut-off fit made afresh on each subset, from block moments."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.inference.design import Design
from flrcore.inference.evidence import Evidence, Pivot
from flrcore.inference.pairs import pair_up
from flrcore.inference.reference import Comparison
from flrcore.inference.samples import Reasons, Samples, samples_of


@dataclass(frozen=True)
class SubsetFits:
    """Fits on (m, 1 + S) subsets, the whole sample first. Means are departures from the whole's."""

    mean_x: Floats
    mean_y: Floats
    covariance: Floats  # (m, 1 + S, p, p)
    operator: Floats  # (m, 1 + S, p, q)
    deficient: Bools  # (m,): some subset's X has a rank below k


def fit_subsets(samples: Samples, components: int, design: Design) -> SubsetFits:
    """Fit Y on the leading components of each subset's own X."""
    p = samples.x.shape[2]
    regressors = samples.by_block(np.concatenate([samples.present[..., None], samples.x], axis=2))
    moments = regressors.mT @ np.concatenate([regressors, samples.by_block(samples.y)], axis=3)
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
    given: Comparison, components: Ints, design: Design, reasons: Reasons
) -> tuple[Floats, Floats]:
    """Squared distances (windows, 3, 1 + S), the whole window first, and their floor of rounding error.

    An estimated reference is refitted too: each subset is compared with the same subset of the reference.
    A frozen one is its whole fit on the same number of components.
    """
    x, y, windows, modelled = given.x, given.y, given.windows, given.modelled
    squared = np.full((len(windows), 3, 1 + len(design.fractions)), np.nan)
    floor = np.full((len(windows), 3), np.nan)
    for pairs in pair_up(replace(given, calendar=None), components, reasons, design):
        index, k = pairs.index, pairs.components
        if modelled.fitted_on is None:
            fits = fit_subsets(pairs.windows, k, design)
            gap, level, deficient = fits.operator, pairs.windows.mean_y[:, None] + fits.mean_y, fits.deficient
        else:
            ranges, own = np.unique(modelled.fitted_on[pairs.model], axis=0, return_inverse=True)
            ours, source = pairs.windows.with_response(y), samples_of(x, y, ranges, design)
            theirs, refitted = fit_subsets(source, k, design), modelled.influence is not None
            subsets = own.ravel(), slice(None if refitted else 1)
            operator = theirs.operator[subsets]
            fits = fit_subsets(
                ours if refitted else replace(ours, y=ours.y - ours.x @ operator[:, 0]), k, design
            )
            shift_x = (
                (ours.mean_x - source.mean_x[own.ravel()])[:, None]
                + refitted * fits.mean_x
                - theirs.mean_x[subsets]
            )
            shift_y = (
                (ours.mean_y - source.mean_y[own.ravel()])[:, None] + fits.mean_y - theirs.mean_y[subsets]
            )
            gap, level = (
                fits.operator - refitted * operator,
                shift_y - (shift_x[..., None, :] @ operator)[..., 0, :],
            )
            deficient = fits.deficient | (refitted & theirs.deficient[own.ravel()])
        prediction = np.maximum(np.einsum("mspq,mspq->ms", fits.covariance @ gap, gap), 0)
        distances = [squared_norms(gap).sum(axis=2), prediction, prediction + squared_norms(level)]
        squared[index], floor[index] = np.stack(distances, axis=1), pairs.floor
        reasons[index[deficient & (reasons[index] == "")]] = (
            f"X varies in fewer than {k} directions in one of the subsets that method "
            f"{design.name} fits; use fewer components or method rotated"
        )
    return squared, floor


def self_normalise(squared: Floats, floor: Floats, design: Design) -> Evidence:
    """Normalise each window's distance by its subsets', given what `refitted_distances` returns."""
    scaled = squared**design.power
    whole, departures = scaled[..., 0], scaled[..., 1:] - scaled[..., :1]
    bias = np.zeros_like(whole)
    if design.runs:
        # A bias that is inversely proportional to the sample size shows in a subset in this proportion.
        excess = 1 / design.fractions - 1
        bias = departures @ (design.weights * excess) / (design.weights @ excess**2)
        departures -= bias[..., None] * excess
    pivot = Pivot(whole, bias, np.sqrt(departures**2 @ design.weights), 1.0).above(floor**design.power)
    return Evidence(np.maximum(whole - bias, 0) ** (0.5 / design.power), 0.0, pivot, pivot)
