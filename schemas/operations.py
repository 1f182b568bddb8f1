"""The part of a monitor that says how it is run. Changing it never changes a decision."""

import re
from contextlib import suppress
from datetime import datetime
from functools import cache
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, field_validator, model_validator

from flrwatch.schemas.calendar import Zone
from flrwatch.schemas.strict import OneOrMore, Strict


def _url(scheme: str, wanted: str) -> AfterValidator:
    """Return a validator of text that begins with a secret, or with a scheme that matches this pattern."""

    def check(text: str) -> str:
        if not (re.match(f"{scheme}://", text) or text.startswith("${")):
            raise ValueError(f"give {wanted}, or a secret, as ${{NAME}}")
        return text

    return AfterValidator(check)


WebAddress = Annotated[str, _url("https?", "a web address, such as https://host/ping")]
Destinations = OneOrMore[Annotated[str, _url(r"\w+", "a URL, such as https://host/hook or mailto://...")]]
PostgresUrl = Annotated[
    str, _url(r"postgres(ql)?(\+\w+)?", "a URL such as postgresql://user:${PASSWORD}@host/name")
]


@cache
def _prefects_croniter() -> Any:
    """Load the copy of croniter that Prefect schedules with. Importing Prefect takes a second, and fixes its home."""
    prefect = find_spec("prefect")
    spec = PathFinder.find_spec(
        "croniter", [f"{Path(prefect.origin or '').parent}/_vendor/croniter"] if prefect else []
    )
    if not (spec and spec.loader):
        return None
    spec.loader.exec_module(module := module_from_spec(spec))
    return module.croniter


def _first_runs(croniter: Any, text: str) -> list[datetime]:
    """List the first runs of a schedule that follow two unlike dates. A schedule may have none."""
    with suppress(ValueError):
        starts = (datetime(2001, 4, 1), datetime(2001, 8, 30, 23, 58))
        return [run for start in starts for run in islice(croniter(text, start).all_next(datetime), 6)]
    return []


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
        from croniter import croniter

        text = " ".join(text.split())
        try:
            if len(text.split()) != 5 and not re.fullmatch(r"@\w+", text):
                raise ValueError("It needs five fields")
            if re.search(r"(?i)\dw|w\d|\b[hr]\b", text):
                raise ValueError("Prefect knows no W, H or R")
            if same := re.search(r"(?i)\b0*(\w+)-0*\1\b", text):
                raise ValueError(f"Prefect takes {same[0]} for every value, so write {same[1]}")
            prefects = _prefects_croniter() or croniter
            values = croniter.expand(text)
            if not (runs := _first_runs(prefects, text)):
                raise ValueError("Prefect would never run it")
            if runs != _first_runs(croniter, text) or values != prefects.expand(text):
                raise ValueError(
                    "Prefect would run it at other times than cron does; "
                    "list the values that you mean, and give days or weekdays but not both"
                )
        except ValueError as error:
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
