"""When, where and why: explanations, incidents' change dates, and the check of each reference."""

import numpy as np

from flrcore import explain as breakdown
from flrcore.arrays import Floats, Ints
from flrcore.curves.splines import midpoints
from flrcore.inference.measure import Fitted, measure
from flrcore.monitoring.splits import best_splits
from flrwatch.pipeline.batch import Batch, basis_of
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.decisions import Decisions
from flrwatch.pipeline.estimates import tolerances, verdicts
from flrwatch.pipeline.explanations import Breakdowns, Explanations, Onsets, ReferenceChecks
from flrwatch.pipeline.identity import reuse
from flrwatch.pipeline.stack import Usable
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.timeline import NO_PERIOD
from flrwatch.schemas.layout import Variable
from flrwatch.store.arrays import Ids

CURVES_PER_PLACE = 30


@cached()
def explain(
    batch: Batch, before: Explanations | None, curves: Kept[Curves], decisions: Kept[Decisions]
) -> Explanations:
    """Break down the latest windows, date the incidents, and check the references."""
    usable, tested = Usable(batch, curves.of(batch)), decisions.of(batch)
    evaluated = np.flatnonzero(tested.windows.decision != "not_evaluated")
    chosen = np.union1d(evaluated[np.diff(batch.windows.segment[evaluated], append=-1) != 0], tested.opened)
    segment, start, stop = _lead_ups(batch, tested)
    ids, components = batch.ids_of(segment, (start, stop)), tested.components[tested.opened]

    def date(rows: Ints) -> Onsets:
        return _date(
            usable, usable.stack.rows(segment[rows], start[rows], stop[rows]), components[rows], ids[rows]
        )

    return Explanations(
        chosen,
        tested.components[chosen],
        reuse(
            tested.id[chosen],
            before and before.breakdowns,
            lambda rows: _break_down(usable, tested, chosen[rows]),
        ),
        reuse(ids, before and before.onsets, date),
        reuse(batch.segment_ids, before and before.references, lambda rows: check_references(usable, rows)),
    )


def _values_of(batch: Batch, variables: tuple[Variable, ...]) -> tuple[Floats, Floats]:
    """The matrix that turns coordinates into values at evenly spaced positions, and their weights."""
    basis = basis_of(batch.monitor)
    blocks = [
        np.ones((1, 1)) if variable.reduce else basis.at(midpoints(basis.size)) for variable in variables
    ]
    edges = np.cumsum([0, *map(len, blocks)])
    matrix = np.zeros((edges[-1], edges[-1]))
    for start, block in zip(edges, blocks, strict=False):
        matrix[start : start + len(block), start : start + len(block)] = block
    return matrix, np.concatenate([np.full(len(block), 1 / len(block)) for block in blocks])


def _break_down(curves: Usable, tested: Decisions, chosen: Ints) -> Breakdowns:
    batch, stack = curves.batch, curves.stack
    monitor, windows, k = batch.monitor, batch.windows[chosen], tested.components[chosen]
    rows, reference = curves.window_rows(windows), curves.reference(windows)
    parts = breakdown.explain(stack.x, stack.y, rows, k, reference, monitor.distance)
    (x_values, x_weights), (y_values, y_weights) = (
        _values_of(batch, monitor.x),
        _values_of(batch, (monitor.y,)),
    )
    by_y, by_x = breakdown.shares_by_position(parts, x_values, x_weights, y_values, y_weights)

    def kernels(operators: Floats) -> Floats:
        return (y_values @ operators @ x_values.T).reshape(len(operators), len(y_values) * len(x_values))

    def decisions(components: Ints) -> np.ndarray:
        values = measure(stack.x, stack.y, rows, components.clip(1), reference, monitor.method).values
        return np.where(
            components > 0, verdicts(monitor, values, tested.windows.tolerance[chosen]).decision, ""
        )

    return Breakdowns(
        id=tested.id[chosen],
        level_share=parts.level_share,
        share_by_component=parts.component_shares,
        share_by_y=by_y,
        share_by_x=by_x,
        reference_kernel=kernels(parts.reference_operator),
        kernel_change=kernels(parts.change),
        observed_mean=parts.observed @ y_values.T,
        predicted_mean=parts.predicted @ y_values.T,
        reference_r_squared=parts.reference_r_squared,
        window_r_squared=parts.window_r_squared,
        x_shift=parts.x_shift,
        x_outside=parts.x_outside,
        decision_fewer=decisions(k - 1).astype(object),
        decision_more=decisions(k + 1).astype(object),
    )


def _lead_ups(batch: Batch, tested: Decisions) -> tuple[Ints, Ints, Ints]:
    """For each incident, the periods in which its change is sought: from the last calm one to the alarm."""
    opened = batch.windows[tested.opened]
    start, stop = batch.window_periods(opened)
    # Further back, a seasonal relation would offer its seasons as changes.
    start = start - batch.monitor.window if batch.monitor.reference.lag else batch.tuning[opened.segment, 0]
    recovered, _ = batch.window_periods(batch.windows[np.roll(tested.resolved, 1)])
    follows_another = np.diff(opened.segment, prepend=-1) == 0
    return opened.segment, np.where(follows_another, np.maximum(start, recovered), start), stop


def _date(curves: Usable, rows: Ints, components: Ints, ids: Ids) -> Onsets:
    stack = curves.stack
    splits = best_splits(stack.x, stack.y, rows, components, curves.batch.monitor.distance)
    period = np.r_[stack.period, NO_PERIOD]
    places = np.column_stack([splits.index, splits.earliest, splits.latest])
    return Onsets(ids, period[places])


def check_references(curves: Usable, segments: Ints) -> ReferenceChecks:
    """The fit on each segment's tuning stretch, and where a reference period changes within itself."""
    monitor, stack = curves.batch.monitor, curves.stack
    fit, change = curves.tuned(segments), np.full(len(segments), NO_PERIOD)
    if monitor.reference.is_period:
        rows = curves.tuning_rows(segments)
        cut = best_splits(stack.x, stack.y, rows, fit.components, monitor.distance).index
        found = np.flatnonzero(cut >= 0)
        before, after = np.c_[rows[found, 0], cut[found]], np.c_[cut[found], rows[found, 1]]
        across = measure(
            stack.x, stack.y, after, fit.components[found], Fitted(before), monitor.method, False
        )
        tolerance = tolerances(monitor, fit.spread[found], fit.slope_norm[found])
        # The cut was the best of many places, so its test is held to a stricter level.
        level = monitor.alpha * np.minimum(CURVES_PER_PLACE / np.diff(rows[found])[:, 0], 1)
        moved = found[verdicts(monitor, across.values, tolerance).p_deviation < level]
        change[moved] = stack.period[cut[moved]]
    return ReferenceChecks(curves.batch.segment_ids[segments], fit.spread, fit.r_squared, change)
