"""The process of a Prefect server that `serve` starts. It ends with `serve`, however that ends."""

import asyncio
import os
import sys
import threading
from contextlib import suppress
from functools import partial
from http import HTTPStatus

import uvicorn
from prefect.server.api.server import create_app
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PAUSES_WHILE_LOCKED = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 0)


async def retry_while_locked(app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Repeat a request that found SQLite locked. Prefect's client does that itself, but its UI does not."""
    if scope["type"] != "http":
        return await app(scope, receive, send)
    body = await Request(scope, receive).body()
    for pause in PAUSES_WHILE_LOCKED:
        request, answer = asyncio.Queue[Message](), asyncio.Queue[Message]()
        request.put_nowait({"type": "http.request", "body": body})
        with suppress(Exception):  # Starlette raises an error again once Prefect has logged and answered it.
            await app(dict(scope), request.get, answer.put)
        messages = [answer.get_nowait() for _ in range(answer.qsize())]
        if messages[0]["status"] != HTTPStatus.SERVICE_UNAVAILABLE:
            break
        await asyncio.sleep(pause)
    for message in messages:
        await send(message)


def end_with_parent() -> None:
    """End this process when its input ends. The system closes the parent's end even if the parent is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=end_with_parent, daemon=True).start()
    patient = partial(retry_while_locked, create_app(final=True))
    uvicorn.run(patient, host=sys.argv[1], port=int(sys.argv[2]), interface="asgi3", log_level="warning")
