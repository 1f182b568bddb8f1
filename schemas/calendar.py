"""How periods are numbered, and in which time zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from difflib import get_close_matches
from functools import cache
from typing import Annotated, Literal

import duckdb
import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import AfterValidator

# DuckDB knows more names of three letters, but reads BST as Bangladesh and IST as India.
_SHORT_ZONES = {"CET", "EET", "EST", "GMT", "HST", "MET", "MST", "PRC", "ROC", "ROK", "UCT", "UTC", "WET"}


@cache
def _zone_database() -> duckdb.DuckDBPyConnection:
    """Connect to DuckDB, whose rules convert the stamps and so are the only ones used. The host's may be older."""
    return duckdb.connect(config={"threads": 1})


@cache
def _zones() -> dict[str, str]:
    names = _zone_database().cursor().execute("SELECT name FROM pg_timezone_names()").fetchall()
    return {name.lower(): name for (name,) in names if len(name) != 3 or name in _SHORT_ZONES}


def _known_zone(name: str) -> str:
    if name.lower() in _zones():
        return _zones()[name.lower()]
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", name.lower()):
        sign, hours, minutes = offset[1], int(offset[2]), int(offset[3] or 0)
        # The names under Etc have the opposite sign.
        whole = f"etc/gmt{'-' if sign == '+' else '+'}{hours}"
        return _zones()[whole] if not minutes and whole in _zones() else f"GMT{sign}{hours:02}:{minutes:02}"
    (nearest,) = get_close_matches(name.lower(), _zones(), 1, 0.8) or ["europe/berlin"]
    raise ValueError(
        f"`{name}` is not a time zone; use a name such as {_zones()[nearest]}, or an offset: -05:00"
    )


def wall_clock(moment: datetime, zone: str) -> datetime:
    """Return the local time in a zone at a moment that has an offset."""
    query = "SELECT timezone($zone, to_timestamp($seconds))"
    cursor = _zone_database().cursor().execute(query, {"zone": zone, "seconds": moment.timestamp()})
    local: datetime = cursor.fetchall()[0][0]
    return local


Zone = Annotated[str, AfterValidator(_known_zone)]
Period = Literal["hour", "day", "week"]
SECONDS: dict[Period, int] = {"hour": 3600, "day": 86400, "week": 604800}
EPOCH = datetime(1970, 1, 1)
FIRST_MONDAY = 4 * SECONDS["day"]
# Whole-number division in SQL rounds towards 0, so times are first moved past the year 0, by about 3,000 years.
_MICROSECONDS_AHEAD = 10**17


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

    @property
    def cycle(self) -> int:
        """The number of periods in the seasonal cycle: a week of days, or a day of hours."""
        return {SECONDS["day"]: 7, SECONDS["hour"]: 24}.get(self.length, 1)

    def starts(self, periods: ArrayLike) -> NDArray[np.datetime64]:
        """Return when each period begins."""
        seconds = np.asarray(periods, dtype=np.int64) * self.length + self.offset
        return seconds.astype("datetime64[s]").astype("datetime64[us]")

    def holding(self, local: datetime) -> int:
        """Return the period that holds a wall-clock time."""
        return (local - EPOCH - timedelta(seconds=self.offset)) // timedelta(seconds=self.length)

    def place_sql(self, microseconds: str) -> tuple[str, str]:
        """Return SQL for the period and the seconds into it, from SQL for a wall-clock time in µs since 1970."""
        length = self.length * 10**6
        periods_ahead = _MICROSECONDS_AHEAD // length
        moved = f"({microseconds} + {periods_ahead * length - self.offset * 10**6})"
        return f"({moved} // {length} - {periods_ahead})", f"({moved} % {length} / 1e6)"

    def between(self, first: date | int, last: date | int) -> range:
        """Return the periods that begin on these days or hold these times, or these curves, both ends included."""
        if isinstance(first, int) and isinstance(last, int):
            return range(first, last + 1)
        assert isinstance(first, date)
        assert isinstance(last, date)
        if isinstance(first, datetime):
            start = self.holding(first)
        else:
            start = -((self.offset - (first - EPOCH.date()).days * SECONDS["day"]) // self.length)
        end = last if isinstance(last, datetime) else datetime.combine(last, time.max)
        return range(start, self.holding(end) + 1)

    def excluded_by(self, first: date | int, last: date | int) -> range:
        """Return the periods `between` two days, where a week counts if it holds any of the days."""
        periods = self.between(first, last)
        if isinstance(first, int | datetime) or self.length <= SECONDS["day"]:
            return periods
        return range(self.holding(datetime.combine(first, time.max)), periods.stop)
