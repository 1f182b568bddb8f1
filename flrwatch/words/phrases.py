"""The parts of a sentence: what a monitor's variables are called, their units, and when a gap is largest."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from flrwatch.schemas.layout import Variable
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, count, joined, number

# Not flrcore's, since importing that would make `status` wait for scipy.
Gaps = NDArray[np.float64]
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
PARTS_TOLD_APART = {"hour": 12, "day": 24, "week": 7}
# A part of the period is singled out if its gap is this many times that of the rest.
STANDS_OUT = 1.5
MOST_PARTS = 2
KNOWN = {"identity": "by equalling it", "zero": "not at all"}


def segment_name(monitor: Monitor, segment: str) -> str:
    return segment or ("(no value)" if monitor.segmented else monitor.name)


def called(variable: Variable) -> str:
    return variable.name or ("peers" if variable.peers else variable.label)


def response(monitor: Monitor) -> str:
    """Name Y as the subject of a sentence."""
    y = monitor.y
    if y.name or not (y.reduce or y.each):
        return called(y)
    name = "the reading" if y.each else y.label
    if not y.reduce:
        return name
    how = {"sum": "total", "mean": "mean", "min": "lowest", "max": "highest"}[y.reduce]
    often = {"hour": "hourly ", "day": "daily ", "week": "weekly "}[monitor.period] * monitor.timed
    return f"the {often}{how} {name.removeprefix('the ')}"


def label(monitor: Monitor) -> str:
    """Name Y without an article."""
    return response(monitor).removeprefix("the ")


def drivers(monitor: Monitor) -> str:
    """Name every X."""
    names = joined([called(x) for x in monitor.x])
    if any(x.trusted for x in monitor.x):
        return f"the trusted {names}"
    return f"its {names}" if monitor.segmented and not monitor.y.trusted else names


def what_is_expected(monitor: Monitor) -> str:
    """Name the value that Y is above or below."""
    if monitor.reference.operator == "zero":
        return "zero"
    if monitor.y.trusted:
        return "what the sensor implies" if len(monitor.x) == 1 else "what the sensors imply"
    if monitor.reference.operator:
        return drivers(monitor)
    plural = len(monitor.x) > 1 or (monitor.x[0].peers and not monitor.x[0].name)
    return f"what {drivers(monitor)} explain{'' if plural else 's'}"


def suspect(monitor: Monitor) -> str:
    """Name the variable that a gap is blamed on: Y, or the first X if Y is trusted."""
    return called(monitor.x[0]) if monitor.y.trusted else response(monitor)


def standard(monitor: Monitor) -> str:
    """Name what the suspect's level is held against."""
    return f"the trusted {label(monitor)}" if monitor.y.trusted else what_is_expected(monitor)


def stimulus(monitor: Monitor) -> str:
    """Name what the suspect responds to."""
    return standard(monitor) if monitor.y.trusted else drivers(monitor)


def series_names(monitor: Monitor) -> tuple[str, str]:
    """Name the observed and the expected series for a chart's key, saying which side is trusted."""
    y, x = label(monitor), joined([called(x) for x in monitor.x])
    if monitor.y.trusted:
        return f"trusted {y}", f"implied by {x}"
    trusted = any(x.trusted for x in monitor.x)
    return (y, f"implied by the trusted {x}") if trusted else ("observed", "expected")


def about_monitor(monitor: Monitor) -> str:
    """Put a monitor as a question: what it watches, against which reference, and how closely."""
    reference = monitor.reference
    if reference.start is not None:
        against = f"as from {reference.start} to {reference.end}"
    elif reference.first:
        against = f"as in the first {count(reference.first, monitor.noun)}"
    elif reference.lag:
        against = f"as {count(reference.lag, monitor.noun)} earlier"
    else:
        against = KNOWN.get(reference.operator or "", "as given")
    if reference.segments:
        against += f" ({count(len(reference.segments), 'segment')} with an adopted reference)"
    return f"Does {suspect(monitor)} follow {stimulus(monitor)} {against}, within {about_tolerance(monitor)}?"


