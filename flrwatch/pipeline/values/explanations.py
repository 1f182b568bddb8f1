"""The values of `explain` and `search_history`: when, where and why a relation moved."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from flrcore.arrays import Floats, Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import BOUNDS, Value, lists, of_windows, repeated, stamps
from flrwatch.pipeline.values.paths import PaperTests
from flrwatch.pipeline.values.watches import DATES
from flrwatch.store.arrays import Words
from flrwatch.store.tables import Columns


@dataclass(frozen=True, eq=False)
class Breakdowns(Rows):
    """One row per explained window: the columns of `explanations`."""

    level_share: Floats
    share_by_component: Floats
    share_by_y: Floats
    share_by_x: Floats
    reference_kernel: Floats
    kernel_change: Floats
    observed_mean: Floats
    predicted_mean: Floats
    reference_r_squared: Floats
    window_r_squared: Floats
    x_shift: Floats
    x_outside: Floats
    decision_fewer: Words
    decision_more: Words

    @classmethod
    def none(cls) -> Self:
        kinds = {"id": np.uint64, "decision_fewer": object, "decision_more": object}
        return cls(**{field.name: np.empty(0, kinds.get(field.name, float)) for field in fields(cls)})


@dataclass(frozen=True, eq=False)
class ReferenceChecks(Rows):
    """One row per segment."""

    change: Ints


@dataclass(frozen=True, eq=False)
class Explanations(Value):
    explained: Ints
    """Which windows: each segment's latest that was evaluated, and the first of each incident."""
    components: Ints
    breakdowns: Breakdowns
    references: ReferenceChecks
    paper: PaperTests

    def tables(self, batch: Batch) -> dict[str, Columns]:
        parts = {
            name: values if values.ndim == 1 else lists(values)
            for name, values in self.breakdowns.fields().items()
            if name != "id"
        }
        parts["share_by_component"] = lists(self.breakdowns.share_by_component, self.components)
        return {
            "explanations": of_windows(batch, batch.windows[self.explained]) | parts,
            "sequential_paths": self.paper.columns(batch, batch.windows[self.explained]),
            "segments": {"reference_change": stamps(batch.monitor, self.references.change)},
        }


@dataclass(frozen=True, eq=False)
class Changes(Value):
    """One row per change."""

    segment: Ints
    periods: Ints
    """(changes, DATES)."""
    sizes: Floats
    """BOUNDS, then the tolerance."""

    def tables(self, batch: Batch) -> dict[str, Columns]:
        return {
            "change_points": {
                "segment": self.segment,
                **dict(zip(DATES, stamps(batch.monitor, self.periods.T), strict=True)),
                **dict(zip((*BOUNDS, "tolerance"), self.sizes.T, strict=True)),
                "distance": repeated(batch.monitor.distance, len(self.segment)),
            }
        }
