"""Where and why: explanations, and the check of each reference."""

from functools import cache

import numpy as np

from flrcore import explain as breakdown
from flrcore.arrays import Floats, Ints
from flrcore.curves.habits import resampled
from flrcore.model.terms import to_values
from flrwatch.pipeline.batch import Batch, basis_of, widths_of
from flrwatch.pipeline.identity import reuse
from flrwatch.pipeline.segment.comparisons import Comparison, joined, served
from flrwatch.pipeline.segment.references import lasting_change
from flrwatch.pipeline.segment.subject import subject_of
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.decisions import Decisions
from flrwatch.pipeline.values.estimates import verdicts
from flrwatch.pipeline.values.explanations import Breakdowns, Explanations, ReferenceChecks
from flrwatch.pipeline.values.models import Models
from flrwatch.pipeline.values.paths import paper_tests
from flrwatch.pipeline.values.watches import Watches
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Ids, Words


@cached()
def explain(
    batch: Batch,
    before: Explanations | None,
    smoothed: Kept[Curves],
    fitted: Kept[Models],
    decisions: Kept[Decisions],
    watched: Kept[Watches],
) -> Explanations:
    """Break down the latest windows, and check the references."""
    curves, models, tested = smoothed.of(batch), fitted.of(batch), decisions.of(batch)
    evaluated = np.flatnonzero(tested.windows.decision != "not_evaluated")
    windows, incidents = batch.windows[evaluated], watched.of(batch).incidents
    first, stop = windows.ranges(
        incidents.segment, incidents.opened, batch.segments.last[incidents.segment] + 1
    ).T
    chosen = np.union1d(evaluated[np.diff(windows.segment, append=-1) != 0], evaluated[first[first < stop]])

    @cache
    def compared(*rows: int) -> list[Comparison]:
        return list(joined(served(batch, curves, models, batch.windows[chosen[list(rows)]])))

    def break_down(rows: Ints) -> Breakdowns:
        if not len(rows):
            return Breakdowns.none()
        windows = chosen[rows]
        ids, tolerance, every = tested.window_id[windows], tested.windows.tolerance[windows], compared(*rows)
        parts = Breakdowns.join(
            [_break_down(batch, each, ids[each.rows], tolerance[each.rows]) for each in every]
        )
        return parts[np.argsort(np.concatenate([each.rows for each in every]))]

    def check(segments: Ints) -> ReferenceChecks:
        changes = [lasting_change(subject_of(batch, curves, models.fits, n)) for n in segments]
        return ReferenceChecks(batch.segment_ids[segments], np.array(changes, np.int64))

    breakdowns = before.breakdowns if before and len(before.explained) else None
    return Explanations(
        chosen,
        tested.components[chosen],
        reuse(tested.window_id[chosen], breakdowns, break_down),
        reuse(batch.segment_ids, before and before.references, check),
        reuse(
            tested.window_id[chosen],
            before and before.paper,
            lambda rows: paper_tests(batch, compared(*rows), tested, chosen[rows]),
        ),
    )


def _decided(monitor: Monitor, each: Comparison, components: Ints, tolerance: Floats) -> Words:
    """The decisions on other numbers of components."""
    decisions = verdicts(monitor, each.measure(monitor, components.clip(1)).values, tolerance).decision
    return np.where(components > 0, decisions, "").astype(object)


def _break_down(batch: Batch, each: Comparison, ids: Ids, tolerance: Floats) -> Breakdowns:
    """Y is given at as many evenly spaced positions as X, whatever its own slots."""
    monitor, k = batch.monitor, each.components
    parts = breakdown.explain(
        each.x, each.y, each.windows, k, each.reference(monitor), monitor.distance, each.calendar
    )
    widths, slots = widths_of(monitor), each.y.shape[1]
    positions = 1 if monitor.y.reduce else basis_of(monitor).size
    x_values, x_weights = to_values(widths).T, 1 / np.repeat(widths, widths)
    by_y, by_x = breakdown.shares_by_position(parts, x_values, x_weights, np.eye(slots), np.ones(slots))

    def values(coordinates: Floats) -> Floats:
        return resampled(coordinates * np.sqrt(slots), positions)

    def kernels(operators: Floats) -> Floats:
        return (values(operators.mT).mT @ x_values.T).reshape(len(operators), -1)

    return Breakdowns(
        id=ids,
        level_share=parts.level_share,
        share_by_component=parts.component_shares,
        share_by_y=resampled(by_y, positions) * slots / positions,
        share_by_x=by_x,
        reference_kernel=kernels(parts.reference_operator),
        kernel_change=kernels(parts.change),
        observed_mean=values(parts.observed),
        predicted_mean=values(parts.predicted),
        reference_r_squared=parts.reference_r_squared,
        window_r_squared=parts.window_r_squared,
        x_shift=parts.x_shift,
        x_outside=parts.x_outside,
        decision_fewer=_decided(monitor, each, k - 1, tolerance),
        decision_more=_decided(monitor, each, k + 1, tolerance),
    )
