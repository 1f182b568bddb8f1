"""A run that fails is announced once for each cause, however little of its surroundings works."""

import os
import socket

import pytest
from support import flrwatch

from flrwatch.pipeline.alerting.journal import is_same_failure

FAILED, RECOVERED = ("", "failed", "failure"), ("", "recovered", "success")


def test_a_second_failure_is_announced_and_so_is_the_one_that_is_left(running):
    running.database.unlink()
    assert (running.go(), running.heard()) == (1, [FAILED])
    running.file.write_text("monitors: [oops")
    assert (running.go(), running.go(), running.heard(), "not valid YAML" in running.text) == (
        2,
        2,
        [FAILED],
        True,
    )
    running.define()
    assert (running.go(), running.go(), running.heard(), "readings.duckdb" in running.text) == (
        1,
        1,
        [FAILED],
        True,
    )
    assert (running.advance(1).go(), running.heard()) == (0, [RECOVERED])


def test_a_failed_publish_is_announced_once_and_so_is_its_end(fleet, monkeypatch):
    monkeypatch.setattr("flrwatch.servers.publishing.SECONDS_BETWEEN_TRIES", ())
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        beat, server = f"{fleet.hook.address}/api/push/token", f"127.0.0.1:{deaf.getsockname()[1]}"
        fleet.define(top={"publish": f"postgresql://me@{server}/db", "heartbeat": beat})
        assert (fleet.go(), fleet.go(), fleet.heard()) == (1, 1, [("", "unpublished", "warning")])
    fleet.define(top={"heartbeat": beat})
    assert (fleet.go(), fleet.heard(), fleet.hook.beats) == (
        0,
        [("", "published", "success")],
        ["down", "down", "up"],
    )
    assert fleet.sql("FROM runs").status.tolist() == ["failed", "failed", "completed"]


def test_a_failure_is_not_new_for_naming_another_process():
    assert is_same_failure("held by PID 812 since 06:00", "held by PID 90417 since 07:00")
    assert not is_same_failure("no column `x1`", "no column `x2`")


@pytest.mark.parametrize("has_home", [True, False])
def test_a_workspace_that_cannot_be_written_is_announced_once_and_so_is_its_return(
    fleet, monkeypatch, has_home
):
    # Permissions do not stop root, but a file in a folder's place stops everyone.
    (blocked := fleet.path / "results.duckdb.flrwatch").touch()
    (spare := fleet.path / "spare").mkdir()
    monkeypatch.setenv("XDG_STATE_HOME", str(spare if has_home else blocked))
    monkeypatch.setenv("TMPDIR", str(blocked if has_home else spare))
    assert (fleet.go(), fleet.go(), fleet.heard()) == (1, 1, [FAILED])
    blocked.unlink()
    assert (fleet.go(), fleet.heard(), list(spare.rglob("*.json"))) == (0, [RECOVERED], [])
    assert fleet.sql("FROM runs").status.tolist() == ["failed", "failed", "completed"]


@pytest.mark.parametrize("fault", ["no answer", "no URL", "refused"])
def test_a_run_that_cannot_use_prefect_is_recorded_and_announced(fleet, fault):
    fleet.define(top={"heartbeat": f"{fleet.hook.address}/api/push/token"})
    (home := fleet.path / "prefect").mkdir()
    (home / "profiles.toml").write_text('active = "mine"\n[profiles.mine]\n')
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        environment |= {"PREFECT_HOME": str(home), "PREFECT_CLIENT_MAX_RETRIES": "0"} | {
            "no answer": {"PREFECT_API_URL": f"http://127.0.0.1:{deaf.getsockname()[1]}/api"},
            "no URL": {"PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "false"},
            "refused": {"PREFECT_API_URL": f"{fleet.hook.address}/mistyped/api"},
        }[fault]
        done = flrwatch("run", fleet.file, env=environment)
    assert (done.returncode, fleet.heard(), fleet.health()) == (1, [FAILED], {"": "failed"})
    assert ("cannot reach Prefect" in fleet.text, "Traceback" in done.stderr) == (True, False)
    assert fleet.hook.beats == ["down"]
