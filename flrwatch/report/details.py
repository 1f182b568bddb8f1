"""What the results hold about some segments of one monitor."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import duckdb

from flrwatch.schemas.quoting import listed, literal

MOST_POINTS = 150
# Windows are thinned evenly, counting back from the latest.
WINDOWS = f"""
SELECT segment, window_end, estimate, lower, upper, tolerance FROM decisions WHERE {{chosen}}
QUALIFY (row_number() OVER (PARTITION BY segment ORDER BY window_end DESC) - 1)
    % (count(*) OVER (PARTITION BY segment) // {MOST_POINTS} + 1) = 0
ORDER BY window_end
"""
INCIDENTS = "FROM incidents WHERE {chosen} ORDER BY opened"
CHANGES = "FROM change_points WHERE {chosen} ORDER BY change_date"
EXPLANATIONS = """
FROM explanations WHERE {chosen} QUALIFY window_end = max(window_end) OVER (PARTITION BY segment)
"""
LEFT_OUT = """
SELECT segment, reason, count(*) AS periods
FROM excluded_curves WHERE {chosen} GROUP BY ALL ORDER BY 3 DESC
"""
QUALITY = """
SELECT issue, count FROM quality WHERE monitor = {monitor}
AND run_id IN (
    SELECT runs.run_id FROM runs JOIN monitors ON started_at = checked_at WHERE is_current AND monitor = {monitor}
)
ORDER BY count DESC
"""

Row = dict[str, Any]


@dataclass
class History:
    windows: list[Row] = field(default_factory=list)
    incidents: list[Row] = field(default_factory=list)
    changes: list[Row] = field(default_factory=list)
    explanations: list[Row] = field(default_factory=list)
    left_out: list[Row] = field(default_factory=list)
    segments: list[Row] = field(default_factory=list)


def histories(con: duckdb.DuckDBPyConnection, monitor: str, segments: Sequence[str]) -> dict[str, History]:
    chosen = f"monitor = {literal(monitor)} AND segment IN {listed(segments)}"
    found: dict[str, History] = defaultdict(History)
    queries = {
        "windows": WINDOWS,
        "incidents": INCIDENTS,
        "changes": CHANGES,
        "explanations": EXPLANATIONS,
        "left_out": LEFT_OUT,
        "segments": "FROM segments WHERE {chosen}",
    }
    for part, query in queries.items():
        result = con.execute(query.format(chosen=chosen))
        names = [column[0] for column in result.description]
        for values in result.fetchall():
            row = dict(zip(names, values, strict=True))
            getattr(found[row["segment"]], part).append(row)
    return found


def quality(con: duckdb.DuckDBPyConnection, monitor: str) -> list[tuple[str, int]]:
    """What the latest run of a monitor counted."""
    return con.execute(QUALITY.format(monitor=literal(monitor))).fetchall()
