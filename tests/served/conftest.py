"""One `flrwatch serve` of the demo, with its real Prefect server, for all the tests in this folder."""

import os
import re
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from unittest import mock

import httpx
import pytest
from services import services
from support import Folder, flrwatch, pair, wait_for

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo
from flrwatch.delivery.environment import configure_prefect

SERVE = """
import sys
from flrwatch.cli import main
from flrwatch.flows import serving
serving.SECONDS_BETWEEN_POLLS, serving.SECONDS_BEFORE_ALERT = {}, {}
sys.exit(main())
"""


class Served:
    def __init__(self, folder, address, environment):
        self.folder, self.address = folder, address
        self.environment = environment | {"PREFECT_API_URL": f"{address}/api"}
        self.client = httpx.Client(base_url=f"{address}/api", trust_env=False, timeout=60)

    def post(self, path, **body):
        # The server's SQLite answers 503 while it is locked.
        response = wait_for(lambda: (r := self.client.post(path, json=body)).status_code != 503 and r)
        return response.raise_for_status().json()

    def deployment(self, entrypoint, pool=None):
        every = self.post("/deployments/filter")
        ours = [d for d in every if d["work_pool_name"] == pool and (pool or self.folder.name in d["name"])]
        (found,) = (d for d in ours if d["entrypoint"].endswith(f".{entrypoint}"))
        return found

    def finished(self, run_id):
        def state():
            (run,) = self.post("/flow_runs/filter", flow_runs={"id": {"any_": [run_id]}})
            return run["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and run["state"]

        return wait_for(state)

    def trigger(self, deployment, **parameters):
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=parameters)["id"]

    def runs(self, deployment, *types):
        wanted = {"deployment_id": {"any_": [deployment["id"]]}, "state": {"type": {"any_": types}}}
        return self.post("/flow_runs/filter", flow_runs=wanted)

    def artifacts(self, run):
        """A run's artifacts, by the last word of their keys."""
        found = self.post("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
        return {artifact["key"].rpartition("-")[2]: artifact for artifact in found}

    def scheduled_run(self, deployment):
        """Bring forward a run that the schedule made, and wait for it to complete."""
        run, *_ = wait_for(lambda: [r for r in self.runs(deployment, "SCHEDULED") if r["auto_scheduled"]])
        now = {"type": "SCHEDULED", "state_details": {"scheduled_time": datetime.now(UTC).isoformat()}}
        self.post(f"/flow_runs/{run['id']}/set_state", state=now, force=True)
        assert self.finished(run["id"])["type"] == "COMPLETED"
        return run["id"]

    @contextmanager
    def connected(self):
        """Point this process at the server, which spares each command the seconds that importing Prefect takes."""
        with mock.patch.dict(os.environ, self.environment):
            configure_prefect()
            from prefect.settings import PREFECT_API_URL, PREFECT_HOME, PREFECT_UI_URL, temporary_settings

            addresses = {PREFECT_API_URL: f"{self.address}/api", PREFECT_UI_URL: self.address}
            with temporary_settings(addresses | {PREFECT_HOME: self.folder / "prefect"}):
                yield

    def flrwatch(self, *arguments):
        """Run a command against the server, and give its exit status."""
        with self.connected():
            return main([str(argument) for argument in arguments])

    def flow(self, name, file=None, **parameters):
        """Run a flow in this process as a deployment of the file would, and give its state."""
        with self.connected():
            from flrwatch.flows import forms

            os.environ["FLRWATCH_FILE"] = str(file or self.folder / "monitors.yaml")
            return getattr(forms, name)(**parameters, return_state=True)


def without_prefect_settings():
    return {name: value for name, value in os.environ.items() if not re.match("(?i)PREFECT_|no_proxy", name)}


def copy_database(home, other):
    """Give one home of Prefect's the database of another, since building one takes longer than most tests."""
    other.mkdir()
    with (
        closing(sqlite3.connect(home / "prefect.db", 60)) as old,
        closing(sqlite3.connect(other / "prefect.db")) as new,
    ):
        old.backup(new)


@contextmanager
def serving(template, file, *options, pause=1, seconds_before_alert=60, **settings):
    """`flrwatch serve` in a process group of its own, behind a proxy that does not work. Ctrl-C ends it."""
    if not (file.parent / "prefect").exists():
        copy_database(template, file.parent / "prefect")
    environment = without_prefect_settings() | {
        "PREFECT_HOME": str(file.parent / "prefect"),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
        "DO_NOT_TRACK": "1",
        **settings,
    }
    log = file.parent / "serve.log"
    with log.open("w") as output, services() as proxy:
        proxy.failures = 10**6
        process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                SERVE.format(pause, seconds_before_alert),
                "serve",
                file,
                *map(str, options),
            ],
            env=environment | {"HTTP_PROXY": proxy.address, "http_proxy": proxy.address},
            stdout=output,
            stderr=output,
            process_group=0,
        )
        yield from _served(process, file, log, environment | {"NO_PROXY": "127.0.0.1"})
    assert not proxy.paths


def _served(process, file, log, environment):
    try:
        wait_for(lambda: "The Prefect UI is at" in log.read_text() or process.poll() is not None)
        found = re.search(r"The Prefect UI is at (http://127\.0\.0\.1:(\d+))", log.read_text())
        assert found, log.read_text()
        served = Served(file.parent, found[1], environment)
        served.process, served.port, served.log = process, int(found[2]), log
        yield served
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        try:
            status = process.wait(90)
        finally:
            process.kill()
    if status != -signal.SIGKILL:
        assert (status, "Traceback" in log.read_text()) == (0, False), log.read_text()
        with socket.socket() as probe:
            assert "PREFECT_API_URL" in environment or probe.connect_ex(("127.0.0.1", served.port))


@pytest.fixture(scope="package")
def first_run(tmp_path_factory):
    """A new user's first run, with an empty home and no server."""
    folder, home = Folder(tmp_path_factory.mktemp("first"), pair()), tmp_path_factory.mktemp("home")
    return folder, home, flrwatch("run", folder.file, env=without_prefect_settings() | {"HOME": str(home)})


@pytest.fixture(scope="package")
def serve(first_run):
    return partial(serving, first_run[0].path / "results.duckdb.flrwatch/prefect")


@pytest.fixture(scope="package")
def served(tmp_path_factory, serve):
    file = write_demo(tmp_path_factory.mktemp("served"))
    with services() as hook:
        text = file.read_text().replace("0 6 * * *", f"0 {(datetime.now(UTC).hour + 12) % 24} * * *")
        file.write_text(f"notify: {hook.address}/hook\n{text}")
        with serve(file, pause=3) as served:
            served.hook, served.copy_database = hook, partial(copy_database, file.parent / "prefect")
            wait_for(lambda: served.runs(served.deployment("monitor"), "COMPLETED"))
            yield served
            with served.connected():
                from prefect.logging.handlers import APILogWorker

                APILogWorker.drain_all()
