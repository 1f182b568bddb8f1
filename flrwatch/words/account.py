"""The account of an incident: what moved, which way, by how much and since when, and what to do next."""

import shlex
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, count, joined, number, percentage, scaled, spelt, stretch
from flrwatch.store.incidents import StoredIncident
from flrwatch.words.phrases import (
    Gaps,
    called,
    drivers,
    in_tolerance_unit,
    response,
    standing_out,
    unit_of_total,
    what_is_expected,
)

# The mean gap tells the story if it is this share of the gap's whole size; else its mean curve may.
MOSTLY = 0.4
LARGEST_PERCENTAGE = 10_000
ENDINGS = {
    "adopt": "a new reference was adopted",
    "edit": "the monitor was edited",
    "correction": "its readings were corrected",
    "retired": "it is no longer watched",
}


def about_incident(monitor: Monitor, incident: StoredIncident) -> str:
    """The whole account, which begins with a variable's name and so follows the segment's and a colon."""
    return " ".join([what_moved(monitor, incident), *_sizes(monitor, incident), *_ending(monitor, incident)])


def what_moved(monitor: Monitor, incident: StoredIncident) -> str:
    """The account's first sentence."""
    y, when, has = response(monitor), _when(monitor, incident), "has " * (incident.resolved is None)
    been = "has been" if has else "was"
    if incident.gap is None:
        return f"{y} {has}strayed from {what_is_expected(monitor)} {when}."
    gaps, size = np.array(incident.gap_by_position or [incident.gap], float), incident.estimate or 0
    mean = f"{by_how_much(monitor, incident)} {'above' if incident.gap > 0 else 'below'}"
    if monitor.distance != "total":
        return (
            f"{y} {has}responded differently to {drivers(monitor)} {when}, by "
            f"{in_tolerance_unit(monitor, size)}. On average it {been} {mean} {what_is_expected(monitor)}."
        )
    if abs(incident.gap) >= MOSTLY * size:
        peak = standing_out(monitor, np.sign(incident.gap) * gaps, incident.y_span)
        most = f", most {peak[0]}" if peak else ""
        if monitor.y.trusted:
            stated = "understated" if incident.gap > 0 else "overstated"
            sensor = "the sensor implies" if len(monitor.x) == 1 else "they imply"
            return (
                f"{called(monitor.x[0])} {has}{stated} the trusted {y} {when}: "
                f"{y} {been} {mean} what {sensor}{most}."
            )
        if incident.gradual:
            return f"{y} {has}moved {when}: it {been} {mean} {what_is_expected(monitor)}{most}."
        return f"{y} {been} {mean} {what_is_expected(monitor)} {when}{most}."
    if parts := list(_moved_parts(monitor, incident, gaps, size)):
        return (
            f"{y} {has}changed its pattern {when}: against {what_is_expected(monitor)}, it {been} "
            f"{joined(parts)}, and on average {mean}."
        )
    return (
        f"{y} {has}strayed both ways from {what_is_expected(monitor)} {when}, typically by "
        f"{amount(size, monitor.y.unit)}. On average it {been} {mean}."
    )


def by_how_much(monitor: Monitor, incident: StoredIncident) -> str:
    """The size of the mean gap: 29% (35.2 kW)."""
    y = monitor.y
    size = amount(abs(incident.gap or 0), y.unit)
    if y.reduce == "sum" and monitor.timed:
        size += f" {'an' if monitor.period == 'hour' else 'a'} {monitor.period}"
    elif y.kind in ("amount", "counter") and not y.reduce:
        size += " a reading"
    if incident.gap_percent is None or not abs(incident.gap_percent) < LARGEST_PERCENTAGE:
        return size
    return f"{percentage(abs(incident.gap_percent))} ({size})"


def last_period(monitor: Monitor, incident: StoredIncident) -> datetime | None:
    """The last period of a fault that the readings show to be over."""
    return incident.recovered and incident.recovered - timedelta(seconds=monitor.calendar.length)


def _when(monitor: Monitor, incident: StoredIncident) -> str:
    about = f"about {spelt(monitor, incident.onset)}"
    if incident.resolved is None:
        when = f"since {about}"
    elif (last := last_period(monitor, incident)) and last > incident.onset:
        when = f"from {about} to {spelt(monitor, last)}"
    else:
        when = f"from {about}"
    return f"gradually, {when}" if incident.gradual else when


