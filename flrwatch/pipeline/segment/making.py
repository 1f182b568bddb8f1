"""A sheet's rows of slots, made into curves."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.habits import Habits, resampled
from flrcore.curves.peers import Span
from flrcore.curves.screening import Flaw, gap_flaws
from flrcore.curves.spikes import blanked
from flrwatch.pipeline.batch import Batch, basis_of
from flrwatch.pipeline.segment.sheets import Sheet
from flrwatch.pipeline.values.curves import Smoothed
from flrwatch.store.arrays import Ragged

# Dividing by the square of anything smaller could overflow.
SMALLEST = 1e-40


class _Made(NamedTuple):
    values: Floats
    spikes: Ints
    flaws: Ints
    coordinates: Floats
    """0 where there is a flaw, but for a still or wild X, whose use depends on the periods before it."""


@dataclass(frozen=True)
class Making:
    batch: Batch
    sheet: Sheet
    span: Span
    """That of Y's slots."""
    habits: dict[int, Habits]
    """By variable. Those that it lacks are learnt here, and added."""

    def curves(self, rejected: Bools) -> Smoothed:
        """`rejected` marks the rows in which some value of Y was not believed."""
        batch, sheet, monitor = self.batch, self.sheet, self.batch.monitor
        y = self._made(len(monitor.x), sheet.values[-1])
        xs = [self._made(n, self._peers(y) if x.peers else sheet.values[n]) for n, x in enumerate(monitor.x)]
        flaws = np.column_stack([each.flaws for each in (*xs, y)])
        flaws[rejected & (y.flaws > Flaw.NONE) & (y.flaws < Flaw.REJECTED), -1] = Flaw.REJECTED
        x_as_read = (
            self._beside(xs[0], y) if monitor.reference.operator == "identity" else y.coordinates[:, :0]
        )
        return Smoothed(
            batch.cell_ids[sheet.rows],
            np.hstack([x.coordinates for x in xs]),
            _ragged(y.coordinates),
            _ragged(x_as_read),
            flaw=flaws.max(axis=1),
            culprit=flaws.argmax(axis=1),
            x_flaw=flaws[:, :-1].max(axis=1),
            y_flaw=y.flaws,
            counts=np.column_stack([sheet.counts, sum(each.spikes for each in (*xs, y))]),
        )

    def _made(self, n: int, read: Floats) -> _Made:
        monitor, splines = self.batch.monitor, basis_of(self.batch.monitor).size
        variable, is_x, (count, slots) = monitor.variables[n], n < len(monitor.x), read.shape
        tuning = self.batch.is_tuning[self.sheet.rows]
        if n not in self.habits:
            # A known slope acts on X as it was, so steadying X would itself look like a departure from it.
            steadied = is_x and not (variable.reduce or monitor.reference.known)
            self.habits[n] = Habits.learn(read[tuning], is_x, splines if steadied else None)
        habits, trusted, values = self.habits[n], variable.valid != (None, None), read
        if np.isfinite(habits.limits[0]).any() and not trusted:
            # After the reference, a wild Y is an observation.
            doubted = is_x | (tuning & monitor.reference.is_period)
            values = np.where(doubted[:, None], blanked(read, habits.limits), read)
        flaws = gap_flaws(values, habits.usual, monitor.coverage) if slots else np.full(count, Flaw.UNTUNED)
        if is_x and slots:
            flaws = np.maximum(flaws, habits.norms.flaws(values, tuning, trusted))
        flaws = np.maximum(flaws, self.sheet.doubts[:, n])
        flaws[self.batch.excluded[self.sheet.rows]] = Flaw.EXCLUDED

        coordinates = np.zeros((count, 1 if variable.reduce else splines if is_x else max(slots, 1)))
        if (good := flaws <= Flaw.WILD).any():
            usable, habits = (values, habits) if good.all() else (values[good], habits.of(good))
            if variable.reduce:
                readings = slots if variable.peers else self.sheet.readings[n]
                coordinates[good] = habits.reduced(usable, variable.reduce, readings)
            else:
                coordinates[good] = habits.smoothed(usable, splines) if is_x else habits.as_read(usable)
        coordinates[np.abs(coordinates) < SMALLEST] = 0
        spikes = (
            np.zeros(count, np.int64) if values is read else (np.isnan(values) != np.isnan(read)).sum(axis=1)
        )
        return _Made(values, spikes, flaws, coordinates)

    def _peers(self, y: _Made) -> Floats:
        if self.batch.peers is None:
            return y.coordinates[:, :0]
        own = np.where(y.flaws[:, None] == Flaw.NONE, y.coordinates, np.nan)
        return self.batch.peers.of(
            own, self.sheet.segment, self.span, self.batch.cells.period[self.sheet.rows]
        )

    def _beside(self, x: _Made, y: _Made) -> Floats:
        """X as it was read, on the slots of Y."""
        if self.batch.monitor.y.reduce:
            return x.coordinates
        beside, slots = np.zeros_like(y.coordinates), y.coordinates.shape[1]
        if (good := x.flaws <= Flaw.WILD).any():
            beside[good] = resampled(self.habits[0].of(good).filled(x.values[good]), slots) / np.sqrt(slots)
        return beside


def _ragged(rows: Floats) -> Ragged:
    return Ragged(rows.ravel(), np.full(len(rows), rows.shape[1]))
