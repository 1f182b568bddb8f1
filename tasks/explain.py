"""Where and why: each explained window's breakdown and the paper's own test of it, and the check of each reference."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flrcore import explain as breakdown
from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.preprocessing import resampled
from flrcore.inference.paths import sequential_paths
from flrcore.model.terms import to_values
from flrwatch.pipeline.batch import BEGINNING, Batch, basis_of, widths_of
from flrwatch.pipeline.rows import BOUNDS, Results, joined, lists, of_windows, repeated, stamps
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Strings
from flrwatch.store.index import cell_keys
from flrwatch.store.tables import Columns
from flrwatch.tasks.comparisons import WindowGroup, Windows, merged, window_groups
from flrwatch.tasks.estimate import watermarks
from flrwatch.tasks.references import lasting_change
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.test import Decisions, verdicts
from flrwatch.tasks.watch import Watched

TABLES = ("explanations", "sequential_paths")


@dataclass(frozen=True)
class Explanations:
    """The explanations of each segment's latest window that was evaluated, and of the first of each incident.

    Attributes:
        tables: The rows of the TABLES, which have the same windows in the same order.
        windows: The `cell_keys` of those windows' last periods.
        changed: For each segment, whether its rows differ from the last run's.
    """

    tables: dict[str, Columns]
    windows: Ints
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
    monitor, since, rows = (
        batch.monitor,
        watermarks(segments, before),
        decisions[decisions.decision != "not_evaluated"],
    )
    keys = cell_keys(rows.segment, rows.end)
    owner, opened = np.reshape(
        [(n, i["opened"]) for n, w in enumerate(watched) for i in w.incidents], (-1, 2)
    ).T
    first = keys.searchsorted(cell_keys(owner.astype(np.int64), opened.astype(np.int64)))
    latest = np.flatnonzero(np.diff(rows.segment, append=-1))
    chosen = np.union1d(latest, first[np.append(rows.segment, -1)[first] == owner])
    rows, keys = rows[chosen], keys[chosen]
    parts = [{table: {"segment": keys[:0]} for table in TABLES}]
    order, changed, is_new = [keys[:0]], np.zeros(len(segments), bool), np.ones(len(keys), bool)
    if before and len(before.windows):
        is_new = (rows.end >= since[rows.segment]) | ~np.isin(keys, before.windows)
        kept = np.isin(before.windows, keys[~is_new])
        parts.append({t: {name: column[kept] for name, column in before.tables[t].items()} for t in TABLES})
        order.append(before.windows[kept])
        changed[before.tables["explanations"]["segment"][~kept]] = True
    rows = rows[is_new]
    changed[rows.segment] = True
    groups = list(window_groups(segments, rows.segment, rows.end))
    beside = np.array([figures for group in groups for figures in _beside_reference(group)])
    for each in merged(groups):
        own = rows[each.rows]
        windows = of_windows(monitor, own.segment, own.end)
        figures = dict(zip(("reference_r_squared", "x_shift", "x_outside"), beside[each.rows].T, strict=True))
        found = _breakdown(monitor, each, own.tolerance) | figures, _paper_test(monitor, each, own)
        parts.append({table: windows | columns for table, columns in zip(TABLES, found, strict=True)})
        order.append(cell_keys(own.segment, own.end))
    changes = [
        before.reference_changes[n] if before and since[n] > BEGINNING else lasting_change(data)
        for n, data in enumerate(segments)
    ]
    tables = {table: joined([part[table] for part in parts]) for table in TABLES}
    return Explanations(tables, np.concatenate(order), changed, np.array(changes, np.int64))


def add_explanations(results: Results, monitor: Monitor, found: Explanations) -> None:
    changed = found.changed | (results.since == BEGINNING)
    for table, columns in found.tables.items():
        rows = changed[columns["segment"]]
        results.replace(table, {name: column[rows] for name, column in columns.items()}, changed)
    results.replace("segments", {"reference_change": stamps(monitor, found.reference_changes)})


def _beside_reference(group: WindowGroup) -> list[tuple[float, float, float]]:
    """Return, for each window, the reference's R² and how far X has moved from it. A known reference has none."""
    if (model := group.fit.model) is None or group.data.monitor.reference.known:
        return [(np.nan,) * 3] * len(group.rows)
    return [
        (model.r_squared, *model.departure(group.series.x[a:b])) for a, b in group.curves - group.curves.min()
    ]


def _decided(monitor: Monitor, each: Windows, components: Ints, tolerance: Floats) -> Strings:
    """Return the decisions on other numbers of components."""
    decisions = verdicts(
        monitor, each._replace(components=components.clip(1)).measure(monitor).values, tolerance
    ).decision
    return np.where(components > 0, decisions, "").astype(object)


def _breakdown(monitor: Monitor, each: Windows, tolerance: Floats) -> Columns:
    """Y is given at as many evenly spaced positions as X, whatever its own slots."""
    k, parts = each.components, breakdown.explain(*each.arguments, monitor.distance, each.given.calendar)
    widths, slots = widths_of(monitor), each.given.y.shape[1]
    positions = 1 if monitor.y.reduce else basis_of(monitor).size
    x_values, x_weights = to_values(widths).T, 1 / np.repeat(widths, widths)
    by_y, by_x = breakdown.shares_by_position(parts, x_values, x_weights, np.eye(slots), np.ones(slots))

    def values(coordinates: Floats) -> Floats:
        return resampled(coordinates * np.sqrt(slots), positions)

    def kernels(operators: Floats) -> Any:
        return lists((values(operators.mT).mT @ x_values.T).reshape(len(operators), -1))

    return {
        "level_share": parts.level_share,
        "share_by_component": lists(row[:n] for row, n in zip(parts.component_shares, k, strict=True)),
        "share_by_y": lists(resampled(by_y, positions) * slots / positions),
        "share_by_x": lists(by_x),
        "reference_kernel": kernels(parts.reference_operator),
        "kernel_change": kernels(parts.change),
        "observed_mean": lists(values(parts.observed)),
        "predicted_mean": lists(values(parts.predicted)),
        "window_r_squared": parts.window_r_squared,
        "decision_fewer": _decided(monitor, each, k - 1, tolerance),
        "decision_more": _decided(monitor, each, k + 1, tolerance),
    }


def _paper_test(monitor: Monitor, each: Windows, own: Decisions) -> Columns:
    found = sequential_paths(*each.arguments, own.tolerance, monitor.distance, monitor.alpha)
    return {
        **{name: getattr(found.verdicts, name) for name in (*BOUNDS, "p_deviation", "p_equivalence")},
        **{f"monitor_{name}": bound for name, bound in zip(BOUNDS, own.own_bounds(monitor), strict=True)},
        "components": found.components,
        "decision": found.verdicts.decision.astype(object),
        "reason": found.verdicts.reason.astype(object),
        "monitor_decision": own.decision,
        "tolerance": own.tolerance,
        "distance": repeated(monitor.distance, len(own.end)),
        "prefix_curves": lists(found.curves),
        "path": lists(found.distances),
    }
