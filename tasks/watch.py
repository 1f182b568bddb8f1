"""Judge each new period by the sequential alarm, and follow its alarms and the windows' through to incidents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import NO_PROGRESS, WARM_UPS, Incident, Progress, Windows, watch_residuals
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import BOUNDS, Results, from_records, single, stamp
from flrwatch.pipeline.series import gap_calendar
from flrwatch.pipeline.steps import step
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import fitted_on, tolerances
from flrwatch.tasks.screen import Record, Screened, watched_rows, with_faults
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.test import Decisions

# A fault may come and go with the days of the week, so no less than a week shows that it is over.
CYCLES = {"hour": 24 * WEEK, "day": WEEK, "week": 4}
DATES = ("change_date", "change_earliest", "change_latest")
TIMES = ("opened", "resolved", "recovered", "last_seen", "returns_to", *DATES, "since", "until")
GAPS = [f"{name}{end}" for name in ("gap", "gap_percent", "gap_total") for end in ("", "_lower", "_upper")]


@dataclass(frozen=True)
class Watched:
    """One segment's alarm, and its rows of `incidents` and `noisy_stretches`, whose TIMES are periods or None."""

    progress: Progress = NO_PROGRESS
    incidents: tuple[Record, ...] = ()
    noisy: tuple[Record, ...] = ()
    directions: Directions | None = None


@dataclass(frozen=True)
class Stream:
    """A segment's periods after its reference. Under a lag, the tolerance may differ between them."""

    residuals: Residuals
    tolerance: Floats
    directions: Directions
    expected: Floats
    """Y's expected mean in each period."""
    outside: Bools
    """Whether X has left the reference's range in each period."""


@step()
def watch(
    batch: Batch,
    before: tuple[Watched, ...] | None,
    segments: Sequence[SegmentData],
    screened: Sequence[Screened],
    decisions: Decisions,
) -> tuple[Watched, ...]:
    """Judge the periods from each segment's watermark on."""
    each = zip(
        segments, screened, decisions.evaluated(len(segments)), before or (None,) * len(segments), strict=True
    )
    return tuple(_advance(*own) for own in each)


def cycle_of(monitor: Monitor) -> int:
    return CYCLES[monitor.period] if monitor.timed else WEEK


def _advance(data: SegmentData, screened: Screened, windows: Decisions, old: Watched | None) -> Watched:
    old = old or Watched()
    if (stream := _stream(data, screened, old)) is None:
        return Watched(incidents=with_faults(data, screened, ()))
    monitor, periods = data.monitor, stream.residuals.periods
    # A segment that joins the fleet later leaves earlier alarms as they were.
    sharing = data.batch.fleet_size(periods) if monitor.alarm_scope == "fleet" else None
    # A fault of the readings has an incident of its own, so a window that holds one opens and resolves nothing.
    windows = windows[screened.count_in(windows.end + 1 - monitor.window, windows.end) == 0]
    bounds = windows.own_bounds(monitor)
    within, equivalent = bounds[0] <= windows.tolerance, windows.decision == "equivalent"
    found = watch_residuals(
        stream.residuals,
        stream.tolerance,
        Risk(monitor.alpha, monitor.horizon, sharing),
        Windows(windows.end + 1 - monitor.window, windows.end, windows.alarm, within, equivalent),
        cycle_of(monitor),
        old.progress,
        unchanged=int(periods.searchsorted(screened.since)),
    )
    records = [_record(data, each, found.incidents, stream, bounds) for each in found.incidents]
    noisy = tuple(map(vars, found.noisy))
    return Watched(found.progress, with_faults(data, screened, records), noisy, stream.directions)


