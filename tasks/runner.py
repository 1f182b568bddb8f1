"""How steps are carried out when Prefect is not in the way."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import ParamSpec, TypeVar

from threadpoolctl import threadpool_limits

from flrwatch.store.cache import Columns, Entry
from flrwatch.tasks.batch import Batch
from flrwatch.tasks.run import Alert

P = ParamSpec("P")
T = TypeVar("T")
# Each thread holds a batch's readings, up to about 0.7 GB.
MOST_THREADS = 8


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


def fill(entry: Entry, step: Callable[P, Columns], *args: P.args, **kwargs: P.kwargs) -> None:
    """Compute a cache entry unless it is there."""
    if not entry.ready:
        entry.write(step(*args, **kwargs))


class Runner:
    """Calls each step as a plain function. `flrwatch.flows` overrides this to make each a Prefect task."""

    def say(self, message: str) -> None:
        logging.getLogger("flrwatch").info(message)

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Without Prefect there is nowhere to send events."""

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return step(*args, **kwargs)

    def cached(self, entry: Entry, step: Callable[P, Columns], *args: P.args, **kwargs: P.kwargs) -> None:
        fill(entry, step, *args, **kwargs)

    def each(self, work: Callable[["Runner", Batch], T], batches: Sequence[Batch]) -> Iterator[T | Exception]:
        """Work through batches side by side. Yields, in order, each one's result or what it raised."""
        # The matrices are small, so cores are better spent on batches than within the linear algebra.
        with threadpool_limits(1, "blas"), self.started(work, batches) as results:
            for result in results:
                try:
                    yield result()
                except Exception as error:
                    yield error

    @contextmanager
    def started(
        self, work: Callable[["Runner", Batch], T], batches: Sequence[Batch]
    ) -> Iterator[list[Callable[[], T]]]:
        """Start the work, and give for each batch a function that waits for its result."""
        pool = ThreadPoolExecutor(threads())
        try:
            yield [pool.submit(work, self, batch).result for batch in batches]
        finally:
            pool.shutdown(cancel_futures=True)
