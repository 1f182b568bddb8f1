"""What to do about an open incident or event, with the commands."""

import shlex
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from pathlib import Path

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, end_of
from flrwatch.store.incidents import StoredIncident


def new_reference(
    monitor: Monitor, incidents: Sequence[StoredIncident]
) -> tuple[date | int, date | int, bool]:
    """Propose the current regime of these incidents as a reference, at least one window long.

    Return its ends as `--from` and `--to` take them, and whether all its periods have been read.
    """
    first = max(incident.onset for incident in incidents)
    last = max(incident.last_curve or first for incident in incidents)
    shortest = first + timedelta(seconds=monitor.calendar.length * (monitor.window - 1))

    def typed(stamp: datetime) -> date | int:
        if not monitor.timed:
            return monitor.calendar.holding(stamp)
        return stamp if monitor.period == "hour" else stamp.date()

    return typed(first), typed(end_of(monitor, max(last, shortest))), last >= shortest


def what_to_do(monitor: Monitor, incident: StoredIncident, file: Path, *options: str) -> list[str]:
    """List what can be done about an open incident, each as "STEP: COMMAND". The commands get the `options` too."""
    # The segment may have an incident on the relation too, which a visit to the meter does not settle.
    alone = _option("--incident", incident.incident_id) if incident.on_readings else []
    return _steps(monitor, [incident], file, [*_option("--segment", incident.segment), *alone], options)


def event_steps(
    monitor: Monitor, incidents: Sequence[StoredIncident], file: Path, *options: str
) -> list[str]:
    """List likewise what can be done about all the incidents of an event at once."""
    return _steps(monitor, incidents, file, _option("--event", incidents[0].event_id), options)


def _steps(
    monitor: Monitor, incidents: Sequence[StoredIncident], file: Path, which: list[str], more: Sequence[str]
) -> list[str]:
    place, seen = (file, monitor.name, ""), all(incident.notes for incident in incidents)
    note = "To add a note" if seen else "Look for the cause, and mark this as seen"
    steps = [f"{note}: {command('acknowledge', *place, *which, '--note', 'what you found', *more)}"]
    on_relation = [incident for incident in incidents if not incident.on_readings]
    if monitor.reference.is_period and on_relation:
        *ends, ready = new_reference(monitor, on_relation)
        first, last = (f"{end:%Y-%m-%dT%H:%M}" if isinstance(end, datetime) else str(end) for end in ends)
        once = "" if ready else f", then once it has lasted {count(monitor.window, monitor.noun)}"
        typed = command("adopt", *place, *which, "--from", first, "--to", last, *more)
        steps.append(f"If it is the new normal{once}: {typed}")
    return steps


def command(name: str, file: Path, monitor: str, segment: str, *more: str) -> str:
    """Write a command on one monitor, and on one segment unless that is "", quoted for a shell."""
    chosen = [*_option("--monitor", monitor), *_option("--segment", segment)]
    return shlex.join(["flrwatch", name, str(file), *chosen, *more])


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value] if value else []
