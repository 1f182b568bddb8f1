"""A batch's new readings on their grids, with the flaw of each curve."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Ints
from flrcore.curves.gridding import CURVES_FOR_SPACING, PROFILE, Profiles, Sheet, Slots, learn_grid
from flrcore.curves.screening import Flaw, Shapes
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import COUNTED, Curves
from flrwatch.pipeline.identity import find
from flrwatch.store.readings import Readings

GRID = ["left", "step", "points", "readings"]
NORMS = ["usual", "low", "high", "floor", "ceiling", "repeats"]


class Screened:
    """The cells of a batch that the cache lacks. Arrays have a row for each of these cells."""

    def __init__(self, batch: Batch, before: Curves | None) -> None:
        self.rows = np.flatnonzero(find(batch.cell_ids, before and before.cells.id) < 0)
        self.cells = batch.cells[self.rows]
        variables = len(batch.monitor.variables)
        places = find(batch.segment_ids, before and before.segment_id)
        self.profiles: Profiles = np.zeros((len(places), variables), PROFILE)
        if before:
            self.profiles[places >= 0] = before.profiles[places[places >= 0]]
        start, stop = batch.tuning[self.cells.segment].T
        self.tuning: Bools = (self.cells.period >= start) & (self.cells.period < stop)
        self.tuning &= (places < 0)[self.cells.segment] & ~batch.excluded[self.rows]
        self.flaws = np.full((len(self.rows), variables), Flaw.UNTUNED, np.int8)
        self.counts = np.zeros((len(self.rows), len(COUNTED)), np.int64)
        self.sheets: list[Sheet] = []

    def count(self, kind: int, cells: NDArray[Any]) -> None:
        self.counts[:, kind] += np.bincount(cells, minlength=len(self.rows))

    def take(self, batch: Batch, readings: Readings) -> None:
        _learn_grids(batch, self, readings)
        _judge(batch, self, readings)
        self.flaws[batch.excluded[self.rows]] = Flaw.EXCLUDED


def _by_segment(segments: Ints) -> list[tuple[int, slice]]:
    """Each distinct value of a sorted array, and where it lies."""
    numbers, starts, counts = np.unique(segments, return_index=True, return_counts=True)
    return [(n, slice(s, s + c)) for n, s, c in zip(numbers, starts, counts, strict=True)]


def _learn_grids(batch: Batch, screened: Screened, readings: Readings) -> None:
    tuning = np.flatnonzero(screened.tuning)
    complete = batch.held.complete[screened.rows]
    sampled = np.zeros(len(screened.rows), bool)
    for _, part in _by_segment(screened.cells.segment[tuning]):
        cells = tuning[part]
        cells = cells[complete[cells]] if complete[cells].any() else cells
        sampled[cells[np.arange(CURVES_FOR_SPACING) * len(cells) // CURVES_FOR_SPACING]] = True
    rows = np.flatnonzero(sampled.take(readings.cell))
    rows = rows[np.lexsort((readings.position[rows], readings.cell[rows]))]
    grids, length = screened.profiles[GRID], batch.monitor.calendar.length if batch.monitor.timed else None
    for n in range(grids.shape[1]):
        seen = rows[~np.isnan(readings.values[n][rows])]
        cell, position = readings.cell[seen], readings.position[seen]
        for segment, part in _by_segment(screened.cells.segment[cell]):
            grids[segment, n] = learn_grid(cell[part], position[part], length, batch.monitor.grid)
    if batch.monitor.reference.operator == "identity" and not batch.monitor.y.reduce:
        # On two grids, one moment would lie at two positions, and the shift would read as a change.
        finest = grids[np.arange(len(grids)), grids["points"].argmax(1)]
        for n in range(2):
            grids[:, n] = np.where(grids["points"][:, n] > 1, finest, grids[:, n])


def _judge(batch: Batch, screened: Screened, readings: Readings) -> None:
    segment, profiles = screened.cells.segment, screened.profiles
    slots = None
    for n, variable in enumerate(batch.monitor.variables):
        if slots is None or (profiles[GRID][:, n] != profiles[GRID][:, n - 1]).any():
            slots = Slots(profiles[segment, n], readings.cell, readings.position)
        sheets, repeated, off_grid = slots.fill(n, readings.values[n])
        # A repeated row repeats each of its variables, but counts once.
        screened.counts[:, 0] = np.maximum(
            screened.counts[:, 0], np.bincount(repeated, minlength=len(segment))
        )
        screened.count(1, off_grid)
        for sheet in sheets:
            shapes, tuning = Shapes(sheet.values), screened.tuning[sheet.cells]
            rows = np.flatnonzero(tuning)
            for number, part in _by_segment(segment[sheet.cells[rows]]):
                profiles[NORMS][number, n] = shapes.norms(rows[part])
            screened.flaws[sheet.cells, n] = shapes.flaws(
                profiles[segment[sheet.cells], n],
                batch.monitor.coverage,
                tuning,
                variable.valid != (None, None),
            )
        screened.sheets += sheets
