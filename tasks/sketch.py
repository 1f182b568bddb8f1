"""Sum up each segment's curves for the report, which never sees the curves themselves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.outline import bin_length, binned, in_levels
from flrcore.curves.preprocessing import resampled
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.rows import NO_PERIOD, Results, from_records, lists, single, stamp
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.tasks.fit import tolerances
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.watch import Watched

EARLIER_POINTS = 130
# The calm segments of a fleet get a coarse map, which is redrawn only when it gains a whole column.
FINE_COLUMNS, COARSE_COLUMNS = 740, 60
MAP_ROWS = {"hour": 20, "day": 24, "week": 42, "curve": 40}
TYPICAL_POINTS = {"hour": 60, "day": 96, "week": 168, "curve": 100}
RECENT_PERIODS = 28


class Seen(NamedTuple):
    """A segment's usable periods, with Y in its own unit."""

    periods: Ints
    observed: Floats
    expected: Floats
    """NaN where nothing is expected."""
    watched: int
    """The first row after the reference."""


@dataclass(frozen=True)
class Sketch:
    """One segment's row of `sketches`, and the `typical_curves` of each of its incidents.

    Attributes:
        columns: The periods at which the map's columns start.
        faults: The onset of each incident and its recovery, if any.
        changed: Whether this run drew it.
    """

    columns: range
    faults: tuple[tuple[int, int | None], ...]
    row: dict[str, Any]
    of_incidents: tuple[Floats, ...]
    changed: bool = True


@step()
def sketch(
    batch: Batch,
    before: tuple[Sketch, ...] | None,
    segments: Sequence[SegmentData],
    watched: Sequence[Watched],
) -> tuple[Sketch, ...]:
    """Draw the timeline up to the reference's end, the map of the gap, and typical curves before and after."""
    sketches = []
    for n, (data, own) in enumerate(zip(segments, watched, strict=True)):
        faults = tuple((each["change_date"], each["recovered"]) for each in own.incidents)
        columns = _columns(data, fine=bool(faults) or not batch.monitor.segmented)
        old = before[n] if before and data.since >= columns.stop else None
        same = old and (old.columns.start, old.columns.stop, old.columns.step) == (
            columns.start,
            columns.stop,
            columns.step,
        )
        sketches.append(
            replace(old, changed=False)
            if old and same and old.faults == faults
            else _draw(data, columns, faults)
        )
    return tuple(sketches)


def add_sketches(results: Results, sketches: Sequence[Sketch]) -> None:
    changed = np.array([each.changed for each in sketches]) | (results.since == BEGINNING)
    results.replace(
        "sketches", from_records([sketches[n].row | {"segment": n} for n in np.flatnonzero(changed)]), changed
    )
    spans = [each.row["y_span"] for each in sketches for _ in each.faults]
    curves = [typical for each in sketches for typical in each.of_incidents]
    results.replace("incidents", {"y_span": lists(spans), "typical_curves": lists(curves)})


def _columns(data: SegmentData, fine: bool) -> range:
    monitor, first, stop = data.monitor, data.segment.first, data.segment.last + 1
    start = max(
        data.timeline.tuning.stop if monitor.reference.is_period else first + (monitor.reference.lag or 0),
        first,
    )
    length = max(stop - start, 0)
    step = bin_length(length, FINE_COLUMNS if fine else COARSE_COLUMNS, monitor.calendar.cycle)
    return range(start, stop if fine else stop - length % step, step)


def _span(data: SegmentData) -> Floats:
    """Return where Y's first slot starts and its last ends, as shares of the period."""
    grid, monitor = data.curves.grids.grids[-1], data.monitor
    if grid.points > 1 and monitor.timed:
        return np.array([grid.left, grid.left + grid.points * grid.step]) / monitor.calendar.length
    return np.array([0.0, 1.0])


