"""The queue of alerts for each destination. A destination is known by a digest, since a URL may be a secret."""

from collections import defaultdict

import duckdb
import pandas as pd

from flrwatch.delivery.messages import KINDS, Alert
from flrwatch.digests import digest
from flrwatch.schemas.project import Project

QUEUE = """
-- A store of format 1 knew no destinations. Those that it is first run with have heard everything.
INSERT INTO private.listeners
SELECT w.monitor, w.destination, w.monitor, NULL, l.heard, true
FROM wanted AS w JOIN private.listeners AS l ON l.monitor = w.monitor AND l.destination = '*'
WHERE (w.monitor, w.destination) NOT IN (SELECT monitor, destination FROM private.listeners);
DELETE FROM private.listeners WHERE destination = '*' AND monitor IN (FROM named);

-- What a destination was owed when it left the file goes to those that take its place, or to itself if it returns.
CREATE OR REPLACE TEMP TABLE orphans AS
SELECT monitor, destination, alert_id FROM private.outbox JOIN alerts USING (alert_id)
ANTI JOIN wanted USING (monitor, destination) WHERE monitor IN (FROM named);
DELETE FROM private.outbox WHERE (alert_id, destination) IN (SELECT alert_id, destination FROM orphans);
UPDATE private.listeners AS l SET heard = first - 1
FROM (SELECT monitor, destination, min(alert_id) AS first FROM orphans GROUP BY ALL) AS o
WHERE l.monitor = o.monitor AND l.destination = o.destination;
UPDATE private.listeners SET present = (monitor, destination) IN (FROM wanted) WHERE monitor IN (FROM named);

CREATE OR REPLACE TEMP TABLE newcomers AS
SELECT monitor, destination, coalesce(first - 1, (FROM latest)) AS heard
FROM wanted ANTI JOIN private.listeners USING (monitor, destination)
LEFT JOIN (SELECT monitor, min(alert_id) AS first FROM orphans GROUP BY ALL) USING (monitor);
INSERT INTO private.listeners SELECT monitor, destination, monitor, NULL, heard, true FROM newcomers;

-- A newcomer hears of all that is wrong.
INSERT INTO private.outbox
SELECT alert_id, destination FROM newcomers JOIN (
    SELECT monitor, max(alert_id) AS alert_id
    FROM alerts JOIN topics USING (kind) JOIN private.announced AS told USING (monitor, segment)
    WHERE subject = coalesce(incident_id, event_id, '') AND (subject <> '' OR told.topic = topics.topic)
    GROUP BY monitor, segment, told.topic, subject
) USING (monitor) WHERE alert_id <= heard;

INSERT INTO private.outbox
SELECT alert_id, destination FROM private.listeners JOIN alerts USING (monitor) WHERE present AND alert_id > heard;
UPDATE private.listeners SET heard = greatest(heard, (SELECT max(alert_id) FROM alerts)) WHERE present;
"""
WAITING = """
SELECT destination, monitor, segment, kind, message, state, alert_id, known_as,
       incident_id, event_id, coalesce(informational, false), coalesce(on_readings, false)
FROM private.outbox JOIN alerts USING (alert_id) JOIN private.listeners USING (monitor, destination)
WHERE file = ? ORDER BY alert_id
"""


def queue(con: duckdb.DuckDBPyConnection, project: Project, file: str, news: list[Alert]) -> None:
    """Bring the outbox in line with the file's destinations, and with the alerts, of which `news` are this run's."""
    names = [monitor.name for monitor in project.monitors]
    wanted = [(m.name, digest(setting)) for m in project.monitors for setting in project.destinations(m)]
    topics = [(name, kind.topic) for name, kind in KINDS.items()]
    con.register("wanted", pd.DataFrame(wanted, columns=["monitor", "destination"], dtype="str"))
    con.register("named", pd.DataFrame({"monitor": names}))
    con.register("topics", pd.DataFrame(topics, columns=["kind", "topic"]))
    con.execute(
        "CREATE OR REPLACE TEMP TABLE latest AS SELECT coalesce(? - 1, max(alert_id), 0) FROM alerts",
        [news[0].alert_id if news else None],
    )
    con.execute(QUEUE)
    con.execute("UPDATE private.listeners SET file = ? WHERE monitor IN ?", [file, names])


def waiting(con: duckdb.DuckDBPyConnection, file: str) -> dict[str, list[Alert]]:
    """List one monitor file's queued alerts, by destination and in order. Other files' are left to their runs."""
    owed = defaultdict(list)
    for destination, *alert in con.execute(WAITING, [file]).fetchall():
        owed[destination].append(Alert(*alert))
    return owed


def settle(con: duckdb.DuckDBPyConnection, destination: str, alerts: list[Alert]) -> None:
    """Take delivered alerts out of a destination's queue."""
    con.execute(
        "DELETE FROM private.outbox WHERE destination = ? AND alert_id IN ?",
        [destination, [alert.alert_id for alert in alerts]],
    )
