"""The process of a Prefect server that `serve` starts. It ends with `serve`, however that ends."""

import asyncio
import os
import signal
import sys
import threading
from http import HTTPStatus

import uvicorn
from filelock import FileLock
from prefect.server.api.server import create_app
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flrwatch.flows.server import HOST, SECONDS_TO_STOP

PAUSES_WHILE_LOCKED = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)


class RetryWhileLocked:
    """Repeats a request that found SQLite locked. Prefect's client does that itself, but its UI does not."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request: list[Message] = []
        for pause in PAUSES_WHILE_LOCKED if scope["type"] == "http" else ():
            if await self._answered(scope, request, receive, send):
                return
            await asyncio.sleep(pause)
        await self._app(scope, _replaying(request, receive), send)

    async def _answered(self, scope: Scope, request: list[Message], receive: Receive, send: Send) -> bool:
        locked = False

        async def unless_locked(message: Message) -> None:
            nonlocal locked
            locked = locked or message.get("status") == HTTPStatus.SERVICE_UNAVAILABLE
            if not locked:
                await send(message)

        try:
            await self._app(dict(scope), _replaying(request, receive), unless_locked)
        except Exception:
            # Starlette raises the error again once it has answered with it.
            if not locked:
                raise
        return not locked


def _replaying(request: list[Message], receive: Receive) -> Receive:
    """Make a reader that gives what earlier tries have read of the request, and then reads on."""
    earlier = iter(list(request))

    async def read() -> Message:
        if (message := next(earlier, None)) is None:
            request.append(message := await receive())
        return message

    return read


def _end_with_parent() -> None:
    """End this process when its input ends. The system closes the parent's end even if the parent is killed."""
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait(SECONDS_TO_STOP)
    os._exit(1)


def main(port: int, lock: str) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with FileLock(lock):
        uvicorn.run(RetryWhileLocked(create_app(final=True)), host=HOST, port=port, log_level="warning")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
