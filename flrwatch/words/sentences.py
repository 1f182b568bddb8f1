"""States in plain words, the same in the terminal, alerts, artifacts and the report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, joined, moment, number, spelt
from flrwatch.store.incidents import Note
from flrwatch.store.overview import STATES, SegmentState
from flrwatch.words.account import about_incident
from flrwatch.words.phrases import drivers, in_tolerance_unit, response, what_is_expected

HEADER = (
    "segment",
    "state",
    "since",
    "window end",
    "decision",
    "estimate",
    "lower",
    "upper",
    "tolerance",
    "note",
)
EDITED = "The monitor has been edited since these results; `flrwatch run` updates them."


def segment_name(monitor: Monitor, segment: str) -> str:
    return segment or ("(no value)" if monitor.segmented else monitor.name)


def about_fleet(states: Sequence[SegmentState]) -> str:
    """1 open incident, 1 blind and 4 ok."""
    if not states or states[0].state == "failed":
        return "the last run failed" if states else "no results yet"
    tally, seen = Counter(state.state for state in states), sum(map(is_acknowledged, states))
    parts = [f"{tally[state]:,} {state}" for state in STATES if tally[state]]
    if tally["incident"]:
        parts[0] = count(tally["incident"], "open incident") + (f" ({seen:,} acknowledged)" if seen else "")
    return joined(parts)


def is_acknowledged(state: SegmentState) -> bool:
    return bool(state.incident and state.incident.notes)


def about_segment(monitor: Monitor, state: SegmentState) -> str:
    """What is known of a segment, as of the last run that did not fail. It follows the segment's name."""
    return " ".join(_known(monitor, state))


def _known(monitor: Monitor, state: SegmentState) -> Iterator[str]:
    if state.incident:
        yield about_incident(monitor, state.incident)
    if state.blind_reason:
        yield state.blind_reason
        if state.blindness == "stale" and state.estimate is not None and not state.incident:
            yield about_decision(monitor, state)
    elif not state.incident:
        yield about_decision(monitor, state)
    if state.noisy_since and state.noise_factor and not state.incident:
        since = spelt(monitor, state.noisy_since)
        yield f"Its readings have been {state.noise_factor:.1f} times as noisy as usual since {since}."
    if state.reference_change:
        day = spelt(monitor, state.reference_change)
        yield f"The reference itself changes by more than the tolerance about {day}."


def about_decision(monitor: Monitor, state: SegmentState) -> str:
    periods = count(monitor.window, monitor.noun)
    if state.window_end is None:
        return f"No incident is open. It takes {periods} to confirm that the relation holds."
    window = f"In the {periods} to {spelt(monitor, state.window_end)}"
    if state.tolerance is None or state.estimate is None:
        return f"{window} there is no decision: {state.reason}."
    y, tolerance = response(monitor), f"your tolerance of {in_tolerance_unit(monitor, state.tolerance)}"
    whole, note = monitor.distance == "total", f" Note: {state.reason}." if state.reason else ""
    if state.decision == "equivalent":
        kept = f"kept to {what_is_expected(monitor)}" if whole else f"kept its response to {drivers(monitor)}"
        return f"{window}, {y} {kept}, within {tolerance}.{note}"
    gap = (
        f"the gap between {y} and {what_is_expected(monitor)}" if whole else f"the change in how {y} responds"
    )
    size = f"{window}, {gap} was about {in_tolerance_unit(monitor, state.estimate)}"
    if state.decision == "inconclusive":
        return f"{size}, and may or may not be within {tolerance}.{note}"
    ended = any(
        monitor.calendar.holding(past.recovered or past.opened)
        > monitor.calendar.holding(state.window_end) - monitor.window
        for past in state.past
    )
    why = "They hold an incident that has ended" if ended else "That is not yet sure enough for an incident"
    return f"{size}, which is beyond {tolerance}. {why}.{note}"


def about_note(note: Note) -> str:
    return f"Acknowledged on {note.acknowledged_at:%Y-%m-%d %H:%M} UTC" + (
        f": {note.text}" if note.text else "."
    )


def as_row(monitor: Monitor, state: SegmentState) -> tuple[str, ...]:
    """The cells under HEADER."""
    incident = state.incident
    notes = [
        incident and incident.change_date and f"changed about {moment(monitor, incident.change_date)}",
        is_acknowledged(state) and "acknowledged",
        state.past and count(len(state.past), "past incident"),
        state.blindness == "stale"
        and f"stale: last usable {monitor.noun} {moment(monitor, state.last_curve) or 'never'}",
        state.reason,
        state.reference_change
        and f"the reference itself changes about {moment(monitor, state.reference_change)}",
    ]
    return (
        segment_name(monitor, state.segment) if monitor.segmented else "",
        state.state,
        "" if state.state in ("ok", "failed") else moment(monitor, state.since),
        moment(monitor, state.window_end),
        state.decision or "no window yet",
        *map(number, (state.estimate, state.lower, state.upper, state.tolerance)),
        "; ".join(note for note in notes if isinstance(note, str)),
    )
