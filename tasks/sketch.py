"""Sum up each segment's curves for the report, which never sees the curves themselves."""

from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.habits import resampled
from flrcore.curves.outline import bin_length, binned, in_levels
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import mix, range_sums, reuse
from flrwatch.pipeline.segment.fitting import tolerances
from flrwatch.pipeline.segment.subject import Subject, subject_of
from flrwatch.pipeline.segment.watching import period_total
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.timeline import NO_PERIOD
from flrwatch.pipeline.values.curves import Curves
from flrwatch.pipeline.values.models import Models
from flrwatch.pipeline.values.sketches import Sketched, Sketches, packed
from flrwatch.pipeline.values.watches import Watches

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


class Sketch(NamedTuple):
    dates: list[int]
    counts: list[int]
    map_limit: float
    earlier: Floats
    gap_map: Floats
    typical_curves: Floats
    of_incidents: Floats


@cached()
def sketch(
    batch: Batch,
    before: Sketches | None,
    smoothed: Kept[Curves],
    fitted: Kept[Models],
    watches: Kept[Watches],
) -> Sketches:
    """The timeline up to the reference's end, the map of the gap, and typical curves before and after."""
    curves, models, incidents = smoothed.of(batch), fitted.of(batch), watches.of(batch).incidents
    everyone, faults = np.arange(len(batch.tuning)), np.column_stack([incidents.onset, incidents.recovered])
    own = np.searchsorted(incidents.segment, np.column_stack([everyone, everyone + 1]))
    start, stop, step = _columns(batch, fine=(np.diff(own)[:, 0] > 0) | (not batch.monitor.segmented))
    read = batch.ids_of(everyone, (batch.segments.first, stop))
    ids = mix(read, start, step, range_sums(mix(*faults.T), own))

    def draw(segments: Ints) -> Sketched:
        seen = (_seen(subject_of(batch, curves, models.fits, n), batch.tuning[n], stop[n]) for n in segments)
        drawn = [
            _sketch(batch, each, start[n], step[n], faults[slice(*own[n])])
            for n, each in zip(segments, seen, strict=True)
        ]
        dates, counts, limits, *arrays = zip(*drawn, strict=True)
        blobs = map(packed, arrays, ("<f4", "i1", "<f4", "<f4"))
        return Sketched(ids[segments], np.array(dates), np.array(counts), np.array(limits), *blobs)

    rows = reuse(ids, before and before.segments, draw)
    totals = np.array([period_total(batch, curves, n) for n in range(len(ids))])
    tolerance = tolerances(batch.monitor, models.fits.sizes[batch.bases.edges[:-1]])
    return Sketches(rows, _spans(batch, curves), totals, tolerance, incidents.segment)


def _spans(batch: Batch, curves: Curves) -> Floats:
    """Where Y's first slot starts and its last ends, as shares of the period."""
    grid, length = curves.grids[:, -1], batch.monitor.calendar.length
    spans = np.column_stack([grid["left"], grid["left"] + grid["points"] * grid["step"]]) / length
    return np.where((grid["points"] > 1)[:, None] & batch.monitor.timed, spans, [0, 1])


def _columns(batch: Batch, fine: Bools) -> tuple[Ints, Ints, Ints]:
    """Where each segment's map starts and stops, and the periods in a column."""
    monitor, first, stop = batch.monitor, batch.segments.first, batch.segments.last + 1
    start = np.maximum(
        batch.tuning[:, 1] if monitor.reference.is_period else first + (monitor.reference.lag or 0), first
    )
    lengths, most = (stop - start).clip(0), np.where(fine, FINE_COLUMNS, COARSE_COLUMNS)
    step = np.array([bin_length(n, m, monitor.calendar.cycle) for n, m in zip(lengths, most, strict=True)])
    return start, np.where(fine, stop, stop - lengths % step), step


def _seen(subject: Subject, tuning: Ints, stop: int) -> Seen:
    series = subject.series
    expected, watched = np.full_like(series.y, np.nan), len(series)
    if subject.monitor.reference.is_period and subject.fit.model:
        rows = slice(*series.periods.searchsorted(tuning))
        expected[rows] = subject.expect(rows, subject.fit).expected
    for part in subject.watched:
        expected[part.rows], watched = part.expectation.expected, min(watched, part.rows.start)
    count, root = int(series.periods.searchsorted(stop)), np.sqrt(series.y.shape[1])
    return Seen(series.periods[:count], root * series.y[:count], root * expected[:count], min(watched, count))


def _sketch(batch: Batch, seen: Seen, start: int, step: int, faults: Ints) -> Sketch:
    monitor, (periods, observed, expected, watched), none = batch.monitor, seen, np.empty(0)
    if not len(periods):
        return Sketch([NO_PERIOD] * 3, [1, 1, 0], 0, none, none, none, none)
    earlier_step, earlier = _earlier(seen, monitor.calendar.cycle)
    judged = np.flatnonzero(~np.isnan(expected[:, 0]))
    after = judged[judged >= watched]
    if not len(after):
        return Sketch([NO_PERIOD] * 3, [earlier_step, 1, 0], 0, earlier, none, none, none)
    rows, points = (min(most[monitor.noun], observed.shape[1]) for most in (MAP_ROWS, TYPICAL_POINTS))
    gaps = binned(observed[after] - expected[after], (periods[after] - start) // step)
    limit, levels = in_levels(resampled(gaps, rows))

    def typical(*parts: Ints) -> Floats:
        means = [
            y[part].mean(axis=0) if len(part) else y[0] * np.nan
            for part in parts
            for y in (observed, expected)
        ]
        return resampled(np.array(means), points)

    recent, of_incidents = after[-RECENT_PERIODS:], []
    for onset, recovered in faults:
        first, stop = np.searchsorted(periods[judged], [onset, recovered])
        during = judged[first : None if recovered == NO_PERIOD else stop]
        of_incidents.append(typical(judged[:first][-RECENT_PERIODS:], during))
    usual = typical(judged[judged < (watched if monitor.reference.is_period else recent[0])], recent)
    dates, counts = [start, *periods[recent[[0, -1]]]], [earlier_step, step, rows]
    return Sketch(dates, counts, limit, earlier, levels.astype(float), usual, np.array(of_incidents))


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
