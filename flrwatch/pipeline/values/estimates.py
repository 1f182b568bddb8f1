"""The value of `estimate`: how far each window is from its reference."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.measure import DISTANCES
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Words

REJECTED = "periods were left out because Y was infinite or outside `valid`, and a change may lie in them"
WILD = "Y has wild readings, which count as observed; if they are false, set `valid` or `missing`"


@dataclass(frozen=True, eq=False)
class Estimates(Rows, Value):
    """One row per window. Nothing here depends on the tolerance."""

    values: Floats
    reason: Words
    n_curves: Ints
    wild: Ints
    """The curves that are far further from the reference than the rest."""
    rejected: Ints
    """The periods that were lost because Y's values were not believed."""
    components: Ints
    variance_share: Floats
    sizes: Floats

    def qualify(self, verdicts: Verdicts) -> Verdicts:
        """Withhold `equivalent` from a window that lost evidence, and say where wild readings cloud one."""
        withheld = (verdicts.decision == "equivalent") & (self.rejected > 0)
        clouded = (verdicts.decision == "inconclusive") & (self.wild > 0)
        return replace(
            verdicts,
            decision=np.where(withheld, "inconclusive", verdicts.decision),
            upper=np.where(withheld, np.inf, verdicts.upper),
            p_equivalence=np.where(withheld, 1, verdicts.p_equivalence),
            reason=np.select([withheld, clouded], [REJECTED, WILD], verdicts.reason),
        )


def verdicts(monitor: Monitor, values: Floats, tolerance: Floats, distance: str | None = None) -> Verdicts:
    """Decide measurements on one distance, by default the monitor's."""
    which = DISTANCES.index(distance or monitor.distance)
    return decide(values[:, which], tolerance, monitor.alpha, monitor.method)
