"""Alerts as Prefect events, for automations to act on."""

from collections import defaultdict
from collections.abc import Sequence

from prefect.events import emit_event

from flrwatch.delivery.messages import KINDS, NAME_LENGTH, Alert, gather
from flrwatch.digests import digest

SEGMENTS_LISTED = 100


def emit_events(alerts: Sequence[Alert]) -> None:
    """One event per monitor and message, so that a whole fleet does not set an automation off a thousand times."""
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
