"""Summarise each segment's curves for the report, which never sees the curves themselves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.outline import LEVEL_RANGE, bin_length, binned, in_levels
from flrcore.curves.preprocessing import resampled
from flrcore.model.drivers import weekday_of
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.rows import NO_PERIOD, Results, from_records, lists, single, stamps
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import SPREAD, tolerances
from flrwatch.tasks.screen import Record, Screened
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.watch import Watched

EARLIER_POINTS = 130
# A fleet's segments that have had no incident get a coarse map, which is redrawn only when it gains a whole column.
FINE_COLUMNS, COARSE_COLUMNS = 740, 60
MAP_ROWS = {"hour": 20, "day": 24, "week": 42, "curve": 40}
TYPICAL_POINTS = {"hour": 60, "day": 96, "week": 168, "curve": 100}
RECENT_PERIODS = 28
DATES = ("reference_start", "reference_end", "map_start", "recent_start", "recent_end")
BLOBS = ("earlier", "gap_map", "typical_curves")


@dataclass(frozen=True)
class Sketch:
    """One segment's row of `sketches`, whose DATES are periods and whose BLOBS are arrays.

    Attributes:
        stop: The period after the last one in the map.
        incidents: The sketch's columns of `incidents`, by the periods that they describe.
        changed: Whether this run drew the row.
    """

    stop: int
    row: Record
    incidents: dict[str, Record]
    changed: bool = True


@step()
def sketch(
    batch: Batch,
    before: tuple[Sketch, ...] | None,
    segments: Sequence[SegmentData],
    screened: Sequence[Screened],
    watched: Sequence[Watched],
) -> tuple[Sketch, ...]:
    """Draw the timeline of the reference, the map of the gap, and typical curves, as far as they have changed."""
    return tuple(map(_advance, segments, screened, watched, before or (None,) * len(segments)))


def add_sketches(results: Results, monitor: Monitor, sketches: Sequence[Sketch]) -> None:
    changed = np.array([each.changed for each in sketches]) | (results.since == BEGINNING)
    rows = from_records([each.row | {"segment": n} for n, each in enumerate(sketches) if changed[n]])
    if changed.any():
        rows |= {name: stamps(monitor, rows[name].astype(np.int64)) for name in DATES}
        rows |= {name: np.array([values.tobytes() for values in rows[name]], object) for name in BLOBS}
    results.replace("sketches", rows, changed)
    incidents = [
        record | {"y_span": each.row["y_span"]} for each in sketches for record in each.incidents.values()
    ]
    names = ("y_span", "typical_curves", "observed_by_weekday")
    results.replace("incidents", {name: lists(record[name] for record in incidents) for name in names})


def _advance(data: SegmentData, screened: Screened, watched: Watched, old: Sketch | None) -> Sketch:
    monitor, first, stop = data.monitor, data.segment.first, data.segment.last + 1
    tuning, lag = data.timeline.tuning, monitor.reference.lag or 0
    start = max(tuning.stop if monitor.reference.is_period else first + lag, first)
    fine, length = bool(watched.incidents) or not monitor.segmented, max(stop - start, 0)
    width = bin_length(length, FINE_COLUMNS if fine else COARSE_COLUMNS, monitor.calendar.cycle)
    stop -= 0 if fine else length % width
    if old and (data.since < start or (old.row["map_start"], old.row["map_step"]) != (start, width)):
        old = None
    incidents = dict(_of_incident(data, screened, n, each, old) for n, each in enumerate(watched.incidents))
    if old and old.stop == stop <= data.since:
        return Sketch(stop, old.row, incidents, changed=False)
    # Without a reference period, the first window stands for what is usual.
    usual = (
        range(tuning.start, start) if monitor.reference.is_period else range(start, start + monitor.window)
    )
    settled = old and len(old.row["gap_map"]) and max(tuning.stop, usual.stop) <= data.since
    row = old.row if old and settled else _of_reference(data, start, usual)
    kept = row["gap_map"][: max(min(data.since, stop) - start, 0) // width]
    periods, observed, expected = _curves(data, _rows(data, start + len(kept) * width, stop))
    columns = binned(resampled(observed - expected, row["map_rows"]), (periods - start) // width - len(kept))
    recent, *curves = _curves(data, _rows(data, start, stop)[-RECENT_PERIODS:])
    row = row | {
        "map_start": start,
        "map_step": width,
        "gap_map": np.concatenate([kept, in_levels(columns, row["map_limit"])]),
        "recent_start": recent[0] if len(recent) else NO_PERIOD,
        "recent_end": recent[-1] if len(recent) else NO_PERIOD,
        "typical_curves": np.concatenate([row["typical_curves"][:2], _typical(monitor, curves)]),
    }
    return Sketch(stop, row, incidents)


def _rows(data: SegmentData, start: int, stop: int) -> Ints:
    """Return the rows from the period `start` to before `stop`."""
    return np.arange(*data.series.periods.searchsorted([start, stop]))


def _curves(data: SegmentData, rows: Ints) -> tuple[Ints, Floats, Floats]:
    """Return the periods, and the observed and expected curves in Y's unit, of the rows that expect something."""
    expected = data.models.predictions[rows].expected
    known, scale = ~np.isnan(expected[:, 0]), np.sqrt(expected.shape[1])
    series = data.series[rows[known]]
    return series.periods, series.y * scale, expected[known] * scale


