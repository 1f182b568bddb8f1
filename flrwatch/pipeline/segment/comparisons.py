"""Windows beside their references, as `measure` and `explain` take them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import AnyReference, Fitted, Measurements, Modelled, measure
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.fitting import Fit, despiked, fit_reference
from flrwatch.pipeline.segment.series import gap_calendar
from flrwatch.pipeline.segment.subject import Subject, subject_of
from flrwatch.pipeline.timeline import Cells, runs
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import Models
from flrwatch.schemas.monitor import Monitor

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
class Served:
    """Windows of one segment that share a reference."""

    rows: Ints
    stops: Ints
    """The period after each."""
    subject: Subject
    fit: Fit

    @cached_property
    def curves(self) -> Ints:
        """(m, 2): each one's range in the segment's series."""
        return self.subject.series.rows(self.stops - self.subject.monitor.window, self.stops)

    @property
    def is_comparable(self) -> bool:
        has_reference = np.ptp(self.curves) if self.subject.monitor.reference.known else self.fit.model
        return bool(has_reference and self.subject.series.scales.all())

    def comparison(self) -> Comparison:
        monitor, whole, model, curves = self.subject.monitor, self.subject.series, self.fit.model, self.curves
        fitted = whole.periods.searchsorted(model.periods if model and not monitor.reference.known else [])
        rows = np.r_[fitted, curves.min() : curves.max()]
        series, seen = whole[rows], self.subject.expect(rows, self.fit)
        series.y[: len(fitted)] = despiked(monitor, series[: len(fitted)]).y
        own = np.array([[0, len(fitted)]]) if len(fitted) else None
        modelled = Modelled(seen.expected, fitted_on=own)
        if model and len(fitted) and not monitor.reference.frozen:
            modelled = Modelled(seen.expected, seen.allowance, own, seen.features, model.influence[None])
        components, windows = np.full(len(curves), self.fit.components), curves - curves.min() + len(fitted)
        return Comparison(
            self.rows, components, series.x, series.y, gap_calendar(monitor, series), windows, modelled
        )


def served(batch: Batch, curves: Curves, models: Models, windows: Cells) -> Iterator[Served]:
    """One for each segment of these windows, or under a lag one for each window."""
    monitor = batch.monitor
    for segment, part in runs(windows.segment):
        subject = subject_of(batch, curves, models.fits, segment)
        rows, stops = np.arange(part.start, part.stop), windows.period[part] + 1
        if not (lag := monitor.reference.lag):
            yield Served(rows, stops, subject, subject.fit)
            continue
        for n, stop in enumerate(stops - lag):
            reference = subject.series.between(stop - monitor.window, stop)
            fit = fit_reference(monitor, reference, monitor.window, subject.fit.components)
            yield Served(rows[n : n + 1], stops[n : n + 1], subject, fit)


def joined(groups: Iterable[Served]) -> Iterator[Comparison]:
    """Their comparisons, in few and in no order."""
    waiting: dict[int, list[Comparison]] = defaultdict(list)
    for each in map(Served.comparison, groups):
        parts = waiting[each.y.shape[1]]
        parts.append(each)
        if len(parts) * (each.x.size + each.y.size) * len(each.rows) >= NUMBERS_AT_ONCE:
            yield Comparison.join(waiting.pop(each.y.shape[1]))
    yield from map(Comparison.join, waiting.values())
