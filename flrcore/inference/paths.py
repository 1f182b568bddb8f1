"""The paper's sequential estimator laid open: the distance on each prefix of a window, and the paper's test."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.design import METHODS, distance_index
from flrcore.inference.reference import AnyReference, compare
from flrcore.inference.samples import lengths
from flrcore.inference.sequential import refitted_distances, self_normalise

_PAPER = METHODS["paper"]
PREFIXES = _PAPER.blocks


@dataclass(frozen=True)
class Paths:
    """The distance on each prefix of each window, the last being the whole. It is NaN where none is evaluated."""

    components: Ints
    curves: Ints  # (m, PREFIXES)
    distances: Floats  # (m, PREFIXES)
    verdicts: Verdicts


def sequential_paths(
    x: Floats,
    y: Floats,
    windows: Ints,
    components: Ints,
    reference: AnyReference,
    tolerance: Floats,
    distance: str = "total",
    alpha: float = 0.05,
) -> Paths:
    """Run the paper's test as it stands, with no screen of further components.

    The arguments are those of `measure`. Components beyond what the shortest prefix can fit are left out.
    """
    which, curves = distance_index(distance), _PAPER.edges(lengths(windows))[:, 1:]
    k = np.minimum(components, curves[:, 0] - 2).clip(1)
    given, reasons = compare(x, y, windows, k, reference, _PAPER)
    squared, floor = refitted_distances(given, k, _PAPER, reasons)
    squared[reasons != ""] = np.nan
    verdicts = decide(self_normalise(squared, floor, _PAPER).pack()[:, which], tolerance, alpha, _PAPER)
    path = np.sqrt(np.roll(squared[:, which], -1, axis=1))
    return Paths(k, curves, path, replace(verdicts, reason=reasons.astype(np.str_)))
