"""Dates and times written as text, or as one number."""

from dataclasses import dataclass, replace
from importlib.resources import files

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import DateOrder, Stamps
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.table import Table, is_blank

DAY, HOUR, MINUTE, SECOND = 86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000
EXCEL_EPOCH = 25_569
COMPACT_DATES = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
ISO = r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d(\.\d+)?)?)?"
CLOCK = (
    r"(?:(\d{1,2})(?:[:.h](\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?)?) ?([ap])?(?:\.?m\.?)?"
    r" ?(z|utc|gmt|(?:utc|gmt)?[-+]\d\d?(?::?\d\d)?)?"
)
STAMP = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(\d{4}|\d\d?|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+"
    rf"(\d{{1,2}}|[a-z]{{3,9}})(?:st|nd|rd|th)?[-/., ]+(\d{{4}}|\d\d?)(?:(?:[ t_,]+| - ){CLOCK})?$"
)
_DATE = r"\d+[-/.]\w+[-/.]\d.*"
# What follows the start of a span. A bare hyphen before a time is left for the offset that it may be.
_TO = r"(?: (?:-|to|bis) | ?[~\x{2013}\x{2014}] ?)"
SPAN = rf"((?:^\d|[:h]\d)\d?z?|[ap]m|utc){_TO}\S.*|(\dz?){_TO}{_DATE}|(:\d\dz?)(?:[-/]{_DATE}|/pt?\d\w+)"
# In a span such as 13:00-13:30, what looks like an offset keeps just ahead of the clock.
_PROFILE = """
SELECT count({day}) / greatest(count(*), 1), max(clock) = 86400e6 AND min(clock) > 0, count(zone) > 0,
       avg(span::INT) > 0.5,
       count(DISTINCT zone) > 4 AND avg(((2880 - zone - clock // 60000000) % 1440 BETWEEN 1 AND 240)::INT) > 0.9
FROM {parts}
"""
_EVIDENCE = """
SELECT count({order}), max({order}) - min({order}), min(text) FILTER ({order} IS NOT NULL AND {other} IS NULL),
       min(text) FILTER ({order} <> {other})
FROM {parts} WHERE undecided
"""


class DateOrderError(SourceError):
    """The dates can be read, once `date_order` is given."""


@dataclass(frozen=True)
class Timing:
    """SQL for microseconds since 1970: in UTC where a row says so, and else on the wall clock."""

    wall: str | None = None
    utc: str | None = None
    joins: frozenset[str] = frozenset()
    """The joins that must follow the table for that SQL to have a meaning."""
    marks: Stamps | None = None
    """Which end of its interval the time is, where the column itself shows that."""
    readable: float = 1.0
    """The share of the column's different values, blanks aside, that hold a date."""


def read_stamps(table: Table, name: str, order: DateOrder | None, date: Timing | None = None) -> Timing:
    """Parse a column of dates in any usual format. After a `date` it holds times of day, so 10.11.12 is no date."""
    column, clocks = identifier(name), date is not None
    if not table.has(f"NOT regexp_full_match({column}, '{ISO}') AND {column} <> ''"):
        stamp = f"TRY_CAST({column} AS TIMESTAMP)"
        if date:
            return replace(date, wall=f"{date.wall} + epoch_us({stamp}::TIME)")
        return Timing(f"epoch_us({stamp})")
    # Each distinct value is parsed once, since a fleet repeats its stamps.
    cells = f"SELECT DISTINCT {column} AS text FROM {table.sql} WHERE NOT {is_blank(column)}"
    query = files(__package__).joinpath("dates.sql").read_text()
    parts = table.materialized(query.format(cells=cells, stamp=STAMP, clock=CLOCK, clocks=clocks, span=SPAN))
    dated = f"CASE WHEN undecided THEN {order or _settle_order(table, name, parts)} ELSE fixed END"
    ((readable, ending, offsets, spans, hyphened),) = table.rows(_PROFILE.format(day=dated, parts=parts))
    text, day, clock, offset = (identifier(f"flrwatch {part} {clocks} {name}") for part in "tdco")
    lookup = f"SELECT text AS {text}, {dated} AS {day}, clock AS {clock}, zone AS {offset} FROM {parts}"
    date = date or Timing(f"epoch_us({day})")
    return Timing(
        wall := f"{date.wall} + {clock}",
        f"{wall} - {offset} * {MINUTE}::BIGINT" if offsets and not hyphened else None,
        date.joins | {f" LEFT JOIN ({lookup}) ON {text} = {column}"},
        "start" if spans or hyphened else "end" if ending else None,
        readable,
    )


def _settle_order(table: Table, name: str, parts: str) -> DateOrder:
    """Return the one order of day, month and year that fits the whole column."""
    (dmy, span, day_first, unclear), (mdy, other_span, month_first, _), (ymd, year_span, _, _) = (
        table.rows(_EVIDENCE.format(order=order, other=other, parts=parts))[0]
        for order, other in (("dmy", "mdy"), ("mdy", "dmy"), ("ymd", "dmy"))
    )
    # With years of two digits, taking days for years scatters the dates over decades.
    if ymd > max(dmy, mdy) or (0 < ymd == max(dmy, mdy) and year_span < (span if dmy >= mdy else other_span)):
        return "ymd"
    where = f"in {table.label}, column `{name}`"
    if day_first and month_first:
        raise SourceError(
            f"{where}, `{day_first}` has the day first but `{month_first}` the month; write all dates alike"
        )
    if unclear and not (day_first or month_first):
        raise DateOrderError(
            f"{where}, no date shows whether `{unclear}` has the day or the month first; "
            "set `date_order: dmy` or `date_order: mdy`"
        )
    return "mdy" if month_first else "dmy"


def number_as_time(table: Table, number: str, name: str) -> Timing:
    """Read numbers as dates like 20240131, as a spreadsheet's days, or as seconds to nanoseconds since 1970."""
    sample = f"(FROM {table.sql} WHERE {number} IS NOT NULL LIMIT 10000)"
    (size,) = table.aggregate(f"median({number}::DOUBLE)", sample)
    if size is None:
        return Timing("NULL::BIGINT")
    if pattern := COMPACT_DATES.get(len(f"{size:.0f}")):
        parsed = f"try_strptime(TRY_CAST({number} AS BIGINT)::VARCHAR, '{pattern}')"
        if table.aggregate(f"count_if(year({parsed}) BETWEEN 1900 AND 2099) > 0.99 * count(*)", sample)[0]:
            return Timing(f"epoch_us({parsed})")
    if 20_000 < size < 80_000:
        return Timing(f"TRY_CAST(({number} - {EXCEL_EPOCH}) * 86400 AS BIGINT) * {SECOND}")
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 < size / per_second < 1e10:
            return Timing(utc=f"TRY_CAST({number} * {SECOND / per_second:e} AS BIGINT)")
    raise SourceError(
        f"`time`: `{name}` holds numbers such as {size:g}, which are not epoch times, spreadsheet dates or "
        "dates like 20240131; list the date's column too, or use `curve` and `position`"
    )
