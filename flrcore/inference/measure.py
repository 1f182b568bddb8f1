"""Measure how far many windows are from their references, before any tolerance is applied."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference.design import DISTANCES, Method, design_of
from flrcore.inference.expansion import expand
from flrcore.inference.sequential import fit_subsets, refitted_distances, self_normalise
from flrcore.model.reference import Fitted, Known, Models, Pairs, Reference, pair_up, unseen_allowance
from flrcore.model.samples import ROUNDING, gather, no_reasons, ratio, squared_norms

__all__ = ["DISTANCES", "FIELDS", "Fitted", "Known", "Measurements", "Reference", "measure"]

FIELDS = (
    "estimate",
    "allowance",
    *(
        f"{bound}_{part}"
        for bound in ("lower", "upper", "wide")
        for part in ("whole", "bias", "normaliser", "bend")
    ),
)
ESTIMATE, ALLOWANCE, LOWER, UPPER, WIDE = 0, 1, slice(2, 6), slice(6, 10), slice(10, 14)


@dataclass(frozen=True)
class Measurements:
    """`values` is (windows, DISTANCES, FIELDS), and NaN where there is a `reason`.

    The fields are the estimated distance; the part of it that directions of X unseen in the reference may
    account for; and a `Pivot` each for the lower bound, the upper bound and the looser screen that takes in
    further components. The last is always the default method's.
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
            expansion = expand(pairs, further)
            values[index, :, WIDE] = expansion.wide.pack(floor) if further else np.nan
        if not design.refit:
            values[index, :, ESTIMATE] = np.sqrt(expansion.estimate)
            values[index, :, ALLOWANCE] = unseen_allowance(pairs)
            values[index, :, LOWER] = expansion.lower.pack(floor)
            values[index, :, UPPER] = expansion.upper.pack(floor)
            continue
        if models.influence is not None and models.ranges is not None and models is not fitted_for:
            source = gather(x, y, models.ranges, design)
            fitted_for, references = models, (source, fit_subsets(source, source.y, pairs.components, design))
        squared, deficient = refitted_distances(
            pairs, gather(x, y, windows[index], design), references, design
        )
        pivot = self_normalise(squared, design)
        values[index, :, ESTIMATE] = np.maximum(pivot.whole - pivot.bias, 0) ** (0.5 / design.power)
        values[index, :, ALLOWANCE] = 0
        values[index, :, LOWER] = values[index, :, UPPER] = pivot.pack(floor**design.power)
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
