"""Measure how far many windows are from their references, before any tolerance is applied."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Ints, Texts
from flrcore.inference import rotated, sequential
from flrcore.inference.design import DISTANCES, Method, design_of
from flrcore.inference.pairs import AnyReference
from flrcore.inference.reference import Fitted, Known, Modelled
from flrcore.inference.samples import no_reasons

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
) -> Measurements:
    """Measure the three distances for each row range in `windows`, on its number of `components`.

    With `further=False` nothing is measured beyond those components.
    `calendar` is (rows, c) known regressors, such as the days of the week. The default method counts a gap
    along them as part of the level, and takes its components from what they leave of X.
    """
    design, reasons = design_of(method), no_reasons(len(windows))
    if further or not design.refit:
        evidence = rotated.evidence(x, y, windows, components, reference, reasons, further, calendar)
    if design.refit:
        squared, floor = sequential.refitted_distances(x, y, windows, components, reference, design, reasons)
        refitted = sequential.self_normalise(squared, floor, design)
        evidence = refitted._replace(screen=evidence.screen) if further else refitted
    values = evidence.pack()
    values[reasons != ""] = np.nan
    return Measurements(values, reasons.astype(np.str_))
