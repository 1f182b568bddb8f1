"""`flrwatch status`."""

from collections import Counter
from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, moment, number, printable
from flrwatch.store.connection import reading
from flrwatch.store.overview import SegmentState, segment_states

HEADER = ("segment", "window end", "decision", "estimate", "lower", "upper", "tolerance", "note")
DEFINITIONS = "SELECT monitor, definition FROM monitors WHERE is_current"
LAST_ERROR = "SELECT arg_max_null(error, started_at) FROM runs"


def status(file: Path, results: Path | None, monitors: list[str], everything: bool) -> int:
    show(load(file, results), monitors, everything)
    return 0


def show(project: Project, names: list[str], everything: bool = False) -> int:
    """Print the latest decisions. Returns the number of open incidents."""
    monitors = project.select(names)
    with reading(project.results_path) as con:
        states = segment_states(con)
        definitions = dict(con.execute(DEFINITIONS).fetchall())
        ((error,),) = con.execute(LAST_ERROR).fetchall()
    open_incidents = 0
    for monitor in monitors:
        segments = states.get(monitor.name, [])
        opened = sum(state.incident_opened is not None for state in segments)
        open_incidents += opened
        print(f"\n{printable(monitor.name)}: {_headline(monitor, segments, opened)}")
        if definitions.get(monitor.name, monitor.definition()) != monitor.definition():
            print("  The monitor has been edited since these results; `flrwatch run` updates them.")
        shown = segments if everything else segments[:MOST_ROWS]
        print(table(HEADER, [_row(monitor, state) for state in shown]), end="")
        if len(shown) < len(segments):
            print(
                f"  ... and {len(segments) - len(shown):,} more, none worse; `flrwatch status --all` lists them"
            )
    if error:
        print(f"\nThe last run failed:\n{error}")
    return open_incidents


def _headline(monitor: Monitor, segments: list[SegmentState], opened: int) -> str:
    if not segments:
        return "no results yet"
    tally = Counter(state.decision for state in segments)
    tally["stale"] = sum(state.stale for state in segments)
    parts = [f"{amount:,} {name}" for name, amount in (+tally).items()]
    return (
        f"{', '.join(parts)}; {count(opened, 'open incident')} "
        f"({monitor.distance} distance, checked {segments[0].checked_at:%Y-%m-%d %H:%M} UTC)"
    )


def _row(monitor: Monitor, state: SegmentState) -> tuple[str, ...]:
    notes = [
        state.incident_opened and f"incident since {moment(monitor, state.incident_opened)}",
        state.change_date and f"changed about {moment(monitor, state.change_date)}",
        state.stale and f"stale: last usable curve {moment(monitor, state.last_curve) or 'never'}",
        state.reason,
        state.reference_change
        and f"the reference itself changes about {moment(monitor, state.reference_change)}",
    ]
    figures = map(number, (state.estimate, state.lower, state.upper, state.tolerance))
    note = "; ".join(note for note in notes if isinstance(note, str))
    return state.segment, moment(monitor, state.window_end), state.decision, *figures, note
