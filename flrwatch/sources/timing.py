"""A row's time, from one column or from several."""

import re
from dataclasses import replace
from typing import NamedTuple

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import DateOrder, Layout, Stamps, Variable
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.sources.dates import DAY, HOUR, MINUTE, SECOND, Timing, number_as_time, read_stamps
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, folded

PARTS_OF_A_DAY = (48, 96, 144, 288)
PART_NAMES = r"sp|.*(period|settlement|interval|half|quarter).*"
_HOUR_ENDING = r"he|.*\bending\b.*|hourending"


class Clock(NamedTuple):
    """How a variable's rows tell the time."""

    parts: tuple[str, ...]
    zone: str = "UTC"
    """The monitor's zone, in which times are given back."""
    own_zone: str = "UTC"
    """The zone of the stamps that have no offset."""
    stamps: Stamps | None = None
    date_order: DateOrder | None = None

    @classmethod
    def of(cls, layout: Layout, variable: Variable | None = None) -> "Clock":
        own = variable or layout
        zone, stamps = own.timezone or layout.timezone, own.stamps or layout.stamps
        return cls(own.time or layout.time, layout.timezone, zone, stamps, layout.date_order)


def local_time(timing: Timing, clock: Clock, ends: bool = False) -> str:
    """Return SQL for the monitor's local time. An end is put a microsecond earlier, in the period that it ends."""
    utc, wall, back = timing.utc, timing.wall, " - 1" if ends else ""
    if wall and clock.own_zone != clock.zone:
        converted = _convert(wall, clock.own_zone, to_utc=True)
        utc, wall = f"coalesce({utc}, {converted})" if utc else converted, None
    times = [_convert(utc + back, clock.zone, to_utc=False)] if utc else []
    times += [wall + back] if wall else []
    return f"coalesce({', '.join(times)})" if len(times) > 1 else times[0]


def _convert(microseconds: str, zone: str, to_utc: bool) -> str:
    """Return SQL that converts a time from a zone's wall clock to UTC, or the other way."""
    moment = f"try({'make_timestamp' if to_utc else 'make_timestamptz'}({microseconds}))"
    return microseconds if zone == "UTC" else f"epoch_us(timezone({literal(zone)}, {moment}))"


def read_time(table: Table, names: list[str], clock: Clock) -> Timing:
    """Return SQL for the time in a stamp; in a date and a time of day; or in a year, month, day and so on."""
    if len(names) == 1:
        return _stamp(table, names[0], clock)
    first = number_in(table, names[0])
    if len(names) > 2 and first and table.aggregate(f"max({first}) <= 9999")[0]:
        year, month, day = (f"TRY_CAST({_number(table, name)} AS INT)" for name in names[:3])
        if table.aggregate(f"median({year}) < 1000")[0]:
            order = "the order is [year, month, day]"
            raise SourceError(f"`time`: `{names[0]}` holds no four-digit years; {order}")
        date, rest = Timing(f"epoch_us(try(make_date({year}, {month}, {day})))"), names[3:]
    else:
        stamp, rest = _stamp(table, names[0], clock), names[1:]
        as_written = local_time(stamp, clock._replace(zone=clock.own_zone))
        date = Timing(f"epoch_us(make_timestamp({as_written})::DATE)", joins=stamp.joins)
    if len(rest) > 3:
        raise SourceError("`time` takes a date, then at most an hour, a minute and a second")
    return _on_the_day(table, date, rest, clock) if rest else date


def _number(table: Table, name: str) -> str:
    if (number := number_in(table, name)) is None:
        order = "the order is [year, month, day, hour, minute]"
        raise SourceError(f"`time`: `{name}` must hold numbers; {order}")
    return number


