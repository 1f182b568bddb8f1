"""The Prefect server to use: the one that is configured, or else one of our own on loopback."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from prefect.client.orchestration import get_client
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from flrwatch.schemas.errors import FlrwatchError

HOST, USUAL_PORT, ANY_PORT = "127.0.0.1", 4200, 0
SECONDS_TO_START, SECONDS_TO_STOP = 180, 10


class Server:
    """The server in PREFECT_API_URL, which someone else keeps running."""

    def __init__(self, address: str) -> None:
        self.address = address
        """The address of the UI."""

    def revive(self) -> None:
        """Start the server if it is ours to start and does not answer."""


class OwnServer(Server):
    """A server in a process of its own, which holds `lock` while it lives."""

    def __init__(self, port: int, log: Path, lock: Path) -> None:
        super().__init__(f"http://{HOST}:{port}")
        self._port, self._log, self._lock = port, log, lock
        self._process: subprocess.Popen[bytes] | None = None

    def revive(self) -> None:
        if self._process:
            if _listens(self._port) and _answers():
                return
            logging.getLogger(__name__).warning("Restarting the Prefect server; its log is %s", self._log)
            self.stop()
        command = [sys.executable, "-P", "-m", "flrwatch.flows.hosting", str(self._port), str(self._lock)]
        settings = {
            "PREFECT_API_URL": f"{self.address}/api",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "0",
        }
        with self._log.open("ab" if self._process else "wb") as output:
            # In a session of its own, Ctrl-C leaves it up for long enough to pause the schedules.
            self._process = subprocess.Popen(
                command,
                env=os.environ | settings,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        deadline = time.monotonic() + SECONDS_TO_START
        while not _listens(self._port) or not _answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise FlrwatchError(f"the Prefect server did not start; see {self._log}")
            time.sleep(0.25)

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                self._process.kill()


@contextmanager
def server(port: int | None, log: Path, lock: Path) -> Iterator[Server]:
    """Give the server to use, once it answers, and stop it afterwards if it is our own."""
    settings = get_current_settings()
    if settings.api.url:
        if not _answers():
            raise FlrwatchError(
                "the Prefect server in PREFECT_API_URL does not answer; start it, or unset that"
            )
        yield Server(settings.ui_url or settings.api.url)
        return
    with FileLock(lock):  # The server of a `serve` that was killed needs a moment to free its port.
        own = OwnServer(_free_port(port), log, lock)
    with temporary_settings({PREFECT_API_URL: f"{own.address}/api"}):
        try:
            own.revive()
            yield own
        finally:
            own.stop()


def _answers() -> bool:
    with get_client(sync_client=True) as client:
        return client.api_healthcheck() is None


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _free_port(wanted: int | None) -> int:
    for port in (USUAL_PORT, ANY_PORT) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise FlrwatchError(f"port {port} is taken or cannot be used; choose another with --port")
