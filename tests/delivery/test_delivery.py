"""Messages to loopback servers that behave as the real services do."""

import base64
import random
import shlex
import subprocess
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from services import CHECK, mail_server, self_signed, services

from flrwatch.delivery import web
from flrwatch.delivery.destinations import send, send_test
from flrwatch.delivery.heartbeat import address_for, beat
from flrwatch.delivery.messages import KINDS, Alert, Message, gather
from flrwatch.delivery.secrets import expand, with_passwords, without_passwords
from flrwatch.schemas.errors import DeliveryError

AWKWARD = "p@ss#w/o?r:d%41&+ é"
OPENED = Alert("m", "north", "opened", "It moved.", "incident")
WEBHOOK = f"{'1' * 18}/{'a' * 64}"
PAGERS = [
    "pagerduty://routing@key",
    "splunk://routing@key",
    "opsgenie://key/#team",
    "jira://key/#team",
    f"squadcast://{'a' * 40}",
    f"firehydrant://{'a' * 36}",
    f"ilert://il1api{'a' * 30}",
    f"incidentio://{'A' * 26}/{'a' * 40}",
    "opsimate://key@opsimate.test",
    f"goalert://goalert.test/{CHECK}",
    "pagertree://int_abcdefgh",
    "signl4://secret",
]


def deliver(setting, *alerts):
    left, problem = send(setting, alerts or [OPENED])
    if problem:
        raise problem
    assert not left


@pytest.mark.parametrize(("amount", "length"), [(1, 5000), (7, 400), (900, 400)])
def test_any_number_of_incidents_fits_discord(hook, amount, length):
    deliver(
        f"discord://{WEBHOOK}",
        *(OPENED._replace(segment=f"s{n}", message="x" * length) for n in range(amount)),
    )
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
    assert "/hook" not in caplog.text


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


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@db:5432/meters",
        "postgresql://me:1hunter2/#@x@db",
        "postgresql://db/meters?user=me&password=hunter2&sslmode=require",
        "postgresql://db/meters?sslpassword=hunter2",
        "postgresql://me:hunter2@db/meters?password=hunter2&sslpassword=hunter2",
        "mysql://db/meters?user=me&passwd=hunter2",
        "mssql+pyodbc://db/?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
        "mailtos://me:hunter2@example.test?to=ann@example.test",
        "mailtos://example.test:587?to=ann@example.test,bob@example.test&pass=hunter2",
    ],
)
@pytest.mark.parametrize("line", ["a: {}", 'a: ["json://h:80","{}", x]', "a: [{}]  # b@c"])
def test_a_typed_password_is_masked_and_put_back_for_its_own_host_alone(url, line):
    masked = without_passwords(text := line.format(url).encode())
    assert (b"hunter2" in masked, b"json://h:80" in masked) == (False, b"json" in text)
    assert with_passwords(masked, b"[oops\n" + text) == text
    assert with_passwords(masked, text.replace(b"db", b"other").replace(b"example", b"other")) == masked


@pytest.mark.parametrize("text", [b"a://me:${P}@h?pass=${Q}", b"mailto://h:25?from=a@b", b"tgram://1:a/2"])
def test_an_address_with_no_typed_password_is_kept_as_it_is(text):
    assert without_passwords(text) == text


def test_a_mail_that_every_recipient_refuses_waits(hook):
    with mail_server() as mail:
        setting = f"mailto://127.0.0.1:{mail.server_address[1]}?from=us@x.test&to=gone@x.test,gone2@x.test"
        assert send(setting, [OPENED])[0] == [OPENED]


def test_a_mail_that_some_recipients_have_had_still_waits_for_the_rest_while_a_secret_is_missing():
    waiting = OPENED._replace(reached=("ann",))
    left, problem = send("mailto://me:${NOT_SET}@127.0.0.1?to=ann@x.test,bob@x.test", [waiting])
    assert (left, "NOT_SET" in str(problem)) == ([waiting], True)


@pytest.mark.parametrize("pager", PAGERS, ids=lambda setting: setting.partition(":")[0])
def test_a_pager_closes_the_incident_that_resolved_and_no_other(hook, pager):
    south = OPENED._replace(segment="south", message="x" * 3000)
    for alert in (OPENED, south, OPENED._replace(kind="stale"), OPENED._replace(kind="watching")):
        deliver(pager, alert)
    assert len(hook.paging) == 2
    deliver(pager, OPENED._replace(kind="ended", state="blind"))
    (summary,) = hook.paging.values()
    assert "m south" in summary


def test_a_pager_keeps_events_and_faults_apart_and_is_not_woken_for_information(hook, pagerduty):
    event, fault = OPENED._replace(segment="", event_id="a"), OPENED._replace(on_readings=True)
    for alert in (OPENED, fault, event, event._replace(event_id="b")):
        deliver(pagerduty, alert)
    deliver(pagerduty, OPENED._replace(segment="saving", informational=True))
    send_test(pagerduty, "A test.")
    assert len(hook.paging) == 4
    for alert in (fault, event):
        deliver(pagerduty, alert._replace(kind="resolved"))
    assert [summary.partition("\r")[0] for summary in hook.paging.values()] == [
        "flrwatch: 1 incident opened in m: north.",
        "flrwatch: 1 fleet-wide event opened in m.",
    ]


