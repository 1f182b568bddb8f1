"""A row's local time, from one column or from several."""

from dataclasses import dataclass

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dates import DAY, Stamps, number_as_time, read_stamps
from flrwatch.sources.numbers import is_blank, read_numbers
from flrwatch.sources.table import Table

HOUR, MINUTE, SECOND = 3_600_000_000, 60_000_000, 1_000_000
_NUMERIC = ("INT", "FLOAT", "DOUBLE", "DECIMAL")


@dataclass(frozen=True)
class Timing:
    """SQL for microseconds since 1970 on the local wall clock, and the joins that it needs."""

    sql: str
    joins: tuple[str, ...] = ()
    hour_ending: bool = False


def is_numeric(kind: str) -> bool:
    return any(word in kind for word in _NUMERIC) and kind != "INTERVAL" and not kind.endswith("]")


def number_in(table: Table, name: str) -> str | None:
    """SQL for a column as numbers, if that is what it holds."""
    if table.types[name] != "VARCHAR":
        return identifier(name) if is_numeric(table.types[name]) else None
    column = identifier(name)
    # Parsing a whole column of stamps as numbers, only to find that they are none, would be slow.
    sample = f"(SELECT {column} FROM {table.sql} WHERE NOT {is_blank(table, column)} LIMIT 200)"
    dated = r"\d[-/:T]\d|\d[.h]\d\d?\.\d\d(\d\d)?(\D|$)|[a-zA-Z]{2}"
    ((share,),) = table.rows(f"SELECT avg(regexp_matches({column}, '{dated}')::INT) FROM {sample}")
    if (share or 0) > 0.9:
        return None
    numbers = read_numbers(table, name)
    return numbers.sql if numbers.readable >= 0.5 else None


def local_time(table: Table, names: list[str], layout: Layout) -> Timing:
    """From a stamp; a date and a time; a date, hour and minute; or a year, month, day and so on."""
    if len(names) == 1:
        return _stamp(table, names[0], layout)
    first = number_in(table, names[0])
    if len(names) > 2 and first and table.rows(f"SELECT max({first}) <= 9999 FROM {table.sql}")[0][0]:
        year, month, day = (f"TRY_CAST({_number(table, name)} AS INT)" for name in names[:3])
        if table.rows(f"SELECT median({year}) < 1000 FROM {table.sql}")[0][0]:
            raise SourceError(
                f"`time`: `{names[0]}` holds no four-digit years; the order is [year, month, day]"
            )
        date, rest = Timing(f"epoch_us(try(make_date({year}, {month}, {day})))"), names[3:]
    else:
        stamp, rest = _stamp(table, names[0], layout), names[1:]
        date = Timing(f"epoch_us(make_timestamp({stamp.sql})::DATE)", stamp.joins)
    if not rest:
        return date
    if len(rest) > 3:
        raise SourceError("`time` takes a date, then at most an hour, a minute and a second")
    clock, offset = _clock(table, rest, layout)
    sql = _from_offset(f"({date.sql} + {clock.sql})", offset, layout)
    return Timing(sql, date.joins + clock.joins, clock.hour_ending)


def _number(table: Table, name: str) -> str:
    if (number := number_in(table, name)) is None:
        raise SourceError(
            f"`time`: `{name}` must hold numbers; the order is [year, month, day, hour, minute]"
        )
    return number


def _from_utc(microseconds: str, layout: Layout) -> str:
    if layout.timezone == "UTC":
        return microseconds
    return f"epoch_us(timezone(current_setting('TimeZone'), try(make_timestamptz({microseconds}))))"


def _from_offset(wall: str, stamps: Stamps | None, layout: Layout) -> str:
    if stamps is None or not stamps.has_offsets:
        return wall
    return f"coalesce({_from_utc(f'({wall} - {stamps.offset} * {MINUTE}::BIGINT)', layout)}, {wall})"


def _stamp(table: Table, name: str, layout: Layout) -> Timing:
    column, kind = identifier(name), table.types[name]
    if kind.endswith("TIME ZONE") and kind.startswith("TIMESTAMP"):
        return Timing(_from_utc(f"epoch_us({column})", layout))
    if kind.startswith(("TIMESTAMP", "DATE")):
        return Timing(f"epoch_us({column})")
    if (number := number_in(table, name)) is not None:
        sql, in_utc = number_as_time(table, table.sql, number, name)
        return Timing(_from_utc(sql, layout) if in_utc else sql)
    if kind != "VARCHAR":
        raise SourceError(
            f"`time`: `{name}` is of type {kind}; it needs a date, as in `time: [date, {name}]`"
        )
    stamps = read_stamps(table, name, layout.date_order)
    wall = f"(epoch_us({stamps.day}) + {stamps.clock})"
    return Timing(_from_offset(wall, stamps, layout), (stamps.join,), stamps.hour_ending)


def _clock(table: Table, names: list[str], layout: Layout) -> tuple[Timing, Stamps | None]:
    """The time of day, and the text that may give its offset."""
    column, kind = identifier(names[0]), table.types[names[0]]
    if kind == "INTERVAL" or kind.startswith("TIME"):
        return Timing(f"epoch_us({column}{'' if kind == 'INTERVAL' else '::TIME'})"), None
    if (hour := number_in(table, names[0])) is None:
        if kind != "VARCHAR":
            raise SourceError(f"`time`: `{names[0]}` is of type {kind}, which is no time of day")
        stamps = read_stamps(table, names[0], layout.date_order, clocks=True)
        return Timing(stamps.clock, (stamps.join,), stamps.hour_ending), stamps
    terms = zip([hour, *(_number(table, name) for name in names[1:])], (HOUR, MINUTE, SECOND), strict=False)
    sql = " + ".join(f"{number} * {unit}e0" for number, unit in terms)
    ((low, high, packed),) = table.rows(
        f"SELECT quantile_disc({hour}, 0.001), quantile_disc({hour}, 0.99), avg(({hour} % 100 < 60)::INT) "
        f"FROM {table.sql}"
    )
    if high is not None and len(names) == 1 and 0 < high < 1:
        return Timing(f"TRY_CAST({hour} * 86400 AS BIGINT) * {SECOND}"), None
    if high is not None and high > 25:
        if not (len(names) == 1 and 100 <= high <= 2400 and packed > 0.99):
            raise SourceError(
                f"`time`: `{names[0]}` runs up to {high:g}, so it is no hour; for half-hours 1 to 48, "
                f"write `({names[0]} - 1) / 2` in its place"
            )
        sql, high = f"floor({hour} / 100) * {HOUR} + {hour} % 100 * {MINUTE}e0", high / 100
    within = f"CASE WHEN {sql} BETWEEN 0 AND {DAY + HOUR} THEN ({sql})::BIGINT END"
    return Timing(within, (), high is not None and low > 0 and high >= 24), None
