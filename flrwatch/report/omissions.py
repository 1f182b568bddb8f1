"""The intervals in which a segment was not judged, each with its reason."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import duckdb

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, end_of, interval, spelt

# Rows that follow one another without a break have the same difference between their number and their rank.
LEFT_OUT = """
SELECT id, min(period_start), max(period_start), count(*), reason
FROM (
    SELECT id, period_start, reason, epoch(period_start)::BIGINT
        - length * row_number() OVER (PARTITION BY id, reason ORDER BY period_start) AS island
    FROM excluded_curves JOIN shown USING (monitor, segment) WHERE in_full
)
GROUP BY id, reason, island ORDER BY 2
"""
UNJUDGED = """
SELECT id, min(window_end), max(window_end), count(*), arg_max(reason, window_end)
FROM (
    SELECT id, window_end, reason, epoch(window_end)::BIGINT
        - length * every * row_number() OVER (PARTITION BY id ORDER BY window_end) AS island
    FROM decisions JOIN shown USING (monitor, segment) WHERE in_full AND decision = 'not_evaluated'
)
GROUP BY id, island ORDER BY 2
"""
# An interval of left-out periods gets a line of its own from this length on; the rest are counted.
LONG, MOST_LINES = 7, 8


class Omission(NamedTuple):
    first: datetime
    last: datetime
    rows: int
    reason: str

    @property
    def why(self) -> str:
        """The reason without the category that it begins with."""
        return self.reason.partition(": ")[2] or self.reason


def omissions(con: duckdb.DuckDBPyConnection, query: str) -> dict[int, list[Omission]]:
    found = defaultdict(list)
    for row in con.execute(query).fetchall():
        found[row[0]].append(Omission(*row[1:]))
    return found


def in_words(monitor: Monitor, left_out: list[Omission], unjudged: list[Omission]) -> Iterator[str]:
    for first, last, rows, reason in unjudged:
        start, end = (spelt(monitor, end_of(monitor, stamp)) for stamp in (first, last))
        which = (
            f"{rows:,} windows that end from {start} to {end}. For the last"
            if rows > 1
            else f"window to {end}"
        )
        yield f"No decision for the {which}: {reason}."
    long = sorted(
        sorted((part for part in left_out if part.rows >= LONG), key=lambda part: -part.rows)[:MOST_LINES]
    )
    others: Counter[str] = Counter()
    for part in left_out:
        if part in long:
            yield f"{count(part.rows, monitor.noun)} left out {interval(monitor, part.first, part.last)}: {part.why}."
        else:
            others[part.why] += part.rows
    for why, periods in others.most_common():
        yield f"{count(periods, 'other ' * bool(long) + monitor.noun)} left out: {why}."
