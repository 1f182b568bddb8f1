"""The loop of `flrwatch serve`: it carries out runs, follows the monitor file, and outlasts its server."""

import asyncio
import logging
import signal
import threading
import time
from contextlib import suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any, Self

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from flrwatch.flows.deployments import Deployments
from flrwatch.flows.failures import record_failure
from flrwatch.flows.orphans import catch_up, end_orphaned_runs
from flrwatch.flows.server import Server
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError, TransientError
from flrwatch.schemas.project import Project, load

RUNS_AT_ONCE = 2
SECONDS_BETWEEN_POLLS, SECONDS_BEFORE_ALERT, SECONDS_TO_STOP = 3, 60, 45
AWAY = "the Prefect server does not answer. `flrwatch serve` waits for it, and will then catch up"
log = logging.getLogger(__name__)
# It warns with a traceback whenever the server goes away, which `serve` says in a line.
logging.getLogger("prefect.FlowRunCancellingObserver").setLevel(logging.ERROR)


class PersistentRunner(Runner):
    """Prefect's own runner ends in a traceback after three failed polls. This one polls on, while it is `ready`."""

    ready = True

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        poll = self._client.get_scheduled_flow_runs_for_deployments

        async def patient(*args: Any, **kwargs: Any) -> Any:
            with suppress(httpx.HTTPError):
                return await poll(*args, **kwargs) if self.ready else []
            return []

        self._client.get_scheduled_flow_runs_for_deployments = patient  # type: ignore[method-assign]
        return self

    def work(self) -> None:
        """Carry out runs. They inherit this thread's mask of SIGINT, so that Ctrl-C cancels them in good order."""
        if hasattr(signal, "pthread_sigmask"):
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        with suppress(httpx.HTTPError):  # A server that is away cannot pause the schedules.
            asyncio.run(self.start())


class Serving:
    """One monitor file that is being served."""

    def __init__(self, file: Path, project: Project, server: Server, client: SyncPrefectClient) -> None:
        self._file, self._project, self._server, self._client = file, project, server, client
        self._runner = PersistentRunner(limit=RUNS_AT_ONCE, query_seconds=SECONDS_BETWEEN_POLLS)
        self._deployments = Deployments(client, self._runner, project)
        self._seen = project.text
        self._said: list[str] = []

    def run(self) -> None:
        """Offer the flows until a signal stops it, which cancels the runs and pauses the schedules."""
        end_orphaned_runs(self._client, list(self._deployments.ids.values()))
        self._catch_up()
        worker = threading.Thread(target=copy_context().run, args=[self._runner.work], daemon=True)
        worker.start()
        try:
            names = f"the deployments' names end in {self._deployments.name}"
            print(f"The Prefect UI is at {self._server.address}; {names}. Ctrl-C stops.", flush=True)
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}):
                while worker.is_alive():
                    time.sleep(SECONDS_BETWEEN_POLLS)
                    try:
                        self._follow_file()
                        self._say_schedules()
                    except (httpx.HTTPError, ObjectNotFound):
                        self._wait_for_server()
            raise FlrwatchError("Prefect's runner has stopped; start `flrwatch serve` again")
        except KeyboardInterrupt:
            if self._runner.started:
                self._runner.handle_sigterm()
                worker.join(SECONDS_TO_STOP if self._runner.ready else SECONDS_BETWEEN_POLLS)

    def _follow_file(self) -> None:
        """Apply an edit. While the file is broken the schedules stay, so that their runs announce it."""
        with suppress(OSError):
            if (text := self._file.read_bytes()) != self._seen:
                try:
                    self._project = load(self._file)
                    self._deployments.follow(self._project)
                except MonitorFileError as error:
                    log.error("error: %s", error)
                self._seen = text

    def _say_schedules(self) -> list[str]:
        """Print the schedules if they have changed, and return the labels of those that are switched on."""
        active, lines = self._deployments.schedules(self._project)
        if lines != self._said:
            print("\n".join(lines), flush=True)
            self._said = lines
        return [schedule.label for schedule in active]

    def _catch_up(self) -> None:
        catch_up(self._client, self._deployments.ids["monitor"], self._say_schedules())

    def _wait_for_server(self) -> None:
        """Restart a server of our own, or wait for another. A long absence is announced as a failure."""
        log.warning("error: %s", AWAY)
        self._runner.ready, alert_at = False, time.monotonic() + SECONDS_BEFORE_ALERT
        while True:
            with suppress(httpx.HTTPError, FlrwatchError):
                self._server.revive()
                try:
                    self._catch_up()
                    break
                except ObjectNotFound:  # The server has lost its database, or someone deleted a deployment.
                    self._deployments = Deployments(self._client, self._runner, self._project)
            scheduled = [monitor for monitor in self._project.monitors if monitor.schedule]
            if scheduled and time.monotonic() > alert_at:
                alert_at = float("inf")
                with suppress(FlrwatchError, OSError):
                    record_failure(self._project, scheduled, TransientError(AWAY))
            time.sleep(SECONDS_BETWEEN_POLLS)
        self._runner.ready = True
        log.warning("The Prefect server answers again.")
