"""Measure how far many windows are from their references, before any tolerance is applied."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference import rotated, sequential
from flrcore.inference.design import DISTANCES, Method, design_of
from flrcore.inference.reference import AnyReference, Fitted, Known, Modelled, compare

__all__ = ["DISTANCES", "AnyReference", "Fitted", "Known", "Measurements", "Modelled", "measure"]


class Measurements(NamedTuple):
    """`values` holds the packed `Evidence` of (windows, DISTANCES), and is NaN where there is a `reason`."""

    values: Floats
    reason: Texts


def measure(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    method: Method = "rotated",
    further: bool = True,
    calendar: Floats | None = None,
    single: bool = False,
) -> Measurements:
    """Measure the three distances for each row range in `windows`, on its number of `components`.

    With `further=False` nothing is measured beyond those components.
    `calendar` is (rows, c) known regressors, such as the days of the week. The default method counts a gap
    along them as part of the level, and takes its components from what they leave of X.
    With `single` it works on the residuals in single precision, which is quicker and keeps about six digits.
    """
    design = design_of(method)
    given, reasons = compare(x, y, windows, components, reference, design, calendar)
    if further or not design.refit:
        evidence = rotated.evidence(given, components, reasons, further, single)
    if design.refit:
        refitted = sequential.self_normalise(
            *sequential.refitted_distances(given, components, design, reasons), design
        )
        evidence = refitted._replace(screen=evidence.screen) if further else refitted
    values = evidence.pack()
    values[reasons != ""] = np.nan
    return Measurements(values, reasons.astype(np.str_))
