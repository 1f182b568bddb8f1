"""A row's time, from one column or from several."""

import re
from dataclasses import dataclass, replace

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import DateOrder, Layout, Stamps, Variable
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dates import DAY, Parts, number_as_time, read_stamps
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, folded

HOUR, MINUTE, SECOND = 3_600_000_000, 60_000_000, 1_000_000
PARTS_OF_A_DAY = (48, 96, 144, 288)
_HOUR_ENDING = r"he|.*\bending\b.*|hourending"
PART_NAMES = r"sp|.*(period|settlement|interval|half|quarter).*"


@dataclass(frozen=True)
class Clock:
    """How a variable's rows tell the time."""

    parts: tuple[str, ...]
    zone: str
    """The monitor's, in which times are given back."""
    own_zone: str
    """That of the stamps that have no offset."""
    stamps: Stamps | None = None
    date_order: DateOrder | None = None

    @classmethod
    def of(cls, layout: Layout, variable: Variable | None = None) -> "Clock":
        time, zone, stamps = (
            (variable.time, variable.timezone, variable.stamps) if variable else ((), None, None)
        )
        return cls(
            time or layout.time,
            layout.timezone,
            zone or layout.timezone,
            stamps or layout.stamps,
            layout.date_order,
        )


@dataclass(frozen=True)
class Timing:
    """SQL for microseconds since 1970: in UTC where a row says so, and else on the wall clock."""

    wall: str | None
    utc: str | None = None
    joins: tuple[str, ...] = ()
    """What must follow the table for these to have a meaning."""
    marks: Stamps | None = None
    """Which end of its interval the time is, where the column itself shows that."""

    def local(self, table: Table, clock: Clock, ends: bool = False) -> str:
        """Return SQL for the monitor's local time. An end is put a microsecond earlier, in the period that it ends."""
        utc, wall, back = self.utc, self.wall, " - 1" if ends else ""
        if wall and clock.own_zone != clock.zone:
            converted = _to_utc(table, wall, clock.own_zone)
            utc, wall = f"coalesce({utc}, {converted})" if utc else converted, None
        times = [_from_utc(table, f"({utc}{back})", clock.zone)] if utc else []
        times += [f"({wall}{back})"] if wall else []
        return f"coalesce({', '.join(times)})" if len(times) > 1 else times[0]


def _from_utc(table: Table, microseconds: str, zone: str) -> str:
    moment = f"try(make_timestamptz({microseconds}))"
    return microseconds if zone == "UTC" else f"epoch_us(timezone({table.bound(zone)}, {moment}))"


def _to_utc(table: Table, microseconds: str, zone: str) -> str:
    wall = f"try(make_timestamp({microseconds}))"
    return microseconds if zone == "UTC" else f"epoch_us(timezone({table.bound(zone)}, {wall}))"


def read_time(table: Table, names: list[str], clock: Clock) -> Timing:
    """Return SQL for the time in a stamp; in a date and a time of day; or in a year, month, day and so on."""
    if len(names) == 1:
        return _stamp(table, names[0], clock)
    first = number_in(table, names[0])
    if len(names) > 2 and first and table.learn(f"SELECT max({first}) <= 9999 FROM {table.sql}")[0][0]:
        year, month, day = (f"TRY_CAST({_number(table, name)} AS INT)" for name in names[:3])
        if table.learn(f"SELECT median({year}) < 1000 FROM {table.sql}")[0][0]:
            raise SourceError(
                f"`time`: `{names[0]}` holds no four-digit years; the order is [year, month, day]"
            )
        date, rest = Timing(f"epoch_us(try(make_date({year}, {month}, {day})))"), names[3:]
    else:
        stamp, rest = _stamp(table, names[0], clock), names[1:]
        as_written = stamp.local(table, replace(clock, zone=clock.own_zone))
        date = Timing(f"epoch_us(make_timestamp({as_written})::DATE)", joins=stamp.joins)
    if len(rest) > 3:
        raise SourceError("`time` takes a date, then at most an hour, a minute and a second")
    return _on_the_day(table, date, rest, clock) if rest else date


def _number(table: Table, name: str) -> str:
    if (number := number_in(table, name)) is None:
        raise SourceError(
            f"`time`: `{name}` must hold numbers; the order is [year, month, day, hour, minute]"
        )
    return number


