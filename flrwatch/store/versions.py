"""What the store knows of each monitor before a run."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import duckdb

from flrwatch.schemas.monitor import Monitor

CURRENT = """
SELECT monitor, version, definition, file, retired_at IS NOT NULL, reached,
       coalesce(keys, []), coalesce(anchors, MAP {}), coalesce(held, MAP {})
FROM monitors
LEFT JOIN (SELECT monitor, list(key) AS keys FROM private.written GROUP BY monitor) USING (monitor)
LEFT JOIN (
    SELECT monitor,
           map_from_entries(list((segment, anchor)) FILTER (anchor IS NOT NULL)) AS anchors,
           map_from_entries(list((segment, periods_held)) FILTER (periods_held IS NOT NULL)) AS held
    FROM segments GROUP BY monitor
) USING (monitor)
WHERE is_current
"""


@dataclass(frozen=True)
class Stored:
    """A monitor's current version, with the columns of `monitors` and `segments` that a run needs."""

    name: str
    version: int
    definition: str
    file: str | None
    retired: bool
    reached: datetime | None
    written: list[str]
    """A key for each batch whose rows the tables hold."""
    anchors: dict[str, datetime]
    periods_held: dict[str, int]

    @cached_property
    def monitor(self) -> Monitor:
        return Monitor.model_validate_json(self.definition).model_copy(update={"name": self.name})


def current_versions(con: duckdb.DuckDBPyConnection | None) -> dict[str, Stored]:
    return {row[0]: Stored(*row) for row in ([] if con is None else con.execute(CURRENT).fetchall())}
