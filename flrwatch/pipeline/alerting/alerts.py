"""Alerts: the difference between what is wrong now and what was last announced.

Comparing states, and not reading off new rows, is what keeps reruns, corrections and the filling in of
history from raising anything twice.
"""

from collections.abc import Mapping

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.alerting.endings import Endings
from flrwatch.pipeline.alerting.journal import is_same_failure
from flrwatch.pipeline.alerting.news import Concern, News
from flrwatch.pipeline.run import Run
from flrwatch.schemas.wording import count, printable
from flrwatch.store.overview import STATES

SEGMENTS_NAMED = 5
JUDGED_AGAIN = "Its readings are being judged again."
HEALTH = """
CREATE OR REPLACE TEMP TABLE conditions AS
SELECT monitor, segment, state, blindness, blind_reason, blind_action FROM health WHERE monitor IN ?
"""
WRONG = """
CREATE OR REPLACE TEMP TABLE wrong AS FROM (
    SELECT monitor, segment, if(kind IN ('zero', 'stuck', 'spike'), 'readings', 'incident'), incident_id
    FROM incidents WHERE resolved IS NULL
    UNION SELECT monitor, '', 'event', event_id FROM incidents WHERE resolved IS NULL AND event_id IS NOT NULL
    UNION SELECT monitor, segment, 'blind', '' FROM conditions WHERE blindness IS NOT NULL
    UNION SELECT monitor, '', 'failed', '' FROM private.failures
) WHERE monitor IN ?
"""
GONE = """
SELECT monitor FROM private.announced EXCEPT SELECT monitor FROM private.failures
EXCEPT SELECT monitor FROM monitors SEMI JOIN segments USING (monitor) WHERE is_current AND retired_at IS NULL
"""
UNPUBLISHED = """
SELECT monitor, arg_max(message, alert_id) FROM alerts
WHERE kind IN ('unpublished', 'published')
  AND (monitor IN ? OR monitor IN (SELECT monitor FROM private.listeners WHERE file = ?))
GROUP BY monitor HAVING arg_max(kind, alert_id) = 'unpublished' ORDER BY monitor
"""


def raise_alerts(
    con: duckdb.DuckDBPyConnection, run: Run, endings: Endings, revised: Mapping[str, str]
) -> list[Alert]:
    """Return an alert for each change of state in the run's monitors, and in any that are gone, worst first."""
    names = [*(monitor.name for monitor in run.monitors), *(name for (name,) in con.execute(GONE).fetchall())]
    con.execute(HEALTH, [names]).execute(WRONG, [names])
    told = {*map(Concern._make, con.execute("FROM private.announced WHERE monitor IN ?", [names]).fetchall())}
    wrong = {*map(Concern._make, con.execute("FROM wrong").fetchall())}
    if told == wrong and not endings.missed and not revised:
        return []
    con.execute("DELETE FROM private.announced WHERE monitor IN ?", [names])
    con.execute("INSERT INTO private.announced FROM wrong")
    conditions = {row[:2]: row[2:] for row in con.execute("FROM conditions ORDER BY ALL").fetchall()}
    return [
        *(_of_recovery(con, concern) for concern in sorted(told - wrong) if concern.topic == "failed"),
        *(Alert(name, "", "revised", message) for name, message in revised.items()),
        *News(con, run, endings, told).alerts({place: state for place, (state, *_) in conditions.items()}),
        *(_of_blindness(c, conditions.get(c[:2])) for c in sorted(told ^ wrong) if c.topic == "blind"),
        *(failure(c.monitor, run.failures[c.monitor]) for c in sorted(wrong - told) if c.topic == "failed"),
    ]


def publication_alerts(con: duckdb.DuckDBPyConnection, run: Run) -> list[Alert]:
    """Return an alert for each monitor whose publishing has newly failed, has failed in a new way, or works again."""
    names = [monitor.name for monitor in run.project.monitors]
    told = dict(con.execute(UNPUBLISHED, [names, run.file]).fetchall())
    if not run.unpublished:
        message = "Its results are no longer waiting to be published."
        return [Alert(name, "", "published", message) for name in told]
    message = f"Dashboards show old results, until a later run publishes these: {run.unpublished}"
    untold = [name for name in names if not is_same_failure(message, told.get(name, ""))]
    return [Alert(name, "", "unpublished", message) for name in untold]


def failure(monitor: str, why: str) -> Alert:
    said = " ".join(map(printable, why.split())).rstrip(".")
    message = f"Nothing is being watched, because the run failed: {said}."
    return Alert(monitor, "", "failed", message, "failed")


def _of_recovery(con: duckdb.DuckDBPyConnection, failed: Concern) -> Alert:
    """Announce that a monitor runs again. The alert names what is still wrong, so that it is no all-clear."""
    by_state = "SELECT state, list(segment ORDER BY segment) FROM conditions WHERE monitor = ? GROUP BY state"
    if not (segments := dict(con.execute(by_state, [failed.monitor]).fetchall())):
        return failed.closing("This monitor was removed, or has no readings to watch.")
    words = ["It runs again."]
    for state, label in (("incident", "with an open incident"), ("blind", "not watched")):
        if found := [printable(segment) or failed.monitor for segment in segments.get(state, [])]:
            named = ", ".join(found[:SEGMENTS_NAMED]) + (", ..." if found[SEGMENTS_NAMED:] else "")
            words.append(f"It has {count(len(found), 'segment')} {label}: {named}.")
    return Alert(failed.monitor, "", "recovered", " ".join(words), min(segments, key=STATES.index))


def _of_blindness(blind: Concern, condition: tuple[str, str | None, str, str] | None) -> Alert:
    if condition is None:
        return blind.closing("This segment is no longer part of any monitor.")
    state, blindness, reason, action = condition
    incident = " Its incident is open." if state == "incident" else ""
    kind = {None: "watching", "stale": "stale"}.get(blindness, "blind")
    message = f"{printable(reason)}{incident} {action}" if blindness else f"{JUDGED_AGAIN}{incident}"
    return Alert(blind.monitor, blind.segment, kind, message, state)
