"""How steps are carried out when Prefect is not in the way."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import Value
from flrwatch.pipeline.steps import Kept

P = ParamSpec("P")
T = TypeVar("T")
Start = Callable[[Kept[Value], Batch], Callable[[], object]]
"""Starts a cached step on a batch, and gives a function that waits for it."""
# Each thread holds a batch's readings, up to about 0.7 GB.
MOST_THREADS = 8


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


class Runner:
    """Calls each step as a plain function. `flrwatch.flows` overrides this to make each a Prefect task."""

    def say(self, message: str) -> None:
        logging.getLogger("flrwatch").info(message)

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Without Prefect there is nowhere to send events."""

    def link(self) -> str | None:
        """Where someone who gets an alert can see this run."""
        return None

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return step(*args, **kwargs)

    @contextmanager
    def workers(self) -> Iterator[Start]:
        pool = ThreadPoolExecutor(threads())

        def start(kept: Kept[Value], batch: Batch) -> Callable[[], object]:
            return (lambda: None) if kept.entry(batch).path.exists() else pool.submit(kept.make, batch).result

        try:
            yield start
        finally:
            pool.shutdown(cancel_futures=True)
