"""Deliver the alerts that are waiting, and call the heartbeat."""

from collections.abc import Sequence

from flrwatch.delivery.heartbeat import beat
from flrwatch.delivery.messages import Alert
from flrwatch.digests import digest
from flrwatch.pipeline.alerting import outbox
from flrwatch.pipeline.alerting.alerts import publication_alerts
from flrwatch.pipeline.run import Run
from flrwatch.schemas.errors import DeliveryError
from flrwatch.schemas.wording import count
from flrwatch.store.database import inspecting, transaction

FAIL = "UPDATE runs SET status = 'failed', error = concat_ws(chr(10), error, ?) WHERE run_id = ?"


def notify(run: Run) -> None:
    """Send the queued alerts. Those that do not get through wait for the next run, and fail this one."""
    if not run.official:
        return
    with inspecting(run.workspace) as con:
        assert con is not None
        news, owed = publication_alerts(con, run), outbox.waiting(con, run)
    if news:
        with transaction(run.workspace) as con:
            outbox.queue(con, run, news)
            owed = outbox.waiting(con, run)
    run.runner.announce(run.alerts)
    settings = {digest(setting): setting for setting in run.project.all_destinations()}
    # A monitor's own destinations leave the file with it, and are still to hear that it is gone.
    if owed.keys() - settings.keys() and (before := run.journal.last_good(run.workspace.results)):
        settings |= {digest(setting): setting for setting in before.all_destinations()}
    left = {key: deliver(run, settings[key], owed[key]) if key in settings else [] for key in owed}
    if run.unpublished:
        run.undelivered.append(f"The results were not published: {run.unpublished}")
    if owed or run.undelivered:
        with transaction(run.workspace) as con:
            for key in owed:
                outbox.settle(con, key, owed[key], left[key])
            if run.undelivered:
                con.execute(FAIL, ["\n".join(run.undelivered), run.run_id])
    if not run.is_stand_in:
        run.journal.keep(run.project)
    call_heartbeat(run)


def deliver(run: Run, setting: str, alerts: Sequence[Alert]) -> list[Alert]:
    """Send alerts to one entry of `notify`, note any problem in the run, and return the alerts that must wait."""
    from flrwatch.delivery.destinations import send  # Apprise is slow to load.

    left, problem = send(setting, [alert._replace(link=run.runner.link(alert)) for alert in alerts])
    name = run.project.name_destination(setting)
    if left:
        waits = f"{count(len(left), 'alert')} for {name} could not be delivered"
        run.undelivered.append(f"{waits}, and the next run tries again: {problem}")
    elif problem:
        run.undelivered.append(f"A message did not reach all of {name}: {problem}")
    return left


def call_heartbeat(run: Run) -> None:
    if run.project.heartbeat:
        try:
            beat(run.project.heartbeat, run.run_id, run.succeeded, run.summary())
        except DeliveryError as error:
            run.warnings.append(f"The `heartbeat` did not get through: {error}")
