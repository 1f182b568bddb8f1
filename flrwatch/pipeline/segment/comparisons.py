"""Windows beside their references, as `measure` and `explain` take them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import AnyReference, Fitted, Measurements, Modelled, measure
from flrcore.model.faults import wild_counts
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.fitting import Fit, despiked, fit_reference, known_slope
from flrwatch.pipeline.segment.series import Series, gap_calendar, series_of
from flrwatch.pipeline.timeline import Cells, runs
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import Models
from flrwatch.schemas.monitor import Monitor


@dataclass(frozen=True)
class Comparison:
    """Windows of one segment that share a reference."""

    rows: Ints
    """Among the windows that were asked for."""
    fit: Fit
    series: Series
    """The curves that the reference was fitted on, then those of the windows."""
    windows: Ints
    """(m, 2): each one's rows in `series`."""
    reference: AnyReference | None
    """None if it could not be fitted."""
    calendar: Floats | None

    @property
    def components(self) -> Ints:
        return np.full(len(self.windows), self.fit.components)

    def measure(self, monitor: Monitor, components: Ints) -> Measurements:
        assert self.reference
        x, y = self.series.x, self.series.y
        return measure(x, y, self.windows, components, self.reference, monitor.method, calendar=self.calendar)

    def wild_counts(self) -> Ints:
        """How many curves of each window are far further from the reference than the rest."""
        if isinstance(self.reference, Modelled):
            expected = self.reference.features @ self.reference.coefficients
        else:
            assert self.fit.model
            expected = self.fit.model.predict(self.series.drivers)
        return wild_counts(self.series.y - expected, self.windows)


def comparisons(batch: Batch, curves: Curves, models: Models, windows: Cells) -> Iterator[Comparison]:
    """One for each segment of these windows, or under a lag one for each window."""
    monitor = batch.monitor
    for segment, part in runs(windows.segment):
        series, tuned = series_of(batch, curves, segment), models.of_segment(batch, segment)
        rows, stops = np.arange(part.start, part.stop), windows.period[part] + 1
        if not (lag := monitor.reference.lag):
            yield _comparison(batch, series, tuned, rows, stops)
            continue
        for n, stop in enumerate(stops - lag):
            reference = series.between(stop - monitor.window, stop)
            fit = fit_reference(monitor, reference, monitor.window, tuned.components)
            yield _comparison(batch, series, fit, rows[n : n + 1], stops[n : n + 1])


def _comparison(batch: Batch, series: Series, fit: Fit, rows: Ints, stops: Ints) -> Comparison:
    monitor, model = batch.monitor, fit.model
    frozen, straight, starts = monitor.reference.frozen, monitor.fitted_terms == (), stops - monitor.window
    fitted = np.searchsorted(series.periods, model.periods if model and not monitor.reference.known else [])
    series = series[np.r_[fitted, slice(*np.searchsorted(series.periods, [starts.min(), stops.max()]))]]
    if len(fitted):
        series.y[: len(fitted)] = despiked(monitor, series[: len(fitted)]).y
    reference: AnyReference | None = None
    if monitor.reference.known:
        reference = Modelled(*known_slope(batch, series)) if len(series) else None
    elif model and straight:
        reference = Fitted(np.tile([0, len(fitted)], (len(stops), 1)), frozen)
    elif model:
        seen = model.expect(series.drivers)
        influence, allowance = (None, None) if frozen else (model.influence, seen.allowance)
        reference = Modelled(seen.features, model.coefficients, influence, allowance, (0, len(fitted)))
    return Comparison(rows, fit, series, series.rows(starts, stops), reference, gap_calendar(monitor, series))
