"""An X that is the median Y of a monitor's other segments, for `x: {peers: median}`.

Each Y is first divided by its usual size. Otherwise, where sites differ in size, one that fails or falls silent
would move the median of all the others.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.peers import median_of_others, middles
from flrcore.curves.preprocessing import Preprocessing, resampled, rounded
from flrcore.curves.screening import Flaw
from flrwatch.digests import digest
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.steps import Steps, step
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.store.arrays import PeriodTable
from flrwatch.tasks.smooth import Curves, cleaned, leading_equal, smooth
from flrwatch.tasks.validate import narrowed, validate

VALUES_AT_ONCE = 40_000_000


@dataclass(frozen=True, eq=False)
class PooledRows(PeriodTable):
    middles: Floats
    """(periods, 3, slots): the middle order statistics of all the segments' Y."""


@dataclass(frozen=True)
class Pool:
    """What each segment needs of the whole fleet. The rows before the period `since` are as in the last run."""

    rows: PooledRows
    since: int
    span: tuple[float, float]
    """That of the slots."""
    sizes: dict[str, float]

    def y_of(self, name: str, curves: Curves, since: int, stop: int = FAR_PERIOD) -> Floats:
        """Return a segment's Y in some of its periods, on the fleet's slots and scale, or NaN if it is unusable."""
        rows, slots = curves.rows.between(since, stop), self.rows.middles.shape[2]
        y = np.where(rows.flaws[:, -1:] == Flaw.NONE, rows.y.astype(float) / self.sizes[name], np.nan)
        left, right = curves.grids[-1].span if slots > 1 and curves.grids[-1].points else self.span
        low, high = ((edge - left) / (right - left) for edge in self.span)
        return resampled(y, slots, (low, high))


def pool_peers(batches: list[Batch]) -> None:
    """Give each batch its `peers`. That takes every segment's Y, so each batch is first taken as far as its curves."""
    version, steps = digest(*(batch.version for batch in batches)), []
    fleet: dict[str, Curves] = {}
    for batch in batches:
        batch.fleet_version = version
        steps.append(own := Steps(batch))
        names = [segment.name for segment in batch.segments]
        fleet.update(zip(names, own(smooth, own(validate)), strict=True))
    # The first batch is always the first to advance. So if it went on from the pool's version, all the others did.
    pooled = steps[0](pool, fleet)
    for batch in batches:
        batch.peers = pooled


@step()
def pool(batch: Batch, before: Pool | None, fleet: dict[str, Curves]) -> Pool:
    """Find the middle values of all the segments' Y, in the periods in which any has changed."""
    monitor, of_y = batch.monitor, [curves.grids[-1] for curves in fleet.values()]
    grids = Counter((grid.span, 1 if monitor.y.reduce else grid.points) for grid in of_y if grid.points)
    # Ties go by the grid, so that the order of the segments does not matter.
    span, slots = max(grids, key=lambda grid: (grids[grid], grid[::-1]), default=((0.0, 1.0), 1))
    old = before if before and (before.span, before.rows.middles.shape[2]) == (span, slots) else None
    since = min(curves.since for curves in fleet.values())
    if old and since > BEGINNING and old.sizes.keys() == fleet.keys():
        sizes = old.sizes
    else:
        # A known slope needs Y as it is.
        sizes = {name: 1.0 if monitor.reference.known else _size(curves) for name, curves in fleet.items()}
        since = BEGINNING
    own = {name: curves.rows.between(since, FAR_PERIOD).period for name, curves in fleet.items()}
    periods = np.unique(np.concatenate(list(own.values())))
    new = Pool(PooledRows(periods, np.empty((len(periods), 3, slots))), since, span, sizes)
    at_once = max(VALUES_AT_ONCE // (len(fleet) * slots), 1)
    for start in range(0, len(periods), at_once):
        part = new.rows[start : start + at_once]
        values = np.full((len(fleet), len(part.period), slots), np.nan)
        for n, (name, curves) in enumerate(fleet.items()):
            held = np.isin(part.period, own[name], kind="table")
            values[n, held] = new.y_of(name, curves, part.period[0], part.period[-1] + 1)
        part.middles[:] = middles(values).swapaxes(0, 1)
    if not old:
        return new
    same = leading_equal(old.rows.between(since, FAR_PERIOD), new.rows)
    since = int(periods[same - 1]) + 1 if same else since
    return replace(new, rows=new.rows[same:].after(old.rows, since), since=since)


def _size(curves: Curves) -> float:
    """Return the median over the tuning periods of the mean size of Y."""
    rows = curves.rows.between(curves.tuning.start, curves.tuning.stop)
    active = rows.y[(rows.flaws[:, -1] == Flaw.NONE) & rows.y.any(axis=1)]
    return float(np.median(np.abs(active).mean(axis=1, dtype=float))) if len(active) else 1.0


@step()
def peers(batch: Batch, before: Sequence[Curves] | None, smoothed: Sequence[Curves]) -> tuple[Curves, ...]:
    """Give each segment's curves their X of peers."""
    return tuple(
        _with_peers(batch, segment.name, curves, before[n] if before else None)
        for n, (segment, curves) in enumerate(zip(batch.segments, smoothed, strict=True))
    )


def _with_peers(batch: Batch, name: str, curves: Curves, old: Curves | None) -> Curves:
    monitor, pooled = batch.monitor, batch.peers
    if not old or (since := min(curves.since, pooled.since)) < curves.tuning.stop:
        old, since = None, BEGINNING
    rows = curves.rows.between(since, FAR_PERIOD)
    middle = pooled.rows.middles[pooled.rows.period.searchsorted(rows.period)].swapaxes(0, 1)
    median = median_of_others(middle, pooled.y_of(name, curves, since)) * pooled.sizes[name]
    excluded = np.where(rows.flaws[:, -1] == Flaw.EXCLUDED, Flaw.EXCLUDED, Flaw.NONE)
    is_tuning = (rows.period >= curves.tuning.start) & (rows.period < curves.tuning.stop) & (excluded == 0)
    xs = replace(curves, rows=rows).xs(monitor)
    flaws, counts = rows.flaws.copy(), rows.counts.astype(np.int64)
    learnt = list((old or curves).preprocessing)
    for v in (v for v, x in enumerate(monitor.x) if x.peers):
        learnt[v] = learnt[v] if old else Preprocessing.learn(median[is_tuning], is_x=True)
        x, flaws[:, v], spikes = cleaned(monitor, v, median, learnt[v], is_tuning, median.shape[1], excluded)
        xs[v] = rounded(x, learnt[v].single)
        counts[:, -1] += spikes
    rows = replace(rows, x=np.hstack(xs), flaws=flaws, counts=narrowed(counts))
    if old:
        return old.advanced(rows, since, curves.grids)
    return replace(curves, rows=rows, preprocessing=tuple(learnt), since=since).with_scales(monitor)
