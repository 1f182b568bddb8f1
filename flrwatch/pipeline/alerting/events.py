"""Find events: incidents of the same sort that began together across much of a fleet."""

from collections import Counter
from collections.abc import Iterator

import duckdb
import numpy as np
import pandas as pd

from flrcore.arrays import Ints
from flrwatch.schemas.monitor import Monitor

FEWEST_SEGMENTS, SMALLEST_SHARE = 5, 0.15
# A sort is a kind of fault of the readings, or the direction in which Y moved, if its mean moved much.
ONSETS = """
SELECT on_readings, list(COLUMNS('incident_id|event_id|segment|seconds') ORDER BY opened, segment)
FROM (
    SELECT incident_id, event_id, segment, opened,
        [epoch(coalesce(change_date, opened)), epoch(opened)]::BIGINT[] AS seconds,
        coalesce(kind IN ('zero', 'stuck', 'spike'), false) AS on_readings,
        CASE WHEN on_readings OR (kind = 'response' AND abs(gap) < 0.4 * estimate) THEN kind
            ELSE (coalesce(nullif(change_step, 0), gap, 0) > 0)::VARCHAR END AS sort
    FROM incidents WHERE monitor = ?
)
GROUP BY on_readings, sort ORDER BY min(opened), min(segment)
"""
LABEL = """
UPDATE incidents SET event_id = (SELECT event FROM members WHERE id = incident_id) WHERE monitor = ?
"""


def label_events(con: duckdb.DuckDBPyConnection, monitor: Monitor) -> None:
    """Fill `event_id` in a monitor's incidents. An event keeps the identity that most of its members had."""
    ((fleet,),) = con.execute("SELECT count(*) FROM segments WHERE monitor = ?", [monitor.name]).fetchall()
    if fleet < FEWEST_SEGMENTS:
        return
    fewest, members = max(FEWEST_SEGMENTS, SMALLEST_SHARE * fleet), dict[str, str]()
    for on_readings, ids, earlier, segments, seconds in con.execute(ONSETS, [monitor.name]).fetchall():
        # A fault of the readings is dated exactly, and a change of the relation to within about a cycle.
        reach = monitor.calendar.length * (1 if on_readings else monitor.calendar.cycle)
        for rows in together(np.array(seconds), segments, reach, fewest):
            taken = {None, *members.values()}
            known = [name for name, _ in Counter(earlier[row] for row in rows).most_common()]
            event = next(name for name in (*known, *(f"e{ids[row]}" for row in rows)) if name not in taken)
            members |= {ids[row]: event for row in rows}
    con.register("members", pd.DataFrame(list(members.items()), columns=["id", "event"], dtype="str"))
    con.execute(LABEL, [monitor.name])


def together(times: Ints, segments: list[str], reach: int, fewest: float) -> Iterator[list[int]]:
    """Yield the rows of each cluster of onsets that spans `fewest` segments, the densest first.

    `times` has each incident's onset and opening. One that opened among those onsets belongs to them too, since
    the alarm dates a step early if a slow drift came before it.

    >>> times = np.array([[0, 5], [20, 52], [50, 55], [51, 53], [53, 60], [58, 61]])
    >>> list(together(times, list("abcdef"), reach=3, fewest=3))
    [[1, 2, 3, 4]]
    """
    left = np.argsort(times[:, 0], kind="stable")
    while len(left) >= fewest:
        onsets = times[left, 0]
        starts, stops = onsets.searchsorted(onsets - reach), onsets.searchsorted(onsets + reach, "right")
        densest = (stops - starts).argmax()
        if len(core := onsets[starts[densest] : stops[densest]]) < fewest:
            return
        # A closure may itself take a week, so the reach is counted from the middle half of those onsets.
        first = min(core[0], core[len(core) // 4] - reach)
        last = max(core[-1], core[-1 - len(core) // 4] + reach)
        inside = ((first <= times[left]) & (times[left] <= last)).any(axis=1)
        if len({segments[row] for row in left[inside]}) >= fewest:
            yield sorted(left[inside].tolist())
        left = left[~inside]
