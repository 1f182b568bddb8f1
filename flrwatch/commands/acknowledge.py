"""`flrwatch acknowledge`."""

from pathlib import Path

from flrwatch.pipeline.run import utc_now
from flrwatch.pipeline.starting import workspace_of
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count
from flrwatch.store.database import transaction
from flrwatch.store.overview import segment_states
from flrwatch.store.tables import insert


def acknowledge(file: Path, results: Path | None, monitors: list[str], segments: list[str], note: str) -> int:
    project = load(file, results)
    chosen, workspace = project.select(monitors), workspace_of(project)
    if not workspace.results.exists():
        raise FlrwatchError(f"there are no results at {workspace.results} yet; `flrwatch run` makes them")
    with workspace.locked(), transaction(workspace) as con:
        states = segment_states(con)
        rows = [
            {
                "monitor": state.monitor,
                "segment": state.segment,
                "opened": state.incident_opened,
                "window_end": state.window_end,
                "acknowledged_at": utc_now(),
                "note": note,
            }
            for monitor in chosen
            for state in states.get(monitor.name, [])
            if state.incident_opened is not None and (not segments or state.segment in segments)
        ]
        calm = [f" in `{name}`" for name in segments if name not in {row["segment"] for row in rows}]
        if calm or not rows:
            raise FlrwatchError(
                f"no incident is open{''.join(calm[:1])}; `flrwatch status` lists those that are"
            )
        insert(con, "acknowledgements", rows)
    print(f"Acknowledged {count(len(rows), 'incident')}.")
    return 0
