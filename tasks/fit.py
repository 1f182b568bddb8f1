"""Fit a model to each reference, and predict periods with it as they are needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.spikes import without_spikes
from flrcore.inference.comparison import reference_fits
from flrcore.inference.components import SpectralFit, describe, too_short
from flrcore.inference.design import PAPER, design_of
from flrcore.model.fit import fit_model
from flrcore.model.known import kernel_coefficients
from flrcore.model.model import Expectation, Model
from flrwatch.pipeline.batch import Batch, Segment
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import step
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.smooth import Curves

SPREAD, MEAN_SIZE, SLOPE_NORM = range(3)
NO_SCALE = "the tolerance is a percentage of a size that is 0 in the reference; give it as a plain number"
NO_CURVES = "the reference period has no usable curve; choose one that this segment has readings in"
# Most steps look back this many rows at most. Predicting them with the new ones costs less than a second call.
_LOOKBACK = 40


@dataclass(frozen=True)
class Fit:
    """The fit of a reference. Under a known one the first window is fitted, to learn X's components and the noise."""

    model: Model | None
    problem: str
    """Why there is no model."""
    components: int
    variance_share: float
    sizes: Floats
    """SPREAD, MEAN_SIZE and SLOPE_NORM: what a tolerance can be a percentage of."""
    prefixes: SpectralFit | None = None
    """The fits that the paper's test compares a window's with, unless the reference is known."""


Fits = tuple[Fit, ...]


class Models:
    """One segment's fit of its tuning periods and, under a lag, of each `window` that follows them.

    What they expect is not stored, since computing it for the rows that a run needs is quicker than loading it all.
    """

    def __init__(self, fits: Fits, segment: Segment, curves: Curves, series: Series) -> None:
        self.fits, self._series, monitor = fits, series, series.batch.monitor
        self._watchers = np.full(len(series), -1)
        for n, (_, watched) in enumerate(references(monitor, segment, curves.tuning)):
            if fits[n].model or monitor.reference.known:
                self._watchers[slice(*series.periods.searchsorted([watched.start, watched.stop]))] = n
        self._recent = max(int(series.periods.searchsorted(curves.since)) - _LOOKBACK, 0)
        self._computed: tuple[int, Series, Expectation] | None = None

    @property
    def predictions(self) -> "Predictions":
        return Predictions(self, np.arange(len(self._series)), self._series.periods, self._watchers)

    def expectation_from(self, row: int) -> tuple[int, Series, Expectation]:
        """Return a row that is no later than this one, the curves from there on, and their expectation."""
        if self._computed is None or row < self._computed[0]:
            start = min(row, self._recent)
            series, watchers = self._series[start:], self._watchers[start:]
            if series.batch.monitor.reference.lag and len(series):
                # Each fit predicts the rows that it watches, and nothing is expected of the others.
                models = [*(fit.model for fit in self.fits), None]
                edges = pairwise(np.flatnonzero(np.diff(watchers, prepend=-2, append=-2)))
                seen = Expectation.joined([expectation(series[a:b], models[watchers[a]]) for a, b in edges])
            else:
                seen = expectation(series, self.fits[0].model)
            self._computed = start, series, seen
        return self._computed


@dataclass(frozen=True, eq=False)
class Predictions:
    """What is expected of some `rows` of a series, or NaN. Indexing selects rows, and computes nothing yet."""

    models: Models
    rows: Ints
    period: Ints
    fit: Ints
    """Which fit watches the period, or -1, as within the reference."""

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return type(self)(self.models, self.rows[rows], self.period[rows], self.fit[rows])

    def _column(self, name: str) -> Any:
        start, _, seen = self.models.expectation_from(self.rows.min(initial=FAR_PERIOD))
        return getattr(seen, name)[self.rows - start]

    @cached_property
    def expected(self) -> Floats:
        return np.asarray(self._column("expected"))

    @property
    def noise_factor(self) -> Floats:
        return np.asarray(self._column("noise_factor"))

    @property
    def allowance(self) -> Floats:
        return np.asarray(self._column("allowance"))

    @property
    def outside(self) -> Ints:
        return np.asarray(self._column("outside"))


@step(
    {"components", "method", "terms", "holidays"},
    lambda batch: (batch.monitor.distance == "slope", batch.monitor.reference.frozen, batch.operator),
)
def fit(
    batch: Batch, before: tuple[Fits, ...] | None, curves: Sequence[Curves], series: Sequence[Series]
) -> tuple[Fits, ...]:
    """Fit the references that are new or changed."""
    return tuple(map(_fits, batch.segments, curves, series, before or [()] * len(curves)))


