"""Judge each new period by the sequential alarm, and follow its alarms and the windows' through to incidents."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.model.model import Model
from flrcore.monitoring.noise import WEEK
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import WARM_UPS, Incident, Watch, Windows, watch_residuals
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
    """One segment's alarm, and its rows of `incidents`, whose TIMES are periods or None."""

    alarm: Watch
    incidents: tuple[Record, ...]
    directions: Directions | None = None


@dataclass(frozen=True)
class Stream:
    """The residuals of some `rows` of a segment's series. Only those that are indexed are computed."""

    data: SegmentData
    rows: Ints
    periods: Ints
    model: Model | None
    directions: Directions

    def __getitem__(self, part: slice) -> Residuals:
        monitor, model, rows = self.data.monitor, self.model, self.rows[part]
        series, seen = self.data.series[rows], self.data.models.predictions[rows]
        # Spans of hours hold too few days for a gap on some of them.
        calendar = gap_calendar(monitor, series) if monitor.period == "day" else None
        return Residuals(
            self.periods[part],
            series.y - seen.expected,
            self.directions.scores(series.x),
            self.directions.scale,
            errors=model.residuals / model.noise_factor[:, None] if model else None,
            estimated=not monitor.reference.frozen,
            with_level=monitor.distance == "total",
            weekday=None if calendar is None else calendar.argmax(axis=1).astype(np.int8),
            noise_factor=seen.noise_factor,
            allowance=seen.allowance,
            expected=seen.expected,
            x_mean=series.values[0][series.chosen].mean(axis=1, dtype=float) if len(monitor.x) == 1 else None,
            outside=seen.outside >= 0,
        )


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


def _advance(data: SegmentData, screened: Screened, windows: Decisions, old: Watched | None) -> Watched:
    monitor, rows = data.monitor, watched_rows(data)[~screened.faults.excluded]
    periods, fits = data.series.periods[rows], data.models.predictions.fit[rows]
    tolerance = tolerances(monitor, np.array([fit.sizes for fit in data.models.fits]))[fits]
    if not len(rows) or np.isnan(tolerance).any():
        return Watched(Watch(), with_faults(data, screened, ()))
    model = None if monitor.reference.known else data.models.fits[fits[0]].model
    directions, unchanged = old.directions if old else None, int(periods.searchsorted(screened.since))
    if directions is None or unchanged < (1 if model else WARM_UPS[0]):
        # Only the total distance of the default method looks beyond the components that windows compare.
        whole = monitor.distance == "total" and monitor.method != "paper" and not monitor.reference.frozen
        reference = fitted_on(data.series, model) if model else data.series[rows[: WARM_UPS[0]]]
        directions = Directions.of(reference.x, monitor.distance, None if whole else data.fit.components)

    # A segment that joins the fleet later leaves earlier alarms as they were.
    sharing = data.batch.fleet_size(periods) if monitor.alarm_scope == "fleet" else None
    # A fault of the readings has an incident of its own, so a window that holds one opens and resolves nothing.
    windows = windows[screened.count_in(windows.end + 1 - monitor.window, windows.end) == 0]
    bounds = windows.own_bounds(monitor)
    within, equivalent = bounds[0] <= windows.tolerance, windows.decision == "equivalent"
    found = watch_residuals(
        Stream(data, rows, periods, model, directions),
        tolerance,
        Risk(monitor.alpha, monitor.horizon, sharing),
        Windows(windows.end + 1 - monitor.window, windows.end, windows.alarm, within, equivalent),
        CYCLES[monitor.period] if monitor.timed else WEEK,
        old.alarm if old else None,
        unchanged=unchanged,
    )
    records = [_record(data, each, found.incidents, tolerance, bounds) for each in found.incidents]
    return Watched(found, with_faults(data, screened, records), directions)


def _record(
    data: SegmentData, found: Incident, others: Sequence[Incident], tolerance: Floats, window_bounds: Floats
) -> Record:
    monitor, pattern, count = data.monitor, found.pattern, len(found.rows)
    (outside, expected), gaps = np.split(found.totals / count, [2])
    scales = [1, 100 / (abs(expected) or np.nan), data.period_total * count]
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
        "tolerance": tolerance[found.start],
        "opened_by": "alarm" if found.window is None else "window",
        "gradual": found.onset.gradual,
        "n_periods": count,
        "gap_per_day": found.recent_gap * data.period_total * per_day,
        "gap_by_position": single(gaps * np.sqrt(len(gaps))),
        "x_outside": outside,
        "kind": pattern.kind,
        "change_hours": single(np.array(pattern.hours)) if pattern.hours else None,
        "change_days": single(np.array(pattern.days)) if pattern.days else None,
        **{f"change_{name}": getattr(pattern, name) for name in ("step", "shift", "response", "gain")},
    }


def add_incidents(results: Results, monitor: Monitor, watched: Sequence[Watched]) -> None:
    for table, rows in (
        ("incidents", [w.incidents for w in watched]),
        ("noisy_stretches", [tuple(map(vars, w.alarm.noisy)) for w in watched]),
    ):
        records = [
            {name: stamp(monitor, value) if name in TIMES else value for name, value in record.items()}
            | {"segment": n}
            for n, own in enumerate(rows)
            for record in own
        ]
        results.replace(table, from_records(records))
