"""What the columns of an unknown table are likely to mean."""

import re
from dataclasses import dataclass, field
from datetime import datetime

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, SeriesColumns
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.columns import TypedColumns
from flrwatch.sources.dates import DateOrderError
from flrwatch.sources.dialect import FEWEST_ALONG_A_ROW, TIME_NAMES
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, folded
from flrwatch.sources.timing import PART_NAMES, Clock

PARTS = ("year|yr|yyyy", "month|mnth|mon|mo|mm", "day|dy|dd", r"hour|hr|hh|he|hour ending", "minute|min")
SERIES_NAMES = (
    "series|variable|metric|measure|param|quantity|signal|channel|field|tag|entity|sensor|point|topic"
)
SEGMENT_NAMES = "filename|folder|(site|meter|device|building|station|store)( id| name)?"
SENTINELS = (-200, -99, -99.9, -999, -999.9, -9999, -9999.9, -99999, 999.9, 9999, 99999, -32768, 32767, 65535)
ALONG_A_ROW = r"\D{0,3}\d+([.,:]\d+)?"
ROW_NUMBERS = r"id|no|n|index|instant|row|record|unnamed: 0"
MOST_SERIES = 50
ROWS_SAMPLED = 500_000


@dataclass
class Guess:
    """The likely role of each column of a table. `time` is empty if no time was found."""

    numbers: list[str]
    """The columns that hold numbers, in order, apart from those with another role."""
    rows: int = 0
    time: tuple[str, ...] = ()
    span: tuple[datetime, datetime] | None = None
    by: list[str] = field(default_factory=list)
    series: SeriesColumns | None = None
    series_names: list[str] = field(default_factory=list)
    along_rows: tuple[str, str] | None = None
    sentinels: list[float] = field(default_factory=list)
    problem: str = ""
    """Why a likely time column could not be read."""


def guess(table: Table) -> Guess:
    numeric = {name: sql for name in table.types if (sql := number_in(table, name))}
    found = Guess([name for name, sql in numeric.items() if table.has(f"{sql} IS NOT NULL")])
    ((found.rows,),) = table.rows(f"SELECT count(*) FROM {table.sql}")
    figures = [name for name in found.numbers if re.fullmatch(ALONG_A_ROW, name)]
    if len(figures) >= FEWEST_ALONG_A_ROW:
        found.along_rows = figures[0], figures[-1]
        found.numbers = [name for name in found.numbers if name not in figures]
    best = 0
    for parts in _candidates(table, found.numbers):
        try:
            stamps, span = _try_time(table, parts)
        except SourceError as error:
            if isinstance(error, DateOrderError) and not found.time:
                found.time, found.problem = parts, str(error)
            continue
        if stamps > best:
            best, found.time, found.span, found.problem = stamps, parts, span, ""
    if found.along_rows and found.span and best > 2 * ((found.span[1] - found.span[0]).days + 1):
        # With several rows a day, the columns are meters and not hours.
        found.along_rows, found.numbers = (
            None,
            [name for name in numeric if name in (*found.numbers, *figures)],
        )
    found.numbers = [name for name in found.numbers if name not in found.time]
    if found.span:
        _find_segments(table, found, best)
    # pandas writes its index as a first column with no name.
    counting = f"{ROW_NUMBERS}|column1" if "column2" not in table.types else ROW_NUMBERS
    found.numbers = [name for name in found.numbers if not re.fullmatch(counting, folded(name))]
    found.sentinels = _sentinels(table, found.numbers[:100])
    return found


def _candidates(table: Table, numbers: list[str]) -> list[tuple[str, ...]]:
    """List the sets of columns that may give the time, shortest first, so that a longer one must do better."""
    year, month, day, hour, minute = (
        [name for name in numbers if re.fullmatch(pattern, folded(name))][:1] for pattern in PARTS
    )
    timely = f"{TIME_NAMES}|{PART_NAMES}|column1"
    stamps = [name for name in table.types if name not in numbers or re.fullmatch(timely, folded(name))]
    stamps = [name for name in stamps if name in numbers or _has_figures(table, name)][:6]
    dates = [(name,) for name in stamps] + ([(*year, *month, *day)] if year and month and day else [])
    clocks = [(name,) for name in stamps] + ([tuple(hour), (*hour, *minute)] if hour else [])
    return list(dict.fromkeys(dates + [date + clock for date in dates for clock in clocks if clock != date]))


