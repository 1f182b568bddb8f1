"""A reference's curves as a fit, and what that fit expects of other curves."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.spikes import without_spikes
from flrcore.inference.design import design_of
from flrcore.model.fit import FEWEST_CURVES, Expectation, Model, fit_model
from flrcore.model.known import kernel_coefficients
from flrcore.model.samples import Description, describe, too_short
from flrwatch.pipeline.segment.series import Series
from flrwatch.schemas.monitor import Monitor

SPREAD, MEAN_SIZE, SLOPE_NORM = range(3)
NO_SCALE = "the tolerance is a percentage of a size that is 0 in the reference; give it as a plain number"
NO_CURVES = "the reference period has no usable curve; choose one that this segment has readings in"


@dataclass(frozen=True)
class Fit:
    """Under a known reference the first window is fitted, only to choose and scale X's components."""

    model: Model | None
    problem: str
    """Why there is no model."""
    components: int
    variance_share: float
    sizes: Floats
    """SPREAD, MEAN_SIZE and SLOPE_NORM: what a tolerance can be a percentage of."""


def fit_reference(monitor: Monitor, reference: Series, periods: int, components: int | None = None) -> Fit:
    """Fit the usable curves of so many periods."""
    in_window = np.array([len(reference) * monitor.window // periods])

    def described(series: Series, k: int | None) -> Description:
        return describe(series.x, series.y, np.array([[0, len(series)]]), k, in_window, monitor.method)

    if not len(reference):
        return Fit(None, NO_CURVES, components or monitor.components or 1, np.nan, np.full(3, np.nan))
    reference = despiked(monitor, reference)
    found, model = described(reference, components or monitor.components), None
    needed = np.maximum(design_of(monitor.method).curves_needed(found.components), FEWEST_CURVES)
    problem = too_short(np.array([[0, len(reference)]]), needed, "reference")[0] or found.reason[0]
    k = int(found.components[0])
    if not problem:
        model = fit_model(reference.drivers, reference.y, monitor.fitted_terms, k)
        if len(model.periods) < len(reference):
            found = described(fitted_on(reference, model), k)
            problem = found.reason[0]
    for variable, scale in zip(monitor.x, reference.scales, strict=True):
        if scale == 0:
            problem = (
                f"X is flat: {variable.label} never varies in the reference; drop it or choose a longer one"
            )
    sizes = np.array([found.spread[0], model.mean_size if model else np.nan, found.slope_norm[0]])
    return Fit(None if problem else model, str(problem), k, float(found.share[0]), sizes)


def despiked(monitor: Monitor, reference: Series) -> Series:
    """Under a lag each period is an observation before it is a reference, so its spikes were left in."""
    return replace(reference, y=without_spikes(reference.y)) if monitor.reference.lag else reference


def fitted_on(series: Series, model: Model) -> Series:
    return series[np.searchsorted(series.periods, model.periods)]


def expectation(
    monitor: Monitor, operator: Floats | None, series: Series, model: Model | None
) -> Expectation:
    """Only a known reference can do without a model. `operator` is that of a kernel `table`."""
    if model and not monitor.reference.known:
        return model.expect(series.drivers)
    if monitor.reference.operator == "identity":
        expected = series.x_as_read
    elif operator is None:
        expected = np.zeros_like(series.y)
    else:
        expected = series.x @ kernel_coefficients(operator, series.y.shape[1])
    return Expectation(
        series.x[:, :0], expected, series.x[:, :0], np.ones(len(series)), np.zeros(len(series))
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
