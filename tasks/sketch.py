"""Summarise each segment's curves for the report, which never sees the curves themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.curves.outline import LEVEL_RANGE, bin_length, binned, in_levels
from flrcore.curves.preprocessing import resampled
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
    incidents = dict(
        _of_incident(data, screened, n, record, old) for n, record in enumerate(watched.incidents)
    )
    if old and old.stop == stop <= data.since:
        return replace(old, incidents=incidents, changed=False)
    # A known reference is tuned on periods of the map itself, so its columns hold only once those are over.
    row = (
        old.row
        if old and len(old.row["gap_map"]) and tuning.stop <= data.since
        else _of_reference(data, start)
    )
    kept = row["gap_map"][: max(min(data.since, stop) - start, 0) // width]
    new, recent = _rows(data, start + len(kept) * width, stop), _rows(data, start, stop)[-RECENT_PERIODS:]
    periods, gaps = data.series.periods, np.subtract(*_curves(data, new))
    columns = binned(resampled(gaps, row["map_rows"]), (periods[new] - start) // width - len(kept))
    usual = row["typical_curves"][:2]
    if not monitor.reference.is_period and len(recent):
        usual = _typical(data, _rows(data, start, periods[recent[0]])[-FINE_COLUMNS:])
    row = row | {
        "map_start": start,
        "map_step": width,
        "gap_map": np.concatenate([kept, in_levels(columns, row["map_limit"])]),
        "recent_start": periods[recent[0]] if len(recent) else NO_PERIOD,
        "recent_end": periods[recent[-1]] if len(recent) else NO_PERIOD,
        "typical_curves": np.concatenate([usual, _typical(data, recent)]),
    }
    return Sketch(stop, row, incidents)


def _rows(data: SegmentData, start: int, stop: int) -> Ints:
    """Return the rows from the period `start` to before `stop` in which something is expected."""
    first, last = data.series.periods.searchsorted([start, stop])
    return int(first) + np.flatnonzero(~np.isnan(data.models.predictions.expected[first:last, 0]))


def _curves(data: SegmentData, rows: Ints) -> Floats:
    """Return the observed and the expected curves of these rows, in Y's unit, as (2, rows, points)."""
    curves: Floats = np.array([data.series[rows].y, data.models.predictions.expected[rows]], float)
    return curves * float(np.sqrt(curves.shape[2]))


def _typical(data: SegmentData, rows: Ints) -> NDArray[np.float32]:
    """Return the mean observed and expected curves of these rows. Without rows they are NaN."""
    means = _curves(data, rows).sum(axis=1) / (len(rows) or np.nan)
    return single(resampled(means, min(TYPICAL_POINTS[data.monitor.noun], means.shape[1])))


def _of_incident(
    data: SegmentData, screened: Screened, n: int, incident: Record, old: Sketch | None
) -> tuple[str, Record]:
    """Return a key that names the incident's periods, and its typical curves before and in them."""
    onset, last = incident["change_date"], incident.get("last_seen")
    end = incident["recovered"] if last is None else last + 1
    stop = data.segment.last + 1 if end is None else end
    key = f"{n} {onset} {stop}"
    if old and key in old.incidents and stop <= screened.since:
        return key, old.incidents[key]
    before, during = _rows(data, data.timeline.tuning.start, onset), _rows(data, onset, stop)
    if len(faulty := data.series.periods.searchsorted(screened.periods[screened.faults.excluded])):
        before, during = np.setdiff1d(before, faulty), during[np.isin(during, faulty, invert=last is None)]
    by_weekday = np.empty(0)
    if incident.get("kind") == "days":
        weekday, y = (data.series.periods[during] + 3) % 7, _curves(data, during)[0]
        counts = np.bincount(weekday, minlength=7)
        by_weekday = np.bincount(weekday, y.mean(axis=1), 7) / np.where(counts, counts, np.nan)
    typical = np.concatenate([_typical(data, before[-RECENT_PERIODS:]), _typical(data, during)]).ravel()
    return key, {"typical_curves": typical, "observed_by_weekday": by_weekday}


def _of_reference(data: SegmentData, start: int) -> Record:
    """Return an empty map, and the columns that follow from the time before `start`, which `periods` lacks."""
    monitor, series, tuning, grid = (
        data.monitor,
        data.series,
        data.timeline.tuning,
        data.curves.grids[-1],
    )
    periods = series.periods[: series.periods.searchsorted(start)]
    y, expected = _curves(data, np.arange(len(periods)))
    means = [y.mean(axis=1), np.where(periods >= tuning.start, expected.mean(axis=1), np.nan)]
    age = periods - periods[:1]
    width = bin_length(length := age.max(initial=0) + 1, EARLIER_POINTS, monitor.calendar.cycle)
    # What is left over joins the last bin, since one Sunday alone would look like a fault.
    earlier = binned(np.column_stack([periods, *means]), np.minimum(age // width, length // width - 1))
    span = np.array([grid.left, grid.left + grid.points * grid.step]) / monitor.calendar.length
    tolerance, rows = float(tolerances(monitor, data.fit.sizes)), min(MAP_ROWS[monitor.noun], y.shape[1])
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
        "typical_curves": _typical(data, _rows(data, tuning.start, start)),
    }