def _typical(monitor: Monitor, curves: Sequence[Floats]) -> NDArray[np.float32]:
    """Return the mean of each set of curves, which is NaN for an empty set."""
    means = np.array([each.sum(axis=0) / (len(each) or np.nan) for each in curves])
    return single(resampled(means, min(TYPICAL_POINTS[monitor.noun], means.shape[1])))


def _of_incident(
    data: SegmentData, screened: Screened, n: int, incident: Record, old: Sketch | None
) -> tuple[str, Record]:
    """Return a key that names the incident's periods, and its typical curves before and in them."""
    onset, last = incident["change_date"], incident.get("last_seen")
    end = incident["recovered"] if last is None else last + 1
    stop = data.segment.last + 1 if end is None else end
    if end is None and stop - onset > RECENT_PERIODS:
        # A long incident is drawn by whole cycles, which weighs the days of the week alike and is seldom redone.
        stop -= (stop - onset) % data.monitor.calendar.cycle
    key = f"{n} {onset} {stop}"
    if old and key in old.incidents and stop <= screened.since:
        return key, old.incidents[key]
    before, during = _rows(data, data.timeline.tuning.start, onset), _rows(data, onset, stop)
    if len(faulty := data.series.periods.searchsorted(screened.periods[screened.faults.excluded])):
        before, during = np.setdiff1d(before, faulty), during[np.isin(during, faulty, invert=last is None)]
    _, *earlier = _curves(data, before[-RECENT_PERIODS:])
    periods, observed, expected = _curves(data, during)
    by_weekday = np.empty(0)
    if incident.get("kind") == "days":
        weekday = weekday_of(data.series[data.series.periods.searchsorted(periods)].drivers.dates[:, 0])
        counts = np.bincount(weekday, minlength=7)
        by_weekday = np.bincount(weekday, observed.mean(axis=1), 7) / np.where(counts, counts, np.nan)
    typical = _typical(data.monitor, [*earlier, observed, expected]).ravel()
    return key, {"typical_curves": typical, "observed_by_weekday": by_weekday}


def _of_reference(data: SegmentData, start: int, usual: range) -> Record:
    """Return an empty map, and the columns that follow from the time before `start`, which `periods` lacks."""
    monitor, tuning, grid = data.monitor, data.timeline.tuning, data.curves.grids[-1]
    series = data.series.between(data.segment.first, start)
    periods, *curves = _curves(data, _rows(data, usual.start, usual.stop))
    expected = np.full(len(series), np.nan)
    expected[np.isin(series.periods, periods)] = curves[1][periods < start].mean(axis=1)
    means = np.column_stack([series.periods, series.y.mean(axis=1) * np.sqrt(series.y.shape[1]), expected])
    age = series.periods - series.periods[:1]
    width = bin_length(length := age.max(initial=0) + 1, EARLIER_POINTS, monitor.calendar.cycle)
    # What is left over joins the last bin, since one Sunday alone would look like a fault.
    earlier = binned(means, np.minimum(age // width, length // width - 1))
    span = np.array([grid.left, grid.left + grid.points * grid.step]) / monitor.calendar.length
    tolerance = float(tolerances(monitor, data.fit.sizes))
    rows = min(MAP_ROWS[monitor.noun], series.y.shape[1])
    scale = tolerance if tolerance > 0 and monitor.distance != "slope" else float(data.fit.sizes[SPREAD]) / 10
    return {
        "reference_start": tuning.start if monitor.reference.is_period else NO_PERIOD,
        "reference_end": tuning.stop - 1 if monitor.reference.is_period else NO_PERIOD,
        "y_span": single(span if grid.points > 1 and monitor.timed else np.array([0.0, 1.0])),
        "period_total": data.period_total,
        "tolerance": tolerance,
        "earlier": single(earlier[~np.isnan(earlier[:, 0])]),
        "earlier_step": width,
        "map_rows": rows,
        "map_limit": LEVEL_RANGE * scale,
        "gap_map": np.empty((0, rows), np.int8),
        "typical_curves": _typical(monitor, curves),
    }
