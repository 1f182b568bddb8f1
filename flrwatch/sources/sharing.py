"""Many monitors that each take a few rows of one table, as with `where: site = 'north'`."""

from flrwatch.schemas.quoting import identifier
from flrwatch.sources.table import Table

# Sorting a table costs about as much as this many monitors' scans of it.
MONITORS_BEFORE_SORTING = 8
FEWEST_ROWS_PER_GROUP = 100
_GROUP = '"flrwatch group"'


def narrowed(table: Table, rows: str, time: str, names: list[str], condition: str) -> tuple[str, int] | None:
    """Return a small superset of the rows that meet a condition on the columns `names`, and how many meet it.

    The rows are sorted by those columns, once, when enough monitors have asked. Until then it gives None.
    """
    key = ("askers", rows, *names)
    table.derived[key] = table.derived.get(key, 0) + 1
    if not names or table.derived[key] <= MONITORS_BEFORE_SORTING:
        return None
    listed = ", ".join(map(identifier, names))
    groups = table.keep(
        f'SELECT {listed}, count({time}) AS "flrwatch rows", row_number() OVER (ORDER BY {listed}) AS {_GROUP} '
        f"FROM {rows} GROUP BY {listed}"
    )
    if table.learn(f'SELECT coalesce(avg("flrwatch rows"), 0) FROM {groups}')[0][0] < FEWEST_ROWS_PER_GROUP:
        return None
    same = " AND ".join(f"own.{name} IS NOT DISTINCT FROM found.{name}" for name in map(identifier, names))
    ordered = table.keep(
        f"SELECT own.*, {_GROUP} FROM {rows} AS own JOIN {groups} AS found ON {same} ORDER BY {_GROUP}, {time}"
    )
    ((first, last, kept),) = table.rows(
        f'SELECT min({_GROUP}), max({_GROUP}), sum("flrwatch rows") FROM {groups} WHERE {condition}'
    )
    return f"(FROM {ordered} WHERE {_GROUP} BETWEEN {first or 0} AND {last or 0})", kept or 0
