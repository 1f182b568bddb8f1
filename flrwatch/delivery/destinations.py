"""Where messages go: a plain webhook, or any service that Apprise knows."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Sequence
from copy import copy
from typing import Any

import apprise
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from flrwatch.delivery import web
from flrwatch.delivery.messages import KINDS, MOST_CHARACTERS, NO_MARKUP, Alert, Message, gather
from flrwatch.delivery.secrets import expand
from flrwatch.digests import digest
from flrwatch.schemas.errors import DeliveryError

TEST_TITLE = "flrwatch: a test"
# What a service's formatting adds to a title and a body.
MARGIN = 20
# Apprise knows only the plainest of Discord's addresses.
DISCORD = re.compile(
    r"(?i)^https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/(\d+/[\w-]+)(?:/slack)?/?(?=\?|$)"
)
# smtplib's account of a recipient that got a permanent (5xx) reply.
REFUSED_MAIL = re.compile(r"@\S+': \(5\d\d, ")
MATTERMOST = re.compile(r"/hooks/[a-z0-9]{26}/?(\?|$)")
# For each of Apprise's paging services: its attribute for an incident's key, and its actions that open and close one.
PAGERS = {
    **dict.fromkeys(
        ("PagerDuty", "FireHydrant", "ILert", "IncidentIO", "OpsiMate", "Squadcast"),
        ("dedup", "trigger", "resolve"),
    ),
    "GoAlert": ("dedup", "trigger", "close"),
    "Jira": ("alias", "new", "close"),
    "Opsgenie": ("alias", "new", "close"),
    "PagerTree": ("thirdparty", "create", "resolve"),
    "SIGNL4": ("external_id", "trigger", "resolve"),
    "Splunk": ("entity_id", "map", "recovery"),
}
ALERT_APIS = {"Jira": JIRA_API_LOOKUP, "Opsgenie": OPSGENIE_API_LOOKUP}

# Apprise gives the cause of a failure only in its log, which also holds whole URLs and so must go no further.
_log: list[str] = []


def _divert(record: logging.LogRecord) -> bool:
    _log.append(record.getMessage())
    return False


apprise.logger.setLevel(logging.DEBUG)
apprise.logger.addFilter(_divert)


class PartlyDeliveredError(DeliveryError):
    """Some recipients took a message and others refused it, so sending it again would make copies."""


class RefusedError(DeliveryError):
    """A mail server has refused a recipient for good, and not merely asked for another try."""


class Webhook:
    """A plain web address, which gets a JSON post."""

    def __init__(self, url: str) -> None:
        self._url = url

    def messages(self, alerts: Sequence[Alert]) -> list[Message]:
        return gather(alerts)

    def send(self, message: Message) -> None:
        self._deliver(message.title, message.body(self._room(message.title)), message.tone, message.alerts)

    def test(self, words: str) -> None:
        self._deliver(TEST_TITLE, words, "info", ())

    def _room(self, title: str) -> int:
        return MOST_CHARACTERS

    def _deliver(self, title: str, body: str, tone: str, alerts: Sequence[Alert]) -> None:
        content = {"version": "1.0", "title": title, "message": body, "attachments": [], "type": tone}
        listed = [
            {"id": a.alert_id, "monitor": a.monitor, "segment": a.segment, "kind": a.kind, "state": a.state}
            | ({"link": a.link} if a.link else {})
            for a in alerts
        ]
        # Mattermost needs `text`, and refuses a `type` that is not its own.
        is_chat = MATTERMOST.search(self._url)
        posted: dict[str, Any] = {"text": f"{title}\n{body}"} if is_chat else content | {"alerts": listed}
        web.with_retries(lambda: web.request("POST", self._url, posted))


class Service(Webhook):
    """A service that Apprise knows, with a format and limits of its own."""

    def __init__(self, service: Any) -> None:
        self._service = service
        service.socket_read_timeout = max(service.socket_read_timeout, web.SECONDS_TO_ANSWER)
        service.socket_connect_timeout = max(service.socket_connect_timeout, web.SECONDS_TO_CONNECT)
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        # Mail and plain addresses follow this variable, but the library `requests` does not.
        if service.verify_certificate and not os.environ.get("REQUESTS_CA_BUNDLE"):
            service.verify_certificate = os.environ.get("SSL_CERT_FILE") or True

    def _room(self, title: str) -> int:
        return min(MOST_CHARACTERS, int(self._service.body_maxlen) - len(title) - MARGIN)

    def _deliver(self, title: str, body: str, tone: str, alerts: Sequence[Alert]) -> None:
        reached: set[str] = set()
        _log.clear()
        # A service with several recipients asks these two about each, so a retry goes only to the rest.
        self._service.mark_delivered = lambda key, **_: reached.add(repr(key))
        self._service.is_delivered = lambda key, **_: repr(key) in reached

        def attempt() -> None:
            if not apprise.Apprise(self._service).notify(body, title, tone, apprise.NotifyFormat.TEXT):
                raise web.unreachable("\n".join(_log), "the service did not take it")

        try:
            web.with_retries(attempt)
        except DeliveryError:
            if reached or any(map(REFUSED_MAIL.search, _log)):
                error = PartlyDeliveredError if reached else RefusedError
                raise error("some of its recipients were refused; check their addresses") from None
            raise


class Pager(Service):
    """A service that keeps incidents of its own. Each alert goes alone, with a key by which a later one closes it."""

    def __init__(self, service: Any, name: str) -> None:
        super().__init__(service)
        self._name = name

    def messages(self, alerts: Sequence[Alert]) -> list[Message]:
        return [Message((alert,)) for alert in alerts]

    def send(self, message: Message) -> None:
        (alert,) = message.alerts
        title, begins = f"flrwatch: {message.headline}".translate(NO_MARKUP), KINDS[alert.kind].begins
        # A spike that lasts opened as a fault of the readings, and goes on under the relation's key.
        if alert.kind == "lasting":
            self._page(alert._replace(on_readings=True).key, False, title, title, "info")
        if not (begins and alert.tone == "info"):
            self._page(alert.key, begins, title, message.body(self._room(title)), alert.tone)

    def test(self, words: str) -> None:
        for begins in (True, False):
            self._page(("test",), begins, TEST_TITLE, words, "info")

    def _page(self, subject: tuple[str, ...], begins: bool, title: str, body: str, tone: str) -> None:
        attribute, opens, closes = PAGERS[self._name]
        key = f"flrwatch-{hashlib.sha256(json.dumps(subject).encode()).hexdigest()}"
        setattr(self._service, attribute, key)
        self._service.action = opens if begins else closes
        if begins or self._name not in ALERT_APIS:
            return self._deliver(title, body, tone, ())
        # Apprise closes these only by an id from its own store, and else reports success without a request.
        url = f"{ALERT_APIS[self._name][self._service.region_name]}/{key}/close?identifierType=alias"
        note, token = {"source": "flrwatch", "note": body}, f"GenieKey {self._service.apikey}"
        return web.with_retries(lambda: web.request("POST", url, note, Authorization=token))


def send(setting: str, alerts: Sequence[Alert]) -> tuple[list[Alert], DeliveryError | None]:
    """Send alerts to one entry of `notify`. Return those that must wait, and the last thing that went wrong.

    An alert waits while nobody has had it, or a recipient may yet take it. That one's later alerts then wait too,
    so that none overtakes another.
    """
    try:
        places = recipients(setting)
    except DeliveryError as error:
        return list(alerts), error
    reached, deferred = {alert: [*alert.reached] for alert in alerts}, set()
    problem: DeliveryError | None = None
    for recipient, place in places.items():
        try:
            for message in place.messages([alert for alert in alerts if recipient not in alert.reached]):
                try:
                    place.send(message)
                except PartlyDeliveredError as error:
                    problem = error
                for alert in message.alerts:
                    reached[alert].append(recipient)
        except DeliveryError as error:
            problem = error
            if not isinstance(error, RefusedError):
                deferred |= {alert for alert in alerts if recipient not in reached[alert]}
    return [a._replace(reached=(*had,)) for a, had in reached.items() if a in deferred or not had], problem


def send_test(setting: str, words: str) -> None:
    for place in recipients(setting).values():
        place.test(words)


def recipients(setting: str) -> dict[str, Webhook]:
    """Build what one entry of `notify` stands for: one destination, or one for each address of a mail, by digest."""
    url = DISCORD.sub(r"discord://\1", expand(setting))
    if url.startswith("discord://"):
        url = re.sub(r"([?&])thread_id=", r"\1thread=", url)
    asset = apprise.AppriseAsset(
        app_id="flrwatch", app_desc="flrwatch", image_url_mask="", image_url_logo="", http_redirects=False
    )
    service: Any = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        if not url.lower().startswith(("http://", "https://")):
            raise DeliveryError("it is not a URL that Apprise knows")
        return {"": Webhook(url)}
    name = type(service).__name__.removeprefix("Notify")
    if name != "Email" or not service.targets:
        return {"": Pager(service, name) if name in PAGERS else Service(service)}
    # A mail server may take one address and put off another, so each gets a mail of its own.
    service.headers |= {"Cc": ", ".join(sorted(service.cc - service.bcc))} if service.cc else {}
    places: dict[str, Webhook] = {}
    for target in (*service.targets, *((False, address) for address in service.cc | service.bcc)):
        single = copy(service)
        single.targets, single.cc, single.bcc = [target], set(), set()
        places[digest(target[1])] = Service(single)
    return places
