"""The loop of `flrwatch serve`: it carries out runs, follows the monitor file, and outlasts its server."""

import asyncio
import logging
import signal
import threading
import time
from contextlib import ExitStack, closing, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import Any, Self

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner
from prefect.settings import (
    PREFECT_API_URL,
    PREFECT_CLIENT_MAX_RETRIES,
    get_current_settings,
    temporary_settings,
)

from flrwatch.flows.deployments import Deployments
from flrwatch.flows.failures import Attempt
from flrwatch.flows.home import deployment_name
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


def serve(file: Path, project: Project, port: int | None, server_log: Path) -> None:
    """Serve a monitor file on the server that is configured, or else on one of our own."""
    settings, own = get_current_settings(), None
    with ExitStack() as resources:
        if not settings.api.url:
            own = resources.enter_context(closing(Server(port, server_log)))
            resources.enter_context(temporary_settings({PREFECT_API_URL: own.api}))
            own.start()
        client = resources.enter_context(get_client(sync_client=True))
        if client.api_healthcheck():
            raise FlrwatchError(
                "the Prefect server in PREFECT_API_URL does not answer; start it, or unset that"
            )
        Serving(file, project, own, client).run(own.api.removesuffix("/api") if own else settings.ui_url)


class Serving:
    """One monitor file that is being served."""

    def __init__(self, file: Path, project: Project, own: Server | None, client: SyncPrefectClient) -> None:
        self._file, self._project, self._own = file, project, own
        self._runner = PersistentRunner(limit=RUNS_AT_ONCE, query_seconds=SECONDS_BETWEEN_POLLS)
        self._deploy = partial(Deployments, client, self._runner, deployment_name(file))
        self._deployments, self._seen, self._said = self._deploy(project), project.text, ""

    def run(self, address: str | None) -> None:
        """Offer the flows until a signal stops it, which cancels the runs and pauses the schedules."""
        self._deployments.end_orphaned_runs()
        self._deployments.catch_up(self._project)
        self._follow()
        worker = threading.Thread(target=copy_context().run, args=[self._runner.work], daemon=True)
        worker.start()
        try:
            names = f"the deployments' names end in {deployment_name(self._file)}"
            print(f"The Prefect UI is at {address}; {names}. Ctrl-C stops.", flush=True)
            with temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 1}):
                while worker.is_alive():
                    time.sleep(SECONDS_BETWEEN_POLLS)
                    try:
                        self._follow()
                    except (httpx.HTTPError, ObjectNotFound):
                        self._wait_for_server()
            raise FlrwatchError("Prefect's runner has stopped; start `flrwatch serve` again")
        except KeyboardInterrupt:
            if self._runner.started:
                self._runner.handle_sigterm()
                worker.join(SECONDS_TO_STOP if self._runner.ready else SECONDS_BETWEEN_POLLS)

    def _follow(self) -> None:
        """Apply an edit of the file, and print the schedules if they have changed."""
        with suppress(OSError):
            if (text := self._file.read_bytes()) != self._seen:
                try:
                    self._project = load(self._file)
                    self._deployments.follow(self._project)
                except MonitorFileError as error:  # The schedules stay, so that their runs announce it.
                    log.error("error: %s", error)
                self._seen = text
        if (about := self._deployments.about_schedules(self._project)) != self._said:
            print(about, flush=True)
            self._said = about

    def _wait_for_server(self) -> None:
        """Restart a server of our own, or wait for another. A long absence is announced as a failure."""
        log.warning("error: %s", AWAY)
        self._runner.ready, alert_at = False, time.monotonic() + SECONDS_BEFORE_ALERT
        while True:
            with suppress(httpx.HTTPError, FlrwatchError):
                if self._own:
                    self._own.start()
                try:
                    self._deployments.catch_up(self._project)
                    break
                except ObjectNotFound:  # The server has lost its database, or someone deleted a deployment.
                    self._deployments = self._deploy(self._project)
            scheduled = [monitor for monitor in self._project.monitors if monitor.schedule]
            if scheduled and time.monotonic() > alert_at:
                alert_at = float("inf")
                with suppress(FlrwatchError, OSError):
                    Attempt(self._project, scheduled).fail(TransientError(AWAY))
            time.sleep(SECONDS_BETWEEN_POLLS)
        self._runner.ready = True
        log.warning("The Prefect server answers again.")
