"""Pool the Y of all a monitor's segments, for `x: {peers: median}`."""

import copy
from collections import Counter
from dataclasses import replace

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.peers import middles
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.segment.peers import Peers, span_of
from flrwatch.pipeline.steps import Kept
from flrwatch.pipeline.values.curves import Curves
from flrwatch.tasks.smooth import smooth
from flrwatch.tasks.validate import validate

VALUES_AT_ONCE = 40_000_000


def pool_peers(batches: list[Batch]) -> None:
    """Give each batch its `peers`. That takes every segment's Y, so each batch is first smoothed without them."""
    alone = [_alone(batch) for batch in batches]
    periods = np.unique(np.concatenate([batch.cells.period for batch in batches]))
    grids = Counter(
        (span_of(grid), 1 if batch.monitor.y.reduce else int(grid["points"]))
        for batch, kept in alone
        for grid in kept.of(batch).grids[:, -1]
        if grid["points"]
    )
    # Ties go by the grid, so that the order of the segments does not matter.
    span, slots = max(grids, key=lambda grid: (grids[grid], grid[::-1]), default=((0.0, 1.0), 1))
    pooled, count = np.empty((3, len(periods), slots)), sum(len(batch.tuning) for batch in batches)
    fleet = Peers(periods, pooled, span, np.empty(0))
    each = [replace(fleet, sizes=_sizes(batch, kept.of(batch))) for batch, kept in alone]
    for part in np.array_split(
        np.arange(len(periods)), min(1 + count * pooled[0].size // VALUES_AT_ONCE, len(periods))
    ):
        values = [
            _values(batch, kept.of(batch), replace(peers, periods=periods[part]))
            for (batch, kept), peers in zip(alone, each, strict=True)
        ]
        pooled[:, part] = middles(np.concatenate(values))
    for batch, peers in zip(batches, each, strict=True):
        batch.join(peers)


def _alone(batch: Batch) -> tuple[Batch, Kept[Curves]]:
    checked = Kept(validate, ())
    checked.entry(batch)  # The copy shares this entry, so the readings are checked once.
    alone, curves = copy.copy(batch), Kept(smooth, (checked,))
    alone.place, alone.entries = f"{batch.place}, alone", dict(batch.entries)
    for kept in (checked, curves):
        if not kept.is_made(alone):
            kept.make(alone)
    return alone, curves


def _sizes(batch: Batch, curves: Curves) -> Floats:
    """The median over each segment's tuning stretch of the mean size of its Y. A known slope needs Y as it is."""
    sizes = np.ones(len(batch.tuning))
    ranges = batch.cells.ranges(np.arange(len(sizes)), *batch.tuning.T)
    for segment, (start, stop) in enumerate(() if batch.monitor.reference.known else ranges):
        y = curves.cells.y_of(start, stop)[curves.cells.y_flaw[start:stop] == Flaw.NONE]
        if len(active := y[y.any(axis=1)]):
            sizes[segment] = np.median(np.abs(active).mean(axis=1)) * np.sqrt(y.shape[1])
    return sizes


def _values(batch: Batch, curves: Curves, peers: Peers) -> Floats:
    """(segments, periods, slots), with NaN where a segment has no usable Y."""
    count, periods = len(batch.tuning), peers.periods
    values = np.full((count, len(periods), peers.middles.shape[2]), np.nan)
    for segment, (start, stop) in enumerate(
        batch.cells.ranges(np.arange(count), periods[:1], periods[-1:] + 1)
    ):
        if (good := curves.cells.y_flaw[start:stop] == Flaw.NONE).any():
            rows, y = (
                np.searchsorted(periods, batch.cells.period[start:stop][good]),
                curves.cells.y_of(start, stop),
            )
            values[segment, rows] = peers.scaled(y[good], segment, span_of(curves.grids[segment, -1]))
    return values
