"""Sentences for each `kind` of incident: what changed in the relation, or what is wrong with the readings."""

import math
from datetime import datetime

import numpy as np

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, count, end_of, interval, joined, percentage, scaled, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.words.phrases import (
    WEEKDAYS,
    called,
    difference,
    part_of_period,
    response,
    stimulus,
    unit_of_total,
)

FAULTS = {"zero": "reading zero", "stuck": "stuck", "spike": "spiking"}
# Nights or weekends run like the rest once they have lost all but this share of their usual drop.
DROP_LEFT = 1 / 3
NIGHT_HOUR, LONGEST_NIGHT = 2.5, 15 / 24
# Below this `gap_percent`, the periods of a `zero` incident were zero throughout.
ALL_ZERO = -95


def where_it_lies(monitor: Monitor, incident: StoredIncident) -> str:
    """Name the days or the part of the period in which the relation changed, or return "" if it is all of them."""
    if incident.kind == "days" and incident.change_days:
        days = sorted(map(int, incident.change_days))
        named = {(5, 6): "at weekends", (0, 1, 2, 3, 4): "on weekdays"}.get(tuple(days))
        return named or f"on {joined([f'{WEEKDAYS[day]}s' for day in days])}"
    if incident.kind == "hours" and incident.change_hours and not _shift(incident):
        start, stop = incident.change_hours
        night = (NIGHT_HOUR - monitor.starts_at) / 24
        is_night = monitor.noun == "day" and (night - start) % 1 < (stop - start) % 1 <= LONGEST_NIGHT
        return "at night" if is_night else part_of_period(monitor, start, stop)
    return ""


def what_changed(monitor: Monitor, incident: StoredIncident) -> str:
    """Say what changed at the onset, as a sentence. Return "" for a change of level, or if it is not known."""
    over = incident.resolved is not None
    if shift := _shift(incident):
        return f"Its {monitor.noun} {'ran' if over else 'now runs'} {_by(monitor, shift)}."
    if incident.kind == "response":
        return f"It {'responded' if over else 'now responds'} {_response(monitor, incident)}."
    if not (where := where_it_lies(monitor, incident)):
        return ""
    if where == "at weekends" and _weekends_like_weekdays(incident):
        return f"Weekends {'ran' if over else 'now run'} like weekdays."
    if where == "at night" and _nights_like_days(incident):
        return f"It no longer {'fell' if over else 'falls'} at night."
    step = incident.change_step
    if not step or monitor.y.trusted:
        return f"The change {'was' if over else 'is'} {where}."
    size = f"{difference(monitor, abs(step))} {'higher' if step > 0 else 'lower'}"
    return f"{where[0].upper()}{where[1:]} it {'was' if over else 'is'} {size} than before."


def _shift(incident: StoredIncident) -> float:
    return (incident.change_shift or 0) if incident.kind == "hours" else 0


def _by(monitor: Monitor, shift: float) -> str:
    minutes = abs(shift) * monitor.calendar.length / 60
    if not monitor.timed:
        size = f"{abs(shift):.0%} of its length"
    elif minutes < 50:
        size = count(max(round(minutes), 1), "minute")
    else:
        hours = round(minutes / 30) / 2
        size = f"{hours:g} hour{'s' * (hours != 1)}"
    return f"{size} {'later' if shift > 0 else 'earlier'}"


def _response(monitor: Monitor, incident: StoredIncident) -> str:
    """Compare the response with that before: "30% more to cold"."""
    gain, slope, x = incident.change_gain, incident.change_response, monitor.x[0]
    if not gain or not math.isfinite(gain) or gain < -1:
        return f"differently to {stimulus(monitor)}"
    if monitor.y.trusted:
        # The true value rises more for each unit of the sensor's, so the sensor has lost gain.
        gain = 1 / max(1 + gain, 1e-9) - 1
    to, is_temperature = stimulus(monitor), x.unit in ("°C", "°F") or "temp" in called(x).lower()
    if slope and is_temperature and len(monitor.x) == 1 and not (monitor.y.trusted or x.trusted or x.peers):
        to = "heat" if slope * gain > 0 else "cold"
    return f"{percentage(100 * abs(gain))} {'more' if gain > 0 else 'less'} to {to}"


