"""Turn a batch's new readings into curves, and note the flaw of each that cannot be used."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.preprocessing import Preprocessing, rounded, spreads
from flrcore.curves.screening import OUTLIER_RUN, Flaw, gap_flaws
from flrcore.curves.spikes import blanked
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import step
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.flaws import describe_flaw
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import PeriodTable
from flrwatch.tasks.gridding import COUNTED_IN_GRIDDING, Gridded, gridded, regridded
from flrwatch.tasks.validate import Timeline, narrowed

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
    preprocessing: tuple[Preprocessing, ...]
    tuning: range
    since: int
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

    @cached_property
    def has_x(self) -> Bools:
        """The usable periods, and those in which only Y is unusable."""
        return self.usable | ~self.rows.flaws[:, :-1].any(axis=1)

    def series(self, batch: Batch, without_y: bool = False) -> Series:
        """Return the usable curves. `without_y` adds the periods in which only Y is unusable."""
        chosen = np.flatnonzero(self.has_x if without_y else self.usable)
        values = [*self.xs(batch.monitor), self.rows.y]
        return Series(batch, self.rows.period, values, self.has_x, self.scales, chosen)

    def xs(self, monitor: Monitor) -> list[Floats]:
        """Return the values of each X."""
        slots = [
            1 if x.reduce else len(own.curve) or 1
            for x, own in zip(monitor.x, self.preprocessing, strict=False)
        ]
        return [self.rows.x[:, start:stop] for start, stop in pairwise([0, *accumulate(slots)])]

    def with_scales(self, monitor: Monitor) -> Self:
        """Learn what each X is divided by, on the tuning periods in which every X is usable."""
        periods = self.rows.period
        tuned = self.has_x & (periods >= self.tuning.start) & (periods < self.tuning.stop)
        return replace(self, scales=spreads(self.xs(monitor), tuned))

    def advanced(self, new: CurveRows, since: int, grids: tuple[Grid, ...]) -> Self:
        """Return the curves with `new` in place of those from the period `since` on."""
        # Those that were made again only as neighbours of new ones, and came out the same, stay as they are.
        if same := leading_equal(self.rows.between(since, FAR_PERIOD), new):
            since, new = int(new.period[same - 1]) + 1, new[same:]
        return replace(self, rows=new.after(self.rows, since), since=since, grids=grids)


def leading_equal(old: PeriodTable, new: PeriodTable) -> int:
    """Count the rows up to the first in which two tables differ."""
    if not (count := min(len(old.period), len(new.period))):
        return 0
    same = np.ones(count, bool)
    for a, b in zip(old[:count].columns().values(), new[:count].columns().values(), strict=True):
        same &= ((a == b) | (np.isnan(a) & np.isnan(b))).reshape(count, -1).all(axis=1)
    return int(np.append(same, False).argmin())


@step({"grid", "coverage", "average_duplicates"})
def smooth(batch: Batch, before: Sequence[Curves] | None, timelines: Sequence[Timeline]) -> Sequence[Curves]:
    """Put the new readings on their grids, judge each curve and fill its gaps. An X of peers stays empty."""
    monitor, since, kept = batch.monitor, dict.fromkeys(range(len(timelines)), BEGINNING), {}
    for n, (timeline, old) in enumerate(zip(timelines, before or (), strict=False)):
        has_changed = max(timeline.rows.period[-1], old.rows.period[-1]) >= timeline.since
        start = timeline.context(batch, timeline.since) if has_changed else timeline.since
        if start >= timeline.tuning.stop:
            since[n], kept[n] = start, old
    found: dict[int, Curves] = {}
    stacks: dict[object, dict[int, Gridded]] = defaultdict(dict)
    for n, new in gridded(batch, timelines, since, {n: old.grids for n, old in kept.items()}):
        if n not in kept:
            found[n] = _first_curves(monitor, new, timelines[n].tuning)
        elif [grid.doubt for grid in new.grids] != [grid.doubt for grid in kept[n].grids]:
            # A verdict on the readings' kind holds for the earlier curves too.
            found[n] = _first_curves(monitor, regridded(batch, timelines, [n])[n], timelines[n].tuning)
        else:
            stacks[tuple((grid.points, grid.readings) for grid in new.grids)][n] = new
    # A few new curves of many segments take far less time together than one segment at a time.
    for stack in stacks.values():
        made = _rows(monitor, list(stack.values()), [kept[n].preprocessing for n in stack])
        for (n, new), rows in zip(stack.items(), made, strict=True):
            found[n] = kept[n].advanced(rows, since[n], new.grids)
    # What most segments show is true of the column. What a few show holds up only those.
    doubts = np.array([[grid.doubt for grid in curves.grids] for curves in found.values()])
    for variable in np.flatnonzero(2 * np.count_nonzero(doubts, axis=0) >= len(doubts))[:1]:
        raise SourceError(describe_flaw(monitor, doubts[:, variable].max(), variable))
    return tuple(found[n] for n in range(len(timelines)))


def _first_curves(monitor: Monitor, new: Gridded, tuning: range) -> Curves:
    """Learn a segment's preprocessing, and make all its curves."""
    learnt = [Preprocessing.learn(x[new.is_tuning], v < len(monitor.x)) for v, x in enumerate(new.values)]
    (rows,) = _rows(monitor, [new], [learnt])
    return Curves(rows, new.grids, tuple(learnt), tuning, BEGINNING, np.empty(0)).with_scales(monitor)


