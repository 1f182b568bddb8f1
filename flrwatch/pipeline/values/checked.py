"""The value of `validate`: which readings cannot be right."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Bools, Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import Value
from flrwatch.schemas.readings import REJECTED
from flrwatch.store.arrays import Ragged
from flrwatch.store.readings import Readings


@dataclass(frozen=True, eq=False)
class Checked(Rows, Value):
    """One row per cell."""

    counts: Ints
    """(cells, REJECTED)."""
    rejects: Ragged
    """Pairs of a variable's number and a value of it that was rejected."""

    def readings(self, batch: Batch, rows: Ints) -> Readings:
        """The readings of these cells, with NaN for those that were rejected, or infinity if NaN means something."""
        readings = batch.readings(rows)
        variable, rejected = self.rejects[rows].values.reshape(-1, 2).T
        values = list(readings.values)
        for n in np.unique(variable).astype(int):
            bad = np.nan if batch.monitor.variables[n].absent == "gap" else np.inf
            values[n] = np.where(np.isin(values[n], rejected[variable == n]), bad, values[n])
        return replace(readings, values=tuple(values))

    def rejected(self, variable: int) -> Bools:
        """Which cells had a number rejected in this variable."""
        whose = self.rejects.values[::2]
        cell = np.repeat(np.arange(len(self.id)), self.rejects.lengths // 2)
        return np.bincount(cell[whose == variable], minlength=len(self.id)) > 0

    def quality(self, batch: Batch) -> Counter[str]:
        return Counter(dict(zip(REJECTED, self.counts.sum(axis=0).tolist(), strict=True)))
