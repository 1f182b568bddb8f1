"""A segment's state in plain words, the same in the terminal, alerts, artifacts and the report."""

from collections.abc import Iterator

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, end_of, spelt
from flrwatch.store.incidents import Note
from flrwatch.store.overview import SegmentState
from flrwatch.words.account import about_incident
from flrwatch.words.phrases import in_tolerance_unit, standard, stimulus, suspect

EDITED = "The monitor has been edited since these results; `flrwatch run` updates them."


def about_segment(monitor: Monitor, state: SegmentState) -> str:
    """Tell what is known of a segment, as of the last run that did not fail. The text follows its name."""
    return " ".join(_known(monitor, state))


def _known(monitor: Monitor, state: SegmentState) -> Iterator[str]:
    for n, incident in enumerate(state.open):
        yield "Also, " * n + about_incident(monitor, incident)
    if state.blind_reason:
        yield state.blind_reason
    if not state.incident and (not state.blindness or (state.is_stale and state.estimate is not None)):
        yield about_decision(monitor, state)
    if state.noisy_since and state.noise_factor and not state.incident:
        since = spelt(monitor, state.noisy_since)
        yield f"Its readings have been {state.noise_factor:.1f} times as noisy as usual since {since}."
    if state.reference_change:
        day = spelt(monitor, state.reference_change)
        yield f"The reference itself changes by more than the tolerance about {day}."
    if own := monitor.reference.segments.get(state.segment):
        yield f"Its own reference runs from {own.first} to {own.last}."


def about_decision(monitor: Monitor, state: SegmentState) -> str:
    """Tell the latest window's decision, and what to do if it decides nothing."""
    periods = count(monitor.window, monitor.noun)
    if state.window_end is None:
        return f"No incident is open. It takes {periods} to confirm that the relation holds."
    window = f"In the {periods} to {spelt(monitor, end_of(monitor, state.window_end))}"
    if state.is_stale and state.last_curve and state.last_curve < state.window_end:
        window = "Until then"
    if state.tolerance is None or state.estimate is None:
        return f"{window} there is no decision: {state.reason}."
    who, tolerance = suspect(monitor), f"your tolerance of {in_tolerance_unit(monitor, state.tolerance)}"
    whole, note = monitor.distance == "total", f" Note: {state.reason}." if state.reason else ""
    if state.decision == "equivalent":
        kept = f"kept to {standard(monitor)}" if whole else f"kept its response to {stimulus(monitor)}"
        return f"{window}, {who} {kept}, within {tolerance}.{note}"
    gap = f"the gap between {who} and {standard(monitor)}" if whole else f"the change in how {who} responds"
    size = f"{window}, {gap} was about {in_tolerance_unit(monitor, state.estimate)}"
    start = monitor.calendar.holding(state.window_end) - monitor.window
    ended = any(monitor.calendar.holding(past.recovered or past.opened) > start for past in state.past)
    if state.decision == "inconclusive":
        step = "" if state.blindness else " Wait, or see what `window` would tell with `flrwatch plan`."
        why = " They hold an incident that has ended." if ended else step
        return f"{size}, and may or may not be within {tolerance}.{note}{why}"
    why = "They hold an incident that has ended" if ended else "That is not yet sure enough for an incident"
    return f"{size}, which is beyond {tolerance}. {why}.{note}"


def about_note(note: Note) -> str:
    when = f"Acknowledged on {note.acknowledged_at:%Y-%m-%d %H:%M} UTC"
    return f"{when}: {note.text}" if note.text else f"{when}."
