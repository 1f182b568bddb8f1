"""Check the new readings against their pandera schema, and lay out each segment's reference and windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandera.errors import SchemaErrors

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.gridding import NEIGHBOURS
from flrwatch.digests import digest
from flrwatch.pipeline.batch import BEGINNING, FEWEST_TO_TUNE, Batch, Readings, Segment
from flrwatch.pipeline.ingesting.holidays import DAYS_AHEAD
from flrwatch.pipeline.steps import step
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.readings import REJECTED, readings_schema
from flrwatch.store.arrays import PeriodTable


@dataclass(frozen=True, eq=False)
class Checked(PeriodTable):
    """A row for each period with readings."""

    complete: Bools
    """Whether it has a reading of every variable."""
    rejected: NDArray[np.int32]
    """(periods, REJECTED): how many readings failed each check."""
    y_rejected: Bools
    moves: Bools
    """Whether every counter moves in it."""


@dataclass(frozen=True)
class Timeline:
    """One segment's periods.

    Attributes:
        tuning: The periods that settle its grids, preprocessing and components, which later ones never change.
        windows: The last period of each window that is over.
        since: The watermark: whatever was computed of earlier periods still holds.
        version: That of the readings, which go as far as the period `last`.
        premises: A digest of all else that the periods' results depend on.
    """

    rows: Checked
    tuning: range
    windows: range
    since: int
    version: int
    last: int
    premises: str

    def context(self, batch: Batch, period: int) -> int:
        """Return the first period whose readings the curves from `period` on depend on, or which depend on theirs.

        Once a counter moves again, that reaches back over its whole standstill, which may prove to be a dropout.
        """
        if not batch.gridding.needs_neighbours:
            return period
        rows = self.rows.between(BEGINNING, period)
        informative = rows.complete & (rows.moves | ~self.rows.moves[len(rows.period) :].any())
        complete = rows.period[informative & ~batch.excluded(rows.period)]
        return int(complete[-NEIGHBOURS]) if len(complete) >= NEIGHBOURS else BEGINNING


@step({*Layout.model_fields, "reference", "window", "every", "exclude"} - {"source"})
def validate(batch: Batch, before: tuple[Timeline, ...] | None) -> tuple[Timeline, ...]:
    """Check the new readings."""
    earlier = before or (None,) * len(batch.segments)
    since = [_watermark(batch, segment, old) for segment, old in zip(batch.segments, earlier, strict=True)]
    timelines = _checked(batch, earlier, dict(enumerate(since)))
    if any(variable.kind == "counter" for variable in batch.monitor.variables):
        # Only the new readings show whether a counter has moved again.
        further = {
            n: start
            for n, old in enumerate(earlier)
            if old and (start := _watermark(batch, batch.segments[n], old, timelines[n])) < since[n]
        }
        timelines |= _checked(batch, earlier, further) if further else {}
    return tuple(timelines.values())


def _checked(
    batch: Batch, earlier: Sequence[Timeline | None], since: Mapping[int, int]
) -> dict[int, Timeline]:
    """Return the timelines of some segments, with their readings from `since` on checked anew."""
    wanted = {
        n: range(old.context(batch, start) if (old := earlier[n]) else start, batch.segments[n].last + 1)
        for n, start in since.items()
        if batch.segments[n].periods[-1] >= start
    }
    checked, readings = valid_readings(batch, wanted)
    batch.validated |= {n: (wanted[n], readings[n]) for n in wanted}
    timelines = {}
    for n, start in since.items():
        segment, old = batch.segments[n], earlier[n]
        new = old.rows[:0] if old and n not in checked else checked[n]
        rows = new.between(start, segment.last + 1).after(old.rows if old else None, start)
        tuning, windows = _lay_out(batch.monitor, segment, rows)
        start = start if old and old.tuning == tuning else BEGINNING
        premises = _premises(batch, segment, segment.last)
        timelines[n] = Timeline(rows, tuning, windows, start, segment.version, segment.last, premises)
    return timelines


def _watermark(batch: Batch, segment: Segment, old: Timeline | None, new: Timeline | None = None) -> int:
    """Return the first period that has to be worked on."""
    if old is None or old.premises != _premises(batch, segment, old.last):
        return BEGINNING
    changed = segment.changed_from(old.version)
    since = min(changed, old.last + 1, segment.last + 1)
    if max(segment.periods[-1], old.rows.period[-1]) >= since:
        since = (new or old).context(batch, since)
    return since if since >= old.tuning.stop else BEGINNING


def _premises(batch: Batch, segment: Segment, last: int) -> str:
    days = batch.holidays
    if days is not None:
        first, stop = batch.monitor.calendar.starts([segment.first, last + 1]).astype("M8[D]").astype(int)
        days = days[(days >= first - DAYS_AHEAD) & (days < stop + DAYS_AHEAD)]
    return digest(batch.history.folder.name, segment.first, segment.anchor, segment.is_overlong, days)


def valid_readings(
    batch: Batch, wanted: Mapping[int, range]
) -> tuple[dict[int, Checked], dict[int, Readings]]:
    """Load and check some periods of some segments. Those that are excluded have no readings.

    A rejected reading becomes NaN, or infinity where NaN has a meaning.
    """
    segments, variables = batch.segments, batch.monitor.variables
    spans = {
        n: range(0) if segments[n].is_overlong else range(max(span.start, segments[n].first), span.stop)
        for n, span in wanted.items()
    }
    (period, position, values), edges = batch.read(spans)
    # Each period of each span has a number, and those of overlong segments share the last.
    firsts = np.cumsum([0, *map(len, spans.values())])
    shifts = firsts[:-1] - np.array([span.start for span in spans.values()], np.int64)
    cell, size = period + shifts.repeat(np.diff(edges)), firsts[-1] + 1
    present = np.array([np.bincount(cell[~np.isnan(each)], minlength=size) > 0 for each in values])
    # An X of peers has no readings of its own.
    complete = present.sum(axis=0) >= (1 if any(v.peers for v in variables) else len(variables))
    if batch.monitor.exclude:
        kept = np.flatnonzero(~batch.excluded(period))
        cell, period, position, values = (
            cell[kept],
            period[kept],
            position[kept],
            [each[kept] for each in values],
        )
        edges = kept.searchsorted(edges)
    rejected, y_rejected = _reject(batch.monitor, values, cell, size)
    moves = np.ones(size, bool)
    for each in (
        each for variable, each in zip(variables, values, strict=True) if variable.kind == "counter"
    ):
        read = np.flatnonzero(np.isfinite(each))
        moves &= np.bincount(cell[read[1:]], np.diff(each[read]) != 0, size) > 0
    checked, readings = {}, {}
    for n, shift, start, stop in zip(wanted, shifts, edges, edges[1:], strict=False):
        own = segments[n].periods[segments[n].periods.searchsorted(wanted[n].start) :]
        rows = own + shift if spans[n] else np.full(len(own), -1)
        checked[n] = Checked(own, complete[rows], rejected[rows], y_rejected[rows], moves[rows])
        readings[n] = Readings(
            period[start:stop], position[start:stop], [each[start:stop] for each in values]
        )
    return checked, readings


def _reject(
    monitor: Monitor, values: Sequence[Floats], cell: Ints, size: int
) -> tuple[NDArray[np.int32], Bools]:
    """Blank the readings that fail the schema, in place. Returns their counts by cell, and the cells that lost a Y."""
    # Where `absent` has a meaning, minus infinity stands for a bad cell, which the source has counted.
    columns = [
        each if variable.absent == "gap" else np.where(each == -np.inf, np.nan, each)
        for variable, each in zip(monitor.variables, values, strict=True)
    ]
    frame = pd.DataFrame({f"v{n}": each for n, each in enumerate(columns)}, copy=False)
    counts, y_rejected = np.zeros((size, len(REJECTED)), np.int32), np.zeros(size, bool)
    try:
        readings_schema(monitor.variables).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            n, passed = int(error.schema.name.removeprefix("v")), error.check_output
            failed = passed.index[~passed].to_numpy()
            failed = failed[~np.isnan(columns[n][failed])]
            counts[:, REJECTED.index(error.check.title)] += np.bincount(cell[failed], minlength=size)
            y_rejected[cell[failed]] |= n == len(monitor.x)
            columns[n][failed] = np.nan  # A reading counts under the first check that it fails.
            values[n][failed] = np.nan if monitor.variables[n].absent == "gap" else np.inf
    return counts, y_rejected


def _lay_out(monitor: Monitor, segment: Segment, rows: Checked) -> tuple[range, range]:
    """Return the tuning periods, and the last period of every window that is over and that the segment had begun by."""
    reference, window, every = monitor.reference, monitor.window, monitor.every
    origin, complete = segment.first + (segment.anchor - segment.first) % every, rows.period[rows.complete]
    if reference.is_period:
        began = complete[complete >= segment.anchor][:1].tolist() if reference.first else []
        (tuning,) = monitor.references_of([segment.name], [*began, segment.anchor])
        end = tuning.stop + window - 1
    else:
        starts = np.arange(origin, origin if segment.is_overlong else segment.last + 1, every)
        counts = complete.searchsorted(starts + window) - complete.searchsorted(starts)
        start = int([*starts[counts >= min(FEWEST_TO_TUNE, window // 2)][:1], origin][0])
        tuning, end = range(start, start + window), origin + (reference.lag or 0) + window - 1
    end -= min(end - origin, 0) // every * every
    return tuning, range(segment.last if segment.is_overlong else end, segment.last + 1, every)
