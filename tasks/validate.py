"""Check a batch's new readings, put them on their grids, and judge each curve."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Ints
from flrcore.curves.gridding import CURVES_FOR_SPACING, PROFILE, Profiles, Sheet, Slots, learn_grid
from flrcore.curves.screening import Flaw, Shapes
from flrwatch.store.cache import Columns
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.identity import find
from flrwatch.tasks.staging import pick_up

COUNTED = (
    "infinite readings",
    "readings outside `valid`",
    "duplicate times, averaged",
    "readings outside the curve's usual span",
)
GRID = ["left", "step", "points", "readings"]
NORMS = ["usual", "low", "high", "floor", "ceiling", "repeats"]


class Screened:
    """The cells of a batch that the cache lacks. Arrays have a row for each of these cells."""

    def __init__(self, batch: Batch) -> None:
        known = batch.curves.read("id", "segment_id", "profile")
        self.rows = np.flatnonzero(find(batch.cell_ids, known.get("id")) < 0)
        self.cells = batch.census.cells[self.rows]
        variables = len(batch.monitor.variables)
        places = find(batch.segment_ids, known.get("segment_id"))
        self.profiles: Profiles = np.zeros((len(places), variables), PROFILE)
        if known:
            self.profiles[places >= 0] = known["profile"][places[places >= 0]]
        start, stop = batch.tuning[self.cells.segment].T
        self.tuning: Bools = (self.cells.period >= start) & (self.cells.period < stop)
        self.tuning &= (places < 0)[self.cells.segment] & ~batch.excluded[self.rows]
        self.flaws = np.full((len(self.rows), variables), Flaw.UNTUNED, np.int8)
        self.counts = np.zeros((len(self.rows), len(COUNTED)), np.int32)
        self.sheets: list[Sheet] = []

    def count(self, kind: int, cells: NDArray[Any]) -> None:
        self.counts[:, kind] += np.bincount(cells, minlength=len(self.rows))


def validate(batch: Batch) -> Screened | None:
    """None if the cache already has the batch's curves."""
    if batch.curves.ready:
        return None
    screened = Screened(batch)
    if batch.staged is not None:
        readings = _read(batch, screened)
        _learn_grids(batch, screened, readings)
        _judge(batch, screened, readings)
    screened.flaws[batch.excluded[screened.rows]] = Flaw.EXCLUDED
    return screened


def _read(batch: Batch, screened: Screened) -> Columns:
    """The staged readings, with NaN for those that cannot be right."""
    import pandas as pd

    from flrwatch.schemas.readings import LARGEST, readings_schema

    assert batch.staged is not None
    readings = pick_up(batch.staged, len(batch.monitor.variables))
    renumbered = np.zeros(len(batch.cell_ids), np.intp)
    renumbered[screened.rows] = np.arange(len(screened.rows))
    readings["cell"] = renumbered.take(readings["cell"])
    for n, variable in enumerate(batch.monitor.variables):
        values = readings[f"v{n}"]
        for kind, (low, high) in enumerate([(-LARGEST, LARGEST), variable.valid]):
            for bound, beyond in ((low, np.less), (high, np.greater)):
                if bound is not None and len(bad := np.flatnonzero(beyond(values, bound))):
                    screened.count(kind, readings["cell"][bad])
                    values[bad] = np.nan
    readings_schema(len(batch.monitor.variables)).validate(pd.DataFrame(readings, copy=False), inplace=True)
    return readings


def _by_segment(segments: Ints) -> list[tuple[int, slice]]:
    """Each distinct value of a sorted array, and where it lies."""
    numbers, starts, counts = np.unique(segments, return_index=True, return_counts=True)
    return [(n, slice(s, s + c)) for n, s, c in zip(numbers, starts, counts, strict=True)]


def _learn_grids(batch: Batch, screened: Screened, readings: Columns) -> None:
    tuning = np.flatnonzero(screened.tuning)
    complete = batch.census.complete[screened.rows]
    sampled = np.zeros(len(screened.rows), bool)
    for _, part in _by_segment(screened.cells.segment[tuning]):
        cells = tuning[part]
        cells = cells[complete[cells]] if complete[cells].any() else cells
        sampled[cells[np.arange(CURVES_FOR_SPACING) * len(cells) // CURVES_FOR_SPACING]] = True
    rows = np.flatnonzero(sampled.take(readings["cell"]))
    rows = rows[np.lexsort((readings["position"][rows], readings["cell"][rows]))]
    grids, length = screened.profiles[GRID], batch.monitor.calendar.length if batch.monitor.timed else None
    for n in range(grids.shape[1]):
        seen = rows[~np.isnan(readings[f"v{n}"][rows])]
        cell, position = readings["cell"][seen], readings["position"][seen]
        for segment, part in _by_segment(screened.cells.segment[cell]):
            grids[segment, n] = learn_grid(cell[part], position[part], length, batch.monitor.grid)
    if batch.monitor.reference.operator == "identity" and not batch.monitor.y.reduce:
        # On two grids, one moment would lie at two positions, and the shift would read as a change.
        finest = grids[np.arange(len(grids)), grids["points"].argmax(1)]
        for n in range(2):
            grids[:, n] = np.where(grids["points"][:, n] > 1, finest, grids[:, n])


def _judge(batch: Batch, screened: Screened, readings: Columns) -> None:
    segment, profiles = screened.cells.segment, screened.profiles
    slots = None
    for n, variable in enumerate(batch.monitor.variables):
        if slots is None or (profiles[GRID][:, n] != profiles[GRID][:, n - 1]).any():
            slots = Slots(profiles[segment, n], readings["cell"], readings["position"])
        sheets, repeated, off_grid = slots.fill(n, readings.pop(f"v{n}"))
        # A repeated row repeats each of its variables, but counts once.
        screened.counts[:, 2] = np.maximum(
            screened.counts[:, 2], np.bincount(repeated, minlength=len(segment))
        )
        screened.count(3, off_grid)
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