def _fits(segment: Segment, curves: Curves, series: Series, old: Fits) -> Fits:
    monitor = series.batch.monitor
    fitted = [periods for periods, _ in references(monitor, segment, curves.tuning)]
    kept = old[: sum(periods.stop <= curves.since for periods in fitted)]
    new = (fit_reference(monitor, series.between(p.start, p.stop), len(p)) for p in fitted[len(kept) :])
    return (*kept, *new)


def references(monitor: Monitor, segment: Segment, tuning: range) -> list[tuple[range, range]]:
    """Return the periods that each fit is made on, and those that it watches."""
    if not (lag := monitor.reference.lag):
        begin = tuning.start if monitor.reference.known else tuning.stop
        return [(tuning, range(begin, max(segment.last + 1, begin)))]
    stop = tuning.start + 1 if segment.is_overlong else max(segment.last - lag, tuning.start) + 1
    starts, window = range(tuning.start, stop, monitor.window), monitor.window
    return [(range(start, start + window), range(start + lag, start + lag + window)) for start in starts]


def fit_reference(monitor: Monitor, reference: Series, periods: int, components: int | None = None) -> Fit:
    """Fit the usable curves of so many periods."""
    components, kind = components or monitor.components, monitor.reference
    if not len(reference):
        return Fit(None, NO_CURVES, components or 1, np.nan, np.full(3, np.nan))
    # Under a lag each period was an observation before it became a reference, and may still have its spikes.
    x, y = reference.x, without_spikes(reference.y) if kind.lag else reference.y
    found = describe(x, y, components, len(y) * monitor.window // periods, monitor.method)
    k = found.components
    problem = too_short(len(y), design_of(monitor.method).curves_needed(k), "reference") or found.reason
    for variable in compress(monitor.x, reference.scales == 0):
        problem = f"X is flat: {variable.label} never varies in the reference; drop it or choose a longer one"
    if problem:
        return Fit(None, problem, k, found.share, np.array([found.spread, np.nan, found.slope_norm]))

    truncated = kind.frozen and monitor.fitted_terms == ()
    model = fit_model(reference.drivers, y, monitor.fitted_terms, k, truncated)
    rows = reference.periods.searchsorted(model.periods)
    if len(rows) < len(y):
        found = describe(x[rows], y[rows], k)
    # `explain` also decides on one more component.
    y = model.as_last_regime(reference.drivers, y)
    prefixes = None if kind.known else reference_fits(x[rows], y[rows], k + 1, PAPER, kind.frozen)
    model = (model.frozen() if kind.frozen or kind.known else model).compact()
    sizes = np.array([model.spread, model.mean_size, found.slope_norm])
    return Fit(None if found.reason else model, found.reason, k, found.share, sizes, prefixes)


def fitted_on(series: Series, model: Model) -> Series:
    return series[np.searchsorted(series.periods, model.periods)]


def expectation(series: Series, model: Model | None) -> Expectation:
    """Return what the `model` expects, or else a known reference."""
    monitor, operator = series.batch.monitor, series.batch.operator
    if not monitor.reference.known:
        return model.expect(series.drivers) if model else Expectation.exact(np.full_like(series.y, np.nan))
    slots = series.y.shape[1]
    if monitor.reference.operator == "identity":
        return Expectation.exact(series.drivers.values[0] / np.sqrt(slots))
    if operator is None:
        return Expectation.exact(np.zeros_like(series.y))
    return Expectation.exact(series.x @ kernel_coefficients(operator, slots))


def tolerances(monitor: Monitor, sizes: Floats) -> Floats:
    """Return the tolerance in the distance's unit, for fits of these (..., 3) sizes. NaN where there is none."""
    if isinstance(monitor.tolerance, float):
        return np.full(sizes.shape[:-1], monitor.tolerance)
    size = sizes[..., percentage_of(monitor)]
    return np.where(size > 0, size * float(monitor.tolerance.partition("%")[0]) / 100, np.nan)


def percentage_of(monitor: Monitor) -> int:
    """Say which of a fit's sizes the tolerance is a share of."""
    if str(monitor.tolerance).partition("%")[2]:
        return MEAN_SIZE
    return SLOPE_NORM if monitor.distance == "slope" else SPREAD
