"""Pool the Y of all a monitor's segments, for `x: {peers: median}`."""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.peers import middles
from flrcore.curves.screening import Flaw
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.peers import Peers, span_of
from flrwatch.pipeline.steps import Steps
from flrwatch.tasks.smooth import Curves, smooth
from flrwatch.tasks.validate import validate

VALUES_AT_ONCE = 40_000_000


def pool_peers(batches: list[Batch]) -> None:
    """Give each batch its `peers`. That takes every segment's Y, so each batch is first smoothed without them."""
    monitor, alone = batches[0].monitor, [_alone(batch) for batch in batches]
    everyone = [curves for own in alone for curves in own]
    periods = np.unique(np.concatenate([curves.rows.period for curves in everyone]))
    of_y = (curves.grids[-1] for curves in everyone)
    grids = Counter((span_of(grid), 1 if monitor.y.reduce else grid.points) for grid in of_y if grid.points)
    # Ties go by the grid, so that the order of the segments does not matter.
    span, slots = max(grids, key=lambda grid: (grids[grid], grid[::-1]), default=((0.0, 1.0), 1))
    pooled = np.empty((3, len(periods), slots))
    # A known slope needs Y as it is.
    sizes = [np.array([1.0 if monitor.reference.known else _size(curves) for curves in own]) for own in alone]
    each = [Peers(periods, pooled, span, own) for own in sizes]
    parts = min(1 + len(everyone) * pooled[0].size // VALUES_AT_ONCE, len(periods))
    for part in np.array_split(np.arange(len(periods)), parts):
        values = [
            _values(own, replace(peers, periods=periods[part]))
            for own, peers in zip(alone, each, strict=True)
        ]
        pooled[:, part] = middles(np.concatenate(values))
    for batch, peers in zip(batches, each, strict=True):
        batch.peers = peers


def _alone(batch: Batch) -> tuple[Curves, ...]:
    batch = copy(batch)
    batch.folder = batch.folder.with_name(f"{batch.folder.name}-alone")
    step = Steps(batch)
    return step(smooth, step(validate))


def _size(curves: Curves) -> float:
    """Return the median over the tuning periods of the mean size of Y."""
    rows = curves.rows.between(curves.tuning.start, curves.tuning.stop)
    y = rows.y[rows.flaws[:, -1] == Flaw.NONE]
    active = y[y.any(axis=1)]
    return float(np.median(np.abs(active).mean(axis=1, dtype=float))) if len(active) else 1.0


def _values(segments: Sequence[Curves], peers: Peers) -> Floats:
    """Return (segments, periods, slots), with NaN where a segment has no usable Y."""
    values = np.full((len(segments), len(peers.periods), peers.middles.shape[2]), np.nan)
    for n, curves in enumerate(segments):
        rows = curves.rows.between(peers.periods[0], peers.periods[-1] + 1)
        if (good := rows.flaws[:, -1] == Flaw.NONE).any():
            places = np.searchsorted(peers.periods, rows.period[good])
            values[n, places] = peers.scaled(rows.y[good], n, span_of(curves.grids[-1]))
    return values
