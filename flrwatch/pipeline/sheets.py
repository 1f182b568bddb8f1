"""A batch's new readings on their grids."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.gridding import CURVES_FOR_SPACING, PROFILE, Profiles, Slots, learn_grid
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.checked import Checked
from flrwatch.pipeline.curves import COUNTED, Curves
from flrwatch.pipeline.identity import find
from flrwatch.pipeline.timeline import runs
from flrwatch.store.readings import Readings


@dataclass(frozen=True)
class Sheet:
    """Some cells of one segment: all of them if its grids are new."""

    segment: int
    rows: Ints
    """Among the batch's cells."""
    values: list[Floats]
    """For each variable (rows, slots), with NaN for gaps. It has no slots if there is no grid."""
    readings: Floats
    """For each variable, how many a complete curve has."""
    stamps: Floats
    """The position that a reading of Y in each of its slots would have."""
    counts: Ints
    """(rows, COUNTED)."""


def sheets(batch: Batch, checked: Checked, before: Curves | None) -> tuple[Profiles, Iterator[Sheet]]:
    """The (segments, variables) grids, and a sheet for each segment that has cells which `before` lacks."""
    rows = np.flatnonzero(find(batch.cell_ids, before and before.cells.id) < 0)
    places = find(batch.segment_ids, before and before.segment_id)
    grids: Profiles = np.zeros((len(places), len(batch.monitor.variables)), PROFILE)
    if before:
        grids[places >= 0] = before.grids[places[places >= 0]]
    cells, readings = batch.cells[rows], checked.readings(batch, rows)
    start, stop = batch.tuning[cells.segment].T
    tuning = (
        (cells.period >= start) & (cells.period < stop) & (places < 0)[cells.segment] & ~batch.excluded[rows]
    )
    _learn_grids(batch, grids, rows, np.flatnonzero(tuning), readings)
    return grids, _fill(batch, grids, rows, readings)


def _learn_grids(batch: Batch, grids: Profiles, new: Ints, tuning: Ints, readings: Readings) -> None:
    complete, segments, sampled = batch.held.complete[new], batch.cells.segment[new], np.zeros(len(new), bool)
    for _, part in runs(segments[tuning]):
        cells = tuning[part]
        cells = cells[complete[cells]] if complete[cells].any() else cells
        sampled[cells[np.arange(CURVES_FOR_SPACING) * len(cells) // CURVES_FOR_SPACING]] = True
    rows = np.flatnonzero(sampled.take(readings.cell))
    rows = rows[np.lexsort((readings.position[rows], readings.cell[rows]))]
    length = batch.monitor.calendar.length if batch.monitor.timed else None
    for n in range(grids.shape[1]):
        seen = rows[~np.isnan(readings.values[n][rows])]
        cell, position = readings.cell[seen], readings.position[seen]
        for segment, part in runs(segments[cell]):
            grids[segment, n] = learn_grid(cell[part], position[part], length, batch.monitor.grid)
    if batch.monitor.reference.operator == "identity" and not batch.monitor.y.reduce:
        # On two grids, one moment would lie at two positions, and the shift would read as a change.
        finest = grids[np.arange(len(grids)), grids["points"].argmax(1)]
        for n in range(2):
            grids[:, n] = np.where(grids["points"][:, n] > 1, finest, grids[:, n])


def _fill(batch: Batch, grids: Profiles, rows: Ints, readings: Readings) -> Iterator[Sheet]:
    segments, counts = batch.cells.segment[rows], np.zeros((len(rows), len(COUNTED)), np.int64)
    filled, slots = [], None
    for n in range(grids.shape[1]):
        if slots is None or (grids[:, n] != grids[:, n - 1]).any():
            slots = Slots(grids[segments, n], readings.cell, readings.position)
        by_width, repeated, off_grid = slots.fill(n, readings.values[n])
        # A repeated row repeats each of its variables, but counts once.
        counts[:, 0] = np.maximum(counts[:, 0], np.bincount(repeated, minlength=len(rows)))
        counts[:, 1] += np.bincount(off_grid, minlength=len(rows))
        filled.append({sheet.values.shape[1]: sheet for sheet in by_width})
    for segment, part in runs(segments):
        values = [
            own[points].values[slice(*np.searchsorted(own[points].cells, [part.start, part.stop]))]
            if points
            else np.empty((part.stop - part.start, 0))
            for own, points in zip(filled, grids["points"][segment], strict=True)
        ]
        left, step, points, _ = grids[segment, -1]
        stamps = left + step * (np.arange(points) + 0.5)
        yield Sheet(segment, rows[part], values, grids["readings"][segment], stamps, counts[part])
