"""One segment's periods and windows, as the sequential alarm takes them."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.monitoring.incidents import Windows
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.watch import WARM_UPS
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.fitting import fitted_on, tolerances
from flrwatch.pipeline.segment.series import Series, gap_calendar
from flrwatch.pipeline.segment.subject import Subject
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.decisions import Decisions
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor

# A fault may come and go with the days of the week, so no less than a week shows that it is over.
CYCLES = {"hour": 24 * WEEK, "day": WEEK, "week": 4}


def cycle_of(monitor: Monitor) -> int:
    return CYCLES[monitor.period] if monitor.timed else WEEK


def directions_of(monitor: Monitor, reference: Series, components: int) -> Directions:
    """Only the total distance of the default method looks beyond the components that windows compare."""
    whole = monitor.distance == "total" and monitor.method != "paper" and not monitor.reference.frozen
    return Directions.of(reference.x, monitor.distance, None if whole else components)


def alarm_calendar(monitor: Monitor, series: Series) -> Floats | None:
    """The days of the week but one, since the level is fitted too. Spans of hours hold too few days."""
    calendar = gap_calendar(monitor, series) if monitor.period == "day" else None
    return None if calendar is None else calendar[:, 1:]


@dataclass(frozen=True)
class Stream:
    """A segment's periods after its reference. Under a lag, the tolerance may differ between them."""

    residuals: Residuals
    tolerance: Floats
    expected: Floats
    """Y's expected mean in each period."""


def stream_of(subject: Subject) -> Stream | None:
    """None where there is no period to judge, or no tolerance to judge it by."""
    monitor, series, parts = subject.monitor, subject.series, subject.watched
    if not parts:
        return None
    tolerance = np.concatenate(
        [np.full(p.rows.stop - p.rows.start, tolerances(monitor, p.sizes)) for p in parts]
    )
    if np.isnan(tolerance).any():
        return None
    served = series[parts[0].rows if len(parts) == 1 else np.r_[tuple(part.rows for part in parts)]]
    expected, factor, allowance = (
        np.concatenate([getattr(part.expectation, name) for part in parts])
        for name in ("expected", "noise_factor", "allowance")
    )
    model, components = parts[0].model, subject.fit.components
    directions = directions_of(
        monitor, fitted_on(series, model) if model else served[: WARM_UPS[0]], components
    )
    residuals = Residuals(
        served.periods,
        served.y - expected,
        directions.scores(served.x),
        directions.scale,
        errors=model.residuals if model else None,
        estimated=not monitor.reference.frozen,
        with_level=monitor.distance == "total",
        calendar=alarm_calendar(monitor, served),
        noise_factor=factor,
        allowance=None if monitor.reference.frozen else allowance,
    )
    return Stream(residuals, tolerance, expected.sum(axis=1) / np.sqrt(expected.shape[1]))


def windows_of(batch: Batch, decisions: Decisions, rows: Ints) -> Windows:
    """These evaluated windows."""
    tested, (first, stop) = decisions.windows, batch.window_periods(batch.windows[rows])
    within = decisions.own_bounds(batch.monitor)[0, rows] <= tested.tolerance[rows]
    return Windows(first, stop - 1, tested.alarm[rows], within, tested.decision[rows] == "equivalent")


def period_total(batch: Batch, curves: Curves, segment: int) -> float:
    """What a gap of 1 adds up to in a period: over its readings for an amount, and else over its hours."""
    monitor, grid = batch.monitor, curves.grids[segment, -1]
    if monitor.y.reduce in ("min", "max"):
        return np.nan
    if monitor.y.reduce == "sum" or not monitor.timed:
        return 1
    if monitor.y.kind in ("amount", "counter"):
        return float(grid["readings"])
    return float(min(grid["points"] * grid["step"], monitor.calendar.length)) / SECONDS["hour"]
