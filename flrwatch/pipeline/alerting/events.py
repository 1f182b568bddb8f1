"""Find events: incidents of the same sort that began together across much of a fleet."""

from collections import Counter
from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd

from flrcore.arrays import Ints
from flrwatch.schemas.monitor import Monitor

FEWEST_SEGMENTS, SMALLEST_SHARE = 5, 0.15
# A sort is a kind of fault of the readings, a change of response, or else the direction in which Y moved.
ONSETS = """
SELECT on_readings, list(COLUMNS('incident_id|event_id|segment|onset') ORDER BY opened, segment)
FROM (
    SELECT incident_id, event_id, segment, epoch(coalesce(change_date, opened))::BIGINT AS onset,
           opened, kind, change_step, gap, coalesce(kind IN ('zero', 'stuck', 'spike'), false) AS on_readings
    FROM incidents WHERE monitor = ?
)
GROUP BY on_readings,
    if(on_readings OR kind = 'response', kind, (coalesce(nullif(change_step, 0), gap, 0) > 0)::VARCHAR)
ORDER BY min(opened), min(segment)
"""
LABEL = """
UPDATE incidents SET event_id = (SELECT event FROM members WHERE id = incident_id) WHERE monitor = ?
"""


def label_events(con: duckdb.DuckDBPyConnection, monitor: Monitor) -> None:
    """Fill `event_id` in a monitor's incidents. An event keeps the identity that most of its members had."""
    ((fleet,),) = con.execute("SELECT count(*) FROM segments WHERE monitor = ?", [monitor.name]).fetchall()
    if fleet < FEWEST_SEGMENTS:
        return
    members: dict[str, str] = {}
    for on_readings, ids, earlier, segments, seconds in con.execute(ONSETS, [monitor.name]).fetchall():
        # A fault of the readings is dated exactly, and a change of the relation to within about a cycle.
        reach = monitor.calendar.length * (1 if on_readings else monitor.calendar.cycle)
        for rows in together(
            np.array(seconds), segments, reach, max(FEWEST_SEGMENTS, SMALLEST_SHARE * fleet)
        ):
            taken = {None, *members.values()}
            known = Counter(earlier[row] for row in rows if earlier[row] not in taken).most_common(1)
            event = (
                known[0][0] if known else next(name for row in rows if (name := f"e{ids[row]}") not in taken)
            )
            members |= {ids[row]: event for row in rows}
    con.register("members", pd.DataFrame(list(members.items()), columns=["id", "event"], dtype="str"))
    con.execute(LABEL, [monitor.name])


def together(onsets: Ints, segments: list[str], reach: int, fewest: float) -> Iterator[list[int]]:
    """Yield the rows of each cluster, densest first: onsets within `reach` of one, in `fewest` segments or more.

    >>> list(together(np.array([0, 50, 51, 53, 58, 90]), list("abcdef"), reach=3, fewest=3))
    [[1, 2, 3]]
    """
    left = np.argsort(onsets, kind="stable")
    while len(left) >= fewest:
        times = onsets[left]
        starts, stops = times.searchsorted(times - reach), times.searchsorted(times + reach, "right")
        densest = (stops - starts).argmax()
        cluster = slice(starts[densest], stops[densest])
        if len(rows := sorted(left[cluster].tolist())) < fewest:
            return
        if len({segments[row] for row in rows}) >= fewest:
            yield rows
        left = np.delete(left, cluster)