def _stream(data: SegmentData, screened: Screened, old: Watched) -> Stream | None:
    """Return None where there is no sound period to judge, or no tolerance to judge it by."""
    monitor, series, rows = data.monitor, data.series, watched_rows(data, without=screened)
    served, seen = series[rows], data.models.predictions[rows]
    tolerance = tolerances(monitor, np.array([fit.sizes for fit in data.models.fits]))[seen.fit]
    if not len(served) or np.isnan(tolerance).any():
        return None
    model = None if monitor.reference.known else data.models.fits[seen.fit[0]].model
    directions = old.directions
    if directions is None or screened.since <= served.periods[: WARM_UPS[0]][-1]:
        # Only the total distance of the default method looks beyond the components that windows compare.
        whole = monitor.distance == "total" and monitor.method != "paper" and not monitor.reference.frozen
        reference = fitted_on(series, model) if model else served[: WARM_UPS[0]]
        directions = Directions.of(reference.x, monitor.distance, None if whole else data.fit.components)
    expected = seen.expected.astype(float)
    residuals = Residuals(
        served.periods,
        served.y - expected,
        directions.scores(served.x),
        directions.scale,
        errors=model.residuals / model.noise_factor[:, None] if model else None,
        estimated=not monitor.reference.frozen,
        with_level=monitor.distance == "total",
        # Spans of hours hold too few days for a gap on some of them.
        calendar=gap_calendar(monitor, served) if monitor.period == "day" else None,
        noise_factor=seen.noise_factor,
        allowance=seen.allowance,
        expected=expected,
        x_mean=served.values[0][served.chosen].mean(axis=1, dtype=float) if len(monitor.x) == 1 else None,
    )
    means = expected.sum(axis=1) / np.sqrt(expected.shape[1])
    return Stream(residuals, tolerance, directions, means, seen.outside >= 0)


def _record(
    data: SegmentData, found: Incident, others: Sequence[Incident], stream: Stream, window_bounds: Floats
) -> Record:
    monitor, rows, pattern = data.monitor, slice(found.rows.start, found.rows.stop), found.pattern
    expected, gaps = stream.expected[rows], stream.residuals.values[rows].mean(axis=0)
    scales = [1, 100 / (abs(expected.mean()) or np.nan), data.period_total * len(expected)]
    totals = np.outer(scales, [found.gap, found.gap_lower, found.gap_upper]).ravel().tolist()
    bounds = [found.size, np.nan, np.nan] if found.window is None else window_bounds[:, found.window].tolist()
    per_day = SECONDS["day"] / monitor.calendar.length if monitor.timed else 1
    return {
        **{
            name: getattr(found, name)
            for name in ("opened", "resolved", "recovered", "ended_by", "improvement")
        },
        **dict(zip(DATES, (found.onset.period, *found.onset.interval), strict=True)),
        **dict(zip(BOUNDS, bounds, strict=True)),
        **dict(zip(GAPS, totals, strict=True)),
        "returns_to": None if found.returns_to is None else others[found.returns_to].opened,
        "distance": monitor.distance,
        "tolerance": stream.tolerance[rows.start],
        "opened_by": "alarm" if found.window is None else "window",
        "gradual": found.onset.gradual,
        "n_periods": len(expected),
        "gap_per_day": found.recent_gap * data.period_total * per_day,
        "gap_by_position": single(gaps * np.sqrt(len(gaps))),
        "x_outside": float(stream.outside[rows].mean()),
        "kind": pattern.kind,
        "change_hours": single(np.array(pattern.hours)) if pattern.hours else None,
        "change_days": single(np.array(pattern.days)) if pattern.days else None,
        **{f"change_{name}": getattr(pattern, name) for name in ("step", "shift", "response", "gain")},
    }


def add_incidents(results: Results, monitor: Monitor, watched: Sequence[Watched]) -> None:
    for table, rows in (
        ("incidents", [w.incidents for w in watched]),
        ("noisy_stretches", [w.noisy for w in watched]),
    ):
        records = [
            {name: stamp(monitor, value) if name in TIMES else value for name, value in record.items()}
            | {"segment": n}
            for n, own in enumerate(rows)
            for record in own
        ]
        results.replace(table, from_records(records))
