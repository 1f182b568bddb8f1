"""Windows and changes as rows of text, for the tables of the terminal and the Prefect UI."""

from collections.abc import Iterator, Sequence

import duckdb

from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, ending, moment, number
from flrwatch.store.overview import SegmentState
from flrwatch.words.phrases import segment_name

CHANGES = """
SELECT segment, change_date, change_earliest, change_latest, estimate, lower, upper, tolerance
FROM change_points WHERE monitor = ? ORDER BY segment, change_date
"""
CHANGE_HEADER = ("segment", "change", "earliest", "latest", "estimate", "lower", "upper", "tolerance")


def change_rows(con: duckdb.DuckDBPyConnection, monitor: Monitor) -> list[dict[str, str]]:
    found = con.execute(CHANGES, [monitor.name]).fetchall()
    texts = [(row[0], *(moment(monitor, at) for at in row[1:4]), *map(number, row[4:])) for row in found]
    return [dict(zip(CHANGE_HEADER, row, strict=True)) for row in texts]


def decision_rows(monitor: Monitor, states: Sequence[SegmentState]) -> list[dict[str, str]]:
    """Return each segment's state and latest window as text, under headers that name the units."""
    unit = f" ({monitor.y.unit})" if monitor.y.unit and monitor.distance != "slope" else ""
    return [
        {
            "segment": segment_name(monitor, state.segment) if monitor.segmented else "",
            "state": state.state,
            "since": "" if state.state in ("ok", "failed") else ending(monitor, state.since),
            "window end": ending(monitor, state.window_end),
            "decision": state.decision or "no window yet",
            f"estimate{unit}": number(state.estimate),
            "lower": number(state.lower),
            "upper": number(state.upper),
            "tolerance": number(state.tolerance),
            "note": "; ".join(_notes(monitor, state)),
        }
        for state in states
    ]


def _notes(monitor: Monitor, state: SegmentState) -> Iterator[str]:
    if incident := state.incident:
        if incident.change_date:
            yield f"changed about {moment(monitor, incident.change_date)}"
        if state.window_end and state.decision in ("equivalent", "inconclusive") and not incident.on_readings:
            start = monitor.calendar.holding(state.window_end) - monitor.window + 1
            if (earlier := monitor.calendar.holding(incident.onset) - start) > 0:
                yield f"{count(min(earlier, monitor.window), monitor.noun)} of the window came before that"
        if incident.notes:
            yield "acknowledged"
    if state.past:
        yield count(len(state.past), "past incident")
    if state.is_stale:
        yield f"stale: last usable {monitor.noun} {moment(monitor, state.last_curve) or 'never'}"
    elif state.reason:
        yield state.reason
    if state.reference_change:
        yield f"the reference itself changes about {moment(monitor, state.reference_change)}"
