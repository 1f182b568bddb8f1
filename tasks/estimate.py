"""Measure each new window against its reference. Nothing here depends on the tolerance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.screening import Flaw
from flrcore.inference.design import DISTANCES
from flrcore.inference.evidence import FIELDS
from flrcore.inference.samples import no_reasons, too_short
from flrcore.model.faults import outlier_counts
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.steps import step
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_PERIODS, MAX_WINDOWS
from flrwatch.store.arrays import Strings, Table
from flrwatch.tasks.comparisons import WindowGroup, merged, window_groups
from flrwatch.tasks.segments import PER_FLAW, SegmentData, describe_reason


@dataclass(frozen=True, eq=False)
class WindowTable(Table):
    """Rows in the order of the segments' places in the batch, and then of the windows' last periods."""

    segment: Ints
    end: Ints

    def after(self, earlier: Self | None, since: Ints) -> Self:
        """Return these rows and those of `earlier` that end before their segment's period `since`."""
        if earlier is None:
            return self
        rows = self.join([earlier[earlier.end < since[earlier.segment]], self])
        return rows[np.argsort(rows.segment, kind="stable")]


@dataclass(frozen=True, eq=False)
class Estimates(WindowTable):
    values: Floats
    """(windows, DISTANCES, FIELDS), or NaN where there is a `reason`."""
    reason: Strings
    outside: Strings
    """A sentence on the X that has left the reference in some periods, or else empty."""
    n_curves: Ints
    outliers: Ints
    """The curves that are far further from the reference than the rest."""
    rejected: Ints
    """The periods that were lost because Y's values were not believed."""
    components: Ints
    variance_share: Floats
    sizes: Floats


def watermarks(segments: Sequence[SegmentData], before: object) -> Ints:
    """Return the period from which a step works on each segment."""
    return np.array([BEGINNING if before is None else data.since for data in segments])


@step()
def estimate(batch: Batch, before: Estimates | None, segments: Sequence[SegmentData]) -> Estimates:
    """Measure the windows that are new or changed."""
    if sum(len(data.timeline.windows) for data in segments) > MAX_WINDOWS:
        raise SourceError(f"there would be over {MAX_WINDOWS:,} windows; raise `every`, or split the monitor")
    since = watermarks(segments, before)
    ends = [np.arange(w.start, w.stop, w.step) for w in (data.timeline.windows for data in segments)]
    segment, end = np.arange(len(ends)).repeat(list(map(len, ends))), np.concatenate(ends)
    segment, end = (column[end >= since[segment]] for column in (segment, end))
    count = len(end)
    values, reason = np.full((count, len(DISTANCES), FIELDS), np.nan), no_reasons(count)
    n_curves, outliers, rejected, components = np.zeros((4, count), np.int64)
    counts, figures = (n_curves, outliers, rejected, components), (np.empty(count), np.empty((count, 3)))
    new = Estimates(segment, end, values, reason, no_reasons(count), *counts, *figures)
    of_reference, left = np.zeros((2, count), bool)

    def noted(group: WindowGroup) -> bool:
        """Fill in what needs no measuring, and say whether the rest can be measured."""
        rows, fit, curves = group.rows, group.fit, group.data.curves
        new.n_curves[rows], new.components[rows] = np.diff(group.curves)[:, 0], fit.components
        new.variance_share[rows], new.sizes[rows] = fit.variance_share, fit.sizes
        lost = curves.rows.period[curves.flaw == Flaw.REJECTED]
        new.rejected[rows] = lost.searchsorted(group.stops) - lost.searchsorted(
            group.stops - batch.monitor.window
        )
        of_reference[rows] = bool(fit.problem) and not batch.monitor.reference.known
        if not group.is_comparable:
            reason[rows] = fit.problem or too_short(group.curves, new.n_curves[rows] + 1, "window")
            return False
        new.outside[rows], mostly = _outside(group)
        left[rows] = mostly
        return True

    for each in merged(filter(noted, window_groups(segments, segment, end))):
        values[each.rows], reason[each.rows] = each.measure(batch.monitor)
        new.outliers[each.rows] = outlier_counts(
            each.given.y - each.given.modelled.expected, each.given.windows
        )
    lag, window = batch.monitor.reference.lag or 0, batch.monitor.window
    tuned_from = np.array([data.timeline.tuning.start for data in segments])[segment]
    reason[
        (reason == "") & (end + 1 - window - lag < tuned_from) & (not batch.monitor.reference.is_period)
    ] = "too few curves: a later window is the first with enough readings to set a grid by"
    for row in np.flatnonzero(reason != ""):
        reason[row] = _explained(segments[segment[row]], reason[row], end[row], of_reference[row])
    reason[left] = new.outside[left] + "; mend its readings, or adopt a reference that covers them"
    values[reason != ""] = np.nan
    return new.after(before, since)


def _outside(group: WindowGroup) -> tuple[Strings, Bools]:
    """Say, for each window, which X has left the reference, and whether it has in most of the curves."""
    outside, monitor = group.seen.outside, group.data.monitor
    texts, mostly = no_reasons(len(group.rows)), np.zeros(len(group.rows), bool)
    for n, (start, stop) in enumerate(
        group.curves - group.curves.min() if outside.max(initial=-1) >= 0 else ()
    ):
        if total := (counts := np.bincount(outside[start:stop] + 1, minlength=2)[1:]).sum():
            name, mostly[n] = monitor.x[counts.argmax()].label, 2 * total > stop - start
            texts[n] = (
                f"X has left the reference: {name} was far outside its range in {total} of {stop - start} periods"
            )
    return texts, mostly


def _explained(data: SegmentData, reason: str, end: int, of_reference: bool) -> str:
    """Add what only the pipeline knows: why curves are missing, and faults of a whole segment."""
    monitor, curves = data.monitor, data.curves
    if data.segment.is_overlong:
        first = monitor.name_period(data.segment.first)
        return f"the readings span over {MAX_PERIODS:,} periods, from {first}; drop stray times with `where`"
    stop = end + 1 - (monitor.reference.lag or 0) * of_reference
    periods = (
        curves.tuning if of_reference and monitor.reference.is_period else range(stop - monitor.window, stop)
    )
    rows = slice(*curves.rows.period.searchsorted([periods.start, periods.stop]))
    codes = curves.flaw[rows].astype(np.int64) * PER_FLAW + curves.rows.flaws[rows].argmax(axis=1)
    counts = np.bincount(codes[codes >= PER_FLAW], minlength=1)
    count, code = max(
        (len(periods) - len(codes), Flaw.EMPTY * PER_FLAW), (int(counts.max()), int(counts.argmax()))
    )
    return reason + (
        f" ({count} of {len(periods)} left out: {describe_reason(monitor, int(code))})" if count else ""
    )
