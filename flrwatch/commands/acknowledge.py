"""`flrwatch acknowledge`."""

from pathlib import Path

from flrwatch.pipeline.run import utc_now
from flrwatch.pipeline.starting import workspace_of
from flrwatch.report import refresh_report
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count
from flrwatch.store.database import transaction
from flrwatch.store.incidents import incidents_of
from flrwatch.store.tables import insert


def acknowledge(file: Path, results: Path | None, monitors: list[str], segments: list[str], note: str) -> int:
    project = load(file, results)
    chosen, workspace = project.select(monitors), workspace_of(project)
    if not workspace.results.exists():
        raise FlrwatchError(f"there are no results at {workspace.results} yet; `flrwatch run` makes them")
    with workspace.locked(), transaction(workspace) as con:
        incidents, names = incidents_of(con), {monitor.name for monitor in chosen}
        rows = [
            {
                "monitor": latest.monitor,
                "segment": latest.segment,
                "opened": latest.opened,
                "window_end": max(latest.opened, latest.last_curve or latest.opened),
                "acknowledged_at": utc_now(),
                "note": note,
            }
            for *_, latest in incidents.values()
            if latest.resolved is None
            and latest.monitor in names
            and (not segments or latest.segment in segments)
        ]
        calm = [f" in `{name}`" for name in segments if name not in {row["segment"] for row in rows}]
        if calm or not rows:
            raise FlrwatchError(
                f"no incident is open{''.join(calm[:1])}; `flrwatch status` lists those that are"
            )
        insert(con, "acknowledgements", rows)
    print(refresh_report(project))
    print(f"Acknowledged {count(len(rows), 'incident')}.")
    return 0
