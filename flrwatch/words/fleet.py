"""A monitor's segments taken together: their states, their totals, their events and the worklist."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median, median_low
from typing import NamedTuple

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, joined, moment, number, percentage, scaled, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.store.overview import STATES, SegmentState
from flrwatch.words.account import MOSTLY_OUTSIDE, is_shifted, percent_of
from flrwatch.words.kinds import FAULTS, unit_factor, where_it_lies
from flrwatch.words.phrases import difference, money, segment_name, side, unit_of_total

MOST_NAMED = 5
# Incidents that were closed for these reasons may be found again in the same periods, and would count twice.
REFOUND = ("edit", "upgrade")
# For each value of `worse`: the sign of a gap, what its total is called, and the tone in which it is shown.
DIRECTIONS = {
    "above": ((1, "Waste", "incident"), (-1, "Savings", "harmless")),
    "below": ((-1, "Losses", "incident"), (1, "Gains", "harmless")),
    "either": ((1, "Above expected", "incident"), (-1, "Below expected", "harmless")),
}


class Total(NamedTuple):
    label: str
    figure: str
    detail: str
    tone: str


def about_fleet(states: Sequence[SegmentState]) -> str:
    """Count a monitor's states: "1 open incident, 1 blind and 4 ok"."""
    if not states or states[0].state == "failed":
        return "the last run failed" if states else "no results yet"
    tally = Counter(state.state for state in states)
    parts = [f"{tally[state]:,} {state}" for state in STATES if tally[state]]
    if incidents := open_incidents(states):
        parts[0] = count(len(incidents), "open incident") + settled(incidents)
    return joined(parts)


def open_incidents(states: Sequence[SegmentState]) -> list[StoredIncident]:
    """Return the open incidents in the worklist's order."""
    return sorted((incident for state in states for incident in state.open), key=lambda i: i.rank)


def settled(incidents: Sequence[StoredIncident]) -> str:
    """Count the incidents that need no action: " (2 acknowledged, 5 harmless)", or ""."""
    marks = Counter("acknowledged" if i.notes else "harmless" for i in incidents if i.notes or i.harmless)
    return f" ({', '.join(f'{n:,} {mark}' for mark, n in sorted(marks.items()))})" if marks else ""


def totals(monitor: Monitor, states: Sequence[SegmentState]) -> Iterator[Total]:
    """Add up the gaps in each direction, and count the meters that need a visit."""
    for sign, label, tone in DIRECTIONS[monitor.y.worse]:
        if figures := _total(monitor, states, sign):
            yield Total(label, *figures, tone)
    faults: dict[str, list[str]] = {fault: [] for fault in [*FAULTS.values(), "stale"]}
    for state in states:
        for fault in ["stale"] if state.is_stale else [FAULTS[i.kind] for i in state.open if i.on_readings]:
            faults[fault].append(segment_name(monitor, state.segment))
    if listed := "; ".join(f"{fault}: {named(names)}" for fault, names in faults.items() if names):
        yield Total("Meters to visit", f"{sum(map(len, faults.values())):,}", listed, "blind")


def _total(monitor: Monitor, states: Sequence[SegmentState], sign: int) -> tuple[str, str] | None:
    """Return the sum per day of the gaps with this sign, and their sums so far. Return None without any."""

    def added(gaps: Iterable[float | None]) -> float:
        return sum(abs(gap) for gap in gaps if gap and sign * gap > 0)

    now = [i for state in states for i in state.open if not i.on_readings]
    if unit_of_total(monitor) is None and not monitor.y.price:
        moved = sum(sign * (i.gap or 0) > 0 for i in now)
        return (count(moved, "segment"), "") if moved else None
    rate, so_far = added(i.gap_per_day for i in now), added(i.gap_total for i in now)
    ended = added(i.gap_total for state in states for i in state.past if i.ended_by not in REFOUND)
    details = [f"{_worth(monitor, so_far)} so far in open incidents"] if so_far else []
    if ended:
        details.append(f"{_worth(monitor, ended)} in ended {'ones' if so_far else 'incidents'}")
    detail = ", and ".join(details)
    if stale := added(i.gap_per_day for state in states if state.is_stale for i in state.open):
        detail += f". Of the daily figure, {_worth(monitor, stale)} is the last known of stale meters"
    figure = f"{_worth(monitor, rate)} a {_day(monitor)}" if rate else "none now"
    return (figure, detail) if rate or detail else None


def about_totals(monitor: Monitor, states: Sequence[SegmentState]) -> str:
    """Return `totals` as text, with a line for each."""
    lines = [(label, "; ".join(filter(None, texts))) for label, *texts, _ in totals(monitor, states)]
    return "\n".join(f"{label}: {text}." for label, text in lines)


