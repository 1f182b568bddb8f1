"""What the columns of an unknown table are likely to mean."""

import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import SeriesColumns
from flrwatch.sources.columns import TypedColumns
from flrwatch.sources.dates import DateOrderError
from flrwatch.sources.dialect import FEWEST_ALONG_A_ROW, TIME_NAMES
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, folded
from flrwatch.sources.timing import PART_NAMES, Clock

PARTS = ("year|yr|yyyy", "month|mnth|mon|mo|mm", "day|dy|dd", r"hour|hr|hh|he|hour ending", "minute|min")
SERIES = "series|variable|metric|measure|param|quantity|signal|channel|field|tag|entity|sensor|point|topic"
SEGMENTS = "filename|folder|(site|meter|device|building|station|store)( id| name)?"
SENTINELS = (-200, -99, -99.9, -999, -999.9, -9999, -9999.9, -99999, 999.9, 9999, 99999, -32768, 32767, 65535)
ALONG_A_ROW = r"\D{0,3}\d+([.,:]\d+)?"
ROW_NUMBERS = r"id|no|n|index|instant|row|record|unnamed: 0"
# The likeliest names of X and of Y come first. Each is sought at the start of a word.
DRIVERS = (r"x\b", "ref|trusted", "irrad|ghi|poa", r"outdoor|outside|ambient|oat\b", r"temp|t\b", "wind")
RESPONSES = (
    r"y\b",
    r"load|demand|power|energy|consum|usage|[km]?wh?\b",
    "count|cnt|volume|flow|output|yield|sales",
)
FEWEST_METERS, MOST_SERIES, ROWS_SAMPLED = 3, 50, 500_000


@dataclass
class Guess:
    """The likely role of each column of a table. `time` is empty if no time was found."""

    numbers: list[str]
    """The columns that hold numbers, in order, apart from those with another role."""
    rows: int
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
    numbers = [name for name in table.types if table.has(f"{number_in(table, name) or 'NULL'} IS NOT NULL")]
    figures = [name for name in numbers if re.fullmatch(ALONG_A_ROW, name)]
    figures = figures if len(figures) >= FEWEST_ALONG_A_ROW else []
    found = Guess(numbers, *table.aggregate("count(*)"))
    stamps = _find_time(table, found, [name for name in numbers if name not in figures])
    # With several rows a day, the columns are meters and not hours.
    if figures and not (found.span and stamps > 2 * ((found.span[1] - found.span[0]).days + 1)):
        found.along_rows, numbers = (figures[0], figures[-1]), [n for n in numbers if n not in figures]
    found.numbers = [name for name in numbers if name not in found.time]
    if found.span:
        _find_segments(table, found, stamps)
    # pandas writes its index as a first column with no name.
    counting = f"{ROW_NUMBERS}|column1" if "column2" not in table.types else ROW_NUMBERS
    found.numbers = [name for name in found.numbers if not re.fullmatch(counting, folded(name))]
    found.sentinels = _sentinels(table, found.numbers[:100])
    return found


def _find_time(table: Table, found: Guess, numbers: list[str]) -> int:
    """Choose the columns that give most different times, and return how many those are."""
    best = 0
    for parts in _candidates(table, numbers):
        columns = TypedColumns(table, Clock(parts))
        try:
            time = columns.time()
        except SourceError as error:
            if isinstance(error, DateOrderError) and not found.time:
                found.time, found.problem = parts, str(error)
            continue
        span = f"make_timestamp(min({time})), make_timestamp(max({time}))"
        counts = f"count(DISTINCT {time}), count({time})"
        stamps, read, first, last = table.aggregate(f"{counts}, {span}", columns.relation())
        if stamps > best and read > found.rows / 2:
            best, found.time, found.span, found.problem = stamps, parts, (first, last), ""
    return best


def _candidates(table: Table, numbers: list[str]) -> list[tuple[str, ...]]:
    """List the sets of columns that may give the time, shortest first, so that a longer one must do better."""
    year, month, day, hour, minute = (
        [name for name in numbers if re.fullmatch(pattern, folded(name))][:1] for pattern in PARTS
    )
    timely = f"{TIME_NAMES}|{PART_NAMES}|column1"
    stamps = [name for name in table.types if name not in numbers or re.fullmatch(timely, folded(name))]
    stamps = [name for name in stamps if name in numbers or table.share(name, r"\d\D+\d") > 0.5][:6]
    dates = [(name,) for name in stamps] + ([(*year, *month, *day)] if year and month and day else [])
    clocks = [(name,) for name in stamps] + ([tuple(hour), (*hour, *minute)] if hour else [])
    return list(dict.fromkeys(dates + [date + clock for date in dates for clock in clocks if clock != date]))


def _find_segments(table: Table, found: Guess, stamps: int) -> None:
    """Where times repeat, look for the one or two columns that tell the rows apart."""
    columns = TypedColumns(table, Clock(found.time))
    time = columns.time()
    fractional = [name for name in found.numbers[:100] if table.has(f"{number_in(table, name)} % 1 <> 0")]
    names = [name for name in table.types if name not in (*found.time, *fractional)][:20]
    labels = {name: columns.label(name) for name in names}
    rows = f"(FROM {columns.relation()} WHERE {time} IS NOT NULL)"

    def distinct(*listed: str) -> int:
        return int(table.aggregate(f"count(DISTINCT hash({', '.join(listed)}))", rows)[0])

    (total,), keys = table.aggregate("count(*)", rows), list[str]()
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
        named = (name for name in names if re.search(SERIES, folded(name)) and name not in found.numbers)
        keys = [name for name in named if 1 < distinct(labels[name]) < total / 10][:1]
    kinds = [key for key in keys if not re.fullmatch(SEGMENTS, folded(key))]
    if kinds and len(found.numbers) == 1 and not found.along_rows:
        name = min(kinds, key=lambda key: (not re.search(SERIES, folded(key)), distinct(labels[key])))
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


def roles(found: Guess) -> dict[str, dict[str, Any]]:
    """Return the keys to draft for `x` and for `y`. They are empty where there is nothing to choose."""
    names = found.series_names or found.numbers
    if found.along_rows:
        return {"x": {"columns": list(found.along_rows)}, "y": _value(_named(names, RESPONSES) or names[:1])}
    drivers = _named(names, DRIVERS)
    others = [name for name in names if name not in drivers[:1]]
    if meters := [] if found.series else _meters(others):
        return {"x": _value(drivers) or {"peers": "median"}, "y": {"each": [meters[0], meters[-1]]}}
    y = (_named(others, RESPONSES) or others[-1:] or names)[:1]
    x = [name for name in (*drivers, *names) if name not in y]
    return {"x": _value(x) or ({"peers": "median"} if found.by else {}), "y": _value(y)}


def _value(names: list[str]) -> dict[str, Any]:
    return {"value": names[0]} if names else {}


def _named(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for pattern in patterns for name in names if re.search(rf"\b({pattern})", folded(name))]


def _meters(names: list[str]) -> list[str]:
    """List the adjacent columns whose names differ only in a number, if they are most of the columns."""
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    shape, size = Counter(shapes).most_common(1)[0] if names else ("", 0)
    if size < max(FEWEST_METERS, len(names) / 2) or shape == "column0":
        return []
    start = shapes.index(shape)
    return names[start : start + size] if set(shapes[start : start + size]) == {shape} else []
