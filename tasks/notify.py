"""Deliver queued alerts: one message per destination for all that a run raised of one kind."""

import logging
import os
import re
import time
from collections.abc import Sequence
from itertools import groupby
from urllib.parse import parse_qsl, urlencode, urlsplit

import duckdb

from flrwatch.delivery.analytics import silence_prefect
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.runner import Alert
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.wording import count, printable
from flrwatch.store.cache import digest
from flrwatch.store.database import inspecting, transaction

PAUSES_BETWEEN_TRIES = (1.0, 3.0)
SEGMENTS_NAMED = 10
HEADLINES = {
    "opened": ("incident", "opened"),
    "resolved": ("incident", "resolved"),
    "stale": ("segment", "stale"),
}
# Chat services take <!channel>, <address|words> and @everyone for markup. Their wide twins are mere text.
NO_MARKUP = str.maketrans("<>@", "\uff1c\uff1e\uff20")
PENDING = """
SELECT destination, min(alert_id) AS first, list(alert_id), list([monitor, segment, kind, message] ORDER BY alert_id)
FROM private.outbox JOIN alerts USING (alert_id) GROUP BY destination, run_id, kind ORDER BY destination, first
"""


class DeliveryError(FlrwatchError):
    """A message did not get through. The text never holds the destination, which may be a secret."""


def pending(con: duckdb.DuckDBPyConnection) -> list[tuple[str, list[int], list[Alert]]]:
    """Each message still to be sent: its destination, and its alerts with their ids."""
    rows = con.execute(PENDING).fetchall()
    return [(destination, ids, [Alert(*alert) for alert in alerts]) for destination, _, ids, alerts in rows]


def notify(run: Run) -> None:
    """Send the queued alerts. Those that fail stay queued for the next run, with a warning for each."""
    if not run.official:
        return
    run.runner.announce(run.alerts)
    workspace, project, warnings = run.workspace, run.project, run.warnings
    with inspecting(workspace) as con:
        messages = [] if con is None else pending(con)
    settings = dict.fromkeys(d for monitor in project.monitors for d in project.destinations(monitor))
    known = {digest(setting): (number, setting) for number, setting in enumerate(settings, 1)}
    for destination, queue in groupby(messages, lambda message: message[0]):
        for _, ids, alerts in queue:
            try:
                if destination in known:
                    send(known[destination][1], *compose(alerts))
            except DeliveryError as error:
                warnings.append(
                    f"An alert for `notify` number {known[destination][0]} waits for the next run: {error}"
                )
                break  # Later messages wait too, so that none overtakes another.
            with transaction(workspace) as con:
                con.execute(
                    "DELETE FROM private.outbox WHERE destination = ? AND alert_id IN ?", [destination, ids]
                )


def compose(alerts: Sequence[Alert]) -> tuple[str, str, str]:
    """The title, body and kind of one message."""
    (noun, verb), monitors = HEADLINES[alerts[0].kind], {alert.monitor for alert in alerts}
    whose = printable(alerts[0].monitor) if len(monitors) == 1 else count(len(monitors), "monitor")
    lines = [
        f"{printable(f'{alert.monitor} {alert.segment}'.strip()[:200])}: {alert.message}"
        for alert in alerts[:SEGMENTS_NAMED]
    ]
    if len(alerts) > SEGMENTS_NAMED:
        lines.append(f"And {len(alerts) - SEGMENTS_NAMED:,} more; the table `alerts` has them all.")
    title = f"flrwatch: {count(len(alerts), noun)} {verb} in {whose}"
    return title.translate(NO_MARKUP), "\n".join(lines).translate(NO_MARKUP), alerts[0].kind


def send(setting: str, title: str, body: str, kind: str) -> None:
    import apprise

    # Both log whole URLs.
    for name in ("apprise", "urllib3.connectionpool"):
        logging.getLogger(name).disabled = True
    url = re.sub(r"\$\{([^}]*)\}", lambda found: _secret(found[1]), setting)
    asset = apprise.AppriseAsset(app_id="flrwatch", app_desc="flrwatch", image_url_mask="", image_url_logo="")
    sender = apprise.Apprise(asset=asset)
    if not (sender.add(url) or sender.add(_as_webhook(url))):
        raise DeliveryError("it is not a URL that Apprise knows")
    tone = {"opened": apprise.NotifyType.FAILURE, "resolved": apprise.NotifyType.SUCCESS}
    for pause in (0, *PAUSES_BETWEEN_TRIES):
        time.sleep(pause)
        if sender.notify(body, title, tone.get(kind, apprise.NotifyType.WARNING), apprise.NotifyFormat.TEXT):
            return
    raise DeliveryError(f"{len(PAUSES_BETWEEN_TRIES) + 1} tries failed; check the address and that it is up")


def _as_webhook(url: str) -> str:
    """An ordinary URL in Apprise's spelling for a JSON post, where a minus marks the URL's own parameters."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    query = urlencode([(f"-{name}", value) for name, value in parse_qsl(parts.query)])
    return parts._replace(
        scheme={"http": "json", "https": "jsons"}.get(parts.scheme, ""), query=query
    ).geturl()


def _secret(name: str) -> str:
    if not name.startswith("block:"):
        if name not in os.environ:
            raise DeliveryError(f"the environment has no variable {name}")
        return os.environ[name]
    silence_prefect()
    from prefect.blocks.system import Secret

    try:
        return str(Secret.load(name.removeprefix("block:"), _sync=True).get())  # type: ignore[call-arg, union-attr]
    except Exception as error:
        raise DeliveryError(f"Prefect gave no Secret block for `{name}` ({type(error).__name__})") from None
