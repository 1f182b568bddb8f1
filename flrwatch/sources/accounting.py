"""Counting the rows and cells that are dropped, and refusing a source that would lose too many."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier, literals
from flrwatch.sources.loading import EMPTY_ROWS
from flrwatch.sources.rows import SourceRows
from flrwatch.sources.table import too_many
from flrwatch.sources.units import KNOWN_UNIT, conversion

MOST_UNITS = 1000
# The segment in which a variable's size differs most between its units, if that is by over a half.
_UNITS = """
SELECT segment, list(unit ORDER BY since), make_timestamp(max(since))::DATE
FROM (
    SELECT concat_ws('/', {by}) AS segment, min({unit}) AS unit, min({time}) AS since,
           median(nullif(abs({value})::DOUBLE, 0)) AS size
    FROM {rows} AND list_contains({known}, {unit}) GROUP BY 1, lower({unit})
)
GROUP BY segment HAVING max(size) / min(size) > 1.5 ORDER BY max(size) / min(size) DESC, segment LIMIT 1
"""


def account_for(rows: SourceRows) -> tuple[Counter[str], int | None]:
    """Return the counts of what is dropped, and the newest period. A clean table needs no query for that."""
    table, place, newest, calendar = rows.table, rows.place, rows.newest, rows.layout.calendar
    counts, used = table.counts.copy(), f"{rows.sql} WHERE {rows.keep} AND {rows.in_use}"
    if rows.keep != "true":
        (kept,) = table.aggregate(f"count({place})", f"{rows.sql} WHERE {rows.keep}")
        counts["rows that fail `where`"] = rows.placed - kept
    if rows.placed < rows.total:
        counts.update(_unplaced(rows))
    if table.textual or rows.columns.words or rows.missing:
        counts.update(_unread(rows, used))
    for value in rows.values.values():
        if value.unguarded not in (None, value.sql):
            failing = f"{used} AND try({value.unguarded}::DOUBLE IS NULL) IS NULL"
            (counts[f"rows on which `{value.variable.label}` fails"],) = table.aggregate("count(*)", failing)
    if not rows.layout.timed or newest is None:
        return counts, newest
    for name in rows.units:
        _refuse_changed_unit(rows, name, used)
    future = calendar.holding(datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)) + 1
    limit = (future * calendar.length + calendar.offset) * 10**6
    if newest >= limit:
        (newest,) = table.aggregate(f"max({place})", f"{rows.typed} WHERE {place} < {limit}")
    return counts, None if newest is None else (newest // 10**6 - calendar.offset) // calendar.length


def _unplaced(rows: SourceRows) -> dict[str, int]:
    """Count the rows that have no time or curve, apart from the empty ones."""
    columns, table, unplaced = rows.columns, rows.columns.table, f" WHERE {rows.place} IS NULL"
    filled = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in rows.measured) or "true"
    lacking, lost = table.aggregate(f"count(*), count(*) FILTER ({filled})", rows.typed + unplaced)
    names = [table.column(name, "time") for name in columns.clock.parts]
    if too_many(lost, rows.placed + lost) and any(table.types[name] == "VARCHAR" for name in names):
        stamp = columns.add("stamp", f"concat_ws(' ', {', '.join(map(identifier, names))})")
        (example,) = table.aggregate(f"max({stamp})", columns.relation() + unplaced)
        raise SourceError(
            f"`time`: {lost:,} rows of {table.label} have no time that can be read, such as `{example[:80]}`; "
            "give every row one like 2024-01-31 13:00, or make `time` an expression with strptime"
        )
    place = "time" if rows.layout.timed else "curve and position"
    return {EMPTY_ROWS: lacking - lost, f"rows without a readable {place}": lost}


def _unread(rows: SourceRows, used: str) -> dict[str, int]:
    """Count the cells of the rows in use that `missing` names, and those that hold other words."""
    table, words = rows.table, rows.columns.words
    codes = " + ".join(f"{flag}::INT" for flag in rows.missing.values()) or "0"
    unnamed = f"concat({', '.join(rows.by)}) = ''" if rows.by and table.textual else "false"
    known = literals(word.strip().lower() for word in rows.layout.missing if isinstance(word, str))
    others = (f"CASE WHEN NOT list_contains({known}, lower(trim({w}))) THEN {w} END" for w in words.values())
    cells = "".join(f", count({other}), mode({other})" for other in others)
    totals = f"count(*), sum({codes}), count_if({unnamed})"
    total, missing, nameless, *unread = table.aggregate(totals + cells, used)
    if too_many(nameless or 0, total):
        raise SourceError(
            f"`by`: {nameless:,} rows of {table.label} name no segment; fill them in, or drop them with `where`"
        )
    counts = {"readings that `missing` names": missing or 0}
    for name, count, example in zip(words, unread[::2], unread[1::2], strict=True):
        if too_many(count, total):
            raise SourceError(
                f"{count:,} cells of `{name}` in {table.label} are not numbers, such as `{example[:80]}`; "
                "if that means no reading, list it in `missing`"
            )
        counts[f"cells of `{name}` that are not numbers"] = count
    return counts


def _refuse_changed_unit(rows: SourceRows, name: str, used: str) -> None:
    """Stop if a column of units changes within a segment, and the size of a variable changes with it."""
    table, unit = rows.table, rows.units[name]
    spellings = table.rows(f"SELECT DISTINCT {unit} FROM {rows.typed} WHERE {unit} <> '' LIMIT {MOST_UNITS}")
    if len(known := [text for (text,) in spellings if re.fullmatch(KNOWN_UNIT, text)]) < 2:
        return
    query = partial(_UNITS.format, by=", ".join(rows.by) or "NULL", unit=unit, known=literals(known))
    for number, value in rows.values.items():
        own = f"{used} AND {value.rows} AND {rows.own[number]}"
        changed = len(value.inputs) == 1 and table.rows(query(value=value.sql, time=rows.place, rows=own))
        if changed:
            ((segment, units, since),) = changed
            label, where = value.variable.label, f" in segment `{segment}`" if segment else ""
            raise SourceError(
                f"`{label}` changes its unit from {units[0]} to {units[-1]} on {since}{where}, by the column "
                f"`{name}` of {table.label}; convert it by writing `{conversion(label, name, units)}` in its place"
            )
