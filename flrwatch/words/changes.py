"""The changes that a search of the whole history found, as rows for people."""

import duckdb

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import moment, number

CHANGES = """
SELECT segment, change_date, change_earliest, change_latest, estimate, lower, upper, tolerance
FROM change_points WHERE monitor = ? ORDER BY segment, change_date
"""
CHANGE_HEADER = ("segment", "change", "earliest", "latest", "estimate", "lower", "upper", "tolerance")


def change_rows(con: duckdb.DuckDBPyConnection, monitor: Monitor) -> list[tuple[str, ...]]:
    return [
        (row[0], *(moment(monitor, at) for at in row[1:4]), *map(number, row[4:]))
        for row in con.execute(CHANGES, [monitor.name]).fetchall()
    ]
