"""The state of every segment, as `status`, alerts and reports need it."""

from datetime import datetime
from typing import NamedTuple

import duckdb

# A correction can move an incident's start, so an acknowledgement holds for whichever had opened by then.
SEGMENTS = """
SELECT s.monitor, s.segment, d.window_end, coalesce(d.decision, 'no window yet'), d.estimate, d.lower, d.upper,
       d.tolerance, d.reason, i.opened, i.change_date, CASE WHEN a.window_end >= i.opened THEN a.note END,
       f.stale, f.last_curve, s.reference_change, f.checked_at
FROM segments AS s
JOIN freshness AS f USING (monitor, segment)
LEFT JOIN decisions AS d ON d.monitor = s.monitor AND d.segment = s.segment AND d.window_end = s.last_window_end
LEFT JOIN (FROM incidents WHERE resolved IS NULL) AS i ON i.monitor = s.monitor AND i.segment = s.segment
LEFT JOIN (
    SELECT monitor, segment, max(window_end) AS window_end, arg_max(note, acknowledged_at) AS note
    FROM acknowledgements GROUP BY ALL
) AS a ON a.monitor = s.monitor AND a.segment = s.segment
ORDER BY i.opened IS NULL, d.decision IS DISTINCT FROM 'deviation', NOT f.stale,
         d.decision IS DISTINCT FROM 'not_evaluated', d.decision IS DISTINCT FROM 'inconclusive',
         d.estimate / d.tolerance DESC, s.segment
"""


class SegmentState(NamedTuple):
    """A segment's latest decision, its open incident if any, and its freshness."""

    monitor: str
    segment: str
    window_end: datetime | None
    decision: str
    estimate: float | None
    lower: float | None
    upper: float | None
    tolerance: float | None
    reason: str | None
    incident_opened: datetime | None
    change_date: datetime | None
    acknowledgement: str | None
    stale: bool
    last_curve: datetime | None
    reference_change: datetime | None
    checked_at: datetime


def segment_states(con: duckdb.DuckDBPyConnection) -> dict[str, list[SegmentState]]:
    """Each monitor's segments, worst first."""
    states: dict[str, list[SegmentState]] = {}
    for row in con.execute(SEGMENTS).fetchall():
        states.setdefault(row[0], []).append(SegmentState(*row))
    return states
