"""The sequential estimator's distances: a window against its reference, on the whole and on each subset."""

from dataclasses import replace

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.design import Design
from flrcore.inference.evidence import Evidence, Pivot
from flrcore.inference.pairs import pair_up
from flrcore.inference.reference import Comparison
from flrcore.inference.samples import Reasons
from flrcore.inference.subsets import SubsetFits, fit_subsets


def refitted_distances(
    given: Comparison, components: Ints, design: Design, reasons: Reasons
) -> tuple[Floats, Floats]:
    """Squared distances (windows, 3, 1 + S), the whole window first, and their floor of rounding error.

    An estimated reference is refitted too: each subset is compared with the same subset of the reference.
    A frozen one is its whole fit on the same number of components.
    """
    squared = np.full((len(given.windows), 3, 1 + len(design.fractions)), np.nan)
    floor, subsets = np.full((len(given.windows), 3), np.nan), given.modelled.subsets
    for pairs in pair_up(replace(given, calendar=None), components, reasons, design):
        index, k, ours, p = pairs.index, pairs.components, pairs.windows, given.x.shape[1]
        # Without fits of the reference, Y is the residual from a known slope, and is compared with a slope of 0.
        theirs = SubsetFits.unpack(np.zeros((1, 1, 1, p + given.y.shape[1])), p, k)
        if subsets is not None:
            theirs, ours = SubsetFits.unpack(subsets[pairs.model], p, k), ours.with_response(given.y)
        slope = theirs.directions.mT @ theirs.images
        if is_fixed := slope.shape[1] == 1:
            ours = replace(ours, y=ours.y - ours.x @ slope[:, 0])
        fits, covariance = fit_subsets(ours, k, design)
        gap = fits.directions.mT @ fits.images - (not is_fixed) * slope
        shift = (ours.mean_x[:, None] if is_fixed else fits.mean_x) - theirs.mean_x
        level = fits.mean_y - theirs.mean_y - np.vecmat(shift, slope)
        deficient = fits.deficient | (theirs.deficient & (subsets is not None))
        prediction = np.maximum(np.einsum("mspq,mspq->ms", covariance @ gap, gap), 0)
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
