"""Counting the rows and cells that are dropped, and refusing a source that would lose too many."""

from collections import Counter
from datetime import UTC, datetime, timedelta

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.loading import EMPTY_ROWS
from flrwatch.sources.rows import CURVE, SourceRows
from flrwatch.sources.table import too_many


def account_for(rows: SourceRows) -> tuple[Counter[str], int | None]:
    """The counts, and the newest period. A clean table costs one scan of its time column."""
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
    calendar = rows.layout.calendar
    soon = calendar.holding(datetime.now(UTC).replace(tzinfo=None) + timedelta(days=1)) + 1
    future = (soon * calendar.length + calendar.offset) * 10**6
    if newest is not None and newest >= future:
        ((newest,),) = table.learn(f"SELECT max({place}) FROM {timed} WHERE {place} < {future}")
    return counts, None if newest is None else (newest // 10**6 - calendar.offset) // calendar.length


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
