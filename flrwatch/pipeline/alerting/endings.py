"""Follow incidents from one run to the next: which are the same, and how the others ended.

The steps give only the incidents of the current version, and give them no identity. So a run lifts the stored rows
before it writes. Afterwards each new row gets the `incident_id` of the row that it replaces, and the rows that the
steps cannot find again are put back.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import NamedTuple

import duckdb
import pandas as pd

from flrwatch.schemas.monitor import Monitor
from flrwatch.store.incidents import FAULT_KINDS
from flrwatch.store.versions import Stored

Place = tuple[str, str]
"""A monitor and a segment."""

EARLIER = """
CREATE OR REPLACE TEMP TABLE earlier AS
SELECT i.*, i.resolved IS NOT NULL
    AND (i.ended_by NOT IN ('recovery', 'change') OR i.version < s.version OR s.version IS NULL) AS carried
FROM incidents AS i LEFT JOIN segments AS s USING (monitor, segment) WHERE monitor IN ?
"""
LIFT = """
DELETE FROM incidents WHERE incident_id IN (SELECT incident_id FROM earlier WHERE carried);
UPDATE incidents SET incident_id = NULL, event_id = NULL, cost = NULL WHERE monitor IN (SELECT monitor FROM earlier);
"""
WATCHED = """
SELECT monitor, segment, max(until) FROM (
    SELECT monitor, segment, coalesce(last_curve, first_period) AS until FROM segments WHERE monitor IN ?
    UNION ALL SELECT monitor, segment, greatest(opened, resolved) FROM earlier
) GROUP BY ALL
"""
# Only a run of format 3 or later fills `worse`.
UPGRADED = "SELECT monitor FROM monitors WHERE is_current AND worse IS NULL"
SPANS = """
SELECT monitor, segment, rowid, incident_id, kind, opened, coalesce(change_date, opened), recovered, resolved,
       gap, tolerance, {carried}
FROM {table} WHERE monitor IN ? ORDER BY opened, kind IN ?
"""
SETTLE = """
UPDATE incidents SET incident_id = id FROM named WHERE incidents.rowid = row;
UPDATE incidents SET ended_by = 'recovery' WHERE resolved IS NOT NULL AND ended_by IS NULL;
UPDATE incidents AS i SET event_id = e.event_id FROM earlier AS e WHERE i.incident_id = e.incident_id;
UPDATE superseded_incidents AS s SET incident_id = e.incident_id, event_id = e.event_id, cost = e.cost
FROM earlier AS e WHERE s.incident_id IS NULL
    AND (s.monitor, s.segment, s.opened, s.run_id) = (e.monitor, e.segment, e.opened, e.run_id);
