"""Measure how far many windows are from their references, before any tolerance is applied."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference.design import DISTANCES, ROTATED, Method, design_of
from flrcore.inference.expansion import expand
from flrcore.inference.pairs import Modelled, Reference, pair_up
from flrcore.inference.sequential import refitted_distances, self_normalise
from flrcore.model.reference import Fitted, Known
from flrcore.model.samples import no_reasons

__all__ = ["DISTANCES", "FIELDS", "Fitted", "Known", "Measurements", "Modelled", "Reference", "measure"]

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
    calendar: Floats | None = None,
) -> Measurements:
    """Measure the three distances for each row range in `windows`, on its number of `components`.

    With `further=False` nothing is measured beyond those components, and the wide fields are NaN.
    `calendar` is (rows, c) known regressors, such as the days of the week. The default method counts a gap
    along them as part of the level, and takes its components from what they leave of X.
    """
    design = design_of(method)
    values = np.full((len(windows), len(DISTANCES), len(FIELDS)), np.nan)
    reasons = no_reasons(len(windows))
    if further or not design.refit:
        for pairs in pair_up(x, y, windows, components, reference, reasons, ROTATED, calendar):
            index, floor, expansion = pairs.index, pairs.floor, expand(pairs, further)
            values[index, :, ESTIMATE] = np.sqrt(expansion.estimate)
            values[index, :, ALLOWANCE] = pairs.allowance
            values[index, :, LOWER] = expansion.lower.pack(floor)
            values[index, :, UPPER] = expansion.upper.pack(floor)
            values[index, :, WIDE] = expansion.wide.pack(floor) if further else np.nan
    if design.refit:
        squared, floor = refitted_distances(x, y, windows, components, reference, design, reasons)
        pivot = self_normalise(squared, design)
        values[..., ESTIMATE] = np.maximum(pivot.whole - pivot.bias, 0) ** (0.5 / design.power)
        values[..., ALLOWANCE] = 0
        values[..., LOWER] = values[..., UPPER] = pivot.pack(floor**design.power)
    values[reasons != ""] = np.nan
    return Measurements(values, reasons.astype(np.str_))
