"""Bringing a table in line with new rows, touching only those that differ and keeping what they replace."""

from typing import TYPE_CHECKING

import duckdb

from flrwatch.schemas.quoting import literal

if TYPE_CHECKING:
    import pandas as pd

KEPT = ("decisions", "distances", "incidents", "change_points")
"""Tables whose replaced rows go to `superseded_NAME`."""
IN_PLACE = {"decisions": "p_alarm_fleet"}
"""This moves with every segment that joins a fleet, which does not make other segments' decisions new."""

COMPARE = """
CREATE OR REPLACE TEMP TABLE incoming AS
SELECT *, {fingerprint} AS fingerprint FROM (SELECT {typed} FROM frame);
CREATE OR REPLACE TEMP TABLE held AS
SELECT rowid AS row, {fingerprint} AS fingerprint FROM {table} SEMI JOIN scope USING (monitor, segment);
"""
OUTDATED = "rowid IN (SELECT row FROM held ANTI JOIN incoming USING (fingerprint))"
UPDATE = """
UPDATE {table} SET {column} = incoming.{column} FROM held JOIN incoming USING (fingerprint)
WHERE {table}.rowid = held.row AND {table}.{column} <> incoming.{column}
"""
INSERT = "INSERT INTO {table} SELECT * EXCLUDE (fingerprint) FROM incoming ANTI JOIN held USING (fingerprint)"


def retire(con: duckdb.DuckDBPyConnection, table: str, condition: str, run_id: str) -> None:
    """Remove rows, keeping them if the table has a history."""
    if table in KEPT:
        con.execute(
            f"INSERT INTO superseded_{table} SELECT *, {literal(run_id)} FROM {table} WHERE {condition}"
        )
    con.execute(f"DELETE FROM {table} WHERE {condition}")


def synchronise(con: duckdb.DuckDBPyConnection, table: str, frame: "pd.DataFrame", run_id: str) -> int:
    """Make `frame` the rows of the segments in the relation `scope`. Returns how many were new or changed."""
    types = {name: kind for name, kind, *_ in con.execute(f"DESCRIBE {table}").fetchall()}
    # Single precision, because the last digits depend on which windows were computed together.
    compared = [
        f'TRY_CAST("{name}" AS FLOAT)' if kind == "DOUBLE" else f'"{name}"'
        for name, kind in types.items()
        if name not in ("run_id", IN_PLACE.get(table))
    ]
    typed = ", ".join(f'"{name}"::{kind} AS "{name}"' for name, kind in types.items())
    con.register("frame", frame)
    con.execute(COMPARE.format(table=table, typed=typed, fingerprint=f"hash({', '.join(compared)})"))
    con.unregister("frame")
    retire(con, table, OUTDATED, run_id)
    if table in IN_PLACE:
        con.execute(UPDATE.format(table=table, column=IN_PLACE[table]))
    ((written,),) = con.execute(INSERT.format(table=table)).fetchall()
    return int(written)
