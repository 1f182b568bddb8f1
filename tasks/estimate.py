"""Measure each new window against its reference. Nothing here depends on the tolerance."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import Fitted, measure
from flrcore.model.samples import Reasons, describe
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.estimates import Estimates
from flrwatch.pipeline.identity import reuse
from flrwatch.pipeline.stack import Usable
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.timeline import Cells, overlong
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.limits import MAX_PERIODS
from flrwatch.store.arrays import Ids


@cached(
    {"window", "every", "components", "method"},
    lambda batch: (batch.segments.last, batch.windows.period, batch.operator),
)
def estimate(batch: Batch, before: Estimates | None, curves: Kept[Curves]) -> Estimates:
    """Measure the windows that are new or changed."""
    windows, usable = batch.windows, Usable(batch, curves.of(batch))
    ids = batch.ids_of(windows.segment, batch.window_periods(windows), batch.base_periods(windows))
    return reuse(ids, before, lambda rows: _measure(usable, windows[rows], ids[rows]))


def _measure(curves: Usable, windows: Cells, ids: Ids) -> Estimates:
    monitor, stack = curves.batch.monitor, curves.stack
    segments, own = np.unique(windows.segment, return_inverse=True)
    tuned = curves.tuned(segments)
    components, rows, reference = (
        tuned.components[own],
        curves.window_rows(windows),
        curves.reference(windows),
    )
    measured = measure(stack.x, stack.y, rows, components, reference, monitor.method)
    sizes = np.stack([tuned.share, tuned.spread, tuned.slope_norm])[:, own]
    if monitor.reference.lag and isinstance(reference, Fitted):
        sizes = _sizes(curves, reference.ranges, components)
    reason = _reasons(curves, windows, measured.reason.astype(object))
    values = np.where((reason == "")[:, None, None], measured.values, np.nan)
    return Estimates(ids, values, reason, np.diff(rows)[:, 0], stack.holds_wild(rows), components, *sizes)


def _sizes(curves: Usable, references: Ints, components: Ints) -> Floats:
    sizes = np.empty((3, len(references)))
    for k in np.unique(components):
        fit = describe(curves.stack.x, curves.stack.y, references[components == k], int(k))
        sizes[:, components == k] = fit.share, fit.spread, fit.slope_norm
    return sizes


def _reasons(curves: Usable, windows: Cells, reason: Reasons) -> Reasons:
    """Add what only the pipeline knows: why curves are missing, and faults of a whole segment."""
    batch = curves.batch
    monitor, segment = batch.monitor, windows.segment
    base = batch.base_periods(windows)
    reason[(reason == "") & (base[0] < batch.tuning[segment, 0])] = (
        "too few curves: a later window is the first with enough readings to set a grid by"
    )
    untuned = np.diff(curves.tuning_rows(segment))[:, 0] == 0
    if monitor.reference.is_period:
        reason[untuned] = (
            "the reference period has no usable curve; choose one that this segment has readings in"
        )
    failed = np.flatnonzero(reason != "")
    of_reference = np.array(["reference" in text for text in reason[failed]], bool)
    start, stop = np.where(of_reference, np.array(base)[:, failed], batch.window_periods(windows[failed]))
    flaws = zip(failed, stop - start, *curves.commonest_flaw(segment[failed], start, stop), strict=True)
    for row, periods, flaw, culprit, count in flaws:
        if count:
            reason[row] += f" ({count} of {periods} left out: {describe_flaw(monitor, flaw, culprit)})"
    for n, variable in enumerate(monitor.x):
        reason[curves.stack.scales[segment, n] == 0] = (
            f"X is flat: {variable.label} never varies in the reference; drop it or choose a longer reference"
        )
    for row in np.flatnonzero(overlong(batch.segments.first, batch.segments.last)[segment]):
        reason[row] = (
            f"the readings span over {MAX_PERIODS:,} periods, from "
            f"{monitor.name_period(batch.segments.first[segment[row]])}; drop stray times with `where`"
        )
    return reason
