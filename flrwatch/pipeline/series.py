"""One segment's usable curves, as flrcore takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.model.drivers import Drivers
from flrwatch.pipeline.batch import Batch, widths_of
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor

# In fewer weeks, one day of the week is too few curves to be told from noise.
DAYS_FOR_WEEKDAYS = 21


@dataclass(frozen=True)
class Series:
    """Some of a segment's curves, in time order. Indexing selects rows, and earlier ones are not converted.

    Attributes:
        every: The period of each stored curve.
        values: The stored curves of each variable, as they were read.
        has_x: Whether each stored curve's X can serve as that of the period before.
        scales: What each X is divided by. 0 marks one that is flat, and has no scale.
        chosen: Which of the stored curves these are.
    """

    batch: Batch
    every: Ints
    values: Sequence[Floats]
    has_x: Bools
    scales: Floats
    chosen: Ints
    _converted: list[Drivers] = field(default_factory=list)
    """The drivers of the stored curves from some row to the last, which all selections of them share."""

    @cached_property
    def periods(self) -> Ints:
        return self.every[self.chosen]

    @cached_property
    def y(self) -> Floats:
        """The slots' values over the root of their number, so that a row's norm is its root mean square."""
        return np.divide(self.values[-1][self.chosen], np.sqrt(self.values[-1].shape[1]), dtype=float)

    @cached_property
    def drivers(self) -> Drivers:
        # A period's drivers include the X of the period before.
        rows = np.flatnonzero(self.has_x)
        rows = rows[rows.searchsorted(self.chosen.min(initial=len(self.every)) - 1) :]
        if not self._converted or len(self._converted[0]) < len(rows):
            self._converted[:] = [self._drivers_of(rows)]
        own = self._converted[0].periods.searchsorted(self.periods)
        is_run = len(own) and (np.diff(own) == 1).all()
        return self._converted[0][slice(own[0], own[-1] + 1) if is_run else own]

    def _drivers_of(self, rows: Ints) -> Drivers:
        monitor = self.batch.monitor
        return Drivers.from_values(
            [x[rows].astype(float, copy=False) for x in self.values[:-1]],
            widths_of(monitor),
            self.values[-1].shape[1],
            self.every[rows],
            self.scales if len(self.scales) > 1 else None,
            monitor.calendar.offset / SECONDS["day"] if monitor.timed else None,
            monitor.calendar.length / SECONDS["day"],
            self.batch.holidays,
        )

    @property
    def x(self) -> Floats:
        return self.drivers.x

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return type(self)(
            self.batch, self.every, self.values, self.has_x, self.scales, self.chosen[rows], self._converted
        )

    def rows(self, start: Ints, stop: Ints) -> Ints:
        """Return the range of rows for each interval of periods, as (m, 2)."""
        return np.searchsorted(self.periods, np.column_stack([start, stop]))

    def between(self, start: int, stop: int) -> Self:
        return self[slice(*np.searchsorted(self.periods, [start, stop]))]


def gap_calendar(monitor: Monitor, series: Series) -> Floats | None:
    """Return the days of the week, if a gap that lies on some of them counts.

    It cannot where the model was not allowed to learn them, for their usual differences would read as a change.
    """
    terms = None if monitor.reference.known and monitor.terms == "auto" else monitor.fitted_terms
    has_weekdays = terms is None or "weekday" in terms
    if not has_weekdays or monitor.method == "paper" or monitor.distance == "slope":
        return None
    if series.drivers.weekday is None or monitor.window * series.drivers.length < DAYS_FOR_WEEKDAYS:
        return None
    return series.drivers.calendar
