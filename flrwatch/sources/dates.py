"""Dates and times written as text, or as one number."""

from dataclasses import dataclass
from importlib.resources import files

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import DateOrder, Stamps
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.numbers import is_blank
from flrwatch.sources.table import Table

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
DAY = 86_400_000_000
EXCEL_EPOCH = 25_569
_EVIDENCE = """
SELECT count({order}), max({order}) - min({order}), min(text) FILTER ({order} IS NOT NULL AND {other} IS NULL),
       min(text) FILTER ({order} <> {other})
FROM {parts} WHERE undecided
"""


class DateOrderError(SourceError):
    """The dates can be read, once `date_order` is given."""


@dataclass(frozen=True)
class Parts:
    """SQL for the parts of a column of text. Each is NULL where the text lacks it or cannot be read."""

    day: str
    clock: str
    """Microseconds since midnight."""
    offset: str | None
    """Minutes ahead of UTC, if any stamp gives them."""
    join: str
    """What must follow the table for these to have a meaning."""
    dated: float
    """The share of the column's different values, blanks aside, that hold a date."""
    marks: Stamps | None = None
    """The start, if the cells are spans; the end, if their hours run up to 24."""


def read_stamps(table: Table, name: str, order: DateOrder | None, clocks: bool = False) -> Parts:
    """Parse a column of dates or times. With `clocks` it holds times of day, so 10.11.12 is no date."""
    if (key := ("stamps", name, order, clocks)) not in table.derived:
        table.derived[key] = _iso(table, name) or _as_people_write(table, name, order, clocks)
    stamps: Parts = table.derived[key]
    return stamps


def _iso(table: Table, name: str) -> Parts | None:
    column = identifier(name)
    other = f"NOT regexp_full_match({column}, '{ISO}') AND {column} <> ''"
    if table.has(other):
        return None
    stamp = f"TRY_CAST({column} AS TIMESTAMP)"
    return Parts(f"{stamp}::DATE", f"epoch_us({stamp}::TIME)", None, "", 1.0)


def _as_people_write(table: Table, name: str, order: DateOrder | None, clocks: bool) -> Parts:
    """Parse dates in any usual format. Each distinct value is parsed once, since a fleet repeats its stamps."""
    column = identifier(name)
    query = files(__package__).joinpath("dates.sql").read_text()
    parts = table.keep(
        query.format(
            column=column,
            table=table.sql,
            blank=is_blank(table, column),
            stamp=STAMP,
            clock=CLOCK,
            clocks=clocks,
            span=SPAN,
        )
    )
    day = f"CASE WHEN undecided THEN {order or _settle_order(table, name, parts)} ELSE fixed END"
    text, date, clock, offset = (identifier(f"flrwatch {part} {clocks} {name}") for part in "tdco")
    found = table.keep(
        f"SELECT text AS {text}, {day} AS {date}, clock AS {clock}, zone AS {offset} FROM {parts}"
    )
    ((dated, ending, offsets, spans, hyphened),) = table.learn(_PROFILE.format(day=day, parts=parts))
    marks: Stamps | None = "start" if spans or hyphened else "end" if ending else None
    join = f" LEFT JOIN {found} ON {text} = {column}"
    return Parts(date, clock, offset if offsets and not hyphened else None, join, dated, marks)


def _settle_order(table: Table, name: str, parts: str) -> DateOrder:
    """Return the one order of day, month and year that fits the whole column."""
    (dmy, span, day_first, unclear), (mdy, other_span, month_first, _), (ymd, year_span, _, _) = (
        table.learn(_EVIDENCE.format(order=order, other=other, parts=parts))[0]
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


def number_as_time(table: Table, number: str, name: str) -> tuple[str, bool]:
    """Return SQL for the microseconds since 1970 that a number stands for, and whether they are in UTC."""
    for digits, pattern in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        parsed = f"try_strptime(TRY_CAST({number} AS BIGINT)::VARCHAR, '{pattern}')"
        fits = f"{number} BETWEEN 19e{digits - 2} AND 21e{digits - 2} AND {parsed} IS NOT NULL"
        sample = f"(SELECT * FROM {table.sql} WHERE {number} IS NOT NULL LIMIT 10000)"
        ((share, size),) = table.learn(f"SELECT avg(({fits})::INT), median({number}::DOUBLE) FROM {sample}")
        if size is None or share > 0.99:
            return f"epoch_us({parsed})", False
    if 20_000 < size < 80_000:
        return f"TRY_CAST(({number} - {EXCEL_EPOCH}) * 86400 AS BIGINT) * 1000000", False
    for per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 < size / per_second < 1e10:
            return f"TRY_CAST({number} * {1e6 / per_second:e} AS BIGINT)", True
    raise SourceError(
        f"`time`: `{name}` holds numbers such as {size:g}, which are not epoch times, spreadsheet dates or "
        "dates like 20240131; list the date's column too, or use `curve` and `position`"
    )