def _weekends_like_weekdays(incident: StoredIncident) -> bool:
    if not incident.observed_by_weekday or (step := incident.change_step or 0) <= 0:
        return False
    means = np.array(incident.observed_by_weekday, float)
    drop = means[:5].mean() - means[5:].mean()
    return bool(abs(drop) <= DROP_LEFT * (drop + step))


def _nights_like_days(incident: StoredIncident) -> bool:
    if not incident.typical_curves or not incident.change_hours:
        return False
    _, _, observed, expected = np.array(incident.typical_curves, float).reshape(4, -1)
    (start, stop), (left, right) = incident.change_hours, incident.y_span or (0, 1)
    middles = left + (np.arange(len(observed)) + 0.5) * (right - left) / len(observed)
    night = (middles - start) % 1 < (stop - start) % 1
    if night.all() or not night.any():
        return False
    drop, usual = (curve[~night].mean() - curve[night].mean() for curve in (observed, expected))
    return bool(usual > 0 and drop <= DROP_LEFT * usual)


def unit_factor(incident: StoredIncident) -> str:
    """Name the factor between observed and expected if it is near a power of 1,000, or else return ""."""
    ratio = 1 + (incident.gap_percent or 0) / 100
    if not 0 < ratio < math.inf or incident.kind in ("zero", "stuck"):
        return ""
    power = round(math.log10(ratio) / 3)
    if not 0.5 < ratio / 1000.0**power < 2:
        return ""
    return {1: "1,000 times", 2: "a million times", -1: "a thousandth of", -2: "a millionth of"}.get(
        power, ""
    )


def about_fault(monitor: Monitor, incident: StoredIncident) -> str:
    """Tell a fault of the readings: what was read, what was expected, and what may be the cause."""
    y, unit, last = response(monitor), unit_of_total(monitor), incident.last_seen or incident.onset
    lasts = incident.resolved is None and last >= (incident.last_curve or last)
    percent, expected = incident.gap_percent or -100, ""
    usual = (
        incident.gap and incident.gap_percent and amount(abs(100 * incident.gap / percent), monitor.y.unit)
    )
    if incident.expected_total is not None and unit is not None:
        expected = f", where about {scaled(incident.expected_total, unit, rough=True)} were expected"
    elif usual:
        expected = f", where about {usual} was expected"
    in_part = incident.kind == "zero" and percent > ALL_ZERO
    when = _faulty_periods(monitor, incident.onset, last, incident.n_periods or 1, throughout=not in_part)
    reading = "" if incident.reading is None else amount(incident.reading, monitor.y.unit)
    if incident.kind == "zero":
        if in_part:
            part = f"for part of the time {when}"
            when, expected = part, f", and was {percentage(-percent)} below what was expected" * (percent < 0)
        source = "sensor, or what it measures," if unit is None else "meter or the plant"
        said = f"{y} read zero {when}{expected}. The {source} {'is' if lasts else 'was'} off."
    elif incident.kind == "stuck":
        said = f"{y} was stuck{f' at {reading}' * bool(reading)} {when}. The sensor or its logger stopped updating."
    else:
        against = f", against an expected mean of {usual}" if usual else ""
        said = (
            f"{y} spiked{f' to {reading}' * bool(reading)} {when}{against}. Look for an overflow or a glitch."
        )
    return said if lasts or incident.resolved else f"{said} It has not done so since."


def _faulty_periods(monitor: Monitor, first: datetime, last: datetime, periods: int, throughout: bool) -> str:
    """Date a fault: "for 3 days from ... to ...", or "on 5 days between ... and ..." if it came and went."""
    if periods == 1:
        return interval(monitor, first, last)
    if throughout and periods > monitor.calendar.holding(last) - monitor.calendar.holding(first):
        return f"for {count(periods, monitor.noun)} {interval(monitor, first, last)}"
    some = f"{'on' if monitor.noun == 'day' else 'in'} {count(periods, monitor.noun)}"
    return f"{some} between {spelt(monitor, first)} and {spelt(monitor, end_of(monitor, last))}"
