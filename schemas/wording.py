"""How numbers, dates and names are written for people, the same in the terminal, alerts and the report."""

import math
import re
from collections.abc import Sequence
from datetime import datetime

from flrwatch.schemas.monitor import Monitor

# Not strftime's, which follow the host's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
PREFIXES = ("", "k", "M", "G", "T")


def number(value: float | None) -> str:
    """Three significant digits, or all the whole ones."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def amount(value: float, unit: str | None) -> str:
    """A number with its unit, if there is one."""
    return f"{number(value)} {unit or ''}".rstrip()


def scaled(value: float, unit: str | None) -> str:
    """As `amount`, but 150,000 kWh is 150 MWh."""
    for larger in larger_units(unit):
        if abs(value) >= 9999.5:
            value, unit = value / 1000, larger
    return amount(value, unit)


def larger_units(unit: str | None) -> list[str]:
    """Each is a thousand times the one before."""
    energy = re.fullmatch(r"([kMG]?)(Wh|varh|VAh)", unit or "")
    return [prefix + energy[2] for prefix in PREFIXES[PREFIXES.index(energy[1]) + 1 :]] if energy else []


def percentage(value: float) -> str:
    return f"{value:,.0f}%" if abs(value) >= 9.95 else f"{round(value, 2):.2g}%"


def spelt(monitor: Monitor, start: datetime) -> str:
    """As `moment`, for a sentence: 6 July 2026."""
    if not monitor.timed:
        return moment(monitor, start)
    day = f"{start.day} {MONTHS[start.month - 1]} {start.year}"
    return f"{day} {start:%H:%M}" if monitor.period == "hour" else day


def stretch(monitor: Monitor, first: datetime, last: datetime) -> str:
    """Some periods, both ends included."""
    if first >= last:
        return f"{'on' if monitor.timed else 'at'} {spelt(monitor, first)}"
    return f"from {spelt(monitor, first)} to {spelt(monitor, last)}"


def joined(words: Sequence[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def moment(monitor: Monitor, start: datetime | None) -> str:
    """The period that begins at a stamp from a result table."""
    return "" if start is None else monitor.name_period(monitor.calendar.holding(start))


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def printable(text: str) -> str:
    """Text from data with its control characters spelt out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