def _rows(
    monitor: Monitor, segments: Sequence[Gridded], preprocessing: Sequence[Sequence[Preprocessing]]
) -> list[CurveRows]:
    """Make the curves of segments whose grids have the same shape."""
    lengths = [len(each.period) for each in segments]
    _, *columns, read = zip(*segments, strict=True)
    period, is_tuning, y_rejected, counts, flaws = map(np.concatenate, columns)
    curves, spikes = [], np.zeros(len(period), np.int64)
    for v, grid in enumerate(segments[0].grids):
        learnt = Preprocessing.stacked([own[v] for own in preprocessing], lengths)
        values = np.concatenate([own[v] for own in read]) if len(read) > 1 else read[0][v]
        values, found, blanks = cleaned(monitor, v, values, learnt, is_tuning, grid.readings, flaws[:, v])
        flaws[:, v], spikes = found, spikes + blanks
        curves.append(values)
    flaws[y_rejected & (flaws[:, -1] > Flaw.NONE) & (flaws[:, -1] < Flaw.REJECTED), -1] = Flaw.REJECTED
    flaws, counts, y_mean = flaws.astype(np.int8), narrowed(np.c_[counts, spikes]), curves[-1].mean(axis=1)
    made = []
    for own, (start, stop) in zip(preprocessing, pairwise([0, *accumulate(lengths)]), strict=True):
        rows = slice(start, stop)
        *xs, y = (rounded(values[rows], each.single) for values, each in zip(curves, own, strict=True))
        made.append(CurveRows(period[rows], np.hstack(xs), y, y_mean[rows], flaws[rows], counts[rows]))
    return made


def cleaned(
    monitor: Monitor,
    v: int,
    values: Floats,
    learnt: Preprocessing,
    is_tuning: Bools,
    readings: float,
    flaws: Ints,
) -> tuple[Floats, Ints, Ints]:
    """Screen and fill the curves of the variable `v`, which have these `flaws` already. A whole one has `readings`.

    Returns the curves, their flaws and their numbers of spikes. A flawed curve is 0, but for a still or outlying X,
    whose use depends on the periods before it.
    """
    variable, is_x, spikes = monitor.variables[v], v < len(monitor.x), np.zeros(len(values), np.int64)
    if not values.shape[1]:
        return np.zeros((len(values), 1)), np.maximum(flaws, Flaw.UNTUNED), spikes
    trusted = variable.valid != (None, None)
    if np.isfinite(learnt.limits[0]).any() and not trusted:
        most = np.where(is_x | (is_tuning & monitor.reference.is_period), 1, MOST_SPIKES)
        values, read = blanked(values, learnt.limits, most), values
        spikes = (np.isnan(values) != np.isnan(read)).sum(axis=1)
    flaws = np.maximum(flaws, gap_flaws(values, learnt.usual, monitor.coverage))
    if is_x:
        flaws = np.maximum(flaws, learnt.norms.flaws(values, is_tuning, trusted))
    if (unusable := flaws > Flaw.OUTLIER).any():
        values = np.where(unusable[:, None], 0, values)
    curves = learnt.reduced(values, variable.reduce, readings) if variable.reduce else learnt.filled(values)
    curves[np.abs(curves) < SMALLEST] = 0
    return curves, flaws, spikes
