"""Where messages go: a plain webhook, or any service that Apprise knows."""

import hashlib
import json
from collections.abc import Sequence
from functools import partial

import apprise
from apprise.plugins.pagerduty import NotifyPagerDuty, PagerDutyAction

from flrwatch.delivery import web
from flrwatch.delivery.messages import KINDS, MOST_CHARACTERS, Alert, Message, gather
from flrwatch.delivery.secrets import expand
from flrwatch.schemas.errors import DeliveryError

TEST_TITLE = "flrwatch: a test"
# What a service's formatting adds to a title and a body.
MARGIN = 20


class Destination:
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
            for a in alerts
        ]
        web.persist(lambda: web.accept(web.request("POST", self._url, content | {"alerts": listed})))


class Service(Destination):
    """A service with a format and limits of its own."""

    def __init__(self, service: apprise.NotifyBase) -> None:
        self._service = service
        service.socket_read_timeout = max(service.socket_read_timeout, web.SECONDS_TO_ANSWER)
        service.socket_connect_timeout = max(service.socket_connect_timeout, web.SECONDS_TO_CONNECT)
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE

    def _room(self, title: str) -> int:
        return min(MOST_CHARACTERS, int(self._service.body_maxlen) - len(title) - MARGIN)

    def _deliver(self, title: str, body: str, tone: str, alerts: Sequence[Alert]) -> None:
        web.persist(partial(self._attempt, title, body, tone))

    def _attempt(self, title: str, body: str, tone: str) -> None:
        if not apprise.Apprise(self._service).notify(body, title, tone, apprise.NotifyFormat.TEXT):
            raise DeliveryError("the service did not take it; check the address and that it is up")


class PagerDuty(Service):
    """Keeps incidents of its own, so each of ours is an event with a key by which a later one closes it."""

    _service: NotifyPagerDuty

    def messages(self, alerts: Sequence[Alert]) -> list[Message]:
        return [Message((alert,)) for alert in alerts]

    def send(self, message: Message) -> None:
        (alert,) = message.alerts
        kind = KINDS[alert.kind]
        self._aim(kind.begins, alert.known_as or alert.monitor, alert.segment, kind.topic)
        super().send(message)

    def test(self, words: str) -> None:
        for begins in (True, False):
            self._aim(begins, "test")
            super().test(words)

    def _aim(self, begins: bool, *subject: str) -> None:
        self._service.action = PagerDutyAction.TRIGGER if begins else PagerDutyAction.RESOLVE
        self._service.dedup = f"flrwatch-{hashlib.sha256(json.dumps(subject).encode()).hexdigest()}"


def destination(setting: str) -> Destination:
    """What one entry of `notify` stands for."""
    url = expand(setting)
    asset = apprise.AppriseAsset(
        app_id="flrwatch", app_desc="flrwatch", image_url_mask="", image_url_logo="", http_redirects=False
    )
    if (service := apprise.Apprise.instantiate(url, asset=asset)) is not None:
        return (PagerDuty if isinstance(service, NotifyPagerDuty) else Service)(service)
    if url.lower().startswith(("http://", "https://")):
        return Destination(url)
    raise DeliveryError("it is not a URL that Apprise knows")