def _seen(data: SegmentData, stop: int) -> Seen:
    series, rows = data.series, data.models.predictions
    count, root = int(series.periods.searchsorted(stop)), np.sqrt(series.y.shape[1])
    expected, watched = root * rows.expected[:count], next((part.start for part, _ in data.watched()), count)
    expected[: series.periods.searchsorted(data.timeline.tuning.start)] = np.nan
    return Seen(series.periods[:count], root * series.y[:count], expected, min(watched, count))


def _draw(data: SegmentData, columns: range, faults: tuple[tuple[int, int | None], ...]) -> Sketch:
    monitor, tuning, seen = data.monitor, data.timeline.tuning, _seen(data, columns.stop)
    (periods, observed, expected, watched), is_period = seen, monitor.reference.is_period
    earlier_step, earlier = _earlier(seen, monitor.calendar.cycle)
    row = {
        "reference_start": stamp(monitor, tuning.start if is_period else None),
        "reference_end": stamp(monitor, tuning.stop - 1 if is_period else None),
        "y_span": single(_span(data)),
        "period_total": data.period_total,
        "tolerance": float(tolerances(monitor, data.fit.sizes)),
        "earlier": single(earlier).astype("<f4").tobytes(),
        "earlier_step": earlier_step,
    }
    judged = np.flatnonzero(~np.isnan(expected[:, 0]))
    if not len(after := judged[judged >= watched]):
        return Sketch(
            columns, faults, row | _mapped(monitor, [NO_PERIOD] * 3, 1, 0, 0, earlier[:0], earlier[:0]), ()
        )
    rows, points = (min(most[monitor.noun], observed.shape[1]) for most in (MAP_ROWS, TYPICAL_POINTS))
    gaps = binned(observed[after] - expected[after], (periods[after] - columns.start) // columns.step)
    limit, levels = in_levels(resampled(gaps, rows))

    def typical(*parts: Ints) -> Floats:
        means = [
            y[part].mean(axis=0) if len(part) else y[0] * np.nan
            for part in parts
            for y in (observed, expected)
        ]
        return resampled(np.array(means), points).ravel()

    recent, of_incidents = after[-RECENT_PERIODS:], []
    for onset, recovered in faults:
        first, stop = np.searchsorted(
            periods[judged], [onset, columns.stop if recovered is None else recovered]
        )
        of_incidents.append(typical(judged[:first][-RECENT_PERIODS:], judged[first:stop]))
    usual = typical(judged[judged < (watched if is_period else recent[0])], recent)
    dates = [columns.start, *periods[recent[[0, -1]]]]
    return Sketch(
        columns,
        faults,
        row | _mapped(monitor, dates, columns.step, rows, limit, levels, usual),
        tuple(of_incidents),
    )


def _mapped(
    monitor: Monitor, dates: list[int], step: int, rows: int, limit: float, levels: Any, usual: Floats
) -> dict[str, Any]:
    return {
        **{
            name: stamp(monitor, date)
            for name, date in zip(("map_start", "recent_start", "recent_end"), dates, strict=True)
        },
        "map_step": step,
        "map_rows": rows,
        "map_limit": limit,
        "gap_map": levels.astype("i1").tobytes(),
        "typical_curves": single(usual).astype("<f4").tobytes(),
    }


def _earlier(seen: Seen, cycle: int) -> tuple[int, Floats]:
    """The periods in a bin, and each bin's middle, observed and expected, for the time that `periods` lacks."""
    periods = seen.periods[: seen.watched]
    if not len(periods):
        return 1, np.empty(0)
    step = bin_length(periods[-1] + 1 - periods[0], EARLIER_POINTS, cycle)
    means = [y[: seen.watched].mean(axis=1) for y in (seen.observed, seen.expected)]
    bins = np.minimum((periods - periods[0]) // step, (periods[-1] + 1 - periods[0]) // step - 1)
    points = binned(np.column_stack([periods, *means]), bins)
    return step, points[~np.isnan(points[:, 0])]
