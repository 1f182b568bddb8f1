"""Messages to loopback servers that behave as the real services do."""

import base64
import random
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from flrwatch.delivery import web
from flrwatch.delivery.destinations import destination
from flrwatch.delivery.heartbeat import beat
from flrwatch.delivery.messages import KINDS, Alert, Message, gather
from flrwatch.delivery.secrets import expand
from flrwatch.schemas.errors import DeliveryError

AWKWARD = "p@ss#w/o?r:d%41&+ é"
OPENED = Alert("m", "north", "opened", "It moved.", "incident")


def deliver(setting, *alerts):
    place = destination(setting)
    for message in place.messages(alerts or [OPENED]):
        place.send(message)


@pytest.fixture
def discord(hook):
    setting = f"discord://{'1' * 18}/{'a' * 64}"
    assert destination(setting)._service.notify_url.startswith(hook.address)
    return setting


@pytest.mark.parametrize(("amount", "length"), [(1, 5000), (7, 400), (900, 400)])
def test_any_number_of_incidents_fits_discord(hook, discord, amount, length):
    deliver(discord, *(OPENED._replace(segment=f"s{n}", message="x" * length) for n in range(amount)))
    (message,) = hook.messages
    assert f"{amount} incident" in message["content"]
    assert amount != 7 or all(f"m s{n}" in message["content"] for n in range(7))
    assert amount != 900 or message["content"].endswith("has them all.")


@pytest.mark.parametrize("scheme", ["http", "json"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_a_delivery(hook, scheme, status):
    with pytest.raises(DeliveryError):
        deliver(f"{scheme}://127.0.0.1:{hook.server_port}/redirect/{status}")
    assert hook.fetched == hook.messages == []


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_hook_that_takes_five_seconds_gets_one_copy(hook, scheme):
    hook.delay = 5
    deliver(f"{scheme}://127.0.0.1:{hook.server_port}/hook")
    assert len(hook.messages) == 1


def test_a_hook_that_does_not_answer_is_not_tried_again_at_once(hook, monkeypatch):
    monkeypatch.setattr(web, "SECONDS_TO_ANSWER", 0.5)
    hook.delay = 2
    with pytest.raises(DeliveryError, match="no answer"):
        deliver(hook.url)
    assert len(hook.messages) == 1


def test_a_plain_address_is_called_as_it_is_written(hook):
    path = "/a%2Fb/?sp=%2Ftriggers%2Frun&sig=a+b%3D&Key=1&Key=2&empty=&flag&format=html&method=get&t=%7E"
    deliver(hook.address + path)
    (message,) = hook.messages
    assert (message["path"], message["type"], message["message"]) == (path, "failure", "m north: It moved.")
    assert message["alerts"] == [
        {"id": 0, "monitor": "m", "segment": "north", "kind": "opened", "state": "incident"}
    ]


@pytest.mark.parametrize("scheme", ["http", "json"])
def test_a_password_may_hold_any_character(hook, monkeypatch, caplog, scheme):
    caplog.set_level("DEBUG")
    monkeypatch.setenv("SECRET", AWKWARD[:-2])
    deliver(f"{scheme}://me:${{SECRET}}@127.0.0.1:{hook.server_port}/hook")
    assert base64.b64decode(hook.authorization.split()[1]).decode() == f"me:{AWKWARD[:-2]}"
    assert "ss" + "%23w" not in caplog.text


def test_a_secret_in_a_path_or_query_may_hold_any_character(hook, monkeypatch):
    monkeypatch.setenv("SECRET", AWKWARD)
    deliver(hook.address + "/hook/${SECRET}?key=${SECRET}&b=1")
    called = urlsplit(hook.messages[0]["path"])
    assert (unquote(called.path), parse_qs(called.query)) == (
        f"/hook/{AWKWARD}",
        {"key": [AWKWARD], "b": ["1"]},
    )


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("${S}", "https://h/a?b=%2F"),
        ("slack://${S}", "A/B/C"),
        ("https://${S}/a", "h:1"),
        ("tgram://${S}/1", "1:a"),
    ],
)
def test_a_secret_may_be_a_whole_address_or_several_parts(monkeypatch, setting, value):
    monkeypatch.setenv("S", value + "\n")
    assert expand(setting) == setting.replace("${S}", value)


def test_pagerduty_closes_the_incident_that_resolved_and_no_other(hook, pagerduty):
    deliver(pagerduty, OPENED, OPENED._replace(segment="south", message="x" * 3000))
    deliver(pagerduty, OPENED._replace(kind="stale"), OPENED._replace(kind="watching"))
    assert len(hook.paging) == 2
    deliver(pagerduty, OPENED._replace(kind="resolved", state="ok"))
    destination(pagerduty).test("A test.")
    (summary,) = hook.paging.values()
    assert "m south" in summary


def test_only_a_recovery_that_leaves_nothing_wrong_is_a_success():
    states = ("ok", "incident", "blind", "failed", None)
    green = {(k, s) for k in KINDS for s in states if s and Alert("m", "", k, "", s).tone == "success"}
    assert green == {("resolved", "ok"), ("watching", "ok"), ("recovered", "ok")}


def test_gathering_keeps_the_order_of_each_segments_news():
    rng = random.Random(0)
    kinds = rng.choices(list(KINDS), [5] * 7 + [1] * 3, k=500)
    alerts = [
        Alert(
            rng.choice("mn"), "" if KINDS[kind].topic == "failed" else rng.choice("abcdef"), kind, "", "ok", n
        )
        for n, kind in enumerate(kinds)
    ]
    messages = gather(alerts)
    sent = [alert for message in messages for alert in message.alerts]
    assert len(messages) < len(sent) == len(alerts)
    for place in {(alert.monitor, alert.segment) for alert in alerts}:
        ids = [alert.alert_id for alert in sent if (alert.monitor, alert.segment) in (place, (place[0], ""))]
        assert ids == sorted(ids)


def test_a_body_never_exceeds_its_room():
    message = Message(tuple(OPENED._replace(segment=f"s{n}", message="x" * 90) for n in range(30)))
    assert all(len(message.body(room)) <= room for room in range(60, 2000, 7))


def test_a_heartbeat_carries_the_outcome_or_is_a_plain_get(hook):
    beat(hook.url, "run", False, "It failed.")
    beat(f"{hook.address}/get-only", "run", True, "")
    assert [(message["status"], message["message"]) for message in hook.messages] == [
        ("failed", "It failed.")
    ]
    assert hook.fetched == ["/get-only"]
