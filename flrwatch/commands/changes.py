"""`flrwatch changes`."""

from datetime import datetime
from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.commands.updating import update
from flrwatch.flows.failures import load_to_run
from flrwatch.store.reading import reading
from flrwatch.words.rows import change_rows


def changes(
    file: Path, results: Path | None, monitors: list[str], as_of: datetime | None, direct: bool
) -> int:
    project = load_to_run(file, results, lambda _: monitors)
    if not update(project, monitors, as_of, direct, with_changes=True):
        return 1
    with reading(project.results_path) as con:
        for monitor in project.select(monitors):
            found = change_rows(con, monitor)
            print(
                f"\n{monitor.name}: {len(found):,} found above the tolerance; all are in the table change_points"
            )
            print(table(found[:MOST_ROWS]), end="")
    return 0
