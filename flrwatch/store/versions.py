"""What the store knows of each monitor before a run."""

from dataclasses import dataclass
from datetime import datetime

import duckdb

CURRENT = """
SELECT monitor, version, definition, clock, coalesce(keys, [])
FROM monitors LEFT JOIN (SELECT monitor, list(key) AS keys FROM private.written GROUP BY monitor) USING (monitor)
WHERE is_current
"""


@dataclass(frozen=True)
class Stored:
    """A monitor's current version."""

    version: int
    definition: str
    clock: datetime
    written: frozenset[str]
    """The cache keys of the batches whose rows the tables hold."""


def current_versions(con: duckdb.DuckDBPyConnection | None) -> dict[str, Stored]:
    rows = [] if con is None else con.execute(CURRENT).fetchall()
    return {name: Stored(number, text, clock, frozenset(keys)) for name, number, text, clock, keys in rows}