UPDATE earlier SET carried = true, resolved = coalesce(resolved, until), ended_by = coalesce(ended_by, cause)
FROM closed WHERE incident_id = id;
INSERT INTO incidents SELECT * EXCLUDE (carried) FROM earlier ANTI JOIN incidents USING (incident_id) WHERE carried;
"""


class Span(NamedTuple):
    """The columns of an incident by which it is recognised."""

    row: int
    id: str
    kind: str | None
    opened: datetime
    onset: datetime
    recovered: datetime | None
    resolved: datetime | None
    gap: float | None
    tolerance: float
    carried: bool


@dataclass(frozen=True)
class Endings:
    names: list[str]
    watched: Mapping[Place, datetime]
    """How far each segment had been judged before this run."""
    before: Mapping[Place, list[Span]]
    edits: Mapping[str, tuple[Monitor, Monitor]]
    """The old and the new settings of each monitor that gets a new version."""
    upgraded: set[str]
    """The monitors whose stored incidents were found by an earlier release."""
    new: set[str] = field(default_factory=set)
    """The incidents that have got their identity in this run."""
    missed: set[str] = field(default_factory=set)
    """Those among them that are over, and that new readings or a backfill have revealed."""
    vanished: dict[str, tuple[datetime, str]] = field(default_factory=dict)
    """When each incident that is no longer found had opened, and why it is gone."""

    @classmethod
    def lift(
        cls, con: duckdb.DuckDBPyConnection, monitors: list[Monitor], stored: Mapping[str, Stored]
    ) -> "Endings":
        """Note the incidents of these monitors. Call this before the steps' rows are written."""
        names = [monitor.name for monitor in monitors]
        con.execute(EARLIER, [names]).execute(LIFT)
        watched = {(name, segment): at for name, segment, at in con.execute(WATCHED, [names]).fetchall()}
        edits = {
            new.name: (stored[new.name].monitor, new)
            for new in monitors
            if new.name in stored and stored[new.name].definition != new.definition()
        }
        upgraded = {name for (name,) in con.execute(UPGRADED).fetchall()}
        return cls(names, watched, _spans(con, names, "earlier", "carried"), edits, upgraded)

    def settle(self, con: duckdb.DuckDBPyConnection) -> None:
        """Once the rows are written, give each its identity, and close the incidents that a new version ends."""
        after, closed = _spans(con, self.names, "incidents", "false"), []
        named: list[tuple[int, str]] = []
        for place in {**self.before, **after}:
            olds, watched = self.before.get(place, []), self.watched.get(place)
            ids, taken = self._matches(place, olds, after.get(place, [])), {old.id for old in olds}
            for span in after.get(place, []):
                if span.row not in ids:
                    ids[span.row] = next(name for name in _names(place, span.opened) if name not in taken)
                    taken.add(ids[span.row])
                    self.new.add(ids[span.row])
                    if (
                        watched
                        and span.resolved
                        and (span.resolved > watched or not self._is_rejudged(place))
                    ):
                        self.missed.add(ids[span.row])
            named += ids.items()
            for old in (old for old in olds if not old.carried and old.id not in ids.values()):
                self.vanished[old.id] = old.opened, (cause := self._cause(place))
                if self._is_behind(place, old) or (old.resolved is None and self._is_rejudged(place)):
                    closed.append((old.id, watched, cause))
        con.register("named", pd.DataFrame(named, columns=["row", "id"]).astype({"row": int, "id": "str"}))
        types = {"id": "str", "until": "datetime64[us]", "cause": "str"}
        con.register("closed", pd.DataFrame(closed, columns=list(types)).astype(types))
        con.execute(SETTLE)

    def _matches(self, place: Place, olds: list[Span], news: list[Span]) -> dict[int, str]:
        """Pair old and new incidents, the most alike first, and return the identity of each new row in a pair."""
        pairs = [
            (score, new.row, old.id)
            for old in olds
            for new in news
            if (score := self._score(place, old, new))
        ]
        ids: dict[int, str] = {}
        for _, row, name in sorted(pairs, reverse=True):
            if row not in ids and name not in ids.values():
                ids[row] = name
        return ids

    def _score(self, place: Place, old: Span, new: Span) -> tuple[bool, bool, bool, float] | None:
        """Return how alike two incidents are, as a tuple that sorts, or None if they cannot be the same."""
        watched, is_same_day = self.watched[place], old.opened == new.opened
        is_same_subject = (old.kind in FAULT_KINDS) == (new.kind in FAULT_KINDS)
        if old.carried:
            return (False, True, True, 0) if is_same_day and is_same_subject else None
        # A spike that lasts becomes a change of the relation. Earlier releases took any fault for one.
        is_renamed = place[0] in self.upgraded and (old.resolved is None) == (new.resolved is None)
        if not (is_same_subject or is_renamed or (is_same_day and "spike" in (old.kind, new.kind))):
            return None
        # Under new settings, only new readings can have resolved it.
        is_undone = old.resolved is None and new.resolved is not None and new.resolved <= watched
        if self._is_behind(place, old) or (
            place[0] in self.edits and is_undone and new.kind not in FAULT_KINDS
        ):
            return None
        end = min(old.recovered or watched, new.recovered or watched, watched)
        overlap = (end - max(old.onset, new.onset)).total_seconds()
        if not is_same_day and (overlap < 0 or (overlap == 0 and end < watched)):
            return None
        # New settings may cut an open incident in two. Its notes then stay with the open part, if the gap is the same.
        is_still_open = self._is_rejudged(place) and old.resolved is None and new.resolved is None
        is_same_gap = old.gap is None or abs(old.gap - (new.gap or 0)) <= old.tolerance
        return is_still_open and is_same_gap, is_same_day, is_same_subject, overlap

    def _is_rejudged(self, place: Place) -> bool:
        """Tell whether new settings or a new release have judged the same readings again."""
        return place[0] in self.edits or place[0] in self.upgraded

    def _is_behind(self, place: Place, span: Span) -> bool:
        """Tell whether a newly adopted reference ends after the incident opened, so that it cannot be found again."""
        if self._cause(place) != "adopt":
            return False
        monitor = self.edits[place[0]][1]
        return any(monitor.calendar.holding(span.opened) < r.stop for r in monitor.references_of([place[1]]))

    def _cause(self, place: Place) -> str:
        if place[0] not in self.edits:
            return "upgrade" if place[0] in self.upgraded else "correction"
        old, new = (monitor.references_of([place[1]]) for monitor in self.edits[place[0]])
        return "adopt" if new and old != new else "edit"


def _names(place: Place, opened: datetime) -> Iterator[str]:
    """Yield identities for a new incident. They do not depend on how many runs it took to find it."""
    for attempt in count():
        yield hashlib.sha256(repr((*place, opened.isoformat(), attempt)).encode()).hexdigest()[:12]


def _spans(
    con: duckdb.DuckDBPyConnection, names: list[str], table: str, carried: str
) -> dict[Place, list[Span]]:
    spans = defaultdict(list)
    rows = con.execute(SPANS.format(table=table, carried=carried), [names, list(FAULT_KINDS)]).fetchall()
    for monitor, segment, *span in rows:
        spans[monitor, segment].append(Span(*span))
    return spans
