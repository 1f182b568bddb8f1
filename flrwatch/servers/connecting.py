"""What every kind of server shares: the secrets in its URL, the errors that it causes, and trying again."""

import re
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from flrwatch.delivery.secrets import expand
from flrwatch.schemas.errors import DeliveryError, FlrwatchError, SourceError, TransientError

T = TypeVar("T")
SECONDS_BETWEEN_TRIES = (1.0, 3.0)
# Drivers give no code for a failure to connect, so its cause has to be read from the text.
_REMEDIES = {
    r"password|authentic|access denied|login failed|pg_hba|role .* does not exist": "check the user and the password",
    r"database .* does not exist|unknown database": "check the database's name",
    r"certificate|does not support SSL": "check `sslmode` and `sslrootcert`",
    r"invalid|percent-encoded|URI|URL": "check its form, and write a password with special characters as ${NAME}",
}


def with_secrets(setting: str, key: str) -> str:
    """Return the URL or path that the setting of `key` stands for."""
    try:
        return expand(setting)
    except DeliveryError as error:
        raise SourceError(f"`{key}`: {error}") from None


def connection_error(message: str, key: str) -> FlrwatchError:
    """Explain a driver's failure to connect. What it quotes is dropped, since that may be part of a password."""
    last = re.split(r"(?:failed|FATAL|connect): +", message.strip().partition("\n")[0])[-1]
    reason = re.sub(r"""["'].*["']""", "...", last)
    for pattern, remedy in _REMEDIES.items():
        if re.search(pattern, reason, re.IGNORECASE):
            return SourceError(f"cannot connect with the URL in `{key}`: {reason}; {remedy}")
    return TransientError(
        f"the server in `{key}` cannot be reached: {reason}; check that it is running, and its host and port"
    )


def retried(attempt: Callable[[], T], pauses: list[float]) -> T:
    """Try again after each of the `pauses`. They are used up, so that many monitors do not each wait for one server."""
    while True:
        try:
            return attempt()
        except TransientError:
            if not pauses:
                raise
            sleep(pauses.pop(0))
