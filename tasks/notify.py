"""Deliver the alerts that are waiting, and call the heartbeat."""

from collections.abc import Iterable, Sequence

from flrwatch.delivery.heartbeat import beat
from flrwatch.delivery.messages import Alert
from flrwatch.digests import digest
from flrwatch.pipeline.alerting import outbox
from flrwatch.pipeline.alerting.alerts import store_alerts
from flrwatch.pipeline.alerting.publication import publication_alerts
from flrwatch.pipeline.run import Run
from flrwatch.schemas.errors import DeliveryError
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count
from flrwatch.store.database import inspecting, transaction

FAIL = "UPDATE runs SET status = 'failed', error = concat_ws(chr(10), error, ?) WHERE run_id = ?"


def notify(run: Run) -> None:
    """Send the queued alerts. Those that do not get through wait for the next run, and fail this one."""
    if not run.official:
        return
    with inspecting(run.workspace) as con:
        news, owed = (
            ([], {}) if con is None else (publication_alerts(con, run), outbox.waiting(con, run.file))
        )
    if news:
        with transaction(run.workspace) as con:
            run.alerts += (news := store_alerts(con, run, news))
            outbox.queue(con, run.project, run.file, news)
            owed = outbox.waiting(con, run.file)
    run.runner.announce(run.alerts)
    settings, names = _by_digest([run.project]), {monitor.name for monitor in run.project.monitors}
    if any(alert.monitor not in names for alerts in owed.values() for alert in alerts):
        # A monitor's own destinations leave the file with it, and are still to hear that it is gone.
        settings = _by_digest([run.project, run.journal.last_good(run.workspace.results)])
    done = {key: deliver(run, settings[key], owed[key]) if key in settings else owed[key] for key in owed}
    if run.unpublished:
        run.undelivered.append(f"The results were not published: {run.unpublished}")
    if done or run.undelivered:
        with transaction(run.workspace) as con:
            for key, alerts in done.items():
                outbox.settle(con, key, alerts)
            if run.undelivered:
                con.execute(FAIL, ["\n".join(run.undelivered), run.run_id])
    if not run.is_stand_in:
        run.journal.keep(run.project)
    call_heartbeat(run)


def deliver(run: Run, setting: str, alerts: Sequence[Alert]) -> list[Alert]:
    """Return the alerts that got through. After a failure the rest wait too, so that none overtakes another."""
    from flrwatch.delivery.destinations import PartlyDeliveredError, destination  # Apprise is slow to load.

    sent: list[Alert] = []
    name = run.project.name_destination(setting)
    try:
        place = destination(setting)
        for message in place.messages([alert._replace(link=run.runner.link(alert)) for alert in alerts]):
            try:
                place.send(message)
            except PartlyDeliveredError as error:
                run.undelivered.append(f"A message did not reach all of {name}: {error}")
            sent += message.alerts
    except DeliveryError as error:
        waits = count(len(alerts) - len(sent), "alert")
        run.undelivered.append(
            f"{waits} for {name} could not be delivered, and the next run tries again: {error}"
        )
    return sent


def call_heartbeat(run: Run) -> None:
    if run.project.heartbeat:
        try:
            beat(run.project.heartbeat, run.run_id, run.succeeded, run.summary())
        except DeliveryError as error:
            run.warnings.append(f"The `heartbeat` did not get through: {error}")


def _by_digest(projects: Iterable[Project | None]) -> dict[str, str]:
    return {
        digest(setting): setting for project in projects if project for setting in project.all_destinations()
    }
