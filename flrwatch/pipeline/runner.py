"""How steps are carried out when Prefect is not in the way."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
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
# Python's lock holds threads back, but a process takes a second or two to start, which fewer cells do not repay.
CELLS_FOR_PROCESSES = 100_000
# So that workers do not outlive a run that was killed.
IDLE_SECONDS = 30


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


@contextmanager
def pool_for(batches: Sequence[Batch]) -> Iterator[Executor]:
    if (
        threads() > 1
        and len(batches) > 1
        and sum(len(batch.cells) for batch in batches) > CELLS_FOR_PROCESSES
    ):
        # Unlike the standard library's, these processes do not run the caller's script again.
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(threads(), timeout=IDLE_SECONDS, env={"OPENBLAS_NUM_THREADS": "1"})
        try:
            yield pool
        finally:
            pool.shutdown(kill_workers=True)
        return
    pool = ThreadPoolExecutor(threads())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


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
    def workers(self, batches: Sequence[Batch]) -> Iterator[Start]:
        def start(kept: Kept[Value], batch: Batch) -> Callable[[], object]:
            return (lambda: None) if kept.entry(batch).path.exists() else pool.submit(kept.make, batch).result

        with pool_for(batches) as pool:
            yield start
