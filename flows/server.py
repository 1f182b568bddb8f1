"""The Prefect server to use: the one that is configured, or else one of our own on loopback."""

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


@contextmanager
def server(port: int | None, log: Path, lock: Path) -> Iterator[str]:
    """Gives the address of the UI, once the server answers. A server of our own holds `lock` while it lives."""
    settings = get_current_settings()
    if settings.api.url:
        if not _answers():
            raise FlrwatchError(
                "the Prefect server in PREFECT_API_URL does not answer; start it, or unset that"
            )
        yield settings.ui_url or settings.api.url
        return
    with FileLock(lock):  # The server of a `serve` that was killed needs a moment to free its port.
        port = _free_port(port)
    command = [sys.executable, "-P", "-m", "flrwatch.flows.hosting", str(port), str(lock)]
    address = f"http://{HOST}:{port}"
    environment = os.environ | {
        "PREFECT_API_URL": f"{address}/api",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "0",
    }
    with log.open("wb") as output, temporary_settings({PREFECT_API_URL: f"{address}/api"}):
        # In a session of its own, Ctrl-C leaves it up for long enough to pause the schedules.
        process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + SECONDS_TO_START
            while not _listens(port) or not _answers():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise FlrwatchError(f"the Prefect server did not start; see {log}")
                time.sleep(0.25)
            yield address
        finally:
            process.terminate()
            try:
                process.wait(SECONDS_TO_STOP)
            except subprocess.TimeoutExpired:
                process.kill()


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
