"""Alerts about publishing to Postgres, which follows the transaction in which a run raises its other alerts."""

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.alerting.journal import is_same_failure
from flrwatch.pipeline.run import Run

UNPUBLISHED = """
SELECT monitor, arg_max(message, alert_id) FROM alerts
WHERE kind IN ('unpublished', 'published')
  AND (monitor IN ? OR monitor IN (SELECT monitor FROM private.listeners WHERE file = ?))
GROUP BY monitor HAVING arg_max(kind, alert_id) = 'unpublished' ORDER BY monitor
"""


def publication_alerts(con: duckdb.DuckDBPyConnection, run: Run) -> list[Alert]:
    """Give an alert for each monitor whose publishing has newly failed, has failed in a new way, or works again."""
    names = [monitor.name for monitor in run.project.monitors]
    told = dict(con.execute(UNPUBLISHED, [names, run.file]).fetchall())
    if not run.unpublished:
        return [
            Alert(name, "", "published", "Its results are no longer waiting to be published.")
            for name in told
        ]
    message = f"Dashboards show old results, until a later run publishes these: {run.unpublished}"
    return [
        Alert(name, "", "unpublished", message)
        for name in names
        if not is_same_failure(message, told.get(name, ""))
    ]
