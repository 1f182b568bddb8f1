"""Incidents as people are told of them: each with all its notes."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

import duckdb

from flrwatch.store.reading import Row, rows_of

FAULT_KINDS = ("zero", "stuck", "spike")
INCIDENTS = """
SELECT incidents.* REPLACE (w.gap_per_day AS gap_per_day), last_curve, rank, cost_per_day, harmless, silent
FROM incidents LEFT JOIN segments USING (monitor, segment) LEFT JOIN worklist AS w USING (incident_id)
ORDER BY resolved IS NULL, rank DESC, incidents.version, opened
"""
NOTES = "SELECT incident_id, acknowledged_at, note FROM acknowledgements ORDER BY rowid"


class Note(NamedTuple):
    acknowledged_at: datetime
    text: str


class StoredIncident(Row):
    """A row of `incidents`, with its segment's `last_curve`. One that was stored before gaps were has none.

    While it is open, it also has `rank`, `gap_per_day`, `cost_per_day`, `harmless` and `silent` of `worklist`.
    """

    opened: datetime
    change_date: datetime | None
    notes: list[Note]
    before: "StoredIncident | None"
    """The incident that it took over from."""

    @property
    def on_readings(self) -> bool:
        return self.kind in FAULT_KINDS

    @property
    def onset(self) -> datetime:
        return self.change_date or self.opened


def incidents_of(con: duckdb.DuckDBPyConnection) -> dict[tuple[str, str], list[StoredIncident]]:
    """Return each monitor's and segment's incidents, oldest first, with the open ones last."""
    notes = defaultdict(list)
    for incident_id, *note in con.execute(NOTES).fetchall():
        notes[incident_id].append(Note(*note))
    found: dict[tuple[str, str], list[StoredIncident]] = defaultdict(list)
    changed: dict[tuple[str, str, bool, datetime | None], StoredIncident] = {}
    for row in rows_of(con, INCIDENTS):
        incident = StoredIncident(**vars(row), notes=notes[row.incident_id])
        place = incident.monitor, incident.segment
        incident.before = changed.get((*place, incident.on_readings, incident.opened))
        if incident.ended_by == "change":
            changed[*place, incident.on_readings, incident.resolved] = incident
        found[place].append(incident)
    return dict(found)
