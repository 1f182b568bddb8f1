"""Follow incidents from one run to the next: which are the same, and how the others ended.

The steps give only the incidents of the current version, and give them no identity. So a run lifts the stored rows
before it writes. Afterwards each new row gets the `incident_id` of the row that it replaces, and the rows that the
steps cannot find again are put back.
"""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count, product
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
        after, named, closed = _spans(con, self.names, "incidents", "false"), dict[int, str](), []
        for place in {**self.before, **after}:
            olds, watched, cause = self.before[place], self.watched.get(place), self._cause(place)
            is_rejudged, taken = cause != "correction", {old.id for old in olds}
            behind = [old for old in olds if cause == "adopt" and self._is_behind(place, old)]
            ids = _matches([old for old in olds if old not in behind], after[place], watched, cause)
            for span in (span for span in after[place] if span.row not in ids):
                ids[span.row] = name = _identity(place, span.opened, taken)
                taken.add(name)
                self.new.add(name)
                if watched and span.resolved and (span.resolved > watched or not is_rejudged):
                    self.missed.add(name)
            named |= ids
            for old in (old for old in olds if not old.carried and old.id not in ids.values()):
                self.vanished[old.id] = old.opened, cause
                if old in behind or (old.resolved is None and is_rejudged):
                    closed.append((old.id, watched, cause))
        types = {"row": "int64", "id": "str"}
        con.register("named", pd.DataFrame([*named.items()], columns=list(types)).astype(types))
        types = {"id": "str", "until": "datetime64[us]", "cause": "str"}
        con.register("closed", pd.DataFrame(closed, columns=list(types)).astype(types))
        con.execute(SETTLE)

    def _is_behind(self, place: Place, span: Span) -> bool:
        """Tell whether the adopted reference ends after the incident opened, so that it cannot be found again."""
        monitor = self.edits[place[0]][1]
        opened = monitor.calendar.holding(span.opened)
        return not span.carried and any(opened < r.stop for r in monitor.references_of([place[1]]))

    def _cause(self, place: Place) -> str:
        """Say why a segment's incidents may differ from the stored ones, in the terms of `ended_by`."""
        if place[0] not in self.edits:
            return "upgrade" if place[0] in self.upgraded else "correction"
        old, new = (monitor.references_of([place[1]]) for monitor in self.edits[place[0]])
        return "adopt" if new and old != new else "edit"


def _matches(olds: list[Span], news: list[Span], watched: datetime | None, cause: str) -> dict[int, str]:
    """Pair old and new incidents, the most alike first, and return the identity of each new row in a pair."""
    pairs = [
        (score, new.row, old.id)
        for old, new in product(olds, news)
        if watched and (score := _score(old, new, watched, cause))
    ]
    ids: dict[int, str] = {}
    for _, row, name in sorted(pairs, reverse=True):
        if row not in ids and name not in ids.values():
            ids[row] = name
    return ids


def _score(old: Span, new: Span, watched: datetime, cause: str) -> tuple[bool, bool, bool, float] | None:
    """Return how alike two incidents are, as a tuple that sorts, or None if they cannot be the same."""
    is_same_day = old.opened == new.opened
    is_same_subject = (old.kind in FAULT_KINDS) == (new.kind in FAULT_KINDS)
    if old.carried:
        return (False, True, True, 0) if is_same_day and is_same_subject else None
    # A spike that lasts becomes a change of the relation. Earlier releases took any fault for one.
    is_renamed = cause == "upgrade" and (old.resolved is None) == (new.resolved is None)
    if not (is_same_subject or is_renamed or (is_same_day and "spike" in (old.kind, new.kind))):
        return None
    # Under new settings, only new readings can have resolved it.
    is_undone = old.resolved is None and new.resolved is not None and new.resolved <= watched
    if cause in ("edit", "adopt") and is_undone and new.kind not in FAULT_KINDS:
        return None
    end = min(old.recovered or watched, new.recovered or watched, watched)
    overlap = (end - max(old.onset, new.onset)).total_seconds()
    if not is_same_day and (overlap < 0 or (overlap == 0 and end < watched)):
        return None
    # New settings may cut an open incident in two. Its notes then stay with the open part, if the gap is the same.
    is_still_open = cause != "correction" and old.resolved is None and new.resolved is None
    is_same_gap = old.gap is None or abs(old.gap - (new.gap or 0)) <= old.tolerance
    return is_still_open and is_same_gap, is_same_day, is_same_subject, overlap


def _identity(place: Place, opened: datetime, taken: set[str]) -> str:
    """Name a new incident. The name does not depend on how many runs it took to find it."""
    seeds = (repr((*place, opened.isoformat(), attempt)).encode() for attempt in count())
    return next(name for seed in seeds if (name := hashlib.sha256(seed).hexdigest()[:12]) not in taken)


def _spans(
    con: duckdb.DuckDBPyConnection, names: list[str], table: str, carried: str
) -> dict[Place, list[Span]]:
    spans = defaultdict(list)
    rows = con.execute(SPANS.format(table=table, carried=carried), [names, list(FAULT_KINDS)]).fetchall()
    for monitor, segment, *span in rows:
        spans[monitor, segment].append(Span(*span))
    return spans
