"""A call after every run, so that an outside service notices when the runs stop or fail."""

import re
from http import HTTPStatus
from urllib.parse import urlencode

from flrwatch.delivery import web
from flrwatch.delivery.messages import MOST_CHARACTERS, NAME_LENGTH, shorten
from flrwatch.delivery.secrets import expand

# Services that only listen for a GET answer a post with one of these.
NO_POSTS = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# A check has a UUID, or its project's key and a slug. A server of one's own has them under /ping.
HEALTHCHECKS = re.compile(rf"(?i)(//(hc-ping\.com|hchk\.io)|/ping)/({UUID}|[\w-]{{22}}/[\w-]+)/?$")
# https://betterstack.com/docs/uptime/cron-and-heartbeat-monitor/ gives this address, and its `/fail`.
BETTER_STACK = re.compile(r"/api/v1/heartbeat/\w+/?$")
UPTIME_KUMA = re.compile(r"/api/push/[\w-]+/?$")


def beat(setting: str, run_id: str, succeeded: bool, summary: str) -> None:
    """Post a run's outcome to the address in `heartbeat`."""
    url = address_for(expand(setting), succeeded, summary)
    outcome = {
        "run_id": run_id,
        "status": "completed" if succeeded else "failed",
        "message": shorten(summary, MOST_CHARACTERS),
    }

    def attempt() -> None:
        try:
            web.request("POST", url, outcome)
        except web.StatusError as error:
            if error.status not in NO_POSTS:
                raise
            web.request("GET", url)

    web.with_retries(attempt)


def address_for(url: str, succeeded: bool, summary: str) -> str:
    """Put the outcome in the address, for the services that read it there and not in the body."""
    path, mark, query = url.partition("?")
    if UPTIME_KUMA.search(path):
        others = [pair for pair in query.split("&") if pair.partition("=")[0] not in ("status", "msg", "")]
        outcome = {"status": "up" if succeeded else "down", "msg": shorten(summary, NAME_LENGTH)}
        return f"{path}?{'&'.join([urlencode(outcome), *others])}"
    if not succeeded and (HEALTHCHECKS.search(path) or BETTER_STACK.search(path)):
        return f"{path.rstrip('/')}/fail{mark}{query}"
    return url
