"""Requests to plain web addresses, and the retries that every delivery gets."""

import logging
import time
from collections.abc import Callable
from typing import Any

from flrwatch.schemas.errors import DeliveryError

PAUSES_BETWEEN_TRIES = (1.0, 3.0)
SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 10.0, 30.0

# These log whole URLs, which may be secrets.
for name in ("apprise", "httpx", "httpcore.connection", "httpcore.http11", "urllib3.connectionpool"):
    logging.getLogger(name).disabled = True


def persist(attempt: Callable[[], None]) -> None:
    """Try again after a quick failure. A service that gave no answer may have taken the message, so it is left."""
    for pause in PAUSES_BETWEEN_TRIES:
        began = time.monotonic()
        try:
            return attempt()
        except DeliveryError:
            if time.monotonic() - began >= SECONDS_TO_ANSWER:
                raise
        time.sleep(pause)
    return attempt()


def request(method: str, url: str, content: dict[str, Any] | None = None) -> int:
    """The status of a request to the address exactly as it is given."""
    import httpx

    timeout = httpx.Timeout(SECONDS_TO_ANSWER, connect=SECONDS_TO_CONNECT)
    try:
        with httpx.stream(
            method, url, json=content, headers={"User-Agent": "flrwatch"}, timeout=timeout
        ) as response:
            return response.status_code
    except httpx.TimeoutException:
        raise DeliveryError("it gave no answer in time") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise DeliveryError(f"it cannot be reached ({type(error).__name__}); check the address") from None


def accept(status: int) -> None:
    if 300 <= status < 400:
        raise DeliveryError(f"it redirects ({status}), as to a login page; give the final address")
    if status >= 400:
        raise DeliveryError(f"it answered {status}; check the address and that it is up")
