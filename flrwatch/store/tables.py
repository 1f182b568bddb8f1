"""Putting rows in tables: checked by pandera, touching only those that differ, and keeping what they replace."""

from collections.abc import Mapping, Sequence
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from flrwatch.schemas.quoting import literal
from flrwatch.schemas.tables import KEPT, TABLES

Columns = dict[str, NDArray[Any]]

IN_PLACE = {"decisions": "p_alarm_fleet"}
"""This moves with every segment that joins a fleet, which does not make other segments' decisions new."""

GROWING = {
    "periods": "period_start",
    "excluded_curves": "period_start",
    "decisions": "window_end",
    "distances": "window_end",
}
"""The tables that grow with time, and their times."""

# The last digits depend on which windows were computed together, so numbers this close are the same.
CLOSE = 5e-7

HELD = """
CREATE OR REPLACE TEMP TABLE held AS
SELECT t.rowid AS row, t.* FROM {table} AS t JOIN replaced USING (monitor, segment) WHERE {when}
"""
PAIRS = """
CREATE OR REPLACE TEMP TABLE incoming AS {rows};
CREATE OR REPLACE TEMP TABLE pairs AS
SELECT old.row, new.rowid AS new_row FROM held AS old JOIN incoming AS new ON {equal} WHERE {close}
"""
OUTDATED = "rowid IN (SELECT row FROM held ANTI JOIN pairs USING (row))"
UPDATE = """
UPDATE {table} SET {column} = new.{column} FROM pairs JOIN incoming AS new ON new.rowid = new_row
WHERE {table}.rowid = pairs.row AND {table}.{column} <> new.{column}
"""
UNHELD = "FROM incoming WHERE rowid NOT IN (SELECT new_row FROM pairs)"
HAVING = """
SELECT schema_name || '.' || table_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
WHERE database_name = current_database() AND column_name = ?
"""


def validated(table: str, columns: Mapping[str, Any]) -> pd.DataFrame:
    """The rows as a frame that the table's pandera model has passed. Optional text that is empty becomes NULL."""
    schema, count = TABLES[table].to_schema(), len(next(iter(columns.values())))
    typed = {}
    for name, column in schema.columns.items():
        kind, values = str(column.dtype), columns.get(name)
        if values is None and column.nullable:
            values = [None] * count
        elif kind.startswith("str") and column.nullable:
            values = np.where(np.asarray(values, object) == "", np.array(None), np.asarray(values, object))
        dtype = "str" if kind.startswith("str") else "datetime64[us]" if kind.startswith("date") else kind
        typed[name] = pd.Series(values, dtype=dtype, copy=False)
    return schema.validate(
        pd.DataFrame(typed | {name: columns[name] for name in columns.keys() - typed}, copy=False),
        inplace=True,
    )


def insert(con: duckdb.DuckDBPyConnection, table: str, rows: Sequence[Mapping[str, object]]) -> None:
    """Add a few rows."""
    if rows:
        columns = {name: [row[name] for row in rows] for name in rows[0]}
        con.register("frame", validated(table, columns) if table in TABLES else pd.DataFrame(columns))
        con.execute(f"INSERT INTO {table} BY NAME FROM frame")
        con.unregister("frame")


def supersede(con: duckdb.DuckDBPyConnection, table: str, condition: str, run_id: str) -> None:
    """Remove rows, keeping them if the table has a history."""
    if table in KEPT:
        con.execute(f"INSERT INTO superseded_{table} SELECT *, ? FROM {table} WHERE {condition}", [run_id])
    con.execute(f"DELETE FROM {table} WHERE {condition}")


def tables_with(con: duckdb.DuckDBPyConnection, column: str) -> list[str]:
    return [name for (name,) in con.execute(HAVING, [column]).fetchall()]


def synchronise(
    con: duckdb.DuckDBPyConnection, table: str, columns: Columns, replaced: pd.DataFrame, run_id: str
) -> int:
    """Put these rows in place of those of the `replaced` segments, in a growing table from their time `watermark` on.

    A stored row that is the same stays as it is. Returns how many were new or changed.
    """
    con.register("replaced", replaced)
    # The constant lets DuckDB skip the older part of the table.
    first, time = literal(str(replaced["watermark"].min())), GROWING.get(table)
    when = f"{time} >= watermark AND {time} >= {first}" if time else "true"
    ((held,),) = con.execute(HELD.format(table=table, when=when)).fetchall()
    if not len(columns["segment"]):
        if held:
            supersede(con, table, "rowid IN (SELECT row FROM held)", run_id)
        return 0
    con.register("frame", validated(table, columns))
    types = {name: kind for name, kind, *_ in con.execute(f"DESCRIBE {table}").fetchall()}
    typed = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in types.items())
    rows = f"SELECT {typed} FROM frame"
    if held:
        compared = [name for name in types if name not in ("run_id", IN_PLACE.get(table))]
        equal = " AND ".join(_equal(name) for name in compared if types[name] != "DOUBLE")
        close = " AND ".join(_close(name, types) for name in compared if types[name] == "DOUBLE")
        con.execute(PAIRS.format(rows=rows, equal=equal, close=close or "true"))
        supersede(con, table, OUTDATED, run_id)
        if table in IN_PLACE:
            con.execute(UPDATE.format(table=table, column=IN_PLACE[table]))
        rows = UNHELD
    ((written,),) = con.execute(f"INSERT INTO {table} {rows}").fetchall()
    con.unregister("frame")
    return int(written)


def _equal(column: str) -> str:
    return f'old."{column}" IS NOT DISTINCT FROM new."{column}"'


def _close(column: str, columns: Mapping[str, str]) -> str:
    """A p-value or a statistic near 0 is compared on the scale of 1, and a lower bound on that of its estimate."""
    old, new, scale = f'old."{column}"', f'new."{column}"', "0"
    if column.startswith("p_") or column == "statistic":
        scale = "1"
    elif column == "lower" and "estimate" in columns:
        scale = "old.estimate"
    limit = f"{CLOSE} * greatest(least(abs({old}), abs({new})), {scale})"
    return f"({_equal(column)} OR abs({old} - {new}) <= {limit})"
