"""Alerts in Prefect: as events for automations to act on, and with links to their pages in the UI."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import httpx
from prefect.events import emit_event

from flrwatch.delivery.messages import KINDS, NAME_LENGTH, SEGMENTS_DESCRIBED, Alert, gather
from flrwatch.digests import digest
from flrwatch.flows.pages import Pages
from flrwatch.flows.runner import PrefectRunner
from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.project import Project
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading

SEGMENTS_LISTED, MOST_PAGES = 100, 30


class LinkingRunner(PrefectRunner):
    """Runs the steps as Prefect tasks, and gives each alert a link."""

    def __init__(self, project: Project) -> None:
        super().__init__(project.dask)
        self.pages = Pages(project)
        self._links: dict[tuple[str, str, str], str] = {}

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Leave pages for the alerts that messages describe in full. Without them the alerts must still go out."""
        described = [a for m in gather(alerts) for a in m.alerts[:SEGMENTS_DESCRIBED] if _has_page(a)][
            :MOST_PAGES
        ]
        monitors = {monitor.name: monitor for monitor in self.pages.project.monitors}
        if described:
            with suppress(httpx.HTTPError, StoreError), reading(self.pages.project.results_path) as con:
                states = segment_states(con)
                for place in dict.fromkeys(_place(alert) for alert in described if alert.monitor in monitors):
                    self._links[place] = self.pages.leave(
                        con, monitors[place[0]], states.get(place[0], []), *place[1:]
                    )
        emit_events([alert._replace(link=self.link(alert)) for alert in alerts])

    def link(self, alert: Alert) -> str:
        """Give the alert's page, or else the form that makes that page, or else the run."""
        monitor, segment, event = place = _place(alert)
        if not _has_page(alert):
            return self.pages.run()
        fields = {"event": event} if event else {"segment": segment}
        return (
            self._links.get(place) or self.pages.form("charts", monitor=monitor, **fields) or self.pages.run()
        )


def _has_page(alert: Alert) -> bool:
    """Whether the alert is about a segment that is still there, or an event that is open."""
    return KINDS[alert.kind].noun != "monitor" and (
        alert.kind == "opened" if alert.is_event else bool(alert.state)
    )


def _place(alert: Alert) -> tuple[str, str, str]:
    return alert.monitor, alert.segment, (alert.event_id or "") * alert.is_event


def emit_events(alerts: Sequence[Alert]) -> None:
    """Emit one event for each monitor and message, so that a fleet does not set an automation off 1,000 times."""
    groups: dict[str, list[Alert]] = defaultdict(list)
    for alert in alerts:
        groups[alert.monitor].append(alert)
    for monitor, group in groups.items():
        for message in gather(group):
            emit_event(
                KINDS[message.alerts[0].kind].event,
                {
                    "prefect.resource.id": f"flrwatch.monitor.{digest(monitor)[:12]}",
                    "prefect.resource.name": monitor,
                },
                payload={
                    "title": message.title,
                    "body": message.body(),
                    "count": len(message.alerts),
                    "segments": [alert.segment[:NAME_LENGTH] for alert in message.alerts[:SEGMENTS_LISTED]],
                },
            )
