"""Counting the rows and cells that are dropped, and refusing a source that would lose too many."""

import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.loading import EMPTY_ROWS
from flrwatch.sources.rows import CURVE, SourceRows
from flrwatch.sources.table import too_many
from flrwatch.sources.units import KNOWN_UNIT, conversion

MOST_UNITS = 1000
# The segment in which a variable's size differs most between its units, if that is by over a half.
_UNITS = """
SELECT max(size) / min(size) AS ratio, segment, list(unit ORDER BY since), make_timestamp(max(since))::DATE::VARCHAR
FROM (
    SELECT {segment} AS segment, min({unit}) AS unit, min({time}) AS since,
           median(nullif(abs({value})::DOUBLE, 0)) AS size
    FROM {rows} AND {time} IS NOT NULL AND list_contains({known}, {unit}) GROUP BY 1, lower({unit})
)
GROUP BY segment HAVING ratio > 1.5 ORDER BY ratio DESC, segment LIMIT 1
"""


def account_for(rows: SourceRows) -> tuple[Counter[str], int | None]:
    """Return the counts of what is dropped, and the newest period. A clean table costs one scan of its time."""
    table, source, place = rows.columns.table, rows.whole, rows.time or CURVE
    # Hundreds of monitors may share a table, and differ only in what the source can filter quickly.
    timed = rows.columns.only(place) if rows.time and not table.textual else source
    ((total, placed, newest),) = table.learn(f"SELECT count(*), count({place}), max({place}) FROM {timed}")
    passing = f"{source} WHERE {place} IS NOT NULL AND {rows.keep}"
    kept = placed if rows.keep == "true" else rows.kept
    kept = table.rows(f"SELECT count(*) FROM {passing}")[0][0] if kept is None else kept
    counts = table.counts + Counter({"rows that fail `where`": placed - kept})
    if placed < total:
        counts += _unplaced(rows, f"{source} WHERE {place} IS NULL", total)
    if table.textual or rows.columns.unread or rows.layout.missing:
        counts += _unread(rows, f"{rows.typed} WHERE {rows.keep} AND {rows.in_use}")
    for number, value in rows.values.items():
        if value.unguarded not in (None, value.sql):
            failing = (
                f'"flrwatch keep" AND {rows.in_use} AND try(({value.unguarded})::DOUBLE IS NULL) IS NULL'
            )
            ((failed,),) = table.rows(f"SELECT count(*) FROM {rows.prepared()} WHERE {failing}")
            counts[f"rows on which `{rows.variables[number].label}` fails"] = failed
    if rows.time is None:
        return counts, newest
    for name in rows.units:
        _refuse_changed_unit(rows, name)
    calendar = rows.layout.calendar
    soon = calendar.holding(datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)) + 1
    future = (soon * calendar.length + calendar.offset) * 10**6
    if newest is not None and newest >= future:
        ((newest,),) = table.learn(f"SELECT max({place}) FROM {timed} WHERE {place} < {future}")
    return counts, None if newest is None else (newest // 10**6 - calendar.offset) // calendar.length


def _refuse_changed_unit(rows: SourceRows, name: str) -> None:
    """Stop if a column of units changes within a segment, and the size of a variable changes with it."""
    table, unit = rows.table, rows.units[name]
    spellings = table.learn(f"SELECT DISTINCT {unit} FROM {rows.whole} WHERE {unit} <> '' LIMIT {MOST_UNITS}")
    if len(known := [text for (text,) in spellings if re.fullmatch(KNOWN_UNIT, text)]) < 2:
        return
    found: list[Any] = []
    for number, value in rows.values.items():
        if len(value.inputs) == 1:
            own = f' AND "flrwatch keep {number}"' * (number in rows.own)
            query = _UNITS.format(
                unit=unit,
                known=table.bound(sorted(known)),
                value=value.sql,
                time=rows.time,
                rows=f'{rows.prepared()} WHERE "flrwatch keep" AND {value.rows}{own}',
                segment=f"concat_ws('/', {', '.join(rows.by.values()) or 'NULL'})",
            )
            found += [(*row, number) for row in table.learn(query)]
    for _, segment, units, since, number in sorted(found)[-1:]:
        label = rows.variables[number].label
        raise SourceError(
            f"`{label}` changes its unit from {units[0]} to {units[-1]} on {since}"
            f"{f' in segment `{segment}`' * bool(segment)}, by the column `{name}` of {table.label}; "
            f"convert it by writing `{conversion(label, name, units)}` in its place"
        )


def _unplaced(rows: SourceRows, chosen: str, total: int) -> Counter[str]:
    columns, table = rows.columns, rows.columns.table
    filled = " OR ".join(f"{identifier(name)} IS NOT NULL" for name in rows.measured) or "true"
    ((lacking, lost),) = table.learn(f"SELECT count(*), count(*) FILTER ({filled}) FROM {chosen}")
    names = [table.column(name, "time") for name in columns.clock.parts]
    if too_many(lost, total - lacking + lost) and any(table.types[name] == "VARCHAR" for name in names):
        stamp = columns.add("stamp", f"concat_ws(' ', {', '.join(map(identifier, names))})")
        ((example,),) = table.rows(f"SELECT max({stamp}) FROM {columns.relation()} WHERE {rows.time} IS NULL")
        raise SourceError(
            f"`time`: {lost:,} rows of {table.label} have no time that can be read, such as `{example[:80]}`; "
            "give every row one like 2024-01-31 13:00, or make `time` an expression with strptime"
        )
    return Counter(
        {
            EMPTY_ROWS: lacking - lost,
            f"rows without a readable {'time' if rows.time else 'curve and position'}": lost,
        }
    )


def _unread(rows: SourceRows, chosen: str) -> Counter[str]:
    table, columns = rows.table, rows.columns
    sentinels = " + ".join(f"{rows.is_sentinel(name)}::INT" for name in rows.measured) or "0"
    unnamed = f"concat({', '.join(rows.by.values())}) = ''" if rows.by and table.textual else "false"
    cells = "".join(f", count({unread}), mode({unread})" for unread in columns.unread.values())
    ((used, missing, nameless, *unread),) = table.rows(
        f"SELECT count(*), sum({sentinels}), count(*) FILTER ({unnamed}){cells} FROM {chosen}"
    )
    if too_many(nameless, used):
        raise SourceError(
            f"`by`: {nameless:,} rows of {table.label} name no segment; fill them in, or drop them with `where`"
        )
    counts = Counter({"readings that `missing` names": int(missing or 0)})
    for name, count, example in zip(columns.unread, unread[::2], unread[1::2], strict=True):
        if too_many(count, used):
            raise SourceError(
                f"{count:,} cells of `{name}` in {table.label} are not numbers, such as `{example[:80]}`; "
                "if that means no reading, list it in `missing`"
            )
        counts[f"cells of `{name}` that are not numbers"] = count
    return counts
