"""Turn a batch's new readings into curves, and note the flaw of each that cannot be used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.preprocessing import Preprocessing, rounded, spreads
from flrcore.curves.screening import OUTLIER_RUN, Flaw, gap_flaws
from flrcore.curves.spikes import blanked
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.peers import span_of
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import step
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import PeriodTable
from flrwatch.tasks.gridding import COUNTED_IN_GRIDDING, Gridded, Grids, gridded
from flrwatch.tasks.validate import Timeline

SPIKES = "wild readings scattered through the reference, taken for gaps"
COUNTED = (*COUNTED_IN_GRIDDING, SPIKES)
# After the reference, a curve of Y with a larger share of spikes is an observation.
MOST_SPIKES = 1 / 8
# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


@dataclass(frozen=True, eq=False)
class CurveRows(PeriodTable):
    """A row for each period with readings."""

    x: Floats
    """The values of each X with its gaps filled, side by side. Like `y`, they may be in single precision."""
    y: Floats
    y_mean: Floats
    flaws: NDArray[np.int8]
    """(periods, variables)."""
    counts: Ints
    """(periods, COUNTED)."""


@dataclass(frozen=True)
class Curves:
    """One segment's curves. The watermark `since` is the first period that this run made, or had to look at."""

    rows: CurveRows
    grids: tuple[Grid, ...]
    doubts: tuple[int, ...]
    preprocessing: tuple[Preprocessing, ...]
    tuning: range
    since: int
    peer_checksums: Ints | None
    scales: Floats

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
        """Return the usable curves. `without_y` adds the periods in which only Y is unusable."""
        has_x = self.usable | ~self.rows.flaws[:, :-1].any(axis=1)
        chosen = np.flatnonzero(has_x if without_y else self.usable)
        values = [*self.xs(batch.monitor), self.rows.y]
        return Series(batch, self.rows.period, values, has_x, self.scales, chosen)

    def xs(self, monitor: Monitor) -> list[Floats]:
        """Return the values of each X."""
        slots = [
            1 if x.reduce else len(own.curve) or 1
            for x, own in zip(monitor.x, self.preprocessing, strict=False)
        ]
        return [self.rows.x[:, start:stop] for start, stop in pairwise([0, *accumulate(slots)])]


@step({"grid", "coverage", "average_duplicates"})
def smooth(
    batch: Batch, before: tuple[Curves, ...] | None, timelines: Sequence[Timeline]
) -> tuple[Curves, ...]:
    """Put the new readings on their grids, judge each curve and fill its gaps."""
    since = [
        _watermark(batch, timeline, before[n] if before else None) for n, timeline in enumerate(timelines)
    ]
    kept = {n: curves for n, curves in enumerate(before or ()) if since[n] > BEGINNING}
    wanted = {n: start for n, start in enumerate(since) if timelines[n].rows.period[-1] >= start}
    checksums = batch.peers.checksums if batch.peers else None
    found = {
        n: replace(old, rows=old.rows[:0].after(old.rows, since[n]), since=since[n], peer_checksums=checksums)
        for n, old in kept.items()
        if n not in wanted
    }
    for each in gridded(
        batch, timelines, wanted, {n: Grids(curves.grids, curves.doubts) for n, curves in kept.items()}
    ):
        builder, start = _Builder(batch, each, timelines, kept), 0
        rows = builder.rows()
        for n, periods in each.periods.items():
            old, new = kept.get(n), rows[start : (start := start + len(periods))]
            new = replace(new, x=_compact(new.x), y=_compact(new.y))
            if old and (same := _unchanged(old.rows.between(since[n], FAR_PERIOD), new)):
                since[n], new = int(new.period[same - 1]) + 1, new[same:]
            new = new.after(old.rows if old else None, since[n])
            if old:
                doubted = old.doubts if len(each.periods) > 1 else each.grids.doubts
                found[n] = replace(old, rows=new, doubts=doubted, since=since[n], peer_checksums=checksums)
                continue
            steps, tuning = tuple(builder.learnt[v] for v in range(len(each.values))), timelines[n].tuning
            curves = Curves(
                new, each.grids.grids, each.grids.doubts, steps, tuning, since[n], checksums, np.empty(0)
            )
            tuned = builder.tuning & (curves.usable | ~new.flaws[:, :-1].any(axis=1))
            found[n] = replace(curves, scales=spreads([x[tuned] for x in curves.xs(batch.monitor)]))
    # What most segments show is true of the column. What a few show holds up only those.
    doubts = np.array([curves.doubts for curves in found.values()])
    for variable in np.flatnonzero(2 * np.count_nonzero(doubts, axis=0) >= len(doubts))[:1]:
        raise SourceError(describe_flaw(batch.monitor, doubts[:, variable].max(), variable))
    return tuple(found[n] for n in range(len(timelines)))


