"""`flrwatch status`."""

from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, printable
from flrwatch.store.overview import segment_states
from flrwatch.store.reading import reading
from flrwatch.store.sentences import HEADER, about_fleet, as_row

DEFINITIONS = "SELECT monitor, definition FROM monitors WHERE is_current"
TROUBLE = (
    "SELECT arg_max_null(error, started_at), (SELECT count(DISTINCT alert_id) FROM private.outbox) FROM runs"
)


def status(file: Path, results: Path | None, monitors: list[str], everything: bool) -> int:
    show(load(file, results), monitors, everything)
    return 0


def show(project: Project, names: list[str], everything: bool = False) -> int:
    """Print the latest decisions. Returns the number of open incidents that nobody has acknowledged."""
    monitors = project.select(names)
    with reading(project.results_path) as con:
        states = segment_states(con)
        definitions = dict(con.execute(DEFINITIONS).fetchall())
        ((error, undelivered),) = con.execute(TROUBLE).fetchall()
    unacknowledged = 0
    for monitor in monitors:
        segments = states.get(monitor.name, [])
        unacknowledged += sum(s.incident_opened is not None and s.acknowledgement is None for s in segments)
        checked = f", checked {segments[0].checked_at:%Y-%m-%d %H:%M} UTC" if segments else ""
        print(f"\n{printable(monitor.name)}: {about_fleet(segments)} ({monitor.distance} distance{checked})")
        if definitions.get(monitor.name, monitor.definition()) != monitor.definition():
            print("  The monitor has been edited since these results; `flrwatch run` updates them.")
        shown = segments if everything else segments[:MOST_ROWS]
        print(table(HEADER, [as_row(monitor, state) for state in shown]), end="")
        if len(shown) < len(segments):
            print(
                f"  ... and {len(segments) - len(shown):,} more, none worse; `flrwatch status --all` lists them"
            )
    if error:
        print(f"\nThe last run failed:\n{error}")
    if undelivered:
        print(f"\n{count(undelivered, 'alert')} could not be delivered yet; the next run tries again.")
    return unacknowledged
