"""The part of a monitor that says how it is run. Changing it never changes a decision."""

import re
from datetime import datetime
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, field_validator, model_validator

from flrwatch.schemas.calendar import Zone
from flrwatch.schemas.strict import OneOrMore, Strict


def _address(text: str) -> str:
    if not re.match(r"\w+://|\$\{", text):
        raise ValueError("give a URL, such as https://host/hook or mailto://..., or a secret, as ${NAME}")
    return text


def _web_address(text: str) -> str:
    if not re.match(r"https?://|\$\{", text):
        raise ValueError("give a web address, such as https://host/ping, or a secret, as ${NAME}")
    return text


WebAddress = Annotated[str, AfterValidator(_web_address)]
Destinations = OneOrMore[Annotated[str, AfterValidator(_address)]]


class Schedule(Strict):
    """When `flrwatch serve` runs a monitor."""

    shorthand: ClassVar = {"type": "string"}

    cron: str
    """Minute, hour, day, month and weekday, as in `0 6 * * *`, or a name such as `@daily`."""
    timezone: Zone | None = None
    """The zone of that time. By default the monitor's."""

    @property
    def label(self) -> str:
        return f"`{self.cron}` ({self.timezone})"

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"cron": data} if isinstance(data, str) else data

    @field_validator("cron")
    @classmethod
    def _runnable(cls, text: str) -> str:
        """Prefect's scheduler runs on a copy of croniter, which would take a second to import from there."""
        from croniter import CroniterError, croniter

        text = " ".join(text.split())
        try:
            if len(text.split()) != 5 and not re.fullmatch(r"@\w+", text):
                raise CroniterError("It needs five fields")
            if re.search(r"(?i)\dw|w\d|\b[hr]\b", text):
                raise CroniterError("Prefect knows no W, H or R")
            if same := re.search(r"(?i)\b0*(\w+)-0*\1\b", text):
                raise CroniterError(f"Prefect takes {same[0]} for every value, so write {same[1]}")
            croniter(text, datetime(2000, 1, 1)).get_next()
        except CroniterError as error:
            raise ValueError(f"`{text}` is not a cron schedule such as `0 6 * * *`. {error}") from None
        return text


class Operations(Strict):
    """When a monitor runs and who hears of it."""

    schedule: Schedule | None = None
    """A cron text, or `{cron, timezone}`."""
    notify: Destinations = Field(default=(), repr=False)
    """Where this monitor's alerts go, besides the file's own `notify`."""
    stale_after: int = Field(default=5, ge=1, le=100_000)
    """Periods that may pass without a usable curve before a segment shows as stale."""
