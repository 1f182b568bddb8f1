"""Alerts as Prefect events, for automations to act on."""

from collections import defaultdict
from collections.abc import Sequence

from prefect.events import emit_event

from flrwatch.pipeline.runner import Alert
from flrwatch.store.cache import digest
from flrwatch.tasks.notify import compose

EVENTS = {
    "opened": "flrwatch.incident.opened",
    "resolved": "flrwatch.incident.resolved",
    "stale": "flrwatch.source.stale",
}
SEGMENTS_LISTED = 100


def emit_events(alerts: Sequence[Alert]) -> None:
    """One event per monitor and kind, so that a whole fleet does not set an automation off a thousand times."""
    groups: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alert in alerts:
        groups[alert.monitor, alert.kind].append(alert)
    for (monitor, kind), group in groups.items():
        title, body, _ = compose(group)
        segments = [alert.segment[:200] for alert in group[:SEGMENTS_LISTED]]
        emit_event(
            EVENTS[kind],
            {
                "prefect.resource.id": f"flrwatch.monitor.{digest(monitor)[:12]}",
                "prefect.resource.name": monitor,
            },
            payload={"title": title, "body": body, "count": len(group), "segments": segments},
        )