def y_as_read(batch: Batch, timelines: Sequence[Timeline]) -> list[Floats]:
    """Return each segment's Y on its grid, with its gaps. The readings are gridded again, since curves have none."""
    everything = dict.fromkeys(range(len(timelines)), BEGINNING)
    return [each.values[-1] for each in gridded(batch, timelines, everything, {})]


def _watermark(batch: Batch, timeline: Timeline, old: Curves | None) -> int:
    """An X of peers also changes with the other segments' readings."""
    since = timeline.since if old else BEGINNING
    if old and batch.peers and old.peer_checksums is not None:
        count = min(len(old.peer_checksums), len(batch.peers.periods))
        differs = batch.peers.periods[:count][old.peer_checksums[:count] != batch.peers.checksums[:count]]
        since = min([since, *differs[:1].tolist()])
    return since if since >= timeline.tuning.stop else BEGINNING


def _unchanged(old: CurveRows, new: CurveRows) -> int:
    """Count the leading rows that were made again only as neighbours of new ones, and came out the same."""
    if not (count := min(len(old.period), len(new.period))):
        return 0
    pairs = zip(old.columns().values(), new.columns().values(), strict=True)
    same = np.all([(a[:count] == b[:count]).reshape(count, -1).all(axis=1) for a, b in pairs], axis=0)
    return int(np.append(same, False).argmin())


def _compact(values: Floats) -> Floats:
    """Return the values in single precision, if that loses nothing."""
    short = rounded(values, 1) if values.dtype == float else values
    return short if short is values or np.array_equal(short, values) else values


class _Variable(NamedTuple):
    spikes: Ints
    flaws: Ints
    values: Floats
    """0 where there is a flaw, but for a still or outlying X, whose use depends on the periods before it."""
    means: Floats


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
        counts = np.column_stack([self.gridded.counts, sum(each.spikes for each in (*xs, y))])
        x = np.hstack([x.values for x in xs])
        return CurveRows(self.periods, x, y.values, y.means, flaws, counts.astype(np.int32))

    def _variable(self, n: int, read: Floats) -> _Variable:
        monitor, tuning = self.batch.monitor, self.tuning
        variable, is_x, (count, slots) = monitor.variables[n], n < len(monitor.x), read.shape
        if n not in self.learnt:
            self.learnt[n] = Preprocessing.learn(read[tuning], is_x)
        learnt, trusted, values = self.learnt[n], variable.valid != (None, None), read
        spikes = np.zeros(count, np.int64)
        if np.isfinite(learnt.limits[0]).any() and not trusted:
            values = blanked(
                read, learnt.limits, np.where(is_x | (tuning & monitor.reference.is_period), 1, MOST_SPIKES)
            )
            spikes = (np.isnan(values) != np.isnan(read)).sum(axis=1)
        flaws = gap_flaws(values, learnt.usual, monitor.coverage) if slots else np.full(count, Flaw.UNTUNED)
        if is_x and slots:
            flaws = np.maximum(flaws, learnt.norms.flaws(values, tuning, trusted))
        flaws = np.maximum(flaws, self.gridded.doubts[:, n])
        flaws[self.excluded] = Flaw.EXCLUDED

        curves = np.zeros((count, 1 if variable.reduce else max(slots, 1)))
        if (good := flaws <= Flaw.OUTLIER).any():
            usable, own = (values, learnt) if good.all() else (values[good], learnt.of(good))
            readings = slots if variable.peers else self.gridded.grids.grids[n].readings
            curves[good] = (
                own.reduced(usable, variable.reduce, readings) if variable.reduce else own.filled(usable)
            )
        curves[np.abs(curves) < SMALLEST] = 0
        return _Variable(
            spikes, flaws, rounded(curves, learnt.single * (curves.shape[1] > 1)), curves.mean(axis=1)
        )

    def _peers(self, y: _Variable) -> Floats:
        if self.batch.peers is None:
            return np.zeros((len(y.flaws), 0))
        own = np.where(y.flaws[:, None] == Flaw.NONE, y.values, np.nan)
        return self.batch.peers.of(own, self.segment, span_of(self.gridded.grids.grids[-1]), self.periods)
