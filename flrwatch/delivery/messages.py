"""Alerts gathered into messages, and a message cut to the length that a service takes."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from flrwatch.schemas.wording import count, printable

MOST_ALERTS, SEGMENTS_DESCRIBED, NAME_LENGTH, MOST_CHARACTERS = 1000, 10, 200, 8000
# Chat services take <!channel>, <address|words> and @everyone for markup. Their wide twins are mere text.
NO_MARKUP = str.maketrans("<>@", "\uff1c\uff1e\uff20")
COMMAND = re.compile(r"(?m)(?<=: )flrwatch [a-z]+ .*[<>@].*$")


class Kind(NamedTuple):
    topic: str
    """The state that an alert of this kind begins or ends."""
    begins: bool
    noun: str
    verb: str
    event: str


KINDS = {
    "opened": Kind("incident", True, "incident", "opened", "flrwatch.incident.opened"),
    "lasting": Kind("incident", True, "spike", "turned into a lasting change", "flrwatch.incident.lasting"),
    "resolved": Kind("incident", False, "incident", "resolved", "flrwatch.incident.resolved"),
    "ended": Kind("incident", False, "incident", "ended without recovery", "flrwatch.incident.ended"),
    "stale": Kind("blind", True, "segment", "stale", "flrwatch.source.stale"),
    "blind": Kind("blind", True, "segment", "not watched", "flrwatch.segment.blind"),
    "watching": Kind("blind", False, "segment", "watched again", "flrwatch.segment.watching"),
    "dropped": Kind("blind", False, "segment", "removed", "flrwatch.segment.dropped"),
    "failed": Kind("failed", True, "monitor", "failed", "flrwatch.monitor.failed"),
    "recovered": Kind("failed", False, "monitor", "running again", "flrwatch.monitor.recovered"),
    "retired": Kind("failed", False, "monitor", "removed", "flrwatch.monitor.retired"),
    "unpublished": Kind("publish", True, "monitor", "not published", "flrwatch.monitor.unpublished"),
    "published": Kind("publish", False, "monitor", "published again", "flrwatch.monitor.published"),
    "revised": Kind("revised", True, "monitor", "had its history rewritten", "flrwatch.monitor.revised"),
}
RECOVERIES = ("resolved", "watching", "recovered", "published")


class Alert(NamedTuple):
    """An alert tells of one change of state. One about a whole monitor or event names no segment."""

    monitor: str
    segment: str
    kind: str
    message: str
    state: str | None = None
    """The segment's state afterwards, or the worst of the monitor's. None once it is gone."""
    alert_id: int = 0
    known_as: str = ""
    """The name under which the destination first heard of the monitor, which a rename does not change."""
    incident_id: str | None = None
    event_id: str | None = None
    informational: bool = False
    """Whether it tells of an incident that needs no action."""
    on_readings: bool = False
    """Whether its incident is a fault of the readings, which can be open beside one on the relation."""
    link: str = ""
    """The address of its page in the Prefect UI, which is added when it is sent."""
    reached: tuple[str, ...] = ()
    """The recipients that have had it, while it waits for the others of one destination."""

    @property
    def is_event(self) -> bool:
        """Whether it tells of all the incidents that began together, and not of one."""
        return bool(self.event_id and not self.segment)

    @property
    def key(self) -> tuple[str, ...]:
        """What this alert has in common with the one that ends it, and with no other that is open."""
        topic = "readings" if self.on_readings else KINDS[self.kind].topic
        subject = f"event {self.event_id}" if self.is_event else topic
        return self.known_as or self.monitor, self.segment, subject

    def describe(self, room: int = MOST_CHARACTERS) -> str:
        """Give the name, message and link in `room` characters. The link is the last to be left out."""
        link = f"\n{self.link}" if 0 < len(self.link) < room - len(self.name) else ""
        return shorten(f"{self.name}: {COMMAND.sub(_without_markup, self.message)}", room - len(link)) + link

    @property
    def tone(self) -> str:
        """The message's type, in Apprise's terms. Only a recovery that leaves nothing wrong is a success."""
        if self.informational:
            return "info"
        if self.kind in ("opened", "failed"):
            return "failure"
        if self.state not in ("ok", None) or KINDS[self.kind].begins:
            return "warning"
        return "success" if self.kind in RECOVERIES else "info"

    @property
    def name(self) -> str:
        return printable(f"{self.monitor} {self.segment}".strip())[:NAME_LENGTH]


@dataclass(frozen=True)
class Message:
    """A message holds alerts of one kind and tone, worst first."""

    alerts: tuple[Alert, ...]

    @property
    def tone(self) -> str:
        return self.alerts[0].tone

    @property
    def title(self) -> str:
        return f"flrwatch: {self._subject}".translate(NO_MARKUP)

    @property
    def headline(self) -> str:
        """One line that names the first few segments."""
        several = len({alert.monitor for alert in self.alerts}) > 1
        names = [a.name if several else printable(a.segment) for a in self.alerts[:SEGMENTS_DESCRIBED]]
        more = " and more" if self.alerts[SEGMENTS_DESCRIBED:] else ""
        return f"{self._subject}: {', '.join(names)}{more}." if any(names) else f"{self._subject}."

    @property
    def _subject(self) -> str:
        kind, monitors = KINDS[self.alerts[0].kind], {alert.monitor for alert in self.alerts}
        whose = printable(self.alerts[0].monitor) if len(monitors) == 1 else count(len(monitors), "monitor")
        if kind.noun == "monitor":
            return f"{whose} {kind.verb}"
        noun = "fleet-wide event" if self.alerts[0].is_event else kind.noun
        return f"{count(len(self.alerts), noun)} {kind.verb} in {whose}"

    def body(self, room: int = MOST_CHARACTERS) -> str:
        """Give the worst alerts in full, then names, then a count of the rest, in `room` characters."""
        first = self.alerts[0].describe(room - len(self._rest(1, 0)))
        lines = [first, *(alert.describe() for alert in self.alerts[1:SEGMENTS_DESCRIBED])]
        while len(lines) > 1 and len("\n".join(lines) + self._rest(len(lines), 0)) > room:
            lines.pop()
        text = "\n".join(lines)
        return (text + self._rest(len(lines), room - len(text))).translate(NO_MARKUP)

    def _rest(self, described: int, room: int) -> str:
        if not (rest := self.alerts[described:]):
            return ""
        opening = f"\nAnd {len(rest):,} more"
        named = f"{opening}: {', '.join(alert.name for alert in rest)}."
        return named if len(named) <= room else f"{opening}; the table `alerts` has them all."


def _without_markup(command: re.Match[str]) -> str:
    """Spell <, > and @ in a command as octal escapes, which any POSIX shell turns back into those characters."""

    def quote(word: str) -> str:
        escaped = re.sub(r"^-|[<>@%'\\]", lambda found: f"\\{ord(found[0]):03o}", word)
        return f"\"$(printf '{escaped}')\"" if word != word.translate(NO_MARKUP) else shlex.quote(word)

    with suppress(ValueError):
        return " ".join(map(quote, shlex.split(command[0])))
    return command[0]


def shorten(text: str, room: int) -> str:
    return text if len(text) <= room else text[: max(room - 1, 0)] + "\u2026"


def gather(alerts: Iterable[Alert]) -> list[Message]:
    """Group alerts into the fewest messages that keep the news of each segment and each monitor in order."""
    groups: list[list[Alert]] = []
    newest: dict[tuple[str, str, bool], int] = {}
    # By monitor and segment, the last group with an alert of it. None stands for the monitor as a whole.
    latest: dict[str, dict[str | None, int]] = defaultdict(lambda: {None: -1})
    for alert in alerts:
        own, segment = latest[alert.monitor], None if KINDS[alert.kind].noun == "monitor" else alert.segment
        follows = max(own.values()) if segment is None else max(own[None], own.get(segment, -1))
        index = newest.get(sort := (alert.kind, alert.tone, alert.is_event), -1)
        if index <= follows or len(groups[index]) == MOST_ALERTS:
            index = newest[sort] = len(groups)
            groups.append([])
        groups[index].append(alert)
        own[segment] = index
    return [Message(tuple(group)) for group in groups]
