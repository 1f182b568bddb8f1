"""Putting rows in the result tables, once pandera has checked them, and keeping the rows that they replace."""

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

REPLACED = "SELECT t.rowid AS row, t.* FROM {table} AS t JOIN replaced USING (monitor, segment) WHERE {when}"
PAIRS = """
CREATE OR REPLACE TEMP TABLE pairs AS
SELECT old.row, new.rowid AS new_row FROM held AS old JOIN incoming AS new ON {equal} WHERE {close}
"""
UPDATE = """
UPDATE {table} SET {column} = new.{column} FROM pairs JOIN incoming AS new ON new.rowid = new_row
WHERE {table}.rowid = pairs.row AND {table}.{column} <> new.{column}
"""
HAVING = """
SELECT schema_name || '.' || table_name FROM duckdb_columns() SEMI JOIN duckdb_tables() USING (table_oid)
WHERE database_name = current_database() AND column_name = ?
"""


def validated(table: str, columns: Mapping[str, Any]) -> pd.DataFrame:
    """Return the rows as a frame that the table's pandera schema has passed. Empty optional text becomes NULL."""
    schema, count = TABLES[table], len(next(iter(columns.values())))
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

    In a table that grows or keeps its superseded rows, a row that is the same stays. Returns how many were written.
    """
    con.register("replaced", replaced)
    # The constant lets DuckDB skip the older part of the table.
    first, time = literal(str(replaced["watermark"].min())), GROWING.get(table)
    old = REPLACED.format(table=table, when=f"{time} >= watermark AND {time} >= {first}" if time else "true")
    new = f"(FROM {table} LIMIT 0)"
    if len(columns["segment"]):
        con.register(new := "frame", validated(table, columns))
    if table not in KEPT and table not in GROWING:
        supersede(con, table, f"rowid IN (SELECT row FROM ({old}))", run_id)
    elif con.execute(f"CREATE OR REPLACE TEMP TABLE held AS {old}").fetchall() != [(0,)]:
        new = _keep_same(con, table, new, run_id)
    return int(con.execute(f"INSERT INTO {table} BY NAME FROM {new}").fetchall()[0][0])


def _keep_same(con: duckdb.DuckDBPyConnection, table: str, new: str, run_id: str) -> str:
    """Supersede the rows of `held` that are not among the `new` ones, and return SQL for those that it lacks."""
    con.execute(f"CREATE OR REPLACE TEMP TABLE incoming AS FROM {table} LIMIT 0")
    con.execute(f"INSERT INTO incoming BY NAME FROM {new}")
    types = {name: kind for name, kind, *_ in con.execute(f"DESCRIBE {table}").fetchall()}
    compared = [name for name in types if name not in ("run_id", IN_PLACE.get(table))]
    equal = " AND ".join(_equal(name) for name in compared if types[name] != "DOUBLE")
    close = " AND ".join(_close(name, types) for name in compared if types[name] == "DOUBLE")
    con.execute(PAIRS.format(equal=equal, close=close or "true"))
    supersede(con, table, "rowid IN (SELECT row FROM held ANTI JOIN pairs USING (row))", run_id)
    if table in IN_PLACE:
        con.execute(UPDATE.format(table=table, column=IN_PLACE[table]))
    return "(FROM incoming WHERE rowid NOT IN (SELECT new_row FROM pairs))"


def _equal(column: str) -> str:
    return f'old."{column}" IS NOT DISTINCT FROM new."{column}"'


def _close(column: str, columns: Mapping[str, str]) -> str:
    """Return SQL for near equality: on the scale of 1 for a p-value or statistic, of its estimate for `lower`."""
    old, new, scale = f'old."{column}"', f'new."{column}"', "0"
    if column.startswith("p_") or column == "statistic":
        scale = "1"
    elif column == "lower" and "estimate" in columns:
        scale = "old.estimate"
    limit = f"{CLOSE} * greatest(least(abs({old}), abs({new})), {scale})"
    return f"({_equal(column)} OR abs({old} - {new}) <= {limit})"
