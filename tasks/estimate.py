"""Measure each new window against its reference. Nothing here depends on the tolerance."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.screening import Flaw
from flrcore.inference.measure import Measurements, measure_batch
from flrcore.inference.windows import Windows
from flrcore.model.faults import outlier_counts
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.steps import step
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.limits import MAX_PERIODS, MAX_WINDOWS
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Strings, Table
from flrwatch.tasks.comparisons import window_batches
from flrwatch.tasks.segments import PER_FLAW, SegmentData, describe_reason

UNTUNED = "too few curves: a later window is the first with enough readings to set a grid by"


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
    monitor, since = batch.monitor, watermarks(segments, before)
    ends = [np.arange(w.start, w.stop, w.step) for w in (data.timeline.windows for data in segments)]
    ends = [own[own >= first] for own, first in zip(ends, since, strict=True)]
    segment, end = np.arange(len(ends)).repeat(list(map(len, ends))), np.concatenate(ends)
    (values, reason), outside = Measurements.empty(len(end)), np.full(len(end), "", object)
    n_curves, outliers, n_outside, components, problems = np.zeros((5, len(end)), np.int64)
    share, sizes = np.empty(len(end)), np.empty((len(end), 3))
    for rows, windows, fits in window_batches(segments, segment, end):
        values[rows], reason[rows] = measure_batch(windows, windows.components, monitor.method)
        n_curves[rows], outliers[rows] = windows.curves, outlier_counts(windows.squares, windows.curves)
        outside[rows], n_outside[rows] = _outside(monitor, windows)
        components[rows], problems[rows] = windows.components, bool(fits[0].problem)
        share[rows], sizes[rows] = [fit.variance_share for fit in fits], [fit.sizes for fit in fits]

    tuned_from = np.array([data.timeline.tuning.start for data in segments])[segment]
    untuned = end + 1 - monitor.window - (monitor.reference.lag or 0) < tuned_from
    reason[(reason == "") & untuned & (not monitor.reference.is_period)] = UNTUNED
    for row in np.flatnonzero(reason != ""):
        reason[row] = _explained(segments[segment[row]], reason[row], end[row], problems[row])
    left = 2 * n_outside > n_curves
    reason[left] = outside[left] + "; mend its readings, or adopt a reference that covers them"
    values[reason != ""] = np.nan
    rejected = np.concatenate(list(map(_rejected, segments, ends)))
    new = Estimates(
        segment, end, values, reason, outside, n_curves, outliers, rejected, components, share, sizes
    )
    return new.after(before, since)


def _rejected(data: SegmentData, ends: Ints) -> Ints:
    lost = data.curves.rows.period[data.curves.flaw == Flaw.REJECTED]
    return np.asarray(lost.searchsorted(ends + 1) - lost.searchsorted(ends + 1 - data.monitor.window))


def _outside(monitor: Monitor, windows: Windows) -> tuple[Strings, Ints]:
    """Say, for each window, which X has left the reference, and in how many curves."""
    numbers = windows.take(lambda each: each.seen.outside + 1).astype(int, copy=False)
    texts, counts = np.full(len(numbers), "", object), np.count_nonzero(numbers, axis=1)
    for n in np.flatnonzero(counts):
        name = monitor.x[np.bincount(numbers[n])[1:].argmax()].label
        periods = f"{counts[n]} of {windows.curves[n]:.0f} periods"
        texts[n] = f"X has left the reference: {name} was far outside its range in {periods}"
    return texts, counts


def _explained(data: SegmentData, reason: str, end: int, has_problem: bool) -> str:
    """Add what only the pipeline knows: why curves are missing, and faults of a whole segment."""
    monitor, curves = data.monitor, data.curves
    if data.segment.is_overlong:
        first = monitor.name_period(data.segment.first)
        return f"the readings span over {MAX_PERIODS:,} periods, from {first}; drop stray times with `where`"
    periods = range(end + 1 - monitor.window, end + 1)
    if has_problem and (lag := monitor.reference.lag):
        periods = range(periods.start - lag, periods.stop - lag)
    elif has_problem and monitor.reference.is_period:
        periods = curves.tuning
    rows = slice(*curves.rows.period.searchsorted([periods.start, periods.stop]))
    codes = curves.flaw[rows].astype(np.int64) * PER_FLAW + curves.rows.flaws[rows].argmax(axis=1)
    counts = Counter(codes[codes >= PER_FLAW].tolist())
    counts += Counter({Flaw.EMPTY * PER_FLAW: len(periods) - len(codes)})
    for code, count in counts.most_common(1):
        reason += f" ({count} of {len(periods)} left out: {describe_reason(monitor, code)})"
    return reason
