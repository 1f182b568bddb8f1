"""Small tables in memory, as frozen dataclasses whose fields are arrays with one row each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Ints

Strings = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Table:
    """Indexing selects rows."""

    def columns(self) -> dict[str, NDArray[Any]]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __getitem__(self, rows: slice | Ints | Bools) -> Self:
        return type(self)(*[getattr(self, name)[rows] for name in self.__dataclass_fields__])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of all the parts, in turn."""
        if len(parts) == 1:
            return parts[0]
        return cls(*[np.concatenate([getattr(p, name) for p in parts]) for name in cls.__dataclass_fields__])


@dataclass(frozen=True, eq=False)
class PeriodTable(Table):
    """One segment's rows in the order of their periods."""

    period: Ints

    def between(self, start: int, stop: int) -> Self:
        return self[slice(*self.period.searchsorted([start, stop]))]

    def after(self, earlier: Self | None, since: int) -> Self:
        """Return the rows of `earlier` before the period `since`, followed by these."""
        if earlier is None or not (kept := int(earlier.period.searchsorted(since))):
            return self
        return self.join([earlier[:kept], self])
