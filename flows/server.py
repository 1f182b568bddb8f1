"""A Prefect server of our own on loopback, for when none is configured."""

import logging
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, Popen, TimeoutExpired
from urllib.request import urlopen

from flrwatch.schemas.errors import FlrwatchError

HOST, USUAL_PORT, ANY_PORT = "127.0.0.1", 4200, 0
SECONDS_TO_START, SECONDS_TO_ANSWER, SECONDS_TO_STOP = 180, 60, 10


class Server:
    """A server in a process of its own, which runs `flrwatch.flows.hosting`."""

    def __init__(self, port: int | None, log: Path) -> None:
        self._port, self._log = _free_port(port), log
        self._process: Popen[bytes] | None = None
        self.api = f"http://{HOST}:{self._port}/api"

    def start(self) -> None:
        """Start the server, or restart it if it does not answer, and wait until it does."""
        if self._process:
            if self._answers():
                return
            logging.getLogger(__name__).warning("Restarting the Prefect server; its log is %s", self._log)
            self.close()
        command = [sys.executable, "-P", "-m", "flrwatch.flows.hosting", HOST, str(self._port)]
        env = os.environ | {"PREFECT_API_URL": self.api, "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "0"}
        with self._log.open("ab" if self._process else "wb") as log:
            # In a session of its own, Ctrl-C leaves it up for long enough to pause the schedules.
            self._process = Popen(
                command, env=env, stdin=PIPE, stdout=log, stderr=log, start_new_session=True
            )
        deadline = time.monotonic() + SECONDS_TO_START
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise FlrwatchError(f"the Prefect server did not start; see {self._log}")
            time.sleep(0.25)

    def close(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(TimeoutExpired):
                self._process.wait(SECONDS_TO_STOP)
            self._process.kill()

    def _answers(self) -> bool:
        with suppress(OSError), urlopen(f"{self.api}/health", timeout=SECONDS_TO_ANSWER):
            return True
        return False


def _free_port(wanted: int | None) -> int:
    for port in (USUAL_PORT, ANY_PORT) if wanted is None else (wanted,):
        with suppress(OSError, OverflowError), socket.create_server((HOST, port)) as probe:
            return int(probe.getsockname()[1])
    raise FlrwatchError(f"port {port} is taken or cannot be used; choose another with --port")
