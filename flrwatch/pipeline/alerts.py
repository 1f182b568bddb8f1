"""Alerts: the difference between what is wrong now and what was last announced.

Comparing states, and not reading off new rows, is what keeps reruns, corrections and the filling in of
history from raising anything twice.
"""

import duckdb

from flrwatch.pipeline.run import Run, utc_now
from flrwatch.pipeline.runner import Alert
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.cache import digest
from flrwatch.store.overview import segment_states
from flrwatch.store.sentences import about_decision, about_incident, about_staleness
from flrwatch.store.tables import insert

WRONG = """
FROM (
    SELECT monitor, segment, 'incident' AS topic FROM incidents WHERE resolved IS NULL
    UNION ALL SELECT monitor, segment, 'stale' FROM freshness WHERE stale
) WHERE monitor IN $monitors
"""
CHANGES = f"""
WITH wrong AS ({WRONG}), announced AS (FROM private.announced WHERE monitor IN $monitors)
SELECT *, true FROM (FROM wrong EXCEPT FROM announced) UNION ALL SELECT *, false FROM (FROM announced EXCEPT FROM wrong)
"""
KINDS = {("incident", True): "opened", ("incident", False): "resolved", ("stale", True): "stale"}


def changes_of_state(con: duckdb.DuckDBPyConnection, names: list[str]) -> list[tuple[str, str, str, bool]]:
    """Monitor, segment, topic, and whether it has gone wrong or come right."""
    return con.execute(CHANGES, {"monitors": names}).fetchall()


def raise_alerts(con: duckdb.DuckDBPyConnection, run: Run) -> list[Alert]:
    """Record each change of state, worst first, and queue it for the monitor's destinations."""
    monitors = {monitor.name: monitor for monitor in run.project.monitors}
    names = [*(intake.monitor.name for intake in run.intakes), *run.failures]
    if not (changes := changes_of_state(con, names)):
        return []
    con.execute("DELETE FROM private.announced WHERE monitor IN ?", [names])
    con.execute(f"INSERT INTO private.announced {WRONG}", {"monitors": names})
    alerts = _worded(con, monitors, changes)
    ((last,),) = con.execute("SELECT coalesce(max(alert_id), 0) FROM alerts").fetchall()
    numbered, stamp = list(enumerate(alerts, last + 1)), {"raised_at": utc_now(), "run_id": run.run_id}
    insert(con, "alerts", [alert._asdict() | stamp | {"alert_id": n} for n, alert in numbered])
    queued = [
        {"alert_id": n, "destination": digest(destination)}
        for n, alert in numbered
        for destination in run.project.destinations(monitors[alert.monitor])
    ]
    insert(con, "private.outbox", queued)
    return alerts


def _worded(
    con: duckdb.DuckDBPyConnection, monitors: dict[str, Monitor], changes: list[tuple[str, str, str, bool]]
) -> list[Alert]:
    every = (state for states in segment_states(con).values() for state in states)
    states = {(state.monitor, state.segment): (rank, state) for rank, state in enumerate(every)}
    ranked = []
    for name, segment, topic, wrong in changes:
        rank, state = states.get((name, segment), (len(states), None))
        if (kind := KINDS.get((topic, wrong))) is None:
            continue
        monitor = monitors[name]
        if state is None:
            message = "The source no longer has this segment."
        elif kind == "stale":
            message = about_staleness(monitor, state)
        else:
            message = f"{about_decision(monitor, state)} {about_incident(monitor, state)}".strip()
        ranked.append((rank, Alert(name, segment, kind, message)))
    return [alert for _, alert in sorted(ranked)]