def _worth(monitor: Monitor, total: float) -> str:
    unit, price = unit_of_total(monitor), monitor.y.unit_price
    if price is None:
        return scaled(total, unit)
    cost = money(monitor, total * price)
    return cost if unit is None else f"{scaled(total, unit)} ({cost})"


def _day(monitor: Monitor) -> str:
    return "day" if monitor.timed else "curve"


def named(names: Sequence[str]) -> str:
    """Join the first few names, and count the rest."""
    more = len(names) - MOST_NAMED
    return joined([*names[:MOST_NAMED], f"{more:,} more"] if more > 1 else names)


def open_events(states: Sequence[SegmentState]) -> list[list[StoredIncident]]:
    """Group the open incidents that belong to an event, with the largest event first."""
    events = defaultdict(list)
    for incident in open_incidents(states):
        if incident.event_id:
            events[incident.event_id].append(incident)
    return sorted((found for found in events.values() if len(found) > 1), key=len, reverse=True)


def about_event(monitor: Monitor, incidents: Sequence[StoredIncident]) -> str:
    """Tell incidents that began together as one: when, which way, how much in all, and where most."""
    day = spelt(monitor, median_low(incident.onset for incident in incidents))
    largest = sorted(incidents, key=lambda i: -abs(i.gap_per_day or i.expected_total or 0))
    names = list(dict.fromkeys(segment_name(monitor, incident.segment) for incident in largest))
    groups = defaultdict(list)
    for i in incidents:
        if i.on_readings or i.gap:
            groups[FAULTS.get(i.kind) or f"{side(i.gap)} what is expected"].append(i)
    ways = []
    for way, found in sorted(groups.items(), key=lambda group: -len(group[1])):
        percents = [abs(percent) for i in found if not i.on_readings and (percent := percent_of(monitor, i))]
        typically = f", typically by {percentage(median(percents))}" if percents else ""
        many = "all" if len(found) == len(incidents) else f"{len(found):,}"
        ways.append(f"{many} {'is' if len(found) == 1 else 'are'} {way}{typically}")
    how = f": {'; '.join(ways)}" if ways else ""
    said = [f"{count(len(names), 'segment')} changed together about {day}{how}."]
    rate = sum(incident.gap_per_day or 0 for incident in incidents)
    if rate and unit_of_total(monitor) is not None:
        more = "more" if rate > 0 else "less"
        said.append(f"Together that is {_worth(monitor, abs(rate))} a {_day(monitor)} {more} than expected.")
    return " ".join([*said, f"Look for a cause that they share. Largest first: {named(names)}."])


def in_brief(monitor: Monitor, incident: StoredIncident) -> str:
    """Describe an incident in a few words: "29% above, changed at night"."""
    if unit_factor(incident):
        return "change of unit?"
    if incident.on_readings:
        return f"{FAULTS[incident.kind]}, {count(incident.n_periods or 1, monitor.noun)}"
    if (incident.x_outside or 0) >= MOSTLY_OUTSIDE:
        return "X out of range"
    where = where_it_lies(monitor, incident)
    how = "new response" if incident.kind == "response" else where and f"changed {where}"
    if incident.gap is None or monitor.distance != "total" or not is_shifted(incident):
        return how or "new pattern"
    percent = percent_of(monitor, incident)
    size = percentage(abs(percent)) if percent else difference(monitor, abs(incident.gap))
    return f"{size} {side(incident.gap)}{f', {how}' * bool(how)}"


def worklist_rows(
    monitor: Monitor, states: Sequence[SegmentState], most: int | None = None
) -> list[dict[str, str]]:
    """Return the first `most` open incidents as text, under headers that name the units."""
    unit, day, rows = unit_of_total(monitor), _day(monitor), []
    stale = {state.segment for state in states if state.is_stale}
    for incident in open_incidents(states)[:most]:
        row = {
            "rank": str(incident.rank),
            "segment": segment_name(monitor, incident.segment),
            "what": in_brief(monitor, incident),
            "since": moment(monitor, incident.onset),
        }
        if monitor.y.price:
            row[f"{monitor.y.currency or 'cost'} a {day}"] = number(incident.cost_per_day)
        if unit is not None:
            row[f"{unit or 'gap'} a {day}"] = number(incident.gap_per_day)
            row["so far"] = "" if incident.gap_total is None else scaled(incident.gap_total, unit)
        marks = {
            "acknowledged": incident.notes,
            "harmless": incident.harmless,
            "improved": incident.improvement,
            "in an event": incident.event_id,
            "stale": incident.segment in stale,
        }
        rows.append(row | {"note": ", ".join(mark for mark, holds in marks.items() if holds)})
    return rows
