"""Word the alerts about incidents and events, and put them in the worklist's order."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.alerting.endings import Endings, Place
from flrwatch.pipeline.run import Run
from flrwatch.schemas.wording import count, spelt
from flrwatch.store.incidents import StoredIncident, incidents_of
from flrwatch.words.account import ENDINGS, about_incident
from flrwatch.words.fleet import about_event
from flrwatch.words.steps import event_steps, what_to_do

TOLD_SINGLY = "SELECT DISTINCT incident_id FROM alerts WHERE kind = 'opened'"
DISSOLVED = "These incidents are no longer taken for one event; `worklist` has those that are open."


class Concern(NamedTuple):
    """Something that is wrong, as `private.announced` holds it."""

    monitor: str
    segment: str
    topic: str
    """`incident` on the relation, `readings`, `event`, `blind` or `failed`."""
    subject: str
    """The identity of the incident or event; else empty."""

    def closing(self, message: str) -> Alert:
        """Return the alert that ends this concern without a recovery."""
        kind = {"blind": "dropped", "failed": "retired"}.get(self.topic, "ended")
        alert = Alert(self.monitor, self.segment, kind, message, on_readings=self.topic == "readings")
        if self.topic == "event":
            return alert._replace(event_id=self.subject)
        return alert._replace(incident_id=self.subject or None)


class News:
    """The difference between the incidents and events that were announced as open, and those that there are."""

    def __init__(
        self, con: duckdb.DuckDBPyConnection, run: Run, endings: Endings, told: set[Concern]
    ) -> None:
        self._endings, self._file, self._options = endings, run.journal.file, run.project.options
        self._monitors = {monitor.name: monitor for monitor in run.monitors}
        self._told = {concern.subject: concern for concern in sorted(told) if concern.subject}
        self._told_singly = {name for (name,) in con.execute(TOLD_SINGLY).fetchall()}
        self._incidents = {i.incident_id or "": i for found in incidents_of(con).values() for i in found}
        self._successors = {i.before.incident_id: i for i in self._incidents.values() if i.before}
        self._events: dict[str, list[StoredIncident]] = defaultdict(list)
        for incident in sorted(self._incidents.values(), key=lambda each: each.rank or inf):
            if incident.event_id:
                self._events[incident.event_id].append(incident)

    def alerts(self, states: Mapping[Place, str]) -> list[Alert]:
        """Return the alerts in rounds, each in the worklist's order. The latest of each key is in the last."""
        by_key: dict[tuple[str, ...], list[Alert]] = defaultdict(list)
        for alert in (*self._of_vanished(), *self._of_incidents(), *self._of_events()):
            by_key[alert.key].append(alert)
        ranks = {name: incident.rank for name, incident in self._incidents.items()}
        ranks |= {name: members[0].rank for name, members in self._events.items()}
        ordered = []
        for key, alerts in by_key.items():
            for turn, alert in enumerate(alerts, 1 - len(alerts)):
                then = "incident" if alert.kind == "opened" else "ok"
                state = then if turn or alert.is_event else states.get((alert.monitor, alert.segment))
                rank = ranks.get(alert.incident_id or alert.event_id or "") or inf
                ordered.append((turn, rank, key, alert._replace(state=state)))
        return [alert for *_, alert in sorted(ordered)]

    def _is_news(self, incident: StoredIncident) -> bool:
        if incident.incident_id in self._told or incident.monitor not in self._monitors:
            return False
        return incident.resolved is None or incident.incident_id in self._endings.missed

    def _of_vanished(self) -> Iterator[Alert]:
        """Close what was announced and is no longer in the table, or no longer has a monitor."""
        for name, told in self._told.items():
            if told.topic == "event" and name not in self._events:
                yield told.closing(DISSOLVED)
            elif told.topic != "event" and not (name in self._incidents and told.monitor in self._monitors):
                opened, cause = self._endings.vanished.get(name, (None, "retired"))
                which = f" that opened on {spelt(self._monitors[told.monitor], opened)}" if opened else ""
                yield told.closing(
                    f"The incident{which} was closed because {ENDINGS[cause]}, not because it recovered."
                )

    def _of_incidents(self) -> Iterator[Alert]:
        for name, incident in self._incidents.items():
            told, is_news = self._told.get(name), self._is_news(incident)
            if incident.monitor not in self._monitors or not (told or is_news):
                continue
            members, successor = self._events.get(incident.event_id or ""), self._successors.get(name)
            # The alert of a successor tells of both, but must not hide a worse gap in between.
            if is_news and not members and (successor is None or successor.improvement):
                yield self._about(incident, "opened")
            elif told and told.topic == "readings" and not incident.on_readings:
                yield self._about(incident, "lasting")
            ends_with_event = members and name not in self._told_singly and all(m.resolved for m in members)
            if incident.ended_by not in (None, "change") and not ends_with_event:
                yield self._about(incident, "resolved" if incident.ended_by == "recovery" else "ended")

    def _about(self, incident: StoredIncident, kind: str) -> Alert:
        monitor, before = self._monitors[incident.monitor], incident.before
        steps = [] if incident.resolved else what_to_do(monitor, incident, self._file, *self._options)
        follows_news = before and (before.incident_id in self._told or self._is_news(before))
        needs_no_action = incident.harmless or incident.notes or (incident.improvement and follows_news)
        return Alert(
            incident.monitor,
            incident.segment,
            kind,
            "\n".join([about_incident(monitor, incident), *steps]),
            incident_id=incident.incident_id,
            event_id=incident.event_id,
            informational=kind == "opened" and bool(needs_no_action),
            on_readings=incident.on_readings,
        )

    def _of_events(self) -> Iterator[Alert]:
        """Announce each event once. Incidents that join it later are in the worklist, and raise nothing."""
        for name, members in self._events.items():
            first, still_open = members[0], [member for member in members if member.resolved is None]
            alert = Alert(first.monitor, "", "opened", "", event_id=name, on_readings=first.on_readings)
            if is_news := name not in self._told and any(map(self._is_news, members)):
                monitor = self._monitors[first.monitor]
                steps = event_steps(monitor, still_open, self._file, *self._options) if still_open else []
                message = "\n".join([about_event(monitor, members), *steps])
                is_harmless = bool(still_open) and all(m.harmless or m.notes for m in still_open)
                yield alert._replace(message=message, informational=is_harmless)
            if not still_open and (is_news or name in self._told):
                recovered = sum(member.ended_by == "recovery" for member in members)
                kind = "resolved" if recovered == len(members) else "ended"
                message = f"The {count(len(members), 'incident')} of this event are over, and {recovered} recovered."
                yield alert._replace(kind=kind, message=message)
