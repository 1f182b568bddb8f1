"""Sentences for each `kind` of incident: what changed in the relation, or what is wrong with the readings."""

import math
from datetime import datetime

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, count, end_of, interval, joined, percentage, scaled, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.words import phrases
from flrwatch.words.phrases import WEEKDAYS, called, difference, part_of_period, response, stimulus

FAULTS = {"zero": "reading zero", "stuck": "stuck", "spike": "spiking"}
# Nights or weekends run like the rest once they have lost all but this share of their usual drop.
DROP_LEFT = 1 / 3
WEEKEND = np.arange(7) > 4
NIGHT_HOUR, LONGEST_NIGHT = 2.5, 15 / 24
# Below this `gap_percent`, the periods of a `zero` incident were zero throughout.
ALL_ZERO = -95
FACTORS = {1: "1,000 times", 2: "a million times", -1: "a thousandth of", -2: "a millionth of"}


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
    if where == "at weekends" and _has_lost_its_drop(incident, incident.observed_by_weekday, WEEKEND):
        return f"Weekends {'ran' if over else 'now run'} like weekdays."
    if where == "at night" and incident.typical_curves:
        observed, (start, stop) = np.reshape(incident.typical_curves, (4, -1))[2], incident.change_hours
        night = (phrases.middles(len(observed), incident.y_span) - start) % 1 < (stop - start) % 1
        if _has_lost_its_drop(incident, observed, night):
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


def _has_lost_its_drop(incident: StoredIncident, observed: ArrayLike | None, part: NDArray[np.bool_]) -> bool:
    """Tell whether the step at the onset has lifted a part of the observed means to about the level of the rest."""
    if observed is None or not np.size(observed) or part.all() or not part.any():
        return False
    means, step = np.array(observed, float), incident.change_step or 0
    drop = means[~part].mean() - means[part].mean()
    return bool(step > 0 and abs(drop) <= DROP_LEFT * (drop + step))


def unit_factor(incident: StoredIncident) -> str:
    """Name the factor between observed and expected if it is near a power of 1,000, or else return ""."""
    ratio = 1 + (incident.gap_percent or 0) / 100
    if not 0 < ratio < math.inf or incident.kind in ("zero", "stuck"):
        return ""
    power = round(math.log10(ratio) / 3)
    return FACTORS.get(power, "") if 0.5 < ratio / 1000.0**power < 2 else ""


def about_fault(monitor: Monitor, incident: StoredIncident) -> str:
    """Tell a fault of the readings: what was read, what was expected, and what may be the cause."""
    y, last = response(monitor), incident.last_seen or incident.onset
    lasts = incident.resolved is None and last >= (incident.last_curve or last)
    percent, unit = incident.gap_percent or -100, phrases.unit_of_total(monitor)
    usual = (
        incident.gap and incident.gap_percent and amount(abs(100 * incident.gap / percent), monitor.y.unit)
    )
    in_part = incident.kind == "zero" and percent > ALL_ZERO
    when = _faulty_periods(monitor, incident.onset, last, incident.n_periods or 1, throughout=not in_part)
    reading = "" if incident.reading is None else amount(incident.reading, monitor.y.unit)
    if incident.kind == "stuck":
        at = f" at {reading}" if reading else ""
        said = f"{y} was stuck{at} {when}. The sensor or its logger stopped updating."
    elif incident.kind == "spike":
        to = f" to {reading}" if reading else ""
        against = f", against an expected mean of {usual}" if usual else ""
        said = f"{y} spiked{to} {when}{against}. Look for an overflow or a glitch."
    else:
        if in_part:
            when = f"for part of the time {when}"
            when += f", and was {percentage(-percent)} below what was expected" if percent < 0 else ""
        elif incident.expected_total is not None and unit is not None:
            when += f", where about {scaled(incident.expected_total, unit, rough=True)} were expected"
        elif usual:
            when += f", where about {usual} was expected"
        source = "sensor, or what it measures," if unit is None else "meter or the plant"
        said = f"{y} read zero {when}. The {source} {'is' if lasts else 'was'} off."
    return said if lasts or incident.resolved else f"{said} It has not done so since."


def _faulty_periods(monitor: Monitor, first: datetime, last: datetime, periods: int, throughout: bool) -> str:
    """Date a fault: "for 3 days from ... to ...", or "on 5 days between ... and ..." if it came and went."""
    if periods == 1:
        return interval(monitor, first, last)
    if throughout and periods > monitor.calendar.holding(last) - monitor.calendar.holding(first):
        return f"for {count(periods, monitor.noun)} {interval(monitor, first, last)}"
    some = f"{'on' if monitor.noun == 'day' else 'in'} {count(periods, monitor.noun)}"
    return f"{some} between {spelt(monitor, first)} and {spelt(monitor, end_of(monitor, last))}"
