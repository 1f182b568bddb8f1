"""One `flrwatch serve` of the demo, with its real Prefect server, for all the tests in this folder."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import pytest
from support import flrwatch, wait_for

from flrwatch.commands.demo import write_demo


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
        (found,) = (
            d for d in every if d["entrypoint"].endswith(f".{entrypoint}") and d["work_pool_name"] == pool
        )
        return found

    def finished(self, run_id):
        def state():
            (run,) = self.post("/flow_runs/filter", flow_runs={"id": {"any_": [run_id]}})
            return run["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and run["state"]

        return wait_for(state)

    def trigger(self, deployment, **parameters):
        return self.post(f"/deployments/{deployment['id']}/create_flow_run", parameters=parameters)["id"]

    def scheduled_run(self, deployment):
        """Wait for a run that the schedule made."""
        wanted = {"deployment_id": {"any_": [deployment["id"]]}, "state": {"type": {"any_": ["COMPLETED"]}}}
        runs = wait_for(
            lambda: [r for r in self.post("/flow_runs/filter", flow_runs=wanted) if r["auto_scheduled"]]
        )
        return runs[0]["id"]

    def flrwatch(self, *arguments, **options):
        return flrwatch(*arguments, env=self.environment, **options)


@contextmanager
def serving(file, *options):
    """`flrwatch serve` with a server of its own, in a process group of its own."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    environment |= {
        "PREFECT_HOME": str(file.parent / "prefect"),
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "10",
        "DO_NOT_TRACK": "1",
        "NO_PROXY": "127.0.0.1",
    }
    log = file.parent / "serve.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "flrwatch", "serve", file, *map(str, options)]
        process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, process_group=0)
    try:
        wait_for(lambda: "The Prefect UI is at" in log.read_text() or process.poll() is not None)
        found = re.search(r"The Prefect UI is at (http://127\.0\.0\.1:(\d+))", log.read_text())
        assert found, log.read_text()
        served = Served(file.parent, found[1], environment)
        served.process, served.port, served.log = process, int(found[2]), log
        yield served
    finally:
        process.send_signal(signal.SIGINT)
        status = process.wait(90)
    if status != -signal.SIGKILL:
        assert status == 0, log.read_text()
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", served.port))


@pytest.fixture
def serve():
    return serving


@pytest.fixture(scope="session")
def served(tmp_path_factory):
    file = write_demo(tmp_path_factory.mktemp("served"))
    file.write_text(file.read_text().replace("0 6 * * *", "'* * * * *'"))
    with serving(file) as served:
        yield served
