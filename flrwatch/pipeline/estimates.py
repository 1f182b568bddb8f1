"""The value of `estimate`: how far each window is from its reference."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.measure import DISTANCES
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Words

NO_SCALE = "the reference's slope is 0, so a percentage of it is too; give `tolerance` as a plain number"


@dataclass(frozen=True, eq=False)
class Estimates(Rows, Value):
    """One row per window. Nothing here depends on the tolerance."""

    values: Floats
    reason: Words
    n_curves: Ints
    holds_wild: Bools
    components: Ints
    variance_share: Floats
    spread: Floats
    slope_norm: Floats


def tolerances(monitor: Monitor, spread: Floats, slope_norm: Floats) -> Floats:
    """The tolerance in the distance's unit, for references of these sizes. NaN where there is none."""
    if isinstance(monitor.tolerance, float):
        return np.full(len(spread), monitor.tolerance)
    size = slope_norm if monitor.distance == "slope" else spread
    return np.where(size > 0, size * float(monitor.tolerance.removesuffix("%")) / 100, np.nan)


def verdicts(monitor: Monitor, values: Floats, tolerance: Floats, distance: str | None = None) -> Verdicts:
    """Decide measurements on one distance, by default the monitor's."""
    which = DISTANCES.index(distance or monitor.distance)
    return decide(values[:, which], tolerance, monitor.alpha, monitor.method)
