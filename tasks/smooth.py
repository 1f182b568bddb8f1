"""Turn a batch's new readings into curves, and note the flaw of each that cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.preprocessing import Preprocessing, balanced, resampled
from flrcore.curves.screening import OUTLIER_RUN, Flaw, gap_flaws
from flrcore.curves.spikes import blanked
from flrcore.model.drivers import Drivers
from flrwatch.pipeline.batch import BEGINNING, Batch, basis_of, widths_of
from flrwatch.pipeline.peers import span_of
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import step
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.store.arrays import PeriodTable
from flrwatch.tasks.gridding import COUNTED_IN_GRIDDING, Gridded, Grids, gridded
from flrwatch.tasks.validate import Timeline

SPIKES = "wild readings scattered through the reference, taken for gaps"
COUNTED = (*COUNTED_IN_GRIDDING, SPIKES)
# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


@dataclass(frozen=True, eq=False)
class CurveRows(PeriodTable):
    """A row for each period with readings."""

    x: Floats
    """The coordinates of each X, side by side."""
    y: Floats
    x_as_read: Floats
    """X on the slots of Y, under `reference: identity`."""
    flaws: NDArray[np.int8]
    """(periods, variables)."""
    counts: Ints
    """(periods, COUNTED)."""


@dataclass(frozen=True)
class Curves:
    """One segment's curves. The watermark `since` is the first period that this run made, or had to look at."""

    rows: CurveRows
    grids: Grids
    preprocessing: tuple[Preprocessing, ...]
    tuning: range
    since: int
    peer_checksums: Ints | None

    @cached_property
    def flaw(self) -> NDArray[np.int8]:
        return np.asarray(np.maximum.reduce(list(self.rows.flaws.T)))

    @cached_property
    def usable(self) -> Bools:
        """The periods with no flaw, the first in which X stands still, and those of an outlying X that lasts."""
        flaw, periods = self.flaw, self.rows.period
        usable: Bools = flaw == Flaw.NONE
        if len(rows := np.flatnonzero(flaw == Flaw.STILL)):
            usable[rows] = ~np.isin(periods[rows] - 1, periods[rows])
        if len(rows := np.flatnonzero(flaw == Flaw.OUTLIER)[OUTLIER_RUN:]):
            earlier = periods[flaw == Flaw.OUTLIER][:-OUTLIER_RUN]
            usable[rows] = (periods[rows] - earlier == OUTLIER_RUN) & (periods[rows] >= self.tuning.stop)
        return usable

    def series(self, batch: Batch, without_y: bool = False) -> Series:
        """Return the usable curves. `without_y` adds the periods in which only Y is unusable, and means nothing."""
        monitor, rows, usable, widths = batch.monitor, self.rows, self.usable, widths_of(batch.monitor)
        has_x = usable | ~rows.flaws[:, :-1].any(axis=1)
        rows = rows if has_x.all() else rows[has_x]
        x, scales = balanced(
            rows.x, widths, slice(*rows.period.searchsorted([self.tuning.start, self.tuning.stop]))
        )
        origin, length = (
            seconds / SECONDS["day"] for seconds in (monitor.calendar.offset, monitor.calendar.length)
        )
        drivers = Drivers.of(
            x, rows.period, widths, origin if monitor.timed else None, length, batch.holidays
        )
        series = Series(drivers, rows.y, rows.x_as_read, scales)
        return series if without_y or usable[has_x].all() else series[usable[has_x]]


@step({"grid", "coverage", "average_duplicates"})
def smooth(
    batch: Batch, before: tuple[Curves, ...] | None, timelines: Sequence[Timeline]
) -> tuple[Curves, ...]:
    """Put the new readings on their grids, judge each curve, fill its gaps, and smooth X."""
    since = [_watermark(batch, timeline, before and before[n]) for n, timeline in enumerate(timelines)]
    kept = {n: curves for n, curves in enumerate(before or ()) if since[n] > BEGINNING}
    wanted = {n: start for n, start in enumerate(since) if timelines[n].rows.period[-1] >= start}
    checksums = batch.peers and batch.peers.checksums
    found = {
        n: replace(old, rows=old.rows[:0].after(old.rows, since[n]), since=since[n], peer_checksums=checksums)
        for n, old in kept.items()
        if n not in wanted
    }
    for each in gridded(batch, timelines, wanted, {n: curves.grids for n, curves in kept.items()}):
        builder, start = _Builder(batch, each, timelines, kept), 0
        rows = builder.rows()
        for n, periods in each.periods.items():
            old, new = kept.get(n), rows[start : (start := start + len(periods))]
            grids = old.grids if old and len(each.periods) > 1 else each.grids
            steps = old.preprocessing if old else tuple(builder.learnt[v] for v in range(len(each.values)))
            found[n] = Curves(
                new.after(old and old.rows, since[n]), grids, steps, timelines[n].tuning, since[n], checksums
            )
    # What most segments show is true of the column. What a few show holds up only those.
    doubts = np.array([curves.grids.doubts for curves in found.values()])
    for variable in np.flatnonzero(2 * np.count_nonzero(doubts, axis=0) >= len(doubts))[:1]:
        raise SourceError(describe_flaw(batch.monitor, doubts[:, variable].max(), variable))
    return tuple(found[n] for n in range(len(timelines)))