def _has_figures(table: Table, name: str) -> bool:
    column = identifier(name)
    sample = f"SELECT {column}::VARCHAR AS text FROM {table.sql} WHERE {column}::VARCHAR <> '' LIMIT 100"
    return bool(table.rows(rf"SELECT avg(regexp_matches(text, '\d\D+\d')::INT) > 0.5 FROM ({sample})")[0][0])


def _timed(table: Table, parts: tuple[str, ...]) -> tuple[TypedColumns, str]:
    layout = Layout.model_validate({"time": parts, "x": "x", "y": "y"})
    columns = TypedColumns(table, layout, Clock.of(layout))
    return columns, columns.time()


def _try_time(table: Table, parts: tuple[str, ...]) -> tuple[int, tuple[datetime, datetime]]:
    columns, time = _timed(table, parts)
    ((stamps, share, first, last),) = table.rows(
        f"SELECT count(DISTINCT {time}), count({time}) / count(*), make_timestamp(min({time})), "
        f"make_timestamp(max({time})) FROM {columns.relation()}"
    )
    return stamps if stamps and share > 0.5 else 0, (first, last)


def _find_segments(table: Table, found: Guess, stamps: int) -> None:
    """Where times repeat, look for the one or two columns that tell the rows apart."""
    columns, time = _timed(table, found.time)
    fractional = [name for name in found.numbers[:100] if table.has(f"{number_in(table, name)} % 1 <> 0")]
    names = [name for name in table.types if name not in (*found.time, *fractional)][:20]
    labels = {name: columns.label(name) for name in names}
    rows = f"(FROM {columns.relation()} WHERE {time} IS NOT NULL)"

    def distinct(*listed: str) -> int:
        return int(table.rows(f"SELECT count(DISTINCT hash({', '.join(listed)})) FROM {rows}")[0][0])

    total, keys = table.rows(f"SELECT count(*) FROM {rows}")[0][0], list[str]()
    while stamps < total / 1.5 and len(keys) < 2:
        # A segment has a reading at most times, which a column of readings would not leave its values.
        split = {name: distinct(time, *(labels[key] for key in (*keys, name))) for name in names}
        fitting = [name for name in names if split[name] > max(1.4, distinct(labels[name]) / 5) * stamps]
        if not fitting:
            break
        keys.append(max(fitting, key=lambda name: (name not in found.numbers, split[name])))
        stamps = split[keys[-1]]
    found.numbers = [name for name in found.numbers if name not in keys]
    if not keys and len(found.numbers) == 1:
        # Series that are written only when they change seldom share a time.
        named = (
            name for name in names if re.search(SERIES_NAMES, folded(name)) and name not in found.numbers
        )
        keys = [name for name in named if 1 < distinct(labels[name]) < total / 10][:1]
    kinds = [key for key in keys if not re.fullmatch(SEGMENT_NAMES, folded(key))]
    if kinds and len(found.numbers) == 1 and not found.along_rows:
        name = min(kinds, key=lambda key: (not re.search(SERIES_NAMES, folded(key)), distinct(labels[key])))
        keys.remove(name)
        found.series = SeriesColumns(name=name, value=found.numbers[0])
        listed = table.rows(f"SELECT DISTINCT {labels[name]} FROM {rows} ORDER BY 1 LIMIT {MOST_SERIES}")
        found.series_names = [text for (text,) in listed if text]
    found.by = keys


def _sentinels(table: Table, names: list[str]) -> list[float]:
    """List the usual codes for a missing reading that occur more than once as a column's extreme value."""
    codes = set()
    for name in names:
        values = f"(SELECT ({number_in(table, name)})::DOUBLE AS v FROM {table.sql} LIMIT {ROWS_SAMPLED})"
        extremes = f"(SELECT unnest([min(v), max(v)]) FROM {values})"
        counted = table.rows(f"SELECT v FROM {values} WHERE v IN {extremes} GROUP BY v HAVING count(*) > 1")
        codes |= {code for (value,) in counted for code in SENTINELS if code == value}
    return sorted(codes)
