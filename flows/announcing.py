"""Alerts in Prefect: as events for automations to act on, and with links to their pages in the UI."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter

import httpx
from prefect.events import emit_event

from flrwatch.delivery.messages import KINDS, NAME_LENGTH, SEGMENTS_DESCRIBED, Alert, gather
from flrwatch.digests import digest
from flrwatch.flows.pages import Pages, Subject
from flrwatch.flows.runner import PrefectRunner
from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.project import Project

SEGMENTS_LISTED, MOST_PAGES = 100, 30


class LinkingRunner(PrefectRunner):
    """Runs the steps as Prefect tasks, and gives each alert a link."""

    def __init__(self, project: Project) -> None:
        super().__init__(project.dask)
        self._pages, self._links = Pages(project), dict[Subject, str]()

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Leave pages for the alerts that messages describe in full, and emit an event for each message."""
        described = (_subject(alert) for each in gather(alerts) for alert in each.alerts[:SEGMENTS_DESCRIBED])
        if subjects := [*dict.fromkeys(filter(None, described))]:
            with suppress(httpx.HTTPError, StoreError):  # Without their pages the alerts must still go out.
                self._links = self._pages.leave(subjects[:MOST_PAGES])
        by_monitor = attrgetter("monitor")
        for monitor, own in groupby(sorted(alerts, key=by_monitor), by_monitor):
            resource = {"prefect.resource.id": f"flrwatch.monitor.{digest(monitor)[:12]}"}
            for message in gather(alert._replace(link=self.link(alert)) for alert in own):
                segments = [alert.segment[:NAME_LENGTH] for alert in message.alerts[:SEGMENTS_LISTED]]
                content = {"title": message.title, "body": message.body(), "count": len(message.alerts)}
                emit_event(
                    KINDS[message.alerts[0].kind].event,
                    resource | {"prefect.resource.name": monitor},
                    payload=content | {"segments": segments},
                )

    def link(self, alert: Alert) -> str:
        """Give the alert's page, or else the form that makes that page, or else the run."""
        if subject := _subject(alert):
            return self._links.get(subject) or self._pages.form("charts", subject) or self._pages.run()
        return self._pages.run()


def _subject(alert: Alert) -> Subject | None:
    """Return the alert's event if that is open, or its segment if that is still there."""
    if alert.is_event:
        return Subject(alert.monitor, event=alert.event_id or "") if alert.kind == "opened" else None
    has_segment = alert.state and KINDS[alert.kind].noun != "monitor"
    return Subject(alert.monitor, alert.segment) if has_segment else None
