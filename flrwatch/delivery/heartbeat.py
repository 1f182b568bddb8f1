"""A call after every run, so that an outside service notices when the runs stop."""

from http import HTTPStatus

from flrwatch.delivery import web
from flrwatch.delivery.messages import MOST_CHARACTERS, shorten
from flrwatch.delivery.secrets import expand

# Services that only listen for a GET answer a post with one of these.
NO_POSTS = (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.NOT_IMPLEMENTED)


def beat(setting: str, run_id: str, succeeded: bool, summary: str) -> None:
    url = expand(setting)
    outcome = {
        "run_id": run_id,
        "status": "completed" if succeeded else "failed",
        "message": shorten(summary, MOST_CHARACTERS),
    }

    def attempt() -> None:
        status = web.request("POST", url, outcome)
        web.accept(web.request("GET", url) if status in NO_POSTS else status)

    web.persist(attempt)
