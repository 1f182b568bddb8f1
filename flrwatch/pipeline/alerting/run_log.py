"""Record a run: that it ran, what failed, what its incidents cost, and the alerts that follow."""

from collections.abc import Mapping

import duckdb

from flrwatch.pipeline.alerting import outbox
from flrwatch.pipeline.alerting.alerts import raise_alerts
from flrwatch.pipeline.alerting.endings import Endings
from flrwatch.pipeline.alerting.events import label_events
from flrwatch.pipeline.alerting.journal import is_same_failure
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.store.tables import insert

CLEAR = """
DELETE FROM private.failures WHERE monitor IN ? OR (file = ? AND monitor NOT IN ?) RETURNING monitor, since
"""
PRICE = "UPDATE monitors SET worse = ?, price = ?, currency = ? WHERE monitor = ? AND is_current"
COST = "UPDATE incidents SET cost = gap_total * ?::DOUBLE WHERE monitor = ?"
# A new incident takes the latest note of the gap that it returns to, or of the whole event that it joins.
INHERIT = """
INSERT INTO acknowledgements BY NAME
SELECT i.monitor, i.segment, i.incident_id, i.opened, i.opened AS window_end, n.acknowledged_at, n.note
FROM incidents AS i JOIN (
    SELECT monitor, segment, i.opened, NULL AS event_id, acknowledged_at, note
    FROM acknowledgements JOIN incidents AS i USING (monitor, segment, incident_id) WHERE ended_by = 'change'
    UNION ALL SELECT DISTINCT monitor, NULL, NULL, event_id, acknowledged_at, note FROM acknowledgements
) AS n ON n.monitor = i.monitor AND ((n.segment = i.segment AND n.opened = i.returns_to) OR n.event_id = i.event_id)
WHERE i.incident_id IN ? AND NOT EXISTS (FROM acknowledgements AS own WHERE own.incident_id = i.incident_id)
QUALIFY row_number() OVER (PARTITION BY i.incident_id ORDER BY n.acknowledged_at DESC) = 1
"""
TOLD = """
INSERT INTO private.announced
SELECT DISTINCT unnest(?::VARCHAR[]), '', 'failed', '' EXCEPT FROM private.announced
"""


def record_run(
    con: duckdb.DuckDBPyConnection, run: Run, endings: Endings, revised: Mapping[str, str]
) -> None:
    """Record the run and raise its alerts. `revised` has a message for each monitor whose history it rewrote."""
    recorded = {run.run_id, *(name for (name,) in con.execute("SELECT run_id FROM runs").fetchall())}
    missed = [other for other in run.journal.unrecorded() if other.run_id not in recorded]
    lost = {"finished_at": None, "status": "failed", "windows_computed": 0}
    own = {
        "run_id": run.run_id,
        "started_at": run.started_at,
        "finished_at": utc_now(),
        "status": "failed" if run.failures else "completed",
        "windows_computed": run.windows_computed,
        "error": "\n".join(f"{name}: {message}" for name, message in run.failures.items()),
    }
    insert(con, "runs", [*(other.model_dump(exclude={"told"}) | lost for other in missed), own])
    told = dict(con.execute("SELECT monitor, reason FROM private.failures").fetchall())
    told |= {name: other.error for other in missed for name in other.told}
    _note_failures(con, run)
    _annotate_incidents(con, run, endings)
    if run.official:
        con.execute(TOLD, [[name for other in missed for name in other.told]])
        anew = [name for name, why in run.failures.items() if not is_same_failure(why, told.get(name, why))]
        con.execute("DELETE FROM private.announced WHERE topic = 'failed' AND monitor IN ?", [anew])
        outbox.queue(con, run, raise_alerts(con, run, endings, revised))


def _annotate_incidents(con: duckdb.DuckDBPyConnection, run: Run, endings: Endings) -> None:
    """Give the incidents their costs, their events and the notes that they inherit."""
    for monitor in (monitor for monitor in run.monitors if monitor.name in endings.names):
        con.execute(PRICE, [monitor.y.worse, monitor.y.unit_price, monitor.y.currency, monitor.name])
        con.execute(COST, [monitor.y.unit_price, monitor.name])
        label_events(con, monitor)
    # A gap may return more than once between two runs.
    while endings.new and con.execute(INHERIT, [sorted(endings.new)]).fetchall() != [(0,)]:
        pass


def _note_failures(con: duckdb.DuckDBPyConnection, run: Run) -> None:
    tried, named = ([monitor.name for monitor in group] for group in (run.monitors, run.project.monitors))
    since = dict(con.execute(CLEAR, [tried, run.file, named]).fetchall())
    failures = [
        {"monitor": m.name, "file": run.file, "since": since.get(m.name) or run.clock(m), "reason": why}
        for m in run.monitors
        if (why := run.failures.get(m.name)) is not None
    ]
    insert(con, "private.failures", failures)
