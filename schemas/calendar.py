"""How periods are numbered."""

from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"`{name}` is not a time zone; use a name such as Europe/Berlin") from None
    return name


Zone = Annotated[str, AfterValidator(_known_zone)]
Period = Literal["hour", "day", "week"]
SECONDS: dict[Period, int] = {"hour": 3600, "day": 86400, "week": 604800}
EPOCH = datetime(1970, 1, 1)
FIRST_MONDAY = 4 * SECONDS["day"]


@dataclass(frozen=True)
class Calendar:
    """Period n starts `offset + n * length` seconds after 1970-01-01 on the local wall clock.

    Curves that are not periods of time have length 1, so curve n is stamped n seconds after that date.
    """

    length: int = 1
    offset: int = 0

    @classmethod
    def of(cls, period: Period, starts_at: int) -> "Calendar":
        return cls(SECONDS[period], starts_at * SECONDS["hour"] + (FIRST_MONDAY if period == "week" else 0))

    def starts(self, periods: ArrayLike) -> NDArray[np.datetime64]:
        """When each period begins."""
        seconds = np.asarray(periods, dtype=np.int64) * self.length + self.offset
        return seconds.astype("datetime64[s]").astype("datetime64[us]")

    def holding(self, local: datetime) -> int:
        """The period that holds a wall-clock time."""
        return (local - EPOCH - timedelta(seconds=self.offset)) // timedelta(seconds=self.length)

    def between(self, first: date | int, last: date | int) -> range:
        """The periods that begin on these days, or the curves with these numbers, both ends included."""
        if isinstance(first, int) and isinstance(last, int):
            return range(first, last + 1)
        assert isinstance(first, date)
        assert isinstance(last, date)
        start, stop = ((day - EPOCH.date()).days * SECONDS["day"] - self.offset for day in (first, last))
        return range(-(-start // self.length), -(-(stop + SECONDS["day"]) // self.length))

    def excluded_by(self, first: date | int, last: date | int) -> range:
        """As `between`, but a week counts if it holds any of the days."""
        periods = self.between(first, last)
        if isinstance(first, int) or self.length <= SECONDS["day"]:
            return periods
        return range(self.holding(datetime.combine(first, time.max)), periods.stop)
