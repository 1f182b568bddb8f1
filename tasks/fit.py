"""Fit a model to each reference, and predict the new periods with it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.paired import whole
from flrcore.curves.preprocessing import rounded
from flrcore.curves.spikes import without_spikes
from flrcore.inference.components import Description, describe
from flrcore.inference.design import METHODS, design_of
from flrcore.inference.samples import too_short
from flrcore.inference.subsets import reference_subsets
from flrcore.model.fit import FEWEST_CURVES, Expectation, Model, fit_model
from flrcore.model.known import kernel_coefficients
from flrwatch.pipeline.batch import BEGINNING, Batch, Segment
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import PeriodTable
from flrwatch.tasks.smooth import Curves

SPREAD, MEAN_SIZE, SLOPE_NORM = range(3)
NO_SCALE = "the tolerance is a percentage of a size that is 0 in the reference; give it as a plain number"
NO_CURVES = "the reference period has no usable curve; choose one that this segment has readings in"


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
    subsets: Floats | None = None
    """The fits that the paper's test compares a window's with, unless the reference is known."""


@dataclass(frozen=True, eq=False)
class Predictions(PeriodTable):
    """A row for each usable period, with the fields of an `Expectation`. They are NaN where nothing is expected."""

    expected: Floats
    noise_factor: Floats
    allowance: Floats
    outside: NDArray[np.int8]
    fit: NDArray[np.int32]
    """Which fit watches the period, or -1, as within the reference."""


@dataclass(frozen=True)
class Models:
    """One segment's fit of its tuning periods and, under a lag, of each `window` that follows them."""

    fits: tuple[Fit, ...]
    predictions: Predictions


@step(
    {"components", "method", "terms", "holidays"},
    lambda batch: (batch.monitor.distance == "slope", batch.monitor.reference.frozen, batch.operator),
)
def fit(
    batch: Batch, before: tuple[Models, ...] | None, curves: Sequence[Curves], series: Sequence[Series]
) -> tuple[Models, ...]:
    """Fit the references that are new or changed, and predict the periods that are."""
    each = zip(batch.segments, curves, series, before or (None,) * len(curves), strict=True)
    return tuple(_advance(batch, *own) for own in each)


def references(monitor: Monitor, segment: Segment, tuning: range) -> list[tuple[range, range]]:
    """Return the periods that each fit is made on, and those that it watches."""
    if not (lag := monitor.reference.lag):
        begin = tuning.start if monitor.reference.known else tuning.stop
        return [(tuning, range(begin, max(segment.last + 1, begin)))]
    stop = tuning.start + 1 if segment.is_overlong else max(segment.last - lag, tuning.start) + 1
    starts, window = range(tuning.start, stop, monitor.window), monitor.window
    return [(range(start, start + window), range(start + lag, start + lag + window)) for start in starts]


def _advance(batch: Batch, segment: Segment, curves: Curves, series: Series, old: Models | None) -> Models:
    monitor, since, fits = batch.monitor, curves.since if old else BEGINNING, []
    new = series.between(since, segment.last + 1)
    expected, (factor, allowance) = (
        np.full((len(new), curves.rows.y.shape[1]), np.nan),
        np.full((2, len(new)), np.nan),
    )
    outside, watcher = np.full(len(new), -1, np.int8), np.full(len(new), -1, np.int32)
    for n, (fitted, watched) in enumerate(references(monitor, segment, curves.tuning)):
        if old and n < len(old.fits) and fitted.stop <= since:
            fits.append(old.fits[n])
        else:
            fits.append(fit_reference(monitor, series.between(fitted.start, fitted.stop), len(fitted)))
        start, stop = new.periods.searchsorted([watched.start, watched.stop])
        rows = slice(start, stop) if monitor.reference.lag else slice(0, len(new))
        if rows.start < rows.stop and (fits[n].model or monitor.reference.known):
            seen, watcher[start:stop] = expectation(monitor, batch.operator, new[rows], fits[n].model), n
            expected[rows], factor[rows], outside[rows] = seen.expected, seen.noise_factor, seen.outside
            # A frozen model is asked whether it still holds, so only an X that has left the reference excuses it.
            allowance[rows] = seen.allowance * ((seen.outside >= 0) | (not monitor.reference.frozen))
    expected = rounded(
        expected, curves.preprocessing[-1].single * (expected.shape[1] > 1 and not monitor.reference.known)
    )
    predictions = Predictions(new.periods, expected, factor, allowance, outside, watcher)
    return Models(tuple(fits), predictions.after(old.predictions if old else None, since))


