"""States in plain words, the same in the terminal, alerts, artifacts and the report."""

from collections import Counter
from collections.abc import Sequence

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, moment, number
from flrwatch.store.overview import SegmentState

HEADER = ("segment", "window end", "decision", "estimate", "lower", "upper", "tolerance", "note")
VERDICTS = {
    "deviation": "has moved by more than the tolerance",
    "equivalent": "is within the tolerance",
    "inconclusive": "may or may not be within the tolerance",
}


def about_fleet(states: Sequence[SegmentState]) -> str:
    if not states:
        return "no results yet"
    tally = ", ".join(f"{n:,} {name}" for name, n in Counter(state.decision for state in states).items())
    opened = sum(state.incident_opened is not None for state in states)
    stale = sum(state.stale for state in states)
    return f"{tally}; {count(opened, 'open incident')}" + (f"; {stale:,} stale" if stale else "")


def about_decision(monitor: Monitor, state: SegmentState) -> str:
    if state.window_end is None:
        return "No window is complete yet."
    window = f"the {count(monitor.window, monitor.unit)} to {moment(monitor, state.window_end)}"
    if state.decision not in VERDICTS:
        return f"There is no decision for {window}: {state.reason}."
    inputs = " and ".join(x.label for x in monitor.x)
    return (
        f"In {window}, the relation of {monitor.y.label} to {inputs} {VERDICTS[state.decision]} of "
        f"{number(state.tolerance)}: its {monitor.distance} distance from the reference is about "
        f"{number(state.estimate)}, and between {number(state.lower)} and {number(state.upper)}."
    ) + (f" Note: {state.reason}." if state.reason else "")


def about_incident(monitor: Monitor, state: SegmentState) -> str:
    if state.incident_opened is None:
        return ""
    began = f", and the change began about {moment(monitor, state.change_date)}" if state.change_date else ""
    seen = "" if state.acknowledgement is None else f" Acknowledged. {state.acknowledgement}".rstrip()
    return f"The incident opened on {moment(monitor, state.incident_opened)}{began}.{seen}"


def about_staleness(monitor: Monitor, state: SegmentState) -> str:
    if not state.stale:
        return ""
    since = f"since {moment(monitor, state.last_curve)}" if state.last_curve else "at all"
    return f"The readings are stale: there has been no usable curve {since}."


def as_row(monitor: Monitor, state: SegmentState) -> tuple[str, ...]:
    """The cells under HEADER."""
    notes = [
        state.incident_opened and f"incident since {moment(monitor, state.incident_opened)}",
        state.change_date and f"changed about {moment(monitor, state.change_date)}",
        state.acknowledgement is not None and "acknowledged",
        state.stale and f"stale: last usable curve {moment(monitor, state.last_curve) or 'never'}",
        state.reason,
        state.reference_change
        and f"the reference itself changes about {moment(monitor, state.reference_change)}",
    ]
    figures = map(number, (state.estimate, state.lower, state.upper, state.tolerance))
    note = "; ".join(note for note in notes if isinstance(note, str))
    return state.segment, moment(monitor, state.window_end), state.decision, *figures, note
