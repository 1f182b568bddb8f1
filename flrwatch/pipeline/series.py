"""One segment's usable curves, as flrcore takes them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.model.drivers import Drivers
from flrwatch.schemas.monitor import Monitor

# In fewer weeks, one day of the week is too few curves to be told from noise.
DAYS_FOR_WEEKDAYS = 21


@dataclass(frozen=True)
class Series:
    """Rows in time order, in coordinates whose norm is the root mean square. Indexing selects rows."""

    drivers: Drivers
    y: Floats
    """The slots' values over the root of their number."""
    x_as_read: Floats
    """The same of X under `reference: identity`; otherwise it has no columns."""
    scales: Floats
    """What each X was divided by. 0 marks one that is flat, and has no scale."""

    @property
    def x(self) -> Floats:
        return self.drivers.x

    @property
    def periods(self) -> Ints:
        return self.drivers.periods

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return replace(self, drivers=self.drivers[rows], y=self.y[rows], x_as_read=self.x_as_read[rows])

    def rows(self, start: Ints, stop: Ints) -> Ints:
        """(m, 2): the range of rows for each stretch of periods."""
        return np.searchsorted(self.periods, np.column_stack([start, stop]))

    def between(self, start: int, stop: int) -> Self:
        return self[slice(*np.searchsorted(self.periods, [start, stop]))]


def gap_calendar(monitor: Monitor, series: Series) -> Floats | None:
    """The days of the week, if a gap that lies on some of them counts.

    It cannot where the model was not allowed to learn them, for their usual differences would read as a change.
    """
    terms = None if monitor.reference.known and monitor.terms == "auto" else monitor.fitted_terms
    learnt = (
        (terms is None or "weekday" in terms) and monitor.method != "paper" and monitor.distance != "slope"
    )
    if (
        not learnt
        or series.drivers.weekday is None
        or monitor.window * series.drivers.length < DAYS_FOR_WEEKDAYS
    ):
        return None
    return series.drivers.calendar