def test_a_spike_that_lasts_is_one_page_which_its_recovery_closes(hook, pagerduty):
    deliver(pagerduty, OPENED._replace(on_readings=True))
    deliver(pagerduty, OPENED._replace(kind="lasting"))
    assert len(hook.paging) == 1
    deliver(pagerduty, OPENED._replace(kind="resolved"))
    assert hook.paging == {}


@pytest.mark.parametrize(
    "address",
    [
        f"https://discord.com/api/webhooks/{WEBHOOK}?thread_id=42",
        f"https://canary.discord.com/api/v10/webhooks/{WEBHOOK}/?wait=true&thread_id=42",
        f"https://ptb.discordapp.com/api/webhooks/{WEBHOOK}/slack?thread_id=42",
    ],
)
def test_each_of_discords_addresses_reaches_its_thread(hook, address):
    deliver(address)
    (message,) = hook.messages
    assert message["path"].endswith(f"{WEBHOOK}?thread_id=42")
    assert "It moved" in message["embeds"][0]["description"]


def test_mattermost_gets_a_body_that_it_can_read(hook):
    deliver(f"{hook.address}/hooks/{'k3' * 13}")
    assert hook.messages[0]["text"] == "flrwatch: 1 incident opened in m\nm north: It moved."


@pytest.mark.parametrize("scheme", ["https", "jsons"])
def test_a_private_authority_is_named_as_the_cause_and_its_remedy_works(hook, tmp_path, monkeypatch, scheme):
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    with services(certificate := self_signed(tmp_path)) as server:
        setting = f"{scheme}://127.0.0.1:{server.server_port}/hook"
        with pytest.raises(DeliveryError, match=r"not trusted; set SSL_CERT_FILE"):
            deliver(setting)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        deliver(setting)
        assert len(server.messages) == 1


@pytest.mark.parametrize("name", ["ann@site <1>", '-@ it\'s 100% \\ $HOME `id` "é"'])
def test_a_command_in_a_message_keeps_its_names_and_holds_no_markup(name):
    words = ["acknowledge", "/home/ann@corp/m.yaml", "--segment", name, "--note", "seen it"]
    body = Message((OPENED._replace(message=f"It moved.\nIf seen: flrwatch {shlex.join(words)}"),)).body()
    script = f"flrwatch() {{ printf '%s\\n' \"$@\"; }}; {body.partition('If seen: ')[2]}"
    assert subprocess.check_output(["sh", "-c", script], encoding="utf-8").splitlines() == words
    assert not set("<>@") & set(body)


def test_a_short_message_keeps_its_link(hook):
    deliver("splunk://routing@key", OPENED._replace(message="x" * 3000, link="http://127.0.0.1:4200/north"))
    assert hook.messages[0]["state_message"].endswith("x\u2026\nhttp://127.0.0.1:4200/north")


def test_only_a_recovery_that_leaves_nothing_wrong_is_a_success():
    states = ("ok", "incident", "blind", "failed", None)
    green = {(k, s) for k in KINDS for s in states if s and Alert("m", "", k, "", s).tone == "success"}
    assert green == {("resolved", "ok"), ("watching", "ok"), ("recovered", "ok"), ("published", "ok")}


def test_gathering_keeps_the_order_of_each_segments_news():
    rng = random.Random(0)
    kinds = rng.choices(list(KINDS), [1 if kind.noun == "monitor" else 5 for kind in KINDS.values()], k=500)
    alerts = [
        Alert(
            rng.choice("mn"), "" if KINDS[kind].noun == "monitor" else rng.choice("abcdef"), kind, "", "ok", n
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


@pytest.mark.parametrize(
    "path",
    [
        f"/ping/{CHECK}",
        f"/ping/{'k' * 22}/nightly?create=1",
        "/api/push/token",
        "/api/push/token?status=up&msg=OK&ping=",
        "/api/v1/heartbeat/token",
    ],
)
def test_a_heartbeat_service_learns_that_a_run_failed(hook, path):
    for succeeded in (False, True):
        beat(hook.address + path, "run", succeeded, "a & b")
    assert hook.beats == ["down", "up"]


def test_healthchecks_own_host_is_known_and_a_ping_that_it_ignores_is_a_failure(hook):
    assert address_for(f"https://hc-ping.com/{CHECK}", False, "") == f"https://hc-ping.com/{CHECK}/fail"
    assert address_for(f"https://ops.test/{CHECK}", False, "") == f"https://ops.test/{CHECK}"
    with pytest.raises(DeliveryError, match="not found"):
        beat(f"{hook.address}/ping/{CHECK.replace('1', '2')}", "run", True, "")
