"""One message for each change of state, to a real webhook on loopback."""

from base64 import b64encode

import pandas as pd
from services import mail_server
from support import TOKEN, Folder, day, pair, site

from flrwatch.cli import main


def titles(hook):
    return [message["title"].removeprefix("flrwatch: ") for message in hook.messages]


def test_reruns_and_failed_deliveries_send_one_opened_and_one_resolved(tmp_path, hook, caplog):
    caplog.set_level("DEBUG")
    folder = Folder(tmp_path, site("north", 2.0, days=520, until=350), notify=hook.url)
    hook.failures = 4
    warnings = [line for today in (220, 220, 320, 520, 520) for line in folder.run(day(today)).undelivered]
    assert titles(hook) == ["1 incident opened in m", "1 incident resolved in m"]
    assert (len(warnings), hook.failures, hook.paths) == (1, 0, {f"/hook?key={TOKEN}"})
    for words in ("m north: y has", "July 2023", "our tolerance is", "flrwatch acknowledge"):
        assert words in hook.messages[0]["message"]
    assert folder.sql("SELECT kind FROM alerts ORDER BY alert_id").kind.tolist() == ["opened", "resolved"]
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert TOKEN.encode() not in stored + caplog.text.encode() + warnings[0].encode()


def test_history_and_several_monitors_make_one_message(tmp_path, hook):
    past = site("past", 2.0, days=520, until=320)
    fleet = [site(f"s{n}", 2.0, days=520, seed=n) for n in range(3)]
    folder = Folder(
        tmp_path,
        pd.concat([past, *fleet]),
        top={"notify": hook.url},
        others=[{"name": name} for name in "abc"],
    )
    folder.run(day(520))
    assert len(folder.sql("FROM incidents WHERE segment = 'past' AND resolved IS NOT NULL")) == 4
    assert titles(hook) == ["12 incidents opened in 4 monitors"]
    assert "And 2 more" in hook.messages[0]["message"]


def test_a_new_version_does_not_announce_an_open_incident_again(alarmed):
    alarmed.define(tolerance=1.2)
    assert (alarmed.go(), alarmed.heard(), len(alarmed.sql("FROM monitors"))) == (0, [], 2)


def test_a_name_cannot_mention_a_channel(tmp_path, hook):
    Folder(tmp_path, site("<!channel> @everyone", 2.0), notify=hook.url).run(day(360))
    assert "!channel" in hook.messages[0]["message"]
    assert not set("<>@") & set(hook.messages[0]["message"])


def test_a_stopped_source_is_announced_once(tmp_path, hook):
    folder = Folder(tmp_path, site("s"), notify=hook.url)
    for today in (364, 366, 380):
        folder.run(day(today))
        assert len(hook.messages) == (today > 364)
    assert "no usable curve since 2023-12-26" in hook.messages[0]["message"]


def test_a_missing_secret_keeps_the_alert_until_it_is_there(tmp_path, hook, monkeypatch, capsys):
    folder = Folder(tmp_path, pair(), notify=hook.url)
    monkeypatch.delenv("HOOK_TOKEN")
    assert "no variable HOOK_TOKEN" in folder.run(day(360)).summary()
    main(["status", str(folder.file)])
    assert "1 alert could not be delivered" in capsys.readouterr().out
    monkeypatch.setenv("HOOK_TOKEN", TOKEN)
    folder.run(day(360))
    assert titles(hook) == ["1 incident opened in m"]


def test_check_sends_a_test_message_only_when_asked(tmp_path, hook):
    folder = Folder(tmp_path, pair(), notify=hook.url)
    assert main(["check", str(folder.file)]) == main(["check", str(folder.file), "--notify"]) == 0
    assert titles(hook) == ["a test"]


def test_mail_recipients_that_are_refused_or_greylisted_cost_the_others_no_copy_and_no_later_alert(
    fleet, capsys
):
    with mail_server() as mail:
        recipients = "to=ann@x.test,gone@x.test,bob@x.test&cc=gone2@x.test,cat@x.test"
        fleet.define(
            top={"notify": f"mailto://127.0.0.1:{mail.server_address[1]}?from=us@x.test&{recipients}"}
        )
        mail.greylisted = ["bob", "cat"]
        assert [fleet.advance(60, north=8).go(), fleet.advance(70).go(), mail.received] == [1, 1, ["ann"] * 2]
        assert "2 alerts for `notify` number 1 could not be delivered" in capsys.readouterr().err
        mail.greylisted = []
        assert [fleet.go(), fleet.go(), mail.received] == [1, 0, ["ann", "ann", "bob", "bob", "cat", "cat"]]
    assert "some of its recipients were refused" in capsys.readouterr().err


def test_a_typed_password_is_kept_nowhere_and_still_serves_to_announce_a_broken_file(fleet, tmp_path, hook):
    fleet.define(top={"notify": f"http://me:hunter2@127.0.0.1:{hook.server_port}/hook"})
    assert fleet.go() == 0
    fleet.file.write_text(fleet.file.read_text() + "[oops")
    assert (fleet.go(), fleet.heard()) == (2, [("", "failed", "failure")])
    assert hook.authorization == f"Basic {b64encode(b'me:hunter2').decode()}"
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]
    assert holders == [fleet.file]
