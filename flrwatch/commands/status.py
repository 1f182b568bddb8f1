"""`flrwatch status`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, printable
from flrwatch.store.definitions import Definitions
from flrwatch.store.overview import SegmentState, only, segment_states
from flrwatch.store.reading import reading
from flrwatch.words.account import about_incident, what_to_do
from flrwatch.words.sentences import (
    EDITED,
    HEADER,
    about_fleet,
    about_note,
    about_segment,
    as_row,
    segment_name,
)

MOST_TOLD = 5
UNDELIVERED = "SELECT count(DISTINCT alert_id) FROM private.outbox"


def status(
    file: Path, results: Path | None, monitors: list[str], segments: list[str], everything: bool
) -> int:
    show(file, load(file, results), monitors, segments, everything)
    return 0


def show(
    file: Path, project: Project, names: Sequence[str], segments: Sequence[str] = (), everything: bool = False
) -> list[SegmentState]:
    """Print what is wrong in words, then each segment's latest decision. Returns the states."""
    chosen = [monitor.name for monitor in project.select(names)]
    with reading(project.results_path) as con:
        states, definitions = only(segment_states(con), chosen, segments), Definitions(con, project.monitors)
        ((undelivered,),) = con.execute(UNDELIVERED).fetchall()
    for name, found in states.items():
        monitor = definitions.of(name)
        checked = (
            f" (checked {found[0].checked_at:%Y-%m-%d %H:%M} UTC)" if found and found[0].checked_at else ""
        )
        print(f"\n{printable(name)}: {about_fleet(found)}{checked}")
        if found and found[0].state == "failed":
            print(f"  The last run failed: {printable(found[0].why)}\n  {found[0].action}")
        if definitions.is_edited(name):
            print(f"  {EDITED}")
        if not checked:
            continue
        wrong = [state for state in found if segments or state.incident or state.blindness]
        for state in wrong if segments else wrong[:MOST_TOLD]:
            steps = what_to_do(monitor, state.incident, file, *project.options) if state.incident else []
            first, *more = map(printable, _told(monitor, state, steps, definitions if segments else None))
            print(f"\n  {first}", *more, sep="\n    ")
        shown = found if everything or segments else found[:MOST_ROWS]
        print("\n" * bool(wrong) + table(HEADER, [as_row(monitor, state) for state in shown]), end="")
        if len(shown) < len(found):
            print(
                f"  ... and {len(found) - len(shown):,} more, none worse; `flrwatch status --all` lists them"
            )
    if undelivered:
        print(f"\n{count(undelivered, 'alert')} could not be delivered yet; the next run tries again.")
    return [state for found in states.values() for state in found]


def _told(
    monitor: Monitor, state: SegmentState, steps: list[str], with_past: Definitions | None
) -> Iterator[str]:
    name = f"{segment_name(monitor, state.segment)}: " if monitor.segmented else ""
    yield name + about_segment(monitor, state)
    if state.incident:
        yield from map(about_note, state.incident.notes)
        yield from steps
    if state.blind_action:
        yield state.blind_action
    if with_past:
        for past in state.past:
            yield f"Earlier, {about_incident(with_past.of(state.monitor, past.version), past)}"
            yield from (f"  {about_note(note)}" for note in past.notes)
