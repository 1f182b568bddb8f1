"""Measure each new window against its reference. Nothing here depends on the tolerance."""

import numpy as np

from flrcore.arrays import Bools
from flrcore.curves.screening import Flaw
from flrcore.inference.design import DISTANCES
from flrcore.inference.evidence import FIELDS
from flrcore.model.faults import wild_counts
from flrcore.model.samples import no_reasons, too_short
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import range_sums, reuse
from flrwatch.pipeline.segment.comparisons import Served, joined, served
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.timeline import Cells, overlong
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.estimates import Estimates
from flrwatch.pipeline.values.models import Models
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.limits import MAX_PERIODS
from flrwatch.store.arrays import Ids, Words


@cached({"every"}, lambda batch: (batch.windows.period,))
def estimate(batch: Batch, before: Estimates | None, curves: Kept[Curves], models: Kept[Models]) -> Estimates:
    """Measure the windows that are new or changed."""
    windows = batch.windows
    ids = batch.ids_of(windows.segment, batch.window_periods(windows), batch.base_periods(windows))
    return reuse(
        ids,
        before,
        lambda rows: _measure(batch, curves.of(batch), models.of(batch), windows[rows], ids[rows]),
    )


def _measure(batch: Batch, curves: Curves, models: Models, windows: Cells, ids: Ids) -> Estimates:
    count, cells = len(windows), batch.cells.ranges(windows.segment, *batch.window_periods(windows))
    lost = range_sums(curves.cells.flaw == Flaw.REJECTED, cells).astype(np.int64)
    n_curves, wild, components = np.zeros((3, count), np.int64)
    values, reason = np.full((count, len(DISTANCES), FIELDS), np.nan), no_reasons(count)
    share, sizes, of_reference = np.empty(count), np.empty((count, 3)), np.zeros(count, bool)

    def noted(group: Served) -> bool:
        """Fill in what needs no measuring, and say whether the rest can be measured."""
        rows, fit = group.rows, group.fit
        n_curves[rows], components[rows] = np.diff(group.curves)[:, 0], fit.components
        share[rows], sizes[rows] = fit.variance_share, fit.sizes
        of_reference[rows] = bool(fit.problem) and not batch.monitor.reference.known
        if not group.is_comparable:
            reason[rows] = fit.problem or too_short(group.curves, n_curves[rows] + 1, "window")
        return group.is_comparable

    for each in joined(filter(noted, served(batch, curves, models, windows))):
        values[each.rows], reason[each.rows] = each.measure(batch.monitor, each.components)
        wild[each.rows] = wild_counts(each.y - each.modelled.expected, each.windows)
    _complete(batch, curves, windows, reason, of_reference)
    values[reason != ""] = np.nan
    return Estimates(ids, values, reason, n_curves, wild, lost, components, share, sizes)


def _complete(batch: Batch, curves: Curves, windows: Cells, reason: Words, of_reference: Bools) -> None:
    """Add what only the pipeline knows: why curves are missing, and faults of a whole segment."""
    monitor, segment, base = batch.monitor, windows.segment, batch.base_periods(windows)
    reason[(reason == "") & (base[0] < batch.tuning[segment, 0])] = (
        "too few curves: a later window is the first with enough readings to set a grid by"
    )
    failed = np.flatnonzero(reason != "")
    start, stop = np.where(
        of_reference[failed], np.array(base)[:, failed], batch.window_periods(windows[failed])
    )
    flaws = zip(
        failed, stop - start, *curves.commonest_flaw(batch, segment[failed], start, stop), strict=True
    )
    for row, periods, flaw, culprit, count in flaws:
        if count:
            reason[row] += f" ({count} of {periods} left out: {describe_flaw(monitor, flaw, culprit)})"
    for row in np.flatnonzero(overlong(batch.segments.first, batch.segments.last)[segment]):
        reason[row] = (
            f"the readings span over {MAX_PERIODS:,} periods, from "
            f"{monitor.name_period(batch.segments.first[segment[row]])}; drop stray times with `where`"
        )
