"""`flrwatch serve` against a real server: its forms, its schedules, and being killed."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import psutil
import pytest
from filelock import FileLock
from services import relay
from support import Folder, day, flrwatch, pair, query, site, wait_for

pytestmark = pytest.mark.xdist_group("served")


def test_a_run_with_no_server_leaves_nothing_but_its_own_folder(first_run):
    folder, home, done = first_run
    assert "1 open incident and 1 blind" in done.stdout, done.stderr
    assert not list(home.iterdir())
    made = {path.name for path in folder.path.glob("res*")}
    assert made == {"results.duckdb", "results.duckdb.flrwatch", "results.html"}


def test_each_deployment_has_its_own_name_and_runs_only_its_own_file(served, tmp_path):
    deployments = [served.deployment(name) for name in ("monitor", "replay", "trial", "find_changes")]
    assert len({deployment["name"] for deployment in deployments}) == 4
    assert not any("file" in d["parameter_openapi_schema"]["properties"] for d in deployments)
    other = Folder(tmp_path, site("s", days=30))
    state = served.finished(run := served.trigger(deployments[0], file=str(other.file)))
    assert (state["type"], other.results.exists()) == ("FAILED", False)
    assert "only its own monitor file" in state["message"]

    def logged():
        lines = [
            line["message"] for line in served.post("/logs/filter", logs={"flow_run_id": {"any_": [run]}})
        ]
        return state["message"] in lines and "\n".join(lines)

    assert "Traceback" not in wait_for(logged) + served.log.read_text()


def test_find_changes_shows_what_it_found_under_keys_of_its_own_file(served, tmp_path):
    keys = []
    for name in ("one", "two"):
        folder = Folder(tmp_path / name, pair())
        assert served.flrwatch("changes", folder.file, "--as-of", day(360).date()) == 0
        (run,) = query(folder.results, "FROM runs").run_id
        message = served.finished(run)["message"]
        assert ("Found 1 change above" in message, "Computed" in message) == (True, False)
        artifacts = served.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
        assert ["moved" in a["data"] for a in artifacts if a["key"].endswith("-found")] == [True]
        keys += [artifact["key"] for artifact in artifacts]
    assert len(set(keys)) == len(keys)


def test_an_undelivered_alert_fails_the_flow(served, tmp_path, hook):
    folder = Folder(tmp_path, pair(), notify=f"{hook.address}/mistyped")
    assert served.flrwatch("run", folder.file, "--as-of", day(360).date()) == 1
    state = served.finished(query(folder.results, "FROM runs").run_id[0])
    assert (state["type"], "could not be delivered" in state["message"]) == ("FAILED", True)


def test_a_form_gets_no_503_while_the_database_is_busy(served):
    later = {"type": "SCHEDULED", "state_details": {"scheduled_time": "2099-01-01T00:00:00Z"}}
    path = f"/deployments/{served.deployment('find_changes')['id']}/create_flow_run"
    with (
        ThreadPoolExecutor(4) as pool,
        closing(sqlite3.connect(served.folder / "prefect/prefect.db", 60)) as con,
    ):
        con.execute("BEGIN IMMEDIATE")
        answers = [pool.submit(served.client.post, path, json={"state": later}) for _ in range(4)]
        time.sleep(1)
        con.commit()
    assert [answer.result().status_code for answer in answers] == [201] * 4


def test_serve_follows_its_file_and_outlasts_its_server_and_sigkill(serve, tmp_path):
    daily = [f"{minute} {(datetime.now(UTC).hour + 12) % 24} * * *" for minute in range(3)]

    added = ("0 0 29 2 *", True)

    def schedules():
        return sorted((s["schedule"]["cron"], s["active"]) for s in served.deployment("monitor")["schedules"])

    def runs(*types):
        return served.runs(served.deployment("monitor"), *types)

    folder = Folder(
        tmp_path, site("s", days=130), schedule=daily[0], others=[{"name": "n", "schedule": "@yearly"}]
    )
    with serve(folder.file) as served:
        assert schedules() == [(daily[0], True), ("@yearly", True)]
        wait_for(lambda: runs("COMPLETED"))
        assert "being served already" in flrwatch("serve", folder.file, env=served.environment).stderr

        path = f"/deployments/{(deployment := served.deployment('monitor'))['id']}/schedules"
        served.client.post(path, json=[{"schedule": {"cron": "0 0 29 2 *"}}]).raise_for_status()
        folder.define(schedule=daily[1], others=[{"name": "renamed", "schedule": daily[1], "window": 80}])
        wait_for(lambda: schedules() == [added, (daily[1], True)])
        wait_for(lambda: "Also run by 1 schedule added in the UI" in served.log.read_text())
        form = served.deployment("trial")["parameter_openapi_schema"]["properties"]
        assert form["monitor"]["enum"] == ["m", "renamed"]

        wait_for(lambda: len(psutil.Process(served.process.pid).children()) == 1)
        psutil.Process(served.process.pid).children()[0].kill()
        wait_for(lambda: "answers again" in served.log.read_text())
        assert "Restarting the Prefect server" in served.log.read_text()
        wait_for(lambda: len(runs("COMPLETED")) == 2)
        assert set(folder.sql("FROM health").monitor) == {"m", "renamed"}

        with FileLock(tmp_path / "results.duckdb.flrwatch/lock"):
            killed = served.trigger(deployment)
            wait_for(lambda: runs("RUNNING"))
            wait_for(lambda: sum(run["auto_scheduled"] for run in runs("SCHEDULED")) >= 3)
            os.killpg(served.process.pid, signal.SIGKILL)
            served.process.wait()

    # As if it had been down for days: every run that was scheduled is now overdue.
    with closing(sqlite3.connect(tmp_path / "prefect/prefect.db", 60)) as con, con:
        missed = con.execute(
            "UPDATE flow_run SET expected_start_time = ?1, next_scheduled_start_time = ?1 WHERE auto_scheduled",
            ["2020-01-01 00:00:00.000000"],
        )
        assert missed.rowcount >= 3
    folder.define(schedule=daily[2], others=[{"name": "renamed", "window": 80}])
    with serve(folder.file, "--port", served.port) as served:
        assert schedules() == [added, (daily[2], True)]
        wait_for(lambda: len(runs("COMPLETED")) == 3)
        assert [run["id"] for run in runs("CRASHED", "RUNNING", "PENDING", "FAILED")] == [killed]
        assert all(run["expected_start_time"] > "2021" for run in runs("SCHEDULED"))
        assert served.finished(killed)["type"] == "CRASHED"
        assert [run["name"] for run in runs("COMPLETED")] == ["catch-up"] * 3
    assert len(folder.sql("FROM runs")) == 3


def test_serve_waits_for_another_server_and_says_what_is_so(served, serve, tmp_path, hook):
    folder = Folder(
        tmp_path, site("s", days=130), schedule="0 0 29 2 *", notify=hook.url, stale_after=100_000
    )
    lock = FileLock(tmp_path / "results.duckdb.flrwatch/lock")
    with relay(served.port) as way:
        settings = {
            "PREFECT_API_URL": f"http://127.0.0.1:{way.server_address[1]}/api",
            "PREFECT_CLIENT_MAX_RETRIES": "0",
        }
        with serve(folder.file, seconds_before_alert=2, **settings) as second:
            deployment = second.deployment("monitor")
            wait_for(lambda: second.runs(deployment, "COMPLETED"))
            wait_for(lambda: not psutil.Process(second.process.pid).children())
            way.is_open = False
            wait_for(lambda: hook.messages)
            way.is_open = True
            wait_for(lambda: len(second.runs(deployment, "COMPLETED")) == 2)
            assert [message["alerts"][0]["kind"] for message in hook.messages] == ["failed", "recovered"]
            assert "Prefect server does not answer" in hook.messages[0]["message"]

            path = f"/deployments/{deployment['id']}/schedules/{deployment['schedules'][0]['id']}"
            served.client.patch(path, json={"active": False}).raise_for_status()
            wait_for(lambda: "Switched off in the UI, so NOT run at `0 0 29 2 *`" in second.log.read_text())

            # Ctrl-C, which ends this block without a traceback, comes during a run.
            lock.acquire()
            interrupted = served.trigger(deployment)
            wait_for(lambda: served.runs(deployment, "RUNNING"))
    lock.release()
    assert served.finished(interrupted)["type"] == "CANCELLED"


def test_check_and_run_find_the_same_secret_block_under_a_profile_with_no_server(served, tmp_path, hook):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    (profiles := tmp_path / "profiles.toml").write_text('active = "mine"\n[profiles.mine]\n')
    environment |= {"HOME": str(tmp_path), "PREFECT_PROFILES_PATH": str(profiles)}
    with served.connected():
        from prefect.blocks.system import Secret

        Secret(value="12e3").save("key")
    served.copy_database(tmp_path / ".prefect")
    folder = Folder(tmp_path / "site", pair(), notify=hook.address + "/hook?key=${block:key}")
    for command in (["check", "--notify"], ["run", "--as-of", day(360).date()]):
        done = flrwatch(*command, folder.file, env=environment)
        assert done.returncode == 0, done.stderr
    assert [message["path"] for message in hook.messages] == ["/hook?key=12e3"] * 2
