"""How numbers, dates and names are written for people, the same in the terminal, alerts and the report."""

import math
import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from flrwatch.schemas.monitor import Monitor

# Not strftime's, which follow the host's locale.
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
PREFIXES = ("", "k", "M", "G", "T")


def number(value: float | None) -> str:
    """Write a number with three significant digits, or with all its whole digits."""
    if value is None or math.isnan(value):
        return ""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e12 else f"{value:.3g}"


def amount(value: float, unit: str | None) -> str:
    """Write a number with its unit, if it has one."""
    return f"{number(value)}{'' if unit == '%' else ' '}{unit or ''}".rstrip()


def scaled(value: float, unit: str | None, *, rough: bool = False) -> str:
    """Write an amount in a unit that suits it: 150,000 kWh is 150 MWh. A rough one has two digits."""
    for larger in larger_units(unit):
        if abs(value) >= (995 if rough else 9999.5):
            value, unit = value / 1000, larger
    return amount(float(f"{value:.2g}") if rough else value, unit)


def larger_units(unit: str | None) -> list[str]:
    """List the multiples of a unit of energy, each a thousand times the one before."""
    energy = re.fullmatch(r"([kMG]?)(Wh|varh|VAh)", unit or "")
    return [prefix + energy[2] for prefix in PREFIXES[PREFIXES.index(energy[1]) + 1 :]] if energy else []


def percentage(value: float) -> str:
    return f"{value:,.0f}%" if abs(value) >= 9.95 else f"{round(value, 2):.2g}%"


def spelt(monitor: Monitor, start: datetime) -> str:
    """Write a period's stamp for a sentence: 6 July 2026."""
    if not monitor.timed:
        return moment(monitor, start)
    day = f"{start.day} {MONTHS[start.month - 1]} {start.year}"
    return f"{day} {start:%H:%M}" if monitor.period == "hour" else day


def interval(monitor: Monitor, first: datetime, last: datetime) -> str:
    """Write the periods from `first` to `last`, both included."""
    if first >= (end := end_of(monitor, last)):
        return on(monitor, first)
    return f"from {spelt(monitor, first)} to {spelt(monitor, end)}"


def on(monitor: Monitor, stamp: datetime) -> str:
    return f"{'on' if monitor.timed else 'at'} {spelt(monitor, stamp)}"


def end_of(monitor: Monitor, start: datetime) -> datetime:
    """Return the stamp by which a period's end is told: a week's last day, and any other period's own."""
    return start + timedelta(days=6 * (monitor.noun == "week"))


def joined(words: Sequence[str]) -> str:
    """Join words as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def moment(monitor: Monitor, start: datetime | None) -> str:
    """Write the period that begins at a stamp for a table: 2026-07-06."""
    return "" if start is None else monitor.name_period(monitor.calendar.holding(start))


def ending(monitor: Monitor, start: datetime | None) -> str:
    """Write the end of the period that begins at a stamp for a table: for a week, its last day."""
    return (
        f"{end_of(monitor, start):%Y-%m-%d}" if start and monitor.noun == "week" else moment(monitor, start)
    )


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def printable(text: str) -> str:
    """Spell out the control characters in text from data, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
