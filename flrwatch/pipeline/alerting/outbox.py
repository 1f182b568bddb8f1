"""Each destination's queue of alerts. A destination is known by a digest, since a URL may be a secret."""

from collections import defaultdict

import duckdb
import pandas as pd

from flrwatch.delivery.messages import Alert
from flrwatch.digests import digest
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.schemas.tables import columns_of
from flrwatch.store.tables import insert

LAST_ID = "SELECT greatest(0, (SELECT max(alert_id) FROM alerts), (SELECT max(heard) FROM private.listeners))"
QUEUE = """
-- A store of format 1 knew no destinations. Those that it is first run with have heard everything.
INSERT INTO private.listeners
SELECT monitor, destination, monitor, NULL, heard, true
FROM wanted ANTI JOIN private.listeners USING (monitor, destination)
JOIN (SELECT monitor, heard FROM private.listeners WHERE destination = '*') USING (monitor);
DELETE FROM private.listeners WHERE destination = '*' AND monitor IN (FROM named);

-- What a destination was owed when it left the file goes to those that take its place, or to itself if it returns.
CREATE OR REPLACE TEMP TABLE orphans AS
SELECT monitor, destination, alert_id FROM private.outbox JOIN alerts USING (alert_id)
ANTI JOIN wanted USING (monitor, destination) WHERE monitor IN (FROM named);
DELETE FROM private.outbox WHERE (alert_id, destination) IN (SELECT alert_id, destination FROM orphans);
UPDATE private.listeners AS l SET present = (monitor, destination) IN (FROM wanted), heard = coalesce(
    (SELECT min(alert_id) - 1 FROM orphans WHERE monitor = l.monitor AND destination = l.destination), heard
) WHERE monitor IN (FROM named);
CREATE OR REPLACE TEMP TABLE newcomers AS
SELECT monitor, destination, coalesce(first - 1, {last}) AS heard
FROM wanted ANTI JOIN private.listeners USING (monitor, destination)
LEFT JOIN (SELECT monitor, min(alert_id) AS first FROM orphans GROUP BY ALL) USING (monitor);
INSERT INTO private.listeners SELECT monitor, destination, monitor, NULL, heard, true FROM newcomers;

-- A newcomer hears the latest alert about each thing that is wrong.
INSERT INTO private.outbox (alert_id, destination)
SELECT alert_id, destination FROM newcomers JOIN (
    SELECT monitor, max(alert_id) AS alert_id FROM alerts JOIN private.announced USING (monitor, segment)
    WHERE subject = coalesce(incident_id, event_id, '') AND (subject <> '' OR topic = replace(kind, 'stale', 'blind'))
    GROUP BY monitor, segment, topic, subject
) USING (monitor) WHERE alert_id <= heard;

INSERT INTO private.outbox (alert_id, destination)
SELECT alert_id, destination FROM private.listeners JOIN alerts USING (monitor) WHERE present AND alert_id > heard;
UPDATE private.listeners SET heard = greatest(heard, (SELECT max(alert_id) FROM alerts)) WHERE present;
"""
WAITING = """
SELECT destination, reached, monitor, segment, kind, message, state, alert_id, known_as,
       incident_id, event_id, coalesce(informational, false), coalesce(on_readings, false)
FROM private.outbox JOIN alerts USING (alert_id) JOIN private.listeners USING (monitor, destination)
WHERE file = ? ORDER BY alert_id
"""


def queue(con: duckdb.DuckDBPyConnection, run: Run, alerts: list[Alert]) -> None:
    """Add alerts to the run and to their table, and bring the outbox in line with them and the file's destinations."""
    ((last,),) = con.execute(LAST_ID).fetchall()
    alerts = [alert._replace(alert_id=number) for number, alert in enumerate(alerts, last + 1)]
    run.alerts += alerts
    clocks = {monitor.name: run.clock(monitor) for monitor in run.monitors}
    stamp = {"raised_at": utc_now(), "run_id": run.run_id}
    rows = [alert._asdict() | stamp | {"clock": clocks.get(alert.monitor)} for alert in alerts]
    insert(con, "alerts", [{name: row[name] for name in columns_of("alerts")} for row in rows])

    project, names = run.project, [monitor.name for monitor in run.project.monitors]
    wanted = [(m.name, digest(setting)) for m in project.monitors for setting in project.destinations(m)]
    con.register("wanted", pd.DataFrame(wanted, columns=["monitor", "destination"], dtype="str"))
    con.register("named", pd.DataFrame({"monitor": names}))
    con.execute(QUEUE.format(last=last))
    con.execute("UPDATE private.listeners SET file = ? WHERE monitor IN ?", [run.file, names])


def waiting(con: duckdb.DuckDBPyConnection, run: Run) -> dict[str, list[Alert]]:
    """List the queued alerts of the run's file, by destination and in order. Other files' are left to their runs."""
    owed = defaultdict(list)
    for destination, reached, *alert in con.execute(WAITING, [run.file]).fetchall():
        owed[destination].append(Alert(*alert)._replace(reached=tuple(reached or ())))
    return owed


def settle(con: duckdb.DuckDBPyConnection, destination: str, owed: list[Alert], left: list[Alert]) -> None:
    """Of the alerts that a destination was `owed`, keep in its queue only those that are `left`."""
    ids = [alert.alert_id for alert in owed]
    con.execute("DELETE FROM private.outbox WHERE destination = ? AND alert_id IN ?", [destination, ids])
    rows = [{"alert_id": a.alert_id, "destination": destination, "reached": [*a.reached]} for a in left]
    insert(con, "private.outbox", rows)
