"""Incidents as people are told of them: each with all its notes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import NamedTuple

import duckdb

FAULT_KINDS = ("zero", "stuck", "spike")
INCIDENTS = """
SELECT COLUMNS(lambda name: name IN $columns AND name <> 'gap_per_day'), rate AS gap_per_day
FROM incidents LEFT JOIN (SELECT monitor, segment, last_curve FROM segments) USING (monitor, segment)
LEFT JOIN (SELECT incident_id, rank, gap_per_day AS rate, cost_per_day, harmless FROM worklist) USING (incident_id)
ORDER BY resolved IS NULL, rank DESC, version, opened
"""
NOTES = "SELECT incident_id, acknowledged_at, note FROM acknowledgements ORDER BY rowid"


class Note(NamedTuple):
    acknowledged_at: datetime
    text: str


@dataclass
class StoredIncident:
    """A row of `incidents`. One that was stored before gaps were has none."""

    monitor: str
    segment: str
    version: int
    opened: datetime
    tolerance: float
    incident_id: str | None = None
    kind: str | None = None
    event_id: str | None = None
    estimate: float | None = None
    resolved: datetime | None = None
    ended_by: str | None = None
    recovered: datetime | None = None
    change_date: datetime | None = None
    change_earliest: datetime | None = None
    change_latest: datetime | None = None
    gradual: bool | None = None
    improvement: bool | None = None
    n_periods: int | None = None
    gap: float | None = None
    gap_lower: float | None = None
    gap_upper: float | None = None
    gap_percent: float | None = None
    gap_total: float | None = None
    cost: float | None = None
    reading: float | None = None
    last_seen: datetime | None = None
    expected_total: float | None = None
    change_step: float | None = None
    change_hours: Sequence[float] | None = None
    change_shift: float | None = None
    change_days: Sequence[float] | None = None
    change_response: float | None = None
    change_gain: float | None = None
    observed_by_weekday: Sequence[float] | None = None
    x_outside: float | None = None
    gap_by_position: Sequence[float] | None = None
    y_span: Sequence[float] | None = None
    typical_curves: Sequence[float] | None = None
    last_curve: datetime | None = None
    """The segment's latest usable period."""
    rank: int | None = None
    """This and the next three are as in `worklist`, and None once the incident has ended."""
    gap_per_day: float | None = None
    cost_per_day: float | None = None
    harmless: bool | None = None
    before: "StoredIncident | None" = field(default=None, repr=False)
    """The incident that it took over from."""
    notes: list[Note] = field(default_factory=list)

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
    result = con.execute(INCIDENTS, {"columns": [column.name for column in fields(StoredIncident)]})
    names = [column[0] for column in result.description]
    found: dict[tuple[str, str], list[StoredIncident]] = defaultdict(list)
    changed: dict[tuple[str, str, bool, datetime | None], StoredIncident] = {}
    for row in result.fetchall():
        incident = StoredIncident(**dict(zip(names, row, strict=True)))
        incident.notes = notes[incident.incident_id]
        place = incident.monitor, incident.segment
        incident.before = changed.get((*place, incident.on_readings, incident.opened))
        if incident.ended_by == "change":
            changed[*place, incident.on_readings, incident.resolved] = incident
        found[place].append(incident)
    return dict(found)