def _stamp(table: Table, name: str, clock: Clock) -> Timing:
    kind, microseconds = table.types[name], f"epoch_us({identifier(name)})"
    if kind.startswith(("TIMESTAMP", "DATE")):
        return Timing(utc=microseconds) if kind.endswith("TIME ZONE") else Timing(microseconds)
    if (number := number_in(table, name)) is not None:
        return number_as_time(table, number, name)
    if kind != "VARCHAR":
        remedy = f"it needs a date, as in `time: [date, {name}]`"
        raise SourceError(f"`time`: `{name}` is of type {kind}; {remedy}")
    return read_stamps(table, name, clock.date_order)


def _on_the_day(table: Table, date: Timing, names: list[str], clock: Clock) -> Timing:
    """Add to a date the time of day in these columns."""
    column, kind = identifier(names[0]), table.types[names[0]]
    if kind == "INTERVAL" or kind.startswith("TIME"):
        return replace(date, wall=f"{date.wall} + epoch_us({column}{'::TIME' * (kind != 'INTERVAL')})")
    if number_in(table, names[0]):
        return _numbered_hours(table, date, names, clock)
    if kind != "VARCHAR":
        raise SourceError(f"`time`: `{names[0]}` is of type {kind}, which is no time of day")
    return read_stamps(table, names[0], clock.date_order, date)


def _numbered_hours(table: Table, date: Timing, names: list[str], clock: Clock) -> Timing:
    """Add to a date an hour, a minute and a second; or a fraction of the day, an interval's number or hhmm."""
    hour, *_ = numbers = [_number(table, name) for name in names]
    sql = " + ".join(f"{n} * {unit}e0" for n, unit in zip(numbers, (HOUR, MINUTE, SECOND), strict=False))
    low, high, packed, whole = table.aggregate(
        f"coalesce(quantile_disc({hour}, 0.001), 0), coalesce(quantile_disc({hour}, 0.99), 0), "
        f"avg(({hour} % 100 < 60)::INT), bool_and({hour} % 1 = 0)"
    )
    alone, midnight = len(names) == 1, _convert(str(date.wall), clock.own_zone, to_utc=True)
    if alone and 0 < high < 1:
        return replace(date, wall=f"{date.wall} + TRY_CAST({hour} * 86400 AS BIGINT) * {SECOND}")
    if alone and (parts := next((n for n in PARTS_OF_A_DAY if 0.94 * n <= high <= 1.05 * n), 0)):
        # They are counted from midnight, so a day on which the clocks change has fewer or more.
        since = f"CASE WHEN {hour} BETWEEN 0 AND {1.05 * parts} THEN ({hour} - {int(low > 0)}) * {DAY // parts} END"
        return Timing(None, f"{midnight} + {since}::BIGINT", date.joins, "start")
    if alone and 100 <= high <= 2400 and packed > 0.99:
        sql, high = f"floor({hour} / 100) * {HOUR} + {hour} % 100 * {MINUTE}e0", high / 100
    elif high > 25 or (alone and whole and high < 23 and re.fullmatch(PART_NAMES, folded(names[0]))):
        raise SourceError(
            f"`time`: `{names[0]}` runs up to {high:g}, which does not show how many make a day; "
            f"for half-hours from 1, write `({names[0]} - 1) / 2` in its place"
        )
    since = f"CASE WHEN {sql} BETWEEN 0 AND {DAY + HOUR} THEN ({sql})::BIGINT END"
    if not (low > 0 and (high >= 24 or re.fullmatch(_HOUR_ENDING, folded(names[0])))):
        return replace(date, wall=f"{date.wall} + {since}")
    # Hours that run on to 23 or 25 are counted from midnight too. Others skip or repeat one, as the clock does.
    counted = table.rows(
        f"SELECT {date.wall} FROM {table.sql}{''.join(date.joins)} GROUP BY 1 "
        f"HAVING max({hour}) IN (23, 25) AND count(DISTINCT {hour}) = max({hour}) ORDER BY 1"
    )
    days = [day for (day,) in counted if day is not None]
    utc = f"CASE WHEN list_contains({days}, {date.wall}) THEN {midnight} + {since} END" if days else None
    return Timing(f"{date.wall} + {since}", utc, date.joins, "end")
