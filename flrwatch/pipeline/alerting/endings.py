"""How incidents end, and which of those that a new version no longer finds stay in the table.

The steps give only the incidents of the current version. So a run lifts the others out before it writes, and
puts them back afterwards, with those that it has just ended.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import duckdb

from flrwatch.schemas.monitor import Monitor
from flrwatch.store.versions import Stored

Place = tuple[str, str]
"""A monitor and a segment."""

LIFT = (
    """CREATE OR REPLACE TEMP TABLE earlier AS
    SELECT i.*, i.resolved IS NOT NULL AND (i.ended_by <> 'recovery' OR i.version < s.version
        OR s.version IS NULL) AS carried
    FROM incidents AS i LEFT JOIN segments AS s USING (monitor, segment) WHERE monitor IN $monitors""",
    """DELETE FROM incidents WHERE monitor IN $monitors
    AND (monitor, segment, opened) IN (SELECT monitor, segment, opened FROM earlier WHERE carried)""",
    "UPDATE incidents SET ended_by = NULL WHERE monitor IN $monitors",
)
WATCHED = """
SELECT monitor, segment, max(until) FROM (
    SELECT monitor, segment, coalesce(last_curve, first_period) AS until FROM segments WHERE monitor IN ?
    UNION ALL SELECT monitor, segment, greatest(opened, resolved) FROM earlier
) GROUP BY ALL
"""
CARRY = """
UPDATE earlier SET carried = true, resolved = coalesce(resolved, until), ended_by = coalesce(ended_by, cause)
FROM (SELECT unnest(?::BIGINT[]) AS row, unnest(?::TIMESTAMP[]) AS until, unnest(?::VARCHAR[]) AS cause)
WHERE earlier.rowid = row
"""
PUT_BACK = """
UPDATE incidents SET ended_by = 'recovery' WHERE resolved IS NOT NULL AND ended_by IS NULL;
UPDATE superseded_incidents SET ended_by = 'recovery' WHERE resolved IS NOT NULL AND ended_by IS NULL;
INSERT INTO incidents SELECT * EXCLUDE (carried) FROM earlier ANTI JOIN incidents USING (monitor, segment, opened)
WHERE carried;
"""
SPANS = "SELECT monitor, segment, opened, resolved, rowid FROM {} ORDER BY opened"


class Span(NamedTuple):
    opened: datetime
    resolved: datetime | None
    row: int


class Turn(NamedTuple):
    """What became of an incident in this run: `opened`, or how it ended."""

    what: str
    opened: datetime | None


@dataclass(frozen=True)
class Endings:
    watched: Mapping[Place, datetime]
    """How far each segment had been judged before this run."""
    before: Mapping[Place, list[Span]]
    edits: Mapping[str, tuple[Monitor, Monitor]]
    """The old and the new settings of each monitor that gets a new version."""
    after: dict[Place, list[Span]]

    @classmethod
    def lift(
        cls, con: duckdb.DuckDBPyConnection, monitors: list[Monitor], stored: Mapping[str, Stored]
    ) -> "Endings":
        names = [monitor.name for monitor in monitors]
        for statement in LIFT:
            con.execute(statement, {"monitors": names})
        watched = {(name, segment): at for name, segment, at in con.execute(WATCHED, [names]).fetchall()}
        edits = {
            new.name: (stored[new.name].monitor, new)
            for new in monitors
            if new.name in stored and stored[new.name].definition != new.definition()
        }
        return cls(watched, _spans(con, "earlier WHERE NOT carried"), edits, {})

    def settle(self, con: duckdb.DuckDBPyConnection) -> None:
        """Call this once the steps' rows are written."""
        self.after.update(_spans(con, "incidents WHERE ended_by IS NULL"))
        carried = [
            (span.row, self.watched[place], self._cause(place))
            for place, spans in self.before.items()
            if place[0] in self.edits
            for span in spans
            if self._is_behind(place, span) or (span.resolved is None and not self._successor(place, span))
        ]
        if carried:
            con.execute(CARRY, [list(column) for column in zip(*carried, strict=True)])
        con.execute(PUT_BACK)

    def turns(self, place: Place, announced: bool) -> Iterator[Turn]:
        """In order, what is news to someone who was last told that an incident is open, or that none is."""
        old = next((span for span in self.before.get(place, ()) if span.resolved is None), None)
        successor = self._successor(place, old) if announced and old else None
        if announced and not successor:
            yield Turn(self._cause(place) if old else "retired", old.opened if old else None)
        for span in self.after.get(place, ()):
            # Those that were over before the segment was last judged, or ever was, are history.
            is_news = span.resolved is None or span.resolved > self.watched.get(place, datetime.max)
            if is_news and span != successor:
                yield Turn("opened", span.opened)
            if span.resolved and (is_news or span == successor):
                yield Turn("recovery", span.opened)

    def _successor(self, place: Place, old: Span) -> Span | None:
        """The same incident as it is now known. Under new settings, only new readings can have resolved it."""
        watched = self.watched[place]
        begun = [span for span in self.after.get(place, ()) if span.opened <= watched]
        if not begun or self._is_behind(place, old):
            return None
        evidence_after = watched if place[0] in self.edits else old.opened
        return begun[-1] if (begun[-1].resolved or datetime.max) > evidence_after else None

    def _is_behind(self, place: Place, span: Span) -> bool:
        """Whether a newly adopted reference ends after the incident opened, so that it cannot be found again."""
        if self._cause(place) != "adopt":
            return False
        monitor = self.edits[place[0]][1]
        return any(monitor.calendar.holding(span.opened) < r.stop for r in monitor.references_of([place[1]]))

    def _cause(self, place: Place) -> str:
        if place[0] not in self.edits:
            return "correction"
        old, new = (monitor.references_of([place[1]]) for monitor in self.edits[place[0]])
        return "adopt" if new and old != new else "edit"


def _spans(con: duckdb.DuckDBPyConnection, rows: str) -> dict[Place, list[Span]]:
    spans = defaultdict(list)
    for monitor, segment, *span in con.execute(SPANS.format(rows)).fetchall():
        spans[monitor, segment].append(Span(*span))
    return spans