def _moved_parts(monitor: Monitor, incident: StoredIncident, gaps: Gaps, size: float) -> Iterator[str]:
    if np.sqrt(np.mean(gaps**2)) >= MOSTLY * size:
        for sign, side in ((1, "above"), (-1, "below")):
            part = standing_out(monitor, sign * gaps, incident.y_span)
            if part and part[1] >= MOSTLY * np.abs(gaps).max():
                yield f"{amount(part[1], monitor.y.unit)} {side} {part[0]}"


def _sizes(monitor: Monitor, incident: StoredIncident) -> Iterator[str]:
    is_open, unit, size = incident.resolved is None, unit_of_total(monitor), incident.estimate
    if incident.gap_total is not None and unit is not None:
        total = scaled(abs(incident.gap_total), unit)
        yield f"That is {total} so far." if is_open else f"That came to {total}."
    tolerance = f"tolerance {'is' if is_open else 'was'} {in_tolerance_unit(monitor, incident.tolerance)}"
    # A mean within the tolerance would otherwise read as a false alarm.
    if monitor.distance == "total" and size and MOSTLY * size <= abs(incident.gap or 0) < incident.tolerance:
        yield f"Reading by reading the gap is typically {amount(size, monitor.y.unit)}, and your {tolerance}."
    elif incident.gap is None and size:
        yield f"The gap is typically {in_tolerance_unit(monitor, size)}, and your {tolerance}."
    else:
        yield f"Your {tolerance}."


def _ending(monitor: Monitor, incident: StoredIncident) -> Iterator[str]:
    if incident.resolved is None:
        return
    day = spelt(monitor, incident.resolved)
    if why := ENDINGS.get(incident.ended_by or "recovery"):
        yield f"The incident was closed as of {day} because {why}, not because it recovered."
    else:
        yield f"By {day} the readings showed that it had recovered."


def how_sure(monitor: Monitor, incident: StoredIncident) -> str:
    """When it began and was noticed, and the bounds of its gap."""
    first, last = incident.change_earliest, incident.change_latest
    words = f"It was noticed {stretch(monitor, incident.opened, incident.opened)}"
    if first and last and first < last:
        words += f", and began between {spelt(monitor, first)} and {spelt(monitor, last)}"
    elif first:
        words += f", and began {stretch(monitor, first, first)}"
    if incident.gap_lower is None or incident.gap_upper is None:
        return f"{words}."
    bounds = f"{number(incident.gap_lower)} and {amount(incident.gap_upper, monitor.y.unit)}"
    return f"{words}. The mean gap is between {bounds}."


def next_steps(
    monitor: Monitor, incident: StoredIncident, file: Path, *options: str
) -> list[tuple[str, str]]:
    """What can be done about an open incident, each with its command, which gets the `options` too."""
    place = file, monitor.name, incident.segment
    note = "To add a note" if incident.notes else "Look for the cause, and mark this as seen"
    steps = [(note, command("acknowledge", *place, "--note", "what you found", *options))]
    if monitor.reference.is_period:
        first, last = incident.onset, incident.last_curve or incident.onset
        ready = monitor.calendar.holding(last) - monitor.calendar.holding(first) >= monitor.window - 1
        once = "" if ready else f", then once it has lasted {count(monitor.window, monitor.noun)}"
        end = last if ready else first + timedelta(seconds=monitor.calendar.length * (monitor.window - 1))
        days = "--from", _as_typed(monitor, first), "--to", _as_typed(monitor, end)
        steps.append((f"If it is the new normal{once}", command("adopt", *place, *days, *options)))
    return steps


def what_to_do(monitor: Monitor, incident: StoredIncident, file: Path, *options: str) -> list[str]:
    """`next_steps` as lines of text."""
    return [f"{step}: {typed}" for step, typed in next_steps(monitor, incident, file, *options)]


def command(name: str, file: Path, monitor: str, segment: str, *more: str) -> str:
    """A command on one segment, quoted for a shell."""
    chosen = [*_option("--monitor", monitor), *_option("--segment", segment)]
    return shlex.join(["flrwatch", name, str(file), *chosen, *more])


def _option(name: str, value: str) -> list[str]:
    return [f"{name}={value}"] if value.startswith("-") else [name, value] if value else []


def _as_typed(monitor: Monitor, start: datetime) -> str:
    return start.date().isoformat() if monitor.timed else str(monitor.calendar.holding(start))
