"""`flrwatch status`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, printable
from flrwatch.store.definitions import Definitions
from flrwatch.store.overview import SegmentState, only, segment_states
from flrwatch.store.reading import reading
from flrwatch.words import fleet
from flrwatch.words.account import about_incident
from flrwatch.words.phrases import segment_name
from flrwatch.words.rows import decision_rows
from flrwatch.words.sentences import EDITED, about_note, about_segment
from flrwatch.words.steps import event_steps, what_to_do

MOST_TOLD, MOST_EVENTS = 5, 3
UNDELIVERED = "SELECT count(DISTINCT alert_id) FROM private.outbox"


def status(
    file: Path, results: Path | None, monitors: list[str], segments: list[str], everything: bool
) -> int:
    show(file, load(file, results), monitors, segments, everything)
    return 0


def show(
    file: Path, project: Project, names: Sequence[str], segments: Sequence[str] = (), everything: bool = False
) -> list[SegmentState]:
    """Print each monitor's totals, worklist, worst segments, decisions and next steps. Return the states."""
    chosen = [monitor.name for monitor in project.select(names)]
    with reading(project.results_path) as con:
        states, definitions = only(segment_states(con), chosen, segments), Definitions(con, project.monitors)
        ((undelivered,),) = con.execute(UNDELIVERED).fetchall()
    for name, found in states.items():
        monitor = definitions.of(name)
        checked_at = found[0].checked_at if found else None
        checked = f" (checked {checked_at:%Y-%m-%d %H:%M} UTC)" if checked_at else ""
        print(f"\n{printable(name)}: {fleet.about_fleet(found)}{checked}")
        if found and found[0].state == "failed":
            print(f"  The last run failed: {printable(found[0].why)}\n  {found[0].action}")
        if definitions.is_edited(name):
            print(f"  {EDITED}")
        if not checked:
            continue
        most = None if everything or segments else MOST_ROWS
        if len(found) > 1 and not segments:
            _show_fleet(monitor, found, most)
        wrong = found if segments else [s for s in found if s.incident or s.blindness][:MOST_TOLD]
        for state in wrong:
            _paragraph(_told(monitor, state, definitions if segments else None))
        # A large fleet's incidents are on the worklist, so this table is left to the other segments.
        listed = found if most is None or len(found) <= most else [s for s in found if not s.incident][:most]
        print("\n" * bool(wrong and listed) + table(decision_rows(monitor, listed)), end="")
        if len(listed) < len(found):
            print(f"  `flrwatch status --all` lists all {len(found):,} segments.")
        for steps in _next_steps(monitor, found, file, project.options):
            _paragraph(steps)
    if undelivered:
        print(f"\n{count(undelivered, 'alert')} could not be delivered yet; the next run tries again.")
    return [state for found in states.values() for state in found]


def _paragraph(lines: Iterable[str]) -> None:
    first, *more = map(printable, lines)
    print(f"\n  {first}", *more, sep="\n    ")


def _show_fleet(monitor: Monitor, states: Sequence[SegmentState], most: int | None) -> None:
    events = [fleet.about_event(monitor, event) for event in fleet.open_events(states)[:MOST_EVENTS]]
    for line in [*fleet.about_totals(monitor, states).splitlines(), *events]:
        print(f"  {printable(line)}")
    if rows := fleet.worklist_rows(monitor, states, most):
        print(f"\n{table(rows)}", end="")
    if more := len(fleet.open_incidents(states)) - len(rows):
        print(f"  ... and {more:,} more")


def _told(monitor: Monitor, state: SegmentState, with_past: Definitions | None) -> Iterator[str]:
    name = f"{segment_name(monitor, state.segment)}: " if monitor.segmented else ""
    yield name + about_segment(monitor, state)
    yield from (about_note(note) for incident in state.open for note in incident.notes)
    if with_past:
        for past in state.past:
            yield f"Earlier, {about_incident(with_past.of(state.monitor, past.version), past)}"
            yield from (f"  {about_note(note)}" for note in past.notes)


def _next_steps(
    monitor: Monitor, states: Sequence[SegmentState], file: Path, options: Sequence[str]
) -> Iterator[list[str]]:
    """Give each kind of step once: for the first incident and event that nobody has seen, and for blind segments."""
    if incidents := fleet.open_incidents(states):
        first = min(incidents, key=lambda incident: bool(incident.notes or incident.harmless))
        whose = f", for {segment_name(monitor, first.segment)}" if len(states) > 1 else ""
        others = " (`flrwatch status --segment NAME` gives another's)" if len(incidents) > 1 and whose else ""
        yield [f"Next{whose}{others}:", *what_to_do(monitor, first, file, *options)]
    for event in [event for event in fleet.open_events(states) if not all(i.notes for i in event)][:1]:
        yield [f"For the {len(event):,} that changed together:", *event_steps(monitor, event, file, *options)]
    blind: dict[str, list[str]] = {}
    for state in states:
        if state.blind_action:
            blind.setdefault(state.blind_action, []).append(segment_name(monitor, state.segment))
    for action, names in blind.items():
        yield [f"For {fleet.named(names)}:", action] if monitor.segmented else [action]
