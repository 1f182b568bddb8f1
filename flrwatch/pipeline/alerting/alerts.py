"""Alerts: the difference between what is wrong now and what was last announced.

Comparing states, and not reading off new rows, is what keeps reruns, corrections and the filling in of
history from raising anything twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.alerting.endings import Endings, Place
from flrwatch.pipeline.alerting.news import Concern, News
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.schemas.tables import columns_of
from flrwatch.schemas.wording import count, printable
from flrwatch.store.overview import STATES
from flrwatch.store.tables import insert

SEGMENTS_NAMED = 5
HEALTH = (
    "SELECT monitor, segment, state, blindness, blind_reason, blind_action FROM health WHERE monitor IN ?"
)
WRONG = """
FROM (
    SELECT monitor, segment, if(kind IN ('zero', 'stuck', 'spike'), 'readings', 'incident'), incident_id FROM worklist
    UNION SELECT monitor, '', 'event', event_id FROM worklist WHERE event_id IS NOT NULL
    UNION SELECT monitor, segment, 'blind', '' FROM health WHERE blindness IS NOT NULL
    UNION SELECT monitor, '', 'failed', '' FROM private.failures
) WHERE monitor IN ?
"""
GONE = "SELECT DISTINCT monitor FROM private.announced ANTI JOIN health USING (monitor)"
LAST_ID = "SELECT greatest(0, (SELECT max(alert_id) FROM alerts), (SELECT max(heard) FROM private.listeners))"


class Condition(NamedTuple):
    state: str
    blindness: str | None
    reason: str
    action: str


def raise_alerts(
    con: duckdb.DuckDBPyConnection, run: Run, endings: Endings, revised: Mapping[str, str]
) -> list[Alert]:
    """Record each change of state in the run's monitors, and in any that are gone, worst first."""
    names = [*(monitor.name for monitor in run.monitors), *(name for (name,) in con.execute(GONE).fetchall())]
    told = {*map(Concern._make, con.execute("FROM private.announced WHERE monitor IN ?", [names]).fetchall())}
    wrong = {*map(Concern._make, con.execute(WRONG, [names]).fetchall())}
    if told == wrong and not endings.missed and not revised:
        return []
    conditions = {(row[0], row[1]): Condition(*row[2:]) for row in con.execute(HEALTH, [names]).fetchall()}
    alerts = [
        *_recoveries([c.monitor for c in sorted(told - wrong) if c.topic == "failed"], conditions),
        *(Alert(name, "", "revised", message) for name, message in revised.items()),
        *News(con, run, endings, told).alerts({place: now.state for place, now in conditions.items()}),
        *(_of_sight(c.monitor, c.segment, conditions) for c in sorted(told ^ wrong) if c.topic == "blind"),
        *(failure(c.monitor, run.failures[c.monitor]) for c in sorted(wrong - told) if c.topic == "failed"),
    ]
    con.execute("DELETE FROM private.announced WHERE monitor IN ?", [names])
    con.execute(f"INSERT INTO private.announced {WRONG}", [names])
    return store_alerts(con, run, alerts)


def store_alerts(con: duckdb.DuckDBPyConnection, run: Run, alerts: list[Alert]) -> list[Alert]:
    """Add the alerts to their table, and return them with their ids."""
    monitors = {monitor.name: monitor for monitor in run.monitors}
    ((last,),) = con.execute(LAST_ID).fetchall()
    alerts = [alert._replace(alert_id=number) for number, alert in enumerate(alerts, last + 1)]
    clocks = {
        name: run.clock(monitors[name]) for name in {alert.monitor for alert in alerts} & monitors.keys()
    }
    stamp = {"raised_at": utc_now(), "run_id": run.run_id}
    rows = [alert._asdict() | stamp | {"clock": clocks.get(alert.monitor)} for alert in alerts]
    insert(con, "alerts", [{name: row[name] for name in columns_of("alerts")} for row in rows])
    return alerts


def failure(monitor: str, why: str) -> Alert:
    said = " ".join(map(printable, why.split())).rstrip(".")
    return Alert(
        monitor, "", "failed", f"Nothing is being watched, because the run failed: {said}.", "failed"
    )


def _recoveries(names: list[str], conditions: Mapping[Place, Condition]) -> Iterator[Alert]:
    """Announce the monitors that run again. Each alert names what is still wrong, so that it is no all-clear."""
    segments: dict[Place, list[str]] = defaultdict(list)
    for (name, segment), condition in sorted(conditions.items()):
        segments[name, condition.state].append(printable(segment) or name)
    for name in names:
        if not (worst := next((state for state in STATES if segments[name, state]), None)):
            yield Alert(name, "", "retired", "This monitor was removed, or has no readings to watch.")
            continue
        words = ["It runs again."]
        for state, label in (("incident", "with an open incident"), ("blind", "not watched")):
            if found := segments[name, state]:
                named = ", ".join(found[:SEGMENTS_NAMED]) + (", ..." if found[SEGMENTS_NAMED:] else "")
                words.append(f"It has {count(len(found), 'segment')} {label}: {named}.")
        yield Alert(name, "", "recovered", " ".join(words), worst)


def _of_sight(name: str, segment: str, conditions: Mapping[Place, Condition]) -> Alert:
    if (now := conditions.get((name, segment))) is None:
        return Alert(name, segment, "dropped", "This segment is no longer part of any monitor.")
    incident = " Its incident is open." if now.state == "incident" else ""
    if now.blindness is None:
        return Alert(name, segment, "watching", f"Its readings are being judged again.{incident}", now.state)
    kind = "stale" if now.blindness == "stale" else "blind"
    return Alert(name, segment, kind, f"{printable(now.reason)}{incident} {now.action}", now.state)
