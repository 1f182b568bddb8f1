"""Requests to plain web addresses, and the retries that every delivery gets."""

import logging
import time
from collections.abc import Callable
from typing import Any

from flrwatch.schemas.errors import DeliveryError

PAUSES_BETWEEN_TRIES = (1.0, 3.0)
SECONDS_TO_CONNECT, SECONDS_TO_ANSWER = 10.0, 30.0
# healthchecks.io answers a ping that it ignores with the status 200 and one of these.
IGNORED = (b"OK (not found)", b"OK (rate limited)")

# These log whole URLs, which may be secrets.
for name in ("httpx", "httpcore.connection", "httpcore.http11", "urllib3.connectionpool"):
    logging.getLogger(name).disabled = True


class StatusError(DeliveryError):
    """A web address answered with a status that is not a success."""

    def __init__(self, status: int) -> None:
        super().__init__(
            f"it redirects ({status}), as to a login page; give the final address"
            if status < 400
            else f"it answered {status}; check the address and that it is up"
        )
        self.status = status


def with_retries(attempt: Callable[[], None]) -> None:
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


def request(method: str, url: str, content: dict[str, Any] | None = None, **headers: str) -> None:
    """Make one request to the address exactly as it is given. Raises `DeliveryError` unless it is accepted."""
    import httpx

    timeout = httpx.Timeout(SECONDS_TO_ANSWER, connect=SECONDS_TO_CONNECT)
    headers["User-Agent"] = "flrwatch"
    try:
        with httpx.stream(method, url, json=content, headers=headers, timeout=timeout) as response:
            if not response.is_success:
                raise StatusError(response.status_code)
            if (answer := next(response.iter_bytes(64), b"").strip()) in IGNORED:
                raise DeliveryError(
                    f"it answered `{answer.decode()}`, and ignored the call; check the address"
                )
    except httpx.TimeoutException:
        raise DeliveryError("it gave no answer in time") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise unreachable(str(error), f"it cannot be reached ({type(error).__name__})") from None
    except OSError:
        raise DeliveryError("SSL_CERT_FILE does not name a PEM file of certificates; correct it") from None


def unreachable(details: str, cause: str) -> DeliveryError:
    """Word a failed connection. A library's `details` may hold the address, so they are only searched."""
    if "CERTIFICATE_VERIFY_FAILED" not in details:
        return DeliveryError(f"{cause}; check the address and that it is up")
    if "has expired" in details or "mismatch" in details:
        return DeliveryError("its certificate has expired or is for another host; have it replaced")
    return DeliveryError(
        "its certificate is from an authority that is not trusted; "
        "set SSL_CERT_FILE to a PEM file of all the authorities to trust"
    )
