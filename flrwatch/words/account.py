"""The account of an incident: what moved, which way, by how much and since when."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import end_of, joined, number, on, percentage, scaled, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.words import phrases
from flrwatch.words.kinds import about_fault, unit_factor, what_changed, where_it_lies
from flrwatch.words.phrases import difference, drivers, in_tolerance_unit, response, side, what_is_expected

# The mean gap tells the story if it is this share of the gap's whole size; else its mean curve may.
MOSTLY = 0.4
# With X outside the reference's range in the first share of the periods, that is said; in the second, it leads.
SOME_OUTSIDE, MOSTLY_OUTSIDE = 0.1, 0.5
# The zero of these units is arbitrary, or they are percentages already, so a percentage of them means nothing.
NO_PERCENTAGE = frozenset({"%", "°C", "°F", "dB", "dBm", "pH"})
ENDINGS = {
    "adopt": "a new reference was adopted",
    "change": "the gap changed and another incident took over",
    "edit": "the monitor was edited",
    "correction": "its readings were corrected",
    "upgrade": "this release of flrwatch does not find it",
    "retired": "it is no longer watched",
}


def about_incident(monitor: Monitor, incident: StoredIncident) -> str:
    """Tell an incident in full. The text begins with a variable's name, and so follows the segment's and a colon."""
    if factor := unit_factor(incident):
        said = [
            f"{response(monitor)} {_been(incident)} about {factor} {what_is_expected(monitor)} "
            f"{_when(monitor, incident)}. That looks like a change of unit, as between Wh and kWh: check the source."
        ]
    elif incident.on_readings:
        said = [about_fault(monitor, incident)]
    elif (incident.x_outside or 0) >= MOSTLY_OUTSIDE:
        said = [
            f"{drivers(monitor)} went outside the reference's range in {incident.x_outside:.0%} of the {monitor.noun}s "
            f"{_when(monitor, incident)}. The model can only guess there, so the gap of "
            f"{difference(monitor, incident.gap or 0)} may be no fault of {response(monitor)}."
        ]
    else:
        said = [*_what_moved(monitor, incident), *_before(monitor, incident), *_sizes(monitor, incident)]
    return " ".join(filter(None, [*said, _ending(monitor, incident)]))


def is_shifted(incident: StoredIncident) -> bool:
    """Tell whether the mean gap is most of the whole gap, so that "above" or "below" describes the incident."""
    return incident.gap is not None and abs(incident.gap) >= MOSTLY * (incident.estimate or 0)


def _what_moved(monitor: Monitor, incident: StoredIncident) -> Iterator[str]:
    y, when, been = response(monitor), _when(monitor, incident), _been(incident)
    blamed = phrases.suspect(monitor) + (" has" if incident.resolved is None else "")
    standard, expected = phrases.standard(monitor), what_is_expected(monitor)
    if incident.gap is None:
        yield f"{blamed} strayed from {standard} {when}."
        return
    mean, it = f"{by_how_much(monitor, incident)} {side(incident.gap)}", y if monitor.y.trusted else "it"
    parts = _parts_that_moved(monitor, incident) if monitor.distance == "total" else []
    size = incident.estimate or 0
    if monitor.distance != "total":
        yield (
            f"{blamed} responded differently to {phrases.stimulus(monitor)} {when}, by "
            f"{in_tolerance_unit(monitor, size)}. On average {it} {been} {mean} {expected}."
        )
    elif is_shifted(incident):
        level, most = f"{been} {mean} {expected}", f", most {parts[0]}" if parts else ""
        if monitor.y.trusted:
            stated = "understated" if incident.gap > 0 else "overstated"
            yield f"{blamed} {stated} {standard} {when}: {y} {level}{most}."
        elif incident.gradual:
            yield f"{blamed} moved {when}: it {level}{most}."
        else:
            yield f"{y} {level} {when}{most}."
    elif parts:
        both = f"{joined(parts)}, and on average {mean}"
        yield f"{blamed} changed its pattern {when}: against {expected}, {it} {been} {both}."
    else:
        yield f"{blamed} strayed both ways from {standard} {when}, typically by {difference(monitor, size)}."
        yield f"On average {it} {been} {mean}{f' {expected}' if monitor.y.trusted else ''}."
    # The hours of a first change are those just told.
    repeats = parts and incident.kind == "hours" and not incident.before
    if not repeats or where_it_lies(monitor, incident) in ("", "at night"):
        yield what_changed(monitor, incident)


def _parts_that_moved(monitor: Monitor, incident: StoredIncident) -> list[str]:
    """Say when in the period a shift is largest, or else when the gap is above and when below, and by how much."""
    gaps = np.array(incident.gap_by_position or [incident.gap], float)
    if is_shifted(incident):
        peak = phrases.standing_out(monitor, np.sign(incident.gap) * gaps, incident.y_span)
        return [peak[0]] if peak else []
    if np.sqrt(np.mean(gaps**2)) < MOSTLY * incident.estimate:
        return []
    peaks = {sign: phrases.standing_out(monitor, sign * gaps, incident.y_span) for sign in (1, -1)}
    return [
        f"{difference(monitor, peak[1])} {side(sign)} {peak[0]}"
        for sign, peak in peaks.items()
        if peak and peak[1] >= MOSTLY * np.abs(gaps).max()
    ]


def percent_of(monitor: Monitor, incident: StoredIncident) -> float | None:
    """Return `gap_percent` unless it would mislead: in a unit without a true zero, or of a mean near zero."""
    percent = incident.gap_percent
    if not percent or monitor.y.unit in NO_PERCENTAGE or not -100.5 < percent < 1000:
        return None
    expected = abs(100 * incident.gap / percent)
    return percent if monitor.distance == "slope" or expected > incident.tolerance else None


def by_how_much(monitor: Monitor, incident: StoredIncident) -> str:
    """Write the size of the mean gap: 29% (35.2 kW)."""
    y, size = monitor.y, difference(monitor, abs(incident.gap))
    if y.reduce == "sum" and monitor.timed:
        size += f" {'an' if monitor.period == 'hour' else 'a'} {monitor.period}"
    elif y.kind in ("amount", "counter") and not y.reduce:
        size += " a reading"
    percent = percent_of(monitor, incident)
    return size if percent is None else f"{percentage(abs(percent))} ({size})"


def _been(incident: StoredIncident) -> str:
    return "has been" if incident.resolved is None else "was"


def _when(monitor: Monitor, incident: StoredIncident) -> str:
    when = f"{'since' if incident.resolved is None else 'from'} about {spelt(monitor, incident.onset)}"
    if incident.resolved and incident.recovered:
        last = end_of(monitor, incident.recovered - timedelta(seconds=monitor.calendar.length))
        when += f" to {spelt(monitor, last)}" * (last > incident.onset)
    return f"gradually, {when}" if incident.gradual else when


def _before(monitor: Monitor, incident: StoredIncident) -> Iterator[str]:
    """Tell the regime that an open incident took over from. An ended one is listed beside its own predecessor."""
    if (before := incident.before) and before.gap is not None and incident.resolved is None:
        it = response(monitor) if monitor.y.trusted else "it"
        since = spelt(monitor, before.onset)
        was = f"{it} was {by_how_much(monitor, before)} {side(before.gap)} since {since}"
        yield f"This is an improvement: before, {was}." if incident.improvement else f"Before that {was}."


def _sizes(monitor: Monitor, incident: StoredIncident) -> Iterator[str]:
    is_open, unit, size = incident.resolved is None, phrases.unit_of_total(monitor), incident.estimate
    gap = incident.gap
    total = None if incident.gap_total is None or unit is None else scaled(abs(incident.gap_total), unit)
    cost = None if incident.cost is None else phrases.money(monitor, abs(incident.cost))
    if total or cost:
        worth = f", worth {cost}" if total and cost else ""
        size_so_far = f"is {total or cost} so far" if is_open else f"came to {total or cost}"
        yield f"That {size_so_far}{worth}."
    tolerance = f"tolerance {'is' if is_open else 'was'} {in_tolerance_unit(monitor, incident.tolerance)}"
    # A mean within the tolerance would otherwise read as a false alarm.
    if monitor.distance == "total" and size and is_shifted(incident) and abs(gap) < incident.tolerance:
        yield f"Reading by reading the gap is typically {difference(monitor, size)}, and your {tolerance}."
    elif gap is None and size:
        yield f"The gap is typically {in_tolerance_unit(monitor, size)}, and your {tolerance}."
    else:
        yield f"Your {tolerance}."
    if (incident.x_outside or 0) >= SOME_OUTSIDE:
        yield (
            f"In {incident.x_outside:.0%} of these {monitor.noun}s {drivers(monitor)} went outside the reference's "
            "range, where the model can only guess."
        )
    if incident.harmless:
        yield "This is the harmless direction."


def _ending(monitor: Monitor, incident: StoredIncident) -> str:
    if incident.resolved is None:
        return ""
    if incident.ended_by == "change":
        return f"Then {ENDINGS['change']}."
    if why := ENDINGS.get(incident.ended_by or "recovery"):
        day = spelt(monitor, incident.resolved)
        return f"The incident was closed as of {day} because {why}, not because it recovered."
    day = spelt(monitor, end_of(monitor, incident.resolved))
    return f"By {day} the readings showed that it had recovered."


def how_sure(monitor: Monitor, incident: StoredIncident) -> str:
    """Say when an incident was noticed, and give the intervals of its onset and its mean gap."""
    first, last = incident.change_earliest, incident.change_latest
    words = f"It was noticed {on(monitor, end_of(monitor, incident.opened))}"
    if first and last and first < (end := end_of(monitor, last)):
        words += f", and began between {spelt(monitor, first)} and {spelt(monitor, end)}"
    elif first:
        words += f", and began {on(monitor, first)}"
    if incident.gap_lower is None or incident.gap_upper is None:
        return f"{words}."
    bounds = f"{number(incident.gap_lower)} and {difference(monitor, incident.gap_upper)}"
    return f"{words}. The mean gap is between {bounds}."
