"""The paper's own test of the windows that are explained: the rows of `sequential_paths`."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.paths import PREFIXES, sequential_paths
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import BOUNDS, lists, of_windows, repeated
from flrwatch.pipeline.segment.comparisons import Comparison
from flrwatch.pipeline.timeline import Cells
from flrwatch.pipeline.values.decisions import Decisions
from flrwatch.store.arrays import Words
from flrwatch.store.tables import Columns

PAPERS = (*BOUNDS, "p_deviation", "p_equivalence")
MONITORS = ("tolerance", *(f"monitor_{name}" for name in BOUNDS))


@dataclass(frozen=True, eq=False)
class PaperTests(Rows):
    """One row per window."""

    components: Ints
    prefix_curves: Floats
    path: Floats
    figures: Floats
    """(windows, PAPERS and MONITORS)."""
    decision: Words
    reason: Words
    monitor_decision: Words

    def columns(self, batch: Batch, windows: Cells) -> Columns:
        return {
            **of_windows(batch, windows),
            **{
                name: getattr(self, name) for name in ("components", "decision", "reason", "monitor_decision")
            },
            **dict(zip(PAPERS + MONITORS, self.figures.T, strict=True)),
            "distance": repeated(batch.monitor.distance, len(windows)),
            "prefix_curves": lists(self.prefix_curves),
            "path": lists(self.path),
        }


def paper_tests(batch: Batch, compared: Iterable[Comparison], tested: Decisions, chosen: Ints) -> PaperTests:
    """Test the chosen windows of the batch, all of which the monitor's own method could evaluate."""
    monitor, tolerance = batch.monitor, tested.windows.tolerance[chosen]
    components, figures = tested.components[chosen], np.empty((len(chosen), len(PAPERS)))
    (prefixes, path), (decision, reason) = (
        np.empty((2, len(chosen), PREFIXES)),
        np.empty((2, len(chosen)), object),
    )
    for each in compared:
        rows = each.rows
        found = sequential_paths(
            each.x, each.y, each.windows, each.components, each.straight(monitor),
            tolerance[rows], monitor.distance, monitor.alpha,
        )  # fmt: skip
        components[rows], prefixes[rows], path[rows] = found.components, found.curves, found.distances
        decision[rows], reason[rows] = found.verdicts.decision, found.verdicts.reason
        figures[rows] = np.column_stack([getattr(found.verdicts, name) for name in PAPERS])
    figures = np.column_stack([figures, tolerance, *tested.own_bounds(monitor)[:, chosen]])
    return PaperTests(
        tested.window_id[chosen],
        components,
        prefixes,
        path,
        figures,
        decision,
        reason,
        tested.windows.decision[chosen],
    )
