"""Alerts: the difference between what is wrong now and what was last announced.

Comparing states, and not reading off new rows, is what keeps reruns, corrections and the filling in of
history from raising anything twice.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import duckdb

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.alerting.endings import Endings, Place, Turn
from flrwatch.pipeline.run import Run, utc_now
from flrwatch.schemas.tables import columns_of
from flrwatch.schemas.wording import count, printable, spelt
from flrwatch.store.incidents import incidents_of
from flrwatch.store.overview import STATES
from flrwatch.store.tables import insert
from flrwatch.words.account import ENDINGS, about_incident
from flrwatch.words.steps import what_to_do

SEGMENTS_NAMED = 5
HEALTH = """
SELECT monitor, segment, state, health.blindness, blind_reason, blind_action
FROM health LEFT JOIN private.sight USING (monitor, segment) WHERE monitor IN ?
"""
WRONG = """
FROM (
    SELECT monitor, segment, 'incident' FROM incidents WHERE resolved IS NULL
    UNION ALL SELECT monitor, segment, 'blind' FROM private.sight WHERE blindness IS NOT NULL
    UNION ALL SELECT monitor, '', 'failed' FROM private.failures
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
    monitors = {monitor.name: monitor for monitor in run.monitors}
    names = [*monitors, *(name for (name,) in con.execute(GONE).fetchall())]
    told = set(con.execute("FROM private.announced WHERE monitor IN ?", [names]).fetchall())
    wrong = set(con.execute(WRONG, [names]).fetchall())
    changed = told ^ wrong
    places = {(name, segment) for name, segment, topic in changed if topic != "failed"}
    places |= {place for place in (*endings.before, *endings.after) if place[0] in monitors}
    running = {intake.monitor.name for intake in run.intakes}
    turns = {
        place: list(endings.turns(place, (*place, "incident") in told))
        for place in places
        if place[0] in running or (*place, "incident") in changed
    }
    if not changed and not any(turns.values()) and not revised:
        return []
    con.execute("DELETE FROM private.announced WHERE monitor IN ?", [names])
    con.execute(f"INSERT INTO private.announced {WRONG}", [names])
    conditions = {(row[0], row[1]): Condition(*row[2:]) for row in con.execute(HEALTH, [names]).fetchall()}
    alerts = [
        *_recoveries([name for name, _, topic in sorted(told - wrong) if topic == "failed"], conditions),
        *(Alert(name, "", "revised", message) for name, message in revised.items()),
        *_of_incidents(con, run, turns, conditions),
        *(_of_sight(name, segment, conditions) for name, segment, t in sorted(changed) if t == "blind"),
        *(failure(name, run.failures[name]) for name, _, t in sorted(wrong - told) if t == "failed"),
    ]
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
    """Each names what is still wrong, so that it cannot be taken for an all-clear."""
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


def _of_incidents(
    con: duckdb.DuckDBPyConnection,
    run: Run,
    turns: Mapping[Place, list[Turn]],
    conditions: Mapping[Place, Condition],
) -> list[Alert]:
    """Each segment's last turn comes in the last round, and within a round the largest change comes first."""
    incidents, monitors, link = incidents_of(con), {m.name: m for m in run.monitors}, run.runner.link()
    ranked = []
    for place, news in turns.items():
        monitor, rows = monitors.get(place[0]), {row.opened: row for row in incidents.get(place, ())}
        for order, turn in enumerate(news, 1 - len(news)):
            kind = {"opened": "opened", "recovery": "resolved"}.get(turn.what, "ended")
            row = rows.get(turn.opened) if turn.opened else None
            if monitor is None or row is None or (kind == "ended" and row.ended_by != turn.what):
                which = f" that opened on {spelt(monitor, turn.opened)}" if monitor and turn.opened else ""
                lines = [
                    f"The incident{which} was closed because {ENDINGS[turn.what]}, not because it recovered."
                ]
            else:
                lines = [about_incident(monitor, row)]
                if row.resolved is None:
                    lines += what_to_do(monitor, row, run.journal.file, *run.project.options)
                    lines += [link] if link else []
            now = conditions[place].state if place in conditions else None
            state = now if order == 0 else "incident" if kind == "opened" else "ok"
            size = (row.estimate or 0) / row.tolerance if row else 0
            ranked.append((order, -size, Alert(*place, kind, "\n".join(lines), state)))
    return [alert for *_, alert in sorted(ranked, key=lambda entry: (*entry[:2], entry[2][:2]))]
