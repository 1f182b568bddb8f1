"""Measure each new window against its reference. Nothing here depends on the tolerance."""

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import Fitted, measure
from flrcore.model.samples import Reasons, describe
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.limits import MAX_PERIODS
from flrwatch.store.cache import Columns
from flrwatch.tasks.curves import Curves
from flrwatch.tasks.identity import reuse
from flrwatch.tasks.timeline import Cells, overlong


def estimate(curves: Curves) -> Columns:
    """One row per window of the batch."""
    batch = curves.batch
    windows = batch.windows
    ids = batch.ids_of(windows.segment, batch.window_periods(windows), batch.base_periods(windows))
    return reuse(ids, batch.estimates.read(), lambda rows: _measure(curves, windows[rows]))


def _measure(curves: Curves, windows: Cells) -> Columns:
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
    return {
        "values": values,
        "reason": reason,
        "n_curves": np.diff(rows)[:, 0],
        "holds_wild": stack.holds_wild(rows),
        "components": components,
        **dict(zip(("variance_share", "spread", "slope_norm"), sizes, strict=True)),
    }


def _sizes(curves: Curves, references: Ints, components: Ints) -> Floats:
    sizes = np.empty((3, len(references)))
    for k in np.unique(components):
        fit = describe(curves.stack.x, curves.stack.y, references[components == k], int(k))
        sizes[:, components == k] = fit.share, fit.spread, fit.slope_norm
    return sizes


def _reasons(curves: Curves, windows: Cells, reason: Reasons) -> Reasons:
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
    for row in np.flatnonzero(overlong(batch.census.first, batch.census.horizon)[segment]):
        reason[row] = (
            f"the readings span over {MAX_PERIODS:,} periods, from "
            f"{monitor.name_period(batch.census.first[segment[row]])}; drop stray times with `where`"
        )
    return reason
