"""How numbers, dates and names are written for people, the same in the terminal, alerts and the report."""

import math
from datetime import datetime

from flrwatch.schemas.monitor import Monitor


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def moment(monitor: Monitor, start: datetime | None) -> str:
    """The period that begins at a stamp from a result table."""
    return "" if start is None else monitor.name_period(monitor.calendar.holding(start))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def printable(text: str) -> str:
    """Text from data with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
