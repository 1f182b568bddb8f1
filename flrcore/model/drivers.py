"""The predictors of a segment's periods: X and the calendar."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.preprocessing import resampled
from flrcore.curves.splines import project

SATURDAY, SUNDAY = 5, 6
_EPOCH_WEEKDAY = 3


def weekday_of(days: Ints) -> Ints:
    """Return the day of the week, from 0 for Monday, of days since 1970."""
    return (days + _EPOCH_WEEKDAY) % 7


@dataclass(frozen=True)
class Drivers:
    """All that a model may know of one segment's periods, in time order. Indexing selects rows.

    Attributes:
        x: (n, p): every X in spline coordinates, side by side.
        widths: How many of those coordinates each X has; 1 for a scalar. Empty if they are not those of splines.
        periods: The number of each period. Gaps are allowed.
        before: (n, p): the X of the period before, or the period's own where that is missing.
        days: The middle of each period, in days since 1970. None for curves that are not periods of time.
        length: The length of a period, in days.
        holidays: The holidays, in days since 1970.
        roughness: (n,): the mean square of the detail of X that the splines leave out.
        values: For each X, its (n, q) values as they were read, averaged over the slots of Y. May be empty.
    """

    x: Floats
    widths: tuple[int, ...]
    periods: Ints
    before: Floats
    days: Floats | None
    length: float
    holidays: Ints
    roughness: Floats
    values: tuple[Floats, ...] = ()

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
        """Return drivers from X's coordinates. Period n starts `origin + n * length` days after 1970 began."""
        periods = np.arange(len(x)) if periods is None else periods
        rows = np.arange(len(x))
        before = x[rows - (periods - periods[rows - 1] == 1)]
        days = None if origin is None else origin + (periods + 0.5) * length
        holidays = periods[:0] if holidays is None else holidays
        return cls(x, widths or (x.shape[1],), periods, before, days, length, holidays, np.zeros(len(x)))

    @classmethod
    def from_values(
        cls,
        values: Sequence[Floats],
        widths: tuple[int, ...],
        slots: int,
        periods: Ints | None = None,
        scales: Floats | None = None,
        origin: float | None = None,
        length: float = 1.0,
        holidays: Ints | None = None,
    ) -> Self:
        """Return drivers from the complete readings of each X, for a Y of so many `slots`.

        Each X is divided by its scale, unless that is 0, and projected on as many splines as its width.
        X is not smoothed further: the fit's cross-validation decides how much of its detail predicts Y.
        """
        if scales is not None:
            values = [read / (scale or 1) for read, scale in zip(values, scales, strict=True)]
        parts, rests = zip(*map(project, values, widths), strict=True)
        return replace(
            cls.of(np.hstack(parts), periods, widths, origin, length, holidays),
            roughness=np.sum([squared_norms(rest) / max(rest.shape[1], 1) for rest in rests], axis=0),
            values=tuple(resampled(read, slots) for read in values),
        )

    def __len__(self) -> int:
        return len(self.periods)

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        days = None if self.days is None else self.days[rows]
        each = {name: getattr(self, name)[rows] for name in ("x", "periods", "before", "roughness")}
        return replace(self, **each, days=days, values=tuple(values[rows] for values in self.values))

    @cached_property
    def dates(self) -> Ints:
        """The d whole days that each period covers, or the one that it lies in, as (n, d). Without time d is 0."""
        if self.days is None:
            return np.zeros((len(self), 0), np.int64)
        whole = max(round(self.length), 1)
        return np.floor(self.days[:, None] + np.arange(whole) - (whole - 1) / 2).astype(np.int64)

    def holiday_share(self, offset: int = 0) -> Floats:
        """Return the share of each period's days that come `offset` days after a holiday."""
        if self.days is None or not len(self.holidays):
            return np.zeros(len(self))
        days, ordered = self.dates - offset, np.sort(self.holidays)
        return np.asarray((ordered.take(ordered.searchsorted(days), mode="clip") == days).mean(axis=1))

    def year_end_share(self, margin: int = 0) -> Floats:
        """Return the share of each period's days from 24 December to 1 January, widened by `margin` days."""
        if self.days is None:
            return np.zeros(len(self))
        shifted = (self.dates + 8 + margin).astype("M8[D]")
        return np.asarray(((shifted - shifted.astype("M8[Y]")).astype(int) < 9 + 2 * margin).mean(axis=1))

    @property
    def weekday(self) -> Ints | None:
        """The day of the week, from 0 for Monday. None unless each period lies within a day."""
        return None if self.days is None or self.length > 1 else weekday_of(self.dates[:, 0])

    @cached_property
    def calendar(self) -> Floats:
        """An indicator of each day of the week, with a holiday as a Sunday. It has no columns without a `weekday`."""
        weekday = self.weekday
        if weekday is None:
            return np.zeros((len(self), 0))
        return np.eye(7)[np.where(self.holiday_share() > 0, SUNDAY, weekday)]
