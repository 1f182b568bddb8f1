"""A run's record: that it ran, what failed, and the alerts that follow."""

from collections.abc import Mapping

import duckdb

from flrwatch.pipeline.alerting import outbox
from flrwatch.pipeline.alerting.alerts import raise_alerts
from flrwatch.pipeline.alerting.endings import Endings
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.store.tables import insert

CLEAR = """
DELETE FROM private.failures WHERE monitor IN ? OR (file = ? AND monitor NOT IN ?) RETURNING monitor, since
"""
PRICES = "UPDATE monitors SET worse = ?, price = ?, currency = ? WHERE monitor = ? AND is_current"
TOLD = """
INSERT INTO private.announced
SELECT DISTINCT unnest(?::VARCHAR[]), '', 'failed' EXCEPT FROM private.announced
"""


def record_run(
    con: duckdb.DuckDBPyConnection, run: Run, endings: Endings, revised: Mapping[str, str] | None = None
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
    _note_failures(con, run)
    _set_prices(con, run)
    if run.official:
        con.execute(TOLD, [[name for other in missed for name in other.told]])
        run.alerts = raise_alerts(con, run, endings, revised or {})
        outbox.queue(con, run.project, run.file, run.alerts)


def _set_prices(con: duckdb.DuckDBPyConnection, run: Run) -> None:
    for monitor in run.monitors:
        y = monitor.y
        con.execute(PRICES, [y.worse, y.unit_price, y.currency, monitor.name])


def _note_failures(con: duckdb.DuckDBPyConnection, run: Run) -> None:
    tried, named = ([monitor.name for monitor in group] for group in (run.monitors, run.project.monitors))
    since = dict(con.execute(CLEAR, [tried, run.file, named]).fetchall())
    failures = [
        {"monitor": m.name, "file": run.file, "since": since.get(m.name) or run.clock(m), "reason": why}
        for m in run.monitors
        if (why := run.failures.get(m.name)) is not None
    ]
    insert(con, "private.failures", failures)
