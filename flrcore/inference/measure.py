"""Measure how far windows are from their references, before any tolerance is applied."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Reasons
from flrcore.inference.comparison import Comparison
from flrcore.inference.decide import FIELDS, UNMEASURED
from flrcore.inference.design import DISTANCES, Method, design_of
from flrcore.inference.rotated import rotated_evidence
from flrcore.inference.sequential import self_normalise, sequential_distances
from flrcore.inference.windows import Windows, batches


class Measurements(NamedTuple):
    """`values` holds the packed `Evidence` of (windows, DISTANCES), and is NaN where there is a `reason`."""

    values: Floats
    reason: Reasons

    @classmethod
    def empty(cls, count: int) -> "Measurements":
        return cls(np.full((count, len(DISTANCES), FIELDS), np.nan), np.full(count, "", object))


def measure(
    comparisons: Sequence[Comparison], method: Method = "rotated", further: bool = True
) -> Measurements:
    """Measure the three distances of all the comparisons' windows, in their order.

    With `further=False` nothing is measured beyond the components that are compared.
    """
    values, reasons = found = Measurements.empty(sum(len(each.windows) for each in comparisons))
    for windows in batches(comparisons):
        rows = windows.index
        values[rows], reasons[rows] = measure_batch(windows, windows.components, method, further)
    return found


def measure_batch(windows: Windows, components: int, method: Method, further: bool = True) -> Measurements:
    """Measure one batch of windows on so many components."""
    design = design_of(method)
    values, reasons = Measurements.empty(len(windows.index)).values, windows.reasons(components, design)
    if not (reasons == "").any():
        return Measurements(values, reasons)
    if design.runs:
        evidence = rotated_evidence(windows, components, further)
    else:
        squared, deficient = sequential_distances(windows, np.full(len(values), components), design)
        reasons = np.where(reasons == "", deficient, reasons)
        screen = rotated_evidence(windows, components, further).screen if further else UNMEASURED
        evidence = self_normalise(squared, windows.floor(components), design)._replace(screen=screen)
    values[reasons == ""] = evidence.pack()[reasons == ""]
    return Measurements(values, reasons)