def _watermark(batch: Batch, timeline: Timeline, old: Curves | None) -> int:
    """An X of peers also changes with the other segments' readings."""
    since = timeline.since if old else BEGINNING
    if old and batch.peers and old.peer_checksums is not None:
        count = min(len(old.peer_checksums), len(batch.peers.periods))
        differs = batch.peers.periods[:count][old.peer_checksums[:count] != batch.peers.checksums[:count]]
        since = min([since, *differs[:1].tolist()])
    return since if since >= timeline.tuning.stop else BEGINNING


class _Variable(NamedTuple):
    values: Floats
    spikes: Ints
    flaws: Ints
    coordinates: Floats
    """0 where there is a flaw, but for a still or outlying X, whose use depends on the periods before it."""


class _Builder:
    """Makes curves of gridded readings. A segment that is not `kept` is alone, and its preprocessing is learnt."""

    def __init__(
        self, batch: Batch, each: Gridded, timelines: Sequence[Timeline], kept: dict[int, Curves]
    ) -> None:
        self.batch, self.gridded, self.segment = batch, each, next(iter(each.periods))
        self.periods, tuning = np.concatenate(list(each.periods.values())), timelines[self.segment].tuning
        self.y_rejected = np.concatenate(
            [timelines[n].rows.y_rejected[-len(own) :] for n, own in each.periods.items()]
        )
        self.excluded = batch.excluded(self.periods) | batch.segments[self.segment].is_overlong
        self.tuning = (self.periods >= tuning.start) & (self.periods < tuning.stop) & ~self.excluded
        self.learnt: dict[int, Preprocessing] = {}
        if self.segment in kept:
            self.tuning[:], lengths = False, list(map(len, each.periods.values()))
            for v in range(len(each.values)):
                packed = np.array([kept[n].preprocessing[v].pack() for n in each.periods])
                self.learnt[v] = Preprocessing.unpack(packed.repeat(lengths, axis=0))

    def rows(self) -> CurveRows:
        monitor, values = self.batch.monitor, self.gridded.values
        y = self._variable(len(monitor.x), values[-1])
        xs = [self._variable(n, self._peers(y) if x.peers else values[n]) for n, x in enumerate(monitor.x)]
        flaws = np.column_stack([each.flaws for each in (*xs, y)]).astype(np.int8)
        flaws[self.y_rejected & (y.flaws > Flaw.NONE) & (y.flaws < Flaw.REJECTED), -1] = Flaw.REJECTED
        x_as_read = (
            self._beside(xs[0], y) if monitor.reference.operator == "identity" else y.coordinates[:, :0]
        )
        counts = np.column_stack([self.gridded.counts, sum(each.spikes for each in (*xs, y))]).astype(
            np.int32
        )
        return CurveRows(
            self.periods, np.hstack([x.coordinates for x in xs]), y.coordinates, x_as_read, flaws, counts
        )

    def _variable(self, n: int, read: Floats) -> _Variable:
        monitor, splines, tuning = self.batch.monitor, basis_of(self.batch.monitor).size, self.tuning
        variable, is_x, (count, slots) = monitor.variables[n], n < len(monitor.x), read.shape
        if n not in self.learnt:
            # A known slope acts on X as it was, so steadying X would itself look like a departure from it.
            steadied = is_x and not (variable.reduce or monitor.reference.known)
            self.learnt[n] = Preprocessing.learn(read[tuning], is_x, splines if steadied else None)
        learnt, trusted, values = self.learnt[n], variable.valid != (None, None), read
        if np.isfinite(learnt.limits[0]).any() and not trusted:
            # After the reference, an outlying Y is an observation.
            doubted = is_x | (tuning & monitor.reference.is_period)
            values = np.where(doubted[:, None], blanked(read, learnt.limits), read)
        flaws = gap_flaws(values, learnt.usual, monitor.coverage) if slots else np.full(count, Flaw.UNTUNED)
        if is_x and slots:
            flaws = np.maximum(flaws, learnt.norms.flaws(values, tuning, trusted))
        flaws = np.maximum(flaws, self.gridded.doubts[:, n])
        flaws[self.excluded] = Flaw.EXCLUDED

        coordinates = np.zeros((count, 1 if variable.reduce else splines if is_x else max(slots, 1)))
        if (good := flaws <= Flaw.OUTLIER).any():
            usable, learnt = (values, learnt) if good.all() else (values[good], learnt.of(good))
            if variable.reduce:
                readings = slots if variable.peers else self.gridded.grids.grids[n].readings
                coordinates[good] = learnt.reduced(usable, variable.reduce, readings)
            else:
                coordinates[good] = learnt.smoothed(usable, splines) if is_x else learnt.as_read(usable)
        coordinates[np.abs(coordinates) < SMALLEST] = 0
        spikes = (
            np.zeros(count, np.int64) if values is read else (np.isnan(values) != np.isnan(read)).sum(axis=1)
        )
        return _Variable(values, spikes, flaws, coordinates)

    def _peers(self, y: _Variable) -> Floats:
        if self.batch.peers is None:
            return y.coordinates[:, :0]
        own = np.where(y.flaws[:, None] == Flaw.NONE, y.coordinates, np.nan)
        return self.batch.peers.of(own, self.segment, span_of(self.gridded.grids.grids[-1]), self.periods)

    def _beside(self, x: _Variable, y: _Variable) -> Floats:
        """Return X as it was read, on the slots of Y."""
        if self.batch.monitor.y.reduce:
            return x.coordinates
        beside, slots = np.zeros_like(y.coordinates), y.coordinates.shape[1]
        if (good := x.flaws <= Flaw.OUTLIER).any():
            beside[good] = resampled(self.learnt[0].of(good).filled(x.values[good]), slots) / np.sqrt(slots)
        return beside
