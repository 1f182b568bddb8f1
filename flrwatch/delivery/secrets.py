"""Addresses with their secrets filled in."""

import os
import re
from urllib.parse import quote

from flrwatch.delivery.environment import configure_prefect
from flrwatch.schemas.errors import DeliveryError

SECRET = re.compile(r"\$\{([^}]*)\}")
BLOCK = "block:"
# A password that is typed in a URL, after the user's name or in the query. The groups are what lies round it.
PASSWORDS = (
    re.compile(rb"""(\w+://[^\s:/]*:)(?!\$\{|\d+[/?"'])\S+?(@[\w.-]*)(?![\w.@-])"""),
    re.compile(
        rb"""(?i)(\w+://\S*?[?&]\w*(?:pass|password|passwd|pwd|odbc_connect)=)(?!\$\{)[^\s&"',\]]+()"""
    ),
)
MASKED = rb"\1${TYPED_PASSWORD}\2"


def expand(setting: str) -> str:
    """Return the URL that a setting stands for. Each secret is escaped as its place in the URL requires."""
    outline = SECRET.sub(lambda found: "_" * len(found[0]), setting)

    def fill(found: re.Match[str]) -> str:
        value, before, after = _value(found[1]), outline[: found.start()], outline[found.end() :]
        if not before:
            return value
        is_credential = re.fullmatch(r"[\w+]+://[^/?]*", before) and re.match(r"[^/?]*@", after)
        # Elsewhere a secret may be a host with its port, or several steps of a path, as Slack's is.
        return quote(os.fsencode(value), safe="" if is_credential or "?" in before else "/:@")

    return SECRET.sub(fill, setting)


def without_passwords(text: bytes) -> bytes:
    return _masked(text)[0]


def with_passwords(masked: bytes, text: bytes) -> bytes:
    """Put back each password that `text` has for the same user and host."""
    for found in reversed(_masked(text)[1]):
        masked = masked.replace(found.expand(MASKED), found[0])
    return masked


def _masked(text: bytes) -> tuple[bytes, list[re.Match[bytes]]]:
    """Return the text without passwords, and their matches. One URL may have several, so each is masked in turn."""
    matches = []
    for pattern in PASSWORDS:
        while found := pattern.search(text):
            matches.append(found)
            text = text.replace(found[0], found.expand(MASKED), 1)
    return text, matches


def needs_prefect(setting: str) -> bool:
    return any(name.startswith(BLOCK) for name in SECRET.findall(setting))


def _value(name: str) -> str:
    value = _block(name.removeprefix(BLOCK)) if name.startswith(BLOCK) else os.environ.get(name)
    if not value:
        raise DeliveryError(f"the environment has no variable {name}")
    return value.strip("\r\n")


def _block(name: str) -> str:
    configure_prefect()
    from prefect.blocks.system import Secret
    from prefect.settings import get_current_settings

    try:
        block = Secret.load(name, _sync=True)  # type: ignore[call-arg]
    except Exception as error:
        settings = get_current_settings()
        where = "at PREFECT_API_URL" if settings.api.url else f"with PREFECT_HOME={settings.home}"
        raise DeliveryError(
            f"Prefect, {where}, gave no Secret block `{name}` ({type(error).__name__}); save it there"
        ) from None
    # The block's own `get` parses JSON, which turns the secret 12e3 into 12000.0.
    return str(block.value.get_secret_value())  # type: ignore[union-attr]
