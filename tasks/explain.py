"""Where and why: each explained window's breakdown and the paper's own test of it, and the check of each reference."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flrcore import explain as breakdown
from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.preprocessing import resampled
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES, PAPER
from flrcore.inference.measure import measure_batch
from flrcore.inference.sequential import self_normalise, sequential_distances
from flrcore.inference.windows import Windows
from flrcore.model.terms import to_values
from flrwatch.pipeline.batch import BEGINNING, Batch, basis_of, widths_of
from flrwatch.pipeline.rows import BOUNDS, Results, joined, lists, of_windows, repeated, single, stamps
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Strings
from flrwatch.store.index import cell_keys
from flrwatch.store.tables import Columns
from flrwatch.tasks.comparisons import window_batches
from flrwatch.tasks.estimate import watermarks
from flrwatch.tasks.references import lasting_change
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.test import Decisions
from flrwatch.tasks.watch import Watched

TABLES = ("explanations", "sequential_paths")


@dataclass(frozen=True)
class Explanations:
    """The explanations of each segment's latest window that was evaluated, and of the first of each incident.

    Attributes:
        tables: The rows of the TABLES, with a window's last period in `end`. A column of lists is a matrix.
        changed: For each segment, whether its rows differ from the last run's.
    """

    tables: tuple[Columns, ...]
    changed: Bools
    reference_changes: Ints


@step()
def explain(
    batch: Batch,
    before: Explanations | None,
    segments: Sequence[SegmentData],
    decisions: Decisions,
    watched: Sequence[Watched],
) -> Explanations:
    """Break down the latest windows, and check the references."""
    monitor, since, rows = batch.monitor, watermarks(segments, before), _chosen(decisions, watched)
    old = before.tables if before else ({"segment": rows.segment[:0], "end": rows.end[:0]},) * len(TABLES)
    keys, old_keys = cell_keys(rows.segment, rows.end), cell_keys(old[0]["segment"], old[0]["end"])
    is_new = (rows.end >= since[rows.segment]) | ~np.isin(keys, old_keys)
    rows, kept = rows[is_new], np.isin(old_keys, keys[~is_new])
    parts = [[{name: column[kept] for name, column in table.items()} for table in old]]
    for places, windows, _ in window_batches(segments, rows.segment, rows.end):
        own = rows[places]
        found = _breakdown(monitor, windows, own.tolerance), _paper_test(monitor, windows, own)
        parts.append([{"segment": own.segment, "end": own.end} | columns for columns in found])
    changes = [
        before.reference_changes[n] if before and since[n] > BEGINNING else lasting_change(data)
        for n, data in enumerate(segments)
    ]
    changed = np.isin(range(len(segments)), np.r_[rows.segment, old[0]["segment"][~kept]])
    return Explanations(tuple(map(joined, zip(*parts, strict=True))), changed, np.array(changes, np.int64))


def add_explanations(results: Results, monitor: Monitor, found: Explanations) -> None:
    changed = found.changed | (results.since == BEGINNING)
    for table, columns in zip(TABLES, found.tables, strict=True):
        rows = {name: column[changed[columns["segment"]]] for name, column in columns.items()}
        windows = of_windows(monitor, rows["segment"], rows.pop("end"))
        rows |= {name: lists(column) for name, column in rows.items() if column.ndim > 1}
        results.replace(table, rows | windows, changed)
    results.replace("segments", {"reference_change": stamps(monitor, found.reference_changes)})


def _chosen(decisions: Decisions, watched: Sequence[Watched]) -> Decisions:
    """Return each segment's latest window that was evaluated, and the first at or after each incident's opening."""
    rows = decisions[decisions.decision != "not_evaluated"]
    incidents = [(n, incident["opened"]) for n, own in enumerate(watched) for incident in own.incidents]
    owner, opened = np.array(incidents, np.int64).reshape(-1, 2).T
    first = cell_keys(rows.segment, rows.end).searchsorted(cell_keys(owner, opened))
    latest = np.flatnonzero(np.diff(rows.segment, append=-1))
    return rows[np.union1d(latest, first[np.append(rows.segment, -1)[first] == owner])]


def _breakdown(monitor: Monitor, windows: Windows, tolerance: Floats) -> Columns:
    """Y is given at as many evenly spaced positions as X, whatever its own slots."""
    k, widths = windows.components, widths_of(monitor)
    x_values = to_values(widths).T
    parts = breakdown.explain(
        windows, monitor.distance, x_values / np.sqrt(np.repeat(widths, widths))[:, None]
    )
    slots, positions = parts.by_y.shape[1], 1 if monitor.y.reduce else basis_of(monitor).size

    def values(coordinates: Floats) -> Floats:
        return resampled(coordinates * np.sqrt(slots), positions)

    def kernels(operators: Floats) -> NDArray[np.float32]:
        return single((x_values @ values(operators)).mT.reshape(len(operators), -1))

    def decided(components: int) -> Strings:
        if not components:
            return repeated("", len(tolerance))
        measured = measure_batch(windows, components, monitor.method).values
        evidence = measured[:, DISTANCES.index(monitor.distance)]
        return decide(evidence, tolerance, monitor.alpha, monitor.method).decision.astype(object)

    # A known reference has no R², and no X to have moved from.
    beside = np.full((len(tolerance), 3), np.nan)
    for n, part in enumerate(windows.owner):
        comparison = windows.parts[part][1]
        if (model := comparison.model) and not monitor.reference.known:
            beside[n] = model.r_squared, *model.departure(comparison.drivers.x[slice(*windows.ranges[n])])
    return {
        "level_share": parts.level_share,
        "share_by_component": lists(parts.by_component),
        "share_by_y": resampled(parts.by_y, positions) * slots / positions,
        "share_by_x": parts.by_x,
        "reference_kernel": kernels(parts.reference_operator),
        "kernel_change": kernels(parts.change),
        "observed_mean": values(parts.observed),
        "predicted_mean": values(parts.predicted),
        "window_r_squared": parts.r_squared,
        **dict(zip(("reference_r_squared", "x_shift", "x_outside"), beside.T, strict=True)),
        "decision_fewer": decided(k - 1),
        "decision_more": decided(k + 1),
    }


def _paper_test(monitor: Monitor, windows: Windows, own: Decisions) -> Columns:
    """Run the paper's test with no check of further components, on as many as its shortest prefix can fit."""
    curves, which = PAPER.edges(windows.curves)[:, 1:], DISTANCES.index(monitor.distance)
    components = np.minimum(windows.components, curves[:, 0] - 2)
    squared, reason = sequential_distances(windows, components, PAPER)
    evidence = self_normalise(squared, windows.floor(windows.components), PAPER).pack()[:, which]
    evidence[reason != ""] = squared[reason != ""] = np.nan
    verdicts = decide(evidence, own.tolerance, monitor.alpha, PAPER)
    return {
        **{name: getattr(verdicts, name) for name in (*BOUNDS, "p_deviation", "p_equivalence")},
        **{f"monitor_{name}": bound for name, bound in zip(BOUNDS, own.own_bounds(monitor), strict=True)},
        "components": components,
        "decision": verdicts.decision.astype(object),
        "reason": reason,
        "monitor_decision": own.decision,
        "tolerance": own.tolerance,
        "distance": repeated(monitor.distance, len(own.end)),
        "prefix_curves": curves,
        "path": np.sqrt(squared[:, which]),
    }
