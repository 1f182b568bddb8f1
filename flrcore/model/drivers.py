"""All that a model may know of a period without seeing its Y."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flrcore.arrays import Bools, Floats, Ints

SUNDAY = 6
_EPOCH_WEEKDAY = 3


@dataclass(frozen=True)
class Drivers:
    """One segment's periods in time order. Indexing selects rows.

    Attributes:
        x: (n, p): every X in spline coordinates, side by side.
        widths: How many of those coordinates each X has; 1 for a scalar.
        periods: The number of each period. Gaps are allowed.
        before: (n, p): the X of the period before, or the period's own where that is missing.
        days: The middle of each period, in days since 1970. None for curves that are not periods of time.
        length: Of a period, in days.
        holiday: The share of each period's days that are holidays.
    """

    x: Floats
    widths: tuple[int, ...]
    periods: Ints
    before: Floats
    days: Floats | None
    length: float
    holiday: Floats

    @classmethod
    def of(
        cls,
        x: Floats,
        periods: Ints | None = None,
        widths: tuple[int, ...] | None = None,
        origin: float | None = None,
        length: float = 1.0,
        holidays: Ints | None = None,
    ) -> Self:
        """Period n starts `origin + n * length` days after 1970 began, and `holidays` are days since then."""
        periods = np.arange(len(x)) if periods is None else periods
        before = x[np.arange(len(x)) - (np.diff(periods, prepend=periods[:1]) == 1)]
        days = None if origin is None else origin + (periods + 0.5) * length
        holiday = np.zeros(len(x))
        if days is not None and holidays is not None:
            whole = max(round(length), 1)
            held = np.floor(days[:, None] + np.arange(whole) - (whole - 1) / 2)
            holiday = np.isin(held.astype(np.int64), holidays).mean(axis=1)
        return cls(x, widths or (x.shape[1],), periods, before, days, length, holiday)

    def __len__(self) -> int:
        return len(self.periods)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return replace(
            self,
            x=self.x[rows],
            periods=self.periods[rows],
            before=self.before[rows],
            days=None if self.days is None else self.days[rows],
            holiday=self.holiday[rows],
        )

    @property
    def weekday(self) -> Ints | None:
        """From 0 for Monday. None unless each period lies within a day."""
        if self.days is None or self.length > 1:
            return None
        return (np.floor(self.days).astype(np.int64) + _EPOCH_WEEKDAY) % 7

    @property
    def calendar(self) -> Floats:
        """(n, 7): marks the day of the week, with a holiday as a Sunday. (n, 0) where there is no weekday."""
        weekday = self.weekday
        if weekday is None:
            return np.zeros((len(self), 0))
        return np.eye(7)[np.where(self.holiday > 0, SUNDAY, weekday)]
