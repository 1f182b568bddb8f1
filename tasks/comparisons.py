"""Windows beside their references, as `measure` and `explain` take them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import AnyReference, Fitted, Measurements, Modelled, measure
from flrwatch.pipeline.series import gap_calendar
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import Fit, despiked, expectation, fit_reference
from flrwatch.tasks.segments import SegmentData

# Comparisons are joined until their windows hold about this many numbers, since one window alone is mostly the
# fixed cost of numpy's calls.
NUMBERS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Comparison:
    """Windows whose Y has the same slots. The curves that a reference was fitted on come before its windows'."""

    rows: Ints
    """Among the windows that were asked for."""
    components: Ints
    x: Floats
    y: Floats
    calendar: Floats | None
    windows: Ints
    """(m, 2): the range of each one's curves."""
    modelled: Modelled

    @classmethod
    def join(cls, parts: Sequence["Comparison"]) -> "Comparison":
        if len(parts) == 1:
            return parts[0]
        starts = np.cumsum([0, *(len(part.y) for part in parts[:-1])])
        calendars = [part.calendar for part in parts if part.calendar is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            np.concatenate([part.components for part in parts]),
            np.concatenate([part.x for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate(calendars) if calendars else None,
            np.concatenate([part.windows + start for part, start in zip(parts, starts, strict=True)]),
            Modelled.join([part.modelled for part in parts], [len(part.rows) for part in parts]),
        )

    def reference(self, monitor: Monitor) -> AnyReference:
        return self.straight(monitor) if monitor.fitted_terms == () else self.modelled

    def straight(self, monitor: Monitor) -> AnyReference:
        """The reference without terms. One that is not known is then fitted along with each window."""
        if self.modelled.fitted_on is None:
            return self.modelled
        own = self.modelled.of_windows(np.arange(len(self.rows)))
        return Fitted(self.modelled.fitted_on[own], monitor.reference.frozen)

    def measure(self, monitor: Monitor, components: Ints) -> Measurements:
        reference = self.reference(monitor)
        return measure(
            self.x, self.y, self.windows, components, reference, monitor.method, calendar=self.calendar
        )


@dataclass(frozen=True)
class WindowGroup:
    """Windows of one segment that share a reference."""

    rows: Ints
    stops: Ints
    """The period after each."""
    data: SegmentData
    fit: Fit

    @cached_property
    def curves(self) -> Ints:
        """(m, 2): each one's range in the segment's series."""
        return self.data.series.rows(self.stops - self.data.monitor.window, self.stops)

    @property
    def is_comparable(self) -> bool:
        has_reference = np.ptp(self.curves) if self.data.monitor.reference.known else self.fit.model
        return bool(has_reference and self.data.series.scales.all())

    def comparison(self) -> Comparison:
        monitor, whole, model, curves = self.data.monitor, self.data.series, self.fit.model, self.curves
        fitted = whole.periods.searchsorted(model.periods if model and not monitor.reference.known else [])
        rows = np.r_[fitted, curves.min() : curves.max()]
        series, seen = whole[rows], self.data.models.predictions[rows]
        is_estimated = model and len(fitted) and not monitor.reference.frozen
        if is_estimated or monitor.reference.lag:
            seen = expectation(monitor, self.data.batch.operator, series, model)
        series.y[: len(fitted)] = despiked(monitor, series[: len(fitted)]).y
        own = np.array([[0, len(fitted)]]) if len(fitted) else None
        modelled = Modelled(seen.expected, fitted_on=own)
        if is_estimated:
            modelled = Modelled(seen.expected, seen.allowance, own, seen.features, model.influence[None])
        components, windows = np.full(len(curves), self.fit.components), curves - curves.min() + len(fitted)
        return Comparison(
            self.rows, components, series.x, series.y, gap_calendar(monitor, series), windows, modelled
        )


def window_groups(segments: Sequence[SegmentData], segment: Ints, end: Ints) -> Iterator[WindowGroup]:
    """Yield a group for each segment of these windows, or under a lag one for each window."""
    for number, start, count in zip(*np.unique(segment, return_index=True, return_counts=True), strict=True):
        data, rows = segments[number], np.arange(start, start + count)
        monitor, stops = data.monitor, end[rows] + 1
        if not (lag := monitor.reference.lag):
            yield WindowGroup(rows, stops, data, data.fit)
            continue
        for n, stop in enumerate(stops - lag):
            reference = data.series.between(stop - monitor.window, stop)
            fit = fit_reference(monitor, reference, monitor.window, data.fit.components)
            yield WindowGroup(rows[n : n + 1], stops[n : n + 1], data, fit)


def merged(groups: Iterable[WindowGroup]) -> Iterator[Comparison]:
    """Merge the groups' comparisons into a few large ones. The order is not kept."""
    waiting: dict[int, list[Comparison]] = defaultdict(list)
    for each in map(WindowGroup.comparison, groups):
        parts = waiting[each.y.shape[1]]
        parts.append(each)
        if len(parts) * (each.x.size + each.y.size) * len(each.rows) >= NUMBERS_AT_ONCE:
            yield Comparison.join(waiting.pop(each.y.shape[1]))
    yield from map(Comparison.join, waiting.values())
