"""`flrwatch changes`."""

from datetime import datetime
from pathlib import Path

from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.commands.updating import update
from flrwatch.schemas.project import load
from flrwatch.schemas.quoting import literal
from flrwatch.schemas.wording import moment, number
from flrwatch.store.reading import reading

CHANGES = """
SELECT segment, change_date, change_earliest, change_latest, estimate, lower, upper, tolerance
FROM change_points WHERE monitor = {monitor} ORDER BY segment, change_date
"""
HEADER = ("segment", "change", "earliest", "latest", "estimate", "lower", "upper", "tolerance")


def changes(
    file: Path, results: Path | None, monitors: list[str], as_of: datetime | None, direct: bool
) -> int:
    project = load(file, results)
    if not update(file, project, monitors, as_of, direct, with_changes=True):
        return 1
    with reading(project.results_path) as con:
        for monitor in project.select(monitors):
            found = con.execute(CHANGES.format(monitor=literal(monitor.name))).fetchall()
            print(
                f"\n{monitor.name}: {len(found):,} found above the tolerance; all are in the table change_points"
            )
            rows = [
                (row[0], *(moment(monitor, at) for at in row[1:4]), *map(number, row[4:]))
                for row in found[:MOST_ROWS]
            ]
            print(table(HEADER, rows), end="")
    return 0