def fit_reference(monitor: Monitor, reference: Series, periods: int, components: int | None = None) -> Fit:
    """Fit the usable curves of so many periods."""
    in_window = np.array([len(reference) * monitor.window // periods])

    def described(rows: slice | Ints, k: int | None) -> Description:
        return describe(reference.x[rows], y[rows], whole(y[rows]), k, in_window, monitor.method)

    if not len(reference):
        return Fit(None, NO_CURVES, components or monitor.components or 1, np.nan, np.full(3, np.nan))
    # Under a lag each period was an observation before it became a reference, and may still have its spikes.
    y = without_spikes(reference.y) if monitor.reference.lag else reference.y
    found, model = described(slice(None), components or monitor.components), None
    needed = np.maximum(design_of(monitor.method).curves_needed(found.components), FEWEST_CURVES)
    problem, k = too_short(whole(y), needed, "reference")[0] or found.reason[0], int(found.components[0])
    sizes, subsets = np.array([found.spread[0], np.nan, found.slope_norm[0]]), None
    if not problem:
        truncated = monitor.reference.frozen and monitor.fitted_terms == ()
        model = fit_model(reference.drivers, y, monitor.fitted_terms, k, truncated)
        if len(rows := reference.periods.searchsorted(model.periods)) < len(y):
            found = described(rows, k)
        if not monitor.reference.known:
            # `explain` also decides on one more component.
            curves = reference.x[rows], model.as_last_regime(reference.drivers, y)[rows]
            subsets = reference_subsets(*curves, k + 1, METHODS["paper"], monitor.reference.frozen)
        problem, sizes = found.reason[0], np.array([model.spread, model.mean_size, found.slope_norm[0]])
        if 1e-15 < model.error < 1e15:
            # Seven digits of a residual are plenty, and these arrays are most of what is stored.
            model = replace(
                model,
                residuals=model.residuals.astype(np.float32),
                influence=model.influence.astype(np.float32),
            )
    for variable, scale in zip(monitor.x, reference.scales, strict=True):
        if scale == 0:
            problem = (
                f"X is flat: {variable.label} never varies in the reference; drop it or choose a longer one"
            )
    return Fit(None if problem else model, str(problem), k, float(found.share[0]), sizes, subsets)


def fitted_on(series: Series, model: Model) -> Series:
    return series[np.searchsorted(series.periods, model.periods)]


def expectation(
    monitor: Monitor, operator: Floats | None, series: Series, model: Model | None
) -> Expectation:
    """Return what the `model` expects, or else a known reference. `operator` is that of a kernel `table`."""
    if model and not monitor.reference.known:
        return model.expect(series.drivers)
    slots = series.y.shape[1]
    if monitor.reference.operator == "identity":
        return Expectation.exact(series.drivers.values[0] / np.sqrt(slots))
    return Expectation.exact(
        0 * series.y if operator is None else series.x @ kernel_coefficients(operator, slots)
    )


def tolerances(monitor: Monitor, sizes: Floats) -> Floats:
    """The tolerance in the distance's unit, for fits of these (..., 3) sizes. NaN where there is none."""
    if isinstance(monitor.tolerance, float):
        return np.full(sizes.shape[:-1], monitor.tolerance)
    size = sizes[..., percentage_of(monitor)]
    return np.where(size > 0, size * float(monitor.tolerance.partition("%")[0]) / 100, np.nan)


def percentage_of(monitor: Monitor) -> int:
    """Which of a fit's sizes the tolerance is a share of."""
    if str(monitor.tolerance).partition("%")[2]:
        return MEAN_SIZE
    return SLOPE_NORM if monitor.distance == "slope" else SPREAD