def about_tolerance(monitor: Monitor) -> str:
    """Write the monitor's tolerance with its unit, or with what it is a percentage of."""
    if isinstance(monitor.tolerance, float):
        return in_tolerance_unit(monitor, monitor.tolerance)
    whole = " of the slope" if monitor.distance == "slope" else " of spread"
    return monitor.tolerance + whole * monitor.tolerance.endswith("%")


def unit_of_total(monitor: Monitor) -> str | None:
    """Return the unit of a gap added up over time, such as kWh for kW, or None if a total means nothing."""
    y = monitor.y
    if not monitor.timed or y.reduce in ("min", "max"):
        return None
    if y.reduce == "sum" or y.kind in ("amount", "counter"):
        return y.unit or ""
    if re.fullmatch(r"[mkMG]?(W|var|VA|A)", y.unit or ""):
        return f"{y.unit}h"
    if per_area := re.fullmatch(r"(k?W)(/m.*)", y.unit or ""):
        return f"{per_area[1]}h{per_area[2]}"
    rate = re.fullmatch(r"(.+?) ?(/ ?(h|hr|hour)| (per|an) hour)", y.unit or "")
    return rate[1] if rate else None


def in_tolerance_unit(monitor: Monitor, value: float) -> str:
    return f"{number(value)} on the slope" if monitor.distance == "slope" else difference(monitor, value)


def difference(monitor: Monitor, value: float) -> str:
    """Write a difference between two values of Y."""
    return amount(value, "percentage points" if monitor.y.unit == "%" else monitor.y.unit)


def money(monitor: Monitor, cost: float) -> str:
    """Write a cost with three significant digits, since the gap behind it is known no better."""
    return amount(float(f"{cost:.3g}"), monitor.y.currency)


def side(gap: float) -> str:
    return "above" if gap > 0 else "below"


def middles(points: int, span: Sequence[float] | None) -> Gaps:
    """Return the middles of Y's points as shares of the period. `span` is `y_span` in `incidents`."""
    left, right = span or (0, 1)
    return left + (np.arange(points) + 0.5) * (right - left) / points


def standing_out(monitor: Monitor, gaps: Gaps, span: Sequence[float] | None) -> tuple[str, float] | None:
    """Name the parts of the period in which `gaps` are highest, with their mean there, if one or two stand out."""
    if not monitor.timed or len(gaps) < 2:
        return None
    shares = middles(len(gaps), span)
    parts = min(PARTS_TOLD_APART[monitor.period], round(1 / (shares[1] - shares[0])))
    part = np.floor(shares * parts + 1e-6).astype(int) % parts
    points = np.bincount(part, minlength=parts)
    means = np.where(points > 0, np.bincount(part, gaps, parts) / points.clip(1), np.nan)
    high = means >= (np.nanmax(means) + np.nanmean(means)) / 2
    before, inside = np.roll(high, 1), high[part]
    starts, stops = np.flatnonzero(high & ~before), np.flatnonzero(before & ~high)
    if not 0 < len(starts) <= MOST_PARTS or inside.mean() > 0.6:
        return None
    if gaps[inside].mean() <= max(STANDS_OUT * gaps[~inside].mean(), 0):
        return None
    # A part may run over midnight.
    stops = np.roll(stops, -1) if stops[0] < starts[0] else stops
    when = [part_of_period(monitor, *ends) for ends in np.column_stack([starts, stops]) / parts]
    return joined(when), float(gaps[inside].mean())


def part_of_period(monitor: Monitor, start: float, stop: float) -> str:
    """Name the part between two shares of the period, which may run over its end."""
    if not monitor.timed:
        return f"from {start:.0%} to {stop:.0%} along the curve"
    if monitor.period == "week":
        first, last = WEEKDAYS[round(7 * start) % 7], WEEKDAYS[(round(7 * stop) - 1) % 7]
        if (first, last) == WEEKDAYS[5:]:
            return "at weekends"
        return f"on {first}s" if first == last else f"from {first} to {last}"
    if monitor.period == "hour":
        return f"from {round(60 * start) % 60} to {(round(60 * stop) - 1) % 60 + 1} minutes past the hour"
    begins, ends = (round(60 * monitor.starts_at + 1440 * share) for share in (start, stop))
    begins, ends = begins % 1440, (ends - 1) % 1440 + 1
    return f"from {begins // 60:02}:{begins % 60:02} to {ends // 60:02}:{ends % 60:02}"
