"""The state of every segment, as `status`, alerts and reports need it."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import duckdb

from flrwatch.schemas.errors import MonitorFileError
from flrwatch.store.incidents import StoredIncident, incidents_of

STATES = ("failed", "incident", "blind", "ok")
SEGMENTS = """
SELECT monitor, segment, h.state, h.since, h.reason, h.action, blind_reason, blind_action, h.blindness,
       d.window_end, d.decision, d.estimate, d.lower, d.upper, d.tolerance, d.reason,
       s.last_curve, s.reference_change, m.checked_at, n.since, n.factor
FROM health AS h
LEFT JOIN segments AS s USING (monitor, segment)
LEFT JOIN latest_decisions AS d USING (monitor, segment)
LEFT JOIN (FROM monitors WHERE is_current) AS m USING (monitor)
LEFT JOIN (FROM noisy_stretches WHERE until IS NULL) AS n USING (monitor, segment)
ORDER BY d.decision IS DISTINCT FROM 'deviation', d.decision IS DISTINCT FROM 'inconclusive',
         d.estimate / d.tolerance DESC, segment, monitor
"""


class SegmentState(NamedTuple):
    """A row of `health`, the segment's latest decision if it has one, and all its incidents."""

    monitor: str
    segment: str
    state: str
    since: datetime
    why: str
    action: str | None
    blind_reason: str | None
    blind_action: str | None
    blindness: str | None
    window_end: datetime | None
    decision: str | None
    estimate: float | None
    lower: float | None
    upper: float | None
    tolerance: float | None
    reason: str | None
    last_curve: datetime | None
    reference_change: datetime | None
    checked_at: datetime | None
    noisy_since: datetime | None
    noise_factor: float | None
    incidents: list[StoredIncident]

    @property
    def is_stale(self) -> bool:
        return self.blindness == "stale"

    @property
    def open(self) -> list[StoredIncident]:
        """The open incidents in the worklist's order: at most one on the relation and one on the readings."""
        return [incident for incident in reversed(self.incidents) if incident.resolved is None]

    @property
    def incident(self) -> StoredIncident | None:
        """The open incident that comes first on the worklist."""
        return self.incidents[-1] if self.incidents and self.incidents[-1].resolved is None else None

    @property
    def needs_action(self) -> bool:
        """Whether an incident is open that is neither acknowledged nor harmless."""
        return any(not incident.notes and not incident.harmless for incident in self.open)

    @property
    def past(self) -> list[StoredIncident]:
        """The incidents that have ended, newest first."""
        return [incident for incident in reversed(self.incidents) if incident.resolved is not None]

    @property
    def size(self) -> float:
        """The open incident's gap, or else the latest window's, in tolerances."""
        sized = self.incident or self
        return sized.estimate / sized.tolerance if sized.estimate and sized.tolerance else 0


def segment_states(con: duckdb.DuckDBPyConnection) -> dict[str, list[SegmentState]]:
    """Return each monitor's segments in the worklist's order, then the blind ones and the rest.

    The monitors are in the order of their first segments: by state, then by cost, then by size.
    """
    incidents = incidents_of(con)
    every = [
        SegmentState._make((*row, incidents.get(row[:2], []))) for row in con.execute(SEGMENTS).fetchall()
    ]
    states: dict[str, list[SegmentState]] = {}
    for state in sorted(every, key=_urgency):
        states.setdefault(state.monitor, []).append(state)
    return dict(sorted(states.items(), key=lambda item: _monitor_urgency(item[1][0])))


def only(
    states: dict[str, list[SegmentState]], monitors: Sequence[str], segments: Sequence[str]
) -> dict[str, list[SegmentState]]:
    """Select monitors, with or without results. If `segments` are named, keep only those and their monitors."""
    chosen = {name: states.get(name, []) for name in monitors}
    if not segments:
        return chosen
    if unknown := sorted({*segments} - {state.segment for found in chosen.values() for state in found}):
        raise MonitorFileError(f"there is no segment `{unknown[0]}`; `flrwatch status --all` lists them")
    kept = {name: [state for state in found if state.segment in segments] for name, found in chosen.items()}
    return {name: found for name, found in kept.items() if found}


def _urgency(state: SegmentState) -> tuple[float, ...]:
    if incident := state.incident:
        return STATES.index(state.state), 0, incident.rank
    return STATES.index(state.state), 1, not state.blindness, not state.incidents


def _monitor_urgency(first: SegmentState) -> tuple[float, ...]:
    if incident := first.incident:
        cost = 0 if incident.silent else abs(incident.cost_per_day or 0)
        return STATES.index(first.state), 0, incident.harmless, -cost, -first.size
    return STATES.index(first.state), 1
