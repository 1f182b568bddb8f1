"""Turn a batch's new readings into curves, and note the flaw of each that cannot be used."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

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
from flrwatch.tasks.gridding import COUNTED_IN_GRIDDING, Gridded, gridded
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
    counts: NDArray[np.int32]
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
        chosen, values = (
            np.flatnonzero(self.has_x if without_y else self.usable),
            [*self.xs(batch.monitor), self.rows.y],
        )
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
def smooth(
    batch: Batch, before: Sequence[Curves] | None, timelines: Sequence[Timeline]
) -> tuple[Curves, ...]:
    """Put the new readings on their grids, judge each curve and fill its gaps. An X of peers stays empty."""
    monitor, since, kept = batch.monitor, [BEGINNING] * len(timelines), {}
    for n, (timeline, old) in enumerate(zip(timelines, before or (), strict=False)):
        has_changed = max(timeline.rows.period[-1], old.rows.period[-1]) >= timeline.since
        start = timeline.context(batch, timeline.since) if has_changed else timeline.since
        if start >= timeline.tuning.stop:
            since[n], kept[n] = start, old
    found: dict[int, Curves] = {}
    stacks: dict[object, dict[int, Gridded]] = defaultdict(dict)
    for n, new in gridded(batch, timelines, since, {n: old.grids for n, old in kept.items()}):
        if n in kept:
            stacks[tuple((grid.points, grid.readings) for grid in new.grids)][n] = new
            continue
        learnt = tuple(
            Preprocessing.learn(x[new.is_tuning], v < len(monitor.x)) for v, x in enumerate(new.values)
        )
        (rows,) = _rows(monitor, [new], [learnt])
        found[n] = Curves(rows, new.grids, learnt, timelines[n].tuning, BEGINNING, np.empty(0)).with_scales(
            monitor
        )
    # A few new curves of many segments take far less time together than one segment at a time.
    for stack in stacks.values():
        made = _rows(monitor, list(stack.values()), [kept[n].preprocessing for n in stack])
        found |= {
            n: kept[n].advanced(rows, since[n], stack[n].grids) for n, rows in zip(stack, made, strict=True)
        }
    # What most segments show is true of the column. What a few show holds up only those.
    doubts = np.array([[grid.doubt for grid in curves.grids] for curves in found.values()])
    for variable in np.flatnonzero(2 * np.count_nonzero(doubts, axis=0) >= len(doubts))[:1]:
        raise SourceError(describe_flaw(monitor, doubts[:, variable].max(), variable))
    return tuple(found[n] for n in range(len(timelines)))


def y_as_read(batch: Batch, timelines: Sequence[Timeline]) -> list[Floats]:
    """Return each segment's Y on its grid, with its gaps. The readings are gridded again, since curves have none."""
    found = dict(gridded(batch, timelines, [BEGINNING] * len(timelines), {}))
    return [found[n].values[-1] for n in range(len(timelines))]


def _rows(
    monitor: Monitor, segments: Sequence[Gridded], preprocessing: Sequence[Sequence[Preprocessing]]
) -> list[CurveRows]:
    """Make the curves of segments whose grids have the same shape."""
    lengths = [len(each.period) for each in segments]
    _, *columns, values = zip(*segments, strict=True)
    period, is_tuning, y_rejected, counts, flaws = map(np.concatenate, columns)
    *xs, y = variables = [
        cleaned(
            monitor,
            v,
            np.concatenate([own[v] for own in values]),
            Preprocessing.stacked([own[v] for own in preprocessing], lengths),
            is_tuning,
            flaws[:, v],
            grid.readings,
        )
        for v, grid in enumerate(segments[0].grids)
    ]
    y.flaws[y_rejected & (y.flaws > Flaw.NONE) & (y.flaws < Flaw.REJECTED)] = Flaw.REJECTED
    rows = CurveRows(
        period,
        np.hstack([x.values for x in xs]),
        y.values,
        y.means,
        np.column_stack([each.flaws for each in variables]).astype(np.int8),
        np.column_stack([counts, sum(each.spikes for each in variables)]).astype(np.int32),
    )
    parts = (rows[start:stop] for start, stop in pairwise([0, *accumulate(lengths)]))
    return [replace(part, x=compact(part.x), y=compact(part.y)) for part in parts]


def compact(values: Floats) -> Floats:
    """Return the values in single precision, if that loses nothing."""
    short = rounded(values, 1) if values.dtype == float else values
    return short if short is values or np.array_equal(short, values) else values


class Cleaned(NamedTuple):
    spikes: Ints
    flaws: Ints
    values: Floats
    """0 where there is a flaw, but for a still or outlying X, whose use depends on the periods before it."""
    means: Floats


def cleaned(
    monitor: Monitor,
    v: int,
    values: Floats,
    learnt: Preprocessing,
    is_tuning: Bools,
    flaws: Ints,
    readings: float,
) -> Cleaned:
    """Screen and fill the curves of the variable `v`, which have these `flaws` already. A whole one has `readings`."""
    variable, is_x, none = monitor.variables[v], v < len(monitor.x), np.zeros(len(values), np.int64)
    if not values.shape[1]:
        return Cleaned(
            none, np.maximum(flaws, Flaw.UNTUNED), np.zeros((len(values), 1)), np.zeros(len(values))
        )
    trusted, spikes = variable.valid != (None, None), none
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
    return Cleaned(spikes, flaws, rounded(curves, learnt.single * (curves.shape[1] > 1)), curves.mean(axis=1))
