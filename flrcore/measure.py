"""Measure how far many windows are from their references, before any tolerance is applied."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.design import DISTANCES, Design, Method, design_of
from flrcore.design import ROTATED as _CHECK
from flrcore.expansion import expanded_distances
from flrcore.reference import Fitted, Known, Models, Pairs, Reference, pair_up, unseen_allowance
from flrcore.samples import ROUNDING, gather, no_reasons, ratio, squared_norms
from flrcore.sequential import fit_subsets, refitted_distances

__all__ = ["DISTANCES", "FIELDS", "Fitted", "Known", "Measurements", "Reference", "measure"]

FIELDS = ("whole", "bias", "normaliser", "wide_whole", "wide_bias", "wide_normaliser", "allowance")
# Noise-free data leave a normaliser of pure rounding error, which must not decide a tie with the tolerance.
_LEAST_RELATIVE_NORMALISER = 1e-9


@dataclass(frozen=True)
class Measurements:
    """`values` is (windows, DISTANCES, FIELDS), and NaN where there is a `reason`.

    The fields are the squared distance on k components, its bias and its normaliser, all on the method's
    scale; the same three with the further components, always by the default method; and the part of the
    distance that directions of X unseen in the reference may account for.
    """

    values: Floats
    reason: Texts


def measure(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: Reference,
    method: Method = "rotated",
    further: bool = True,
) -> Measurements:
    """Measure the three distances for each row range in `windows`, on its number of `components`.

    With `further=False` nothing is measured beyond those components, and the wide fields are NaN.
    """
    design = design_of(method)
    values = np.full((len(windows), len(DISTANCES), len(FIELDS)), np.nan)
    reasons = no_reasons(len(windows))
    fitted_for: Models | None = None
    references = None
    for pairs in pair_up(x, y, windows, components, reference, design, reasons):
        index, models, floor = pairs.index, pairs.models, _rounding_floor(pairs)
        if further or not design.refit:
            expanded = _summarise(*expanded_distances(pairs, further), floor[:, None], _CHECK)
            values[index, :, :3] = expanded[:, 0]
            values[index, :, 3:6] = expanded[:, 1] if further else np.nan
        if not design.refit:
            values[index, :, 6] = unseen_allowance(pairs)
            continue
        if models.influence is not None and models.ranges is not None and models is not fitted_for:
            source = gather(x, y, models.ranges, design)
            fitted_for, references = models, (source, fit_subsets(source, source.y, pairs.components, design))
        squared, deficient = refitted_distances(
            pairs, gather(x, y, windows[index], design), references, design
        )
        scaled = squared**design.power
        departures = scaled[..., 1:] - scaled[..., :1]
        values[index, :, :3] = _summarise(scaled[..., 0], departures, floor**design.power, design)
        values[index, :, 6] = 0
        reasons[index[deficient & (reasons[index] == "")]] = (
            f"X varies in fewer than {pairs.components} directions in one of the subsets that method "
            f"{design.name} fits; use fewer components or method rotated"
        )
    values[reasons != ""] = np.nan
    return Measurements(values, reasons.astype(np.str_))


def _rounding_floor(pairs: Pairs) -> Floats:
    """(m, 3): squared distances that are too small to tell from rounding error."""
    windows = pairs.windows
    floor = ROUNDING**2 * windows.variance_y + np.finfo(float).eps ** 2 * squared_norms(windows.mean_y)
    return np.column_stack([ratio(floor, windows.eigenvalues[:, pairs.components - 1]), floor, floor])


def _summarise(whole: Floats, departures: Floats, floor: Floats, design: Design) -> Floats:
    """Turn the subsets' departures from the whole into a bias and a normaliser, along a new last axis."""
    bias = np.zeros_like(whole)
    if design.runs:
        # A bias that is inversely proportional to the sample size shows in a subset in this proportion.
        excess = 1 / design.fractions - 1
        bias = departures @ (design.weights * excess) / (design.weights @ excess**2)
        departures = departures - bias[..., None] * excess
    normaliser = np.sqrt(departures**2 @ design.weights)
    least = np.maximum(floor, _LEAST_RELATIVE_NORMALISER * whole)
    return np.stack([np.maximum(whole, floor), bias, np.maximum(normaliser, least)], axis=-1)
