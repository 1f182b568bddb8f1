"""Windows beside their references, as `measure` and `explain` take them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import Measurements, measure
from flrcore.inference.reference import Comparison, Modelled
from flrcore.model.fit import Expectation
from flrwatch.pipeline.series import Series, gap_calendar
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import Fit, expectation, fit_reference
from flrwatch.tasks.segments import SegmentData

# Comparisons are joined until their windows hold about this many numbers, since one window alone is mostly the
# fixed cost of numpy's calls.
NUMBERS_AT_ONCE = 1_000_000


class Windows(NamedTuple):
    """Some `rows` of the windows that were asked for, whose Y has the same slots."""

    rows: Ints
    components: Ints
    given: Comparison

    @property
    def arguments(self) -> tuple[Floats, Floats, Ints, Ints, Modelled]:
        """The leading arguments of `measure`, `explain` and `sequential_paths`."""
        return self.given.x, self.given.y, self.given.windows, self.components, self.given.modelled

    def measure(self, monitor: Monitor) -> Measurements:
        return measure(*self.arguments, monitor.method, calendar=self.given.calendar, single=True)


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
        """(m, 2): each window's range in the segment's series."""
        return self.data.series.rows(self.stops - self.data.monitor.window, self.stops)

    @property
    def is_comparable(self) -> bool:
        has_reference = np.ptp(self.curves) if self.data.monitor.reference.known else self.fit.model
        return bool(has_reference and self.data.series.scales.all())

    @cached_property
    def series(self) -> Series:
        """The curves of all these windows."""
        return self.data.series.shared(self.curves.min(), self.curves.max())

    @cached_property
    def seen(self) -> Expectation:
        """What is expected of those curves."""
        monitor, model = self.data.monitor, self.fit.model
        if monitor.reference.lag or monitor.reference.known or not model:
            return expectation(monitor, self.data.batch.operator, self.series, model)
        own = self.data.models.predictions[self.curves.min() : self.curves.max()]
        features = own.expected[:, :0] if monitor.reference.frozen else model.features(self.series.drivers)
        return Expectation(features, own.expected, own.noise_factor, own.allowance, own.outside.astype(int))

    def comparison(self) -> Comparison:
        monitor, model, series = self.data.monitor, self.fit.model, self.series
        modelled, exact = Modelled(self.seen.expected), monitor.reference.known or monitor.reference.frozen
        if model:
            modelled = Modelled.of(model, series.drivers, self.seen, exact, self.fit.subsets)
        windows = self.curves - self.curves.min()
        return Comparison(series.x, series.y, windows, modelled, gap_calendar(monitor, series))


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


def merged(groups: Iterable[WindowGroup]) -> Iterator[Windows]:
    """Merge the groups' comparisons into a few large ones. The order is not kept."""

    def joined(parts: list[Windows]) -> Windows:
        rows, components, given = zip(*parts, strict=True)
        return Windows(np.concatenate(rows), np.concatenate(components), Comparison.join(given))

    waiting: dict[tuple[int, bool], list[Windows]] = defaultdict(list)
    for group in groups:
        given, window = group.comparison(), group.data.monitor.window
        parts = waiting[kind := (given.y.shape[1], group.fit.model is None)]
        parts.append(Windows(group.rows, np.full(len(group.rows), group.fit.components), given))
        if (
            len(parts) * max(len(given.y), len(group.rows) * window) * (given.x.shape[1] + kind[0])
            >= NUMBERS_AT_ONCE
        ):
            yield joined(waiting.pop(kind))
    yield from map(joined, waiting.values())