def _written(day: str | None, parts: Parts, joins: tuple[str, ...] = ()) -> Timing:
    wall = f"({day} + {parts.clock})"
    utc = f"({wall} - {parts.offset} * {MINUTE}::BIGINT)" if parts.offset else None
    return Timing(wall, utc, (*joins, parts.join), parts.marks)


def _stamp(table: Table, name: str, clock: Clock) -> Timing:
    column, kind = identifier(name), table.types[name]
    if kind.endswith("TIME ZONE") and kind.startswith("TIMESTAMP"):
        return Timing(None, f"epoch_us({column})")
    if kind.startswith(("TIMESTAMP", "DATE")):
        return Timing(f"epoch_us({column})")
    if (number := number_in(table, name)) is not None:
        sql, in_utc = number_as_time(table, number, name)
        return Timing(None, sql) if in_utc else Timing(sql)
    if kind != "VARCHAR":
        raise SourceError(
            f"`time`: `{name}` is of type {kind}; it needs a date, as in `time: [date, {name}]`"
        )
    parts = read_stamps(table, name, clock.date_order)
    return _written(f"epoch_us({parts.day})", parts)


def _on_the_day(table: Table, date: Timing, names: list[str], clock: Clock) -> Timing:
    column, kind = identifier(names[0]), table.types[names[0]]
    if kind == "INTERVAL" or kind.startswith("TIME"):
        return replace(
            date, wall=f"({date.wall} + epoch_us({column}{'' if kind == 'INTERVAL' else '::TIME'}))"
        )
    if (hour := number_in(table, names[0])) is None:
        if kind != "VARCHAR":
            raise SourceError(f"`time`: `{names[0]}` is of type {kind}, which is no time of day")
        return _written(date.wall, read_stamps(table, names[0], clock.date_order, clocks=True), date.joins)
    terms = zip([hour, *(_number(table, name) for name in names[1:])], (HOUR, MINUTE, SECOND), strict=False)
    sql, alone = " + ".join(f"{number} * {unit}e0" for number, unit in terms), len(names) == 1
    ((low, high, packed, whole),) = table.learn(
        f"SELECT coalesce(quantile_disc({hour}, 0.001), 0), coalesce(quantile_disc({hour}, 0.99), 0), "
        f"avg(({hour} % 100 < 60)::INT), bool_and({hour} % 1 = 0) FROM {table.sql}"
    )
    if alone and 0 < high < 1:
        return replace(date, wall=f"({date.wall} + TRY_CAST({hour} * 86400 AS BIGINT) * {SECOND})")
    midnight = _to_utc(table, str(date.wall), clock.own_zone)
    if alone and (parts := next((n for n in PARTS_OF_A_DAY if 0.94 * n <= high <= 1.05 * n), 0)):
        # They are counted from midnight, so a day on which the clocks change has fewer or more.
        since = f"CASE WHEN {hour} BETWEEN 0 AND {1.05 * parts} THEN ({hour} - {int(low > 0)}) * {DAY // parts} END"
        return Timing(None, f"({midnight} + ({since})::BIGINT)", date.joins, "start")
    if alone and 100 <= high <= 2400 and packed > 0.99:
        sql, high = f"floor({hour} / 100) * {HOUR} + {hour} % 100 * {MINUTE}e0", high / 100
    elif high > 25 or (alone and whole and high < 23 and re.fullmatch(PART_NAMES, folded(names[0]))):
        raise SourceError(
            f"`time`: `{names[0]}` runs up to {high:g}, which does not show how many make a day; "
            f"for half-hours from 1, write `({names[0]} - 1) / 2` in its place"
        )
    since = f"CASE WHEN {sql} BETWEEN 0 AND {DAY + HOUR} THEN ({sql})::BIGINT END"
    if not (low > 0 and (high >= 24 or re.fullmatch(_HOUR_ENDING, folded(names[0])))):
        return replace(date, wall=f"({date.wall} + {since})")
    # Hours that run on to 23 or 25 are counted from midnight too. Others skip or repeat one, as the clock does.
    counted = table.learn(
        f"SELECT {date.wall} FROM {table.sql}{''.join(date.joins)} GROUP BY 1 "
        f"HAVING max({hour}) IN (23, 25) AND count(DISTINCT {hour}) = max({hour}) ORDER BY 1"
    )
    days = table.bound([day for (day,) in counted])
    utc = f"CASE WHEN list_contains({days}, {date.wall}) THEN {midnight} + {since} END" if counted else None
    return Timing(f"({date.wall} + {since})", utc, date.joins, "end")
