"""How steps are carried out when Prefect is not in the way, on this machine's cores."""

import gc
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

from flrwatch.delivery.messages import Alert
from flrwatch.pipeline.batch import BEGINNING, Batch
from flrwatch.pipeline.steps import Steps

P = ParamSpec("P")
T = TypeVar("T")
Start = Callable[..., Callable[[], Any]]
"""Starts some work, and gives a function that waits for its result."""
# Each thread holds a batch's readings, up to about 0.7 GB.
MOST_THREADS = 8
# Python's lock holds threads back, but a process takes a second to start, which fewer curves do not repay.
CURVES_FOR_PROCESSES = 60_000
# So many curves take as long as a fit, which under a lag each window has, or as advancing a segment by a day.
CURVES_PER_FIT = 100
# So that workers do not outlive a run that was killed.
IDLE_SECONDS = 30


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


class Runner:
    """Calls each step as a plain function. `flrwatch.flows` overrides this to make each a Prefect task."""

    shows_cached_steps = False
    """Whether batches that are up to date take their steps all the same, so that people can see that they are."""

    def say(self, message: str) -> None:
        logging.getLogger("flrwatch").info(message)

    def announce(self, alerts: Sequence[Alert]) -> None:
        """Without Prefect there is nowhere to send events."""

    def link(self, alert: Alert) -> str:
        """Return where someone who gets an alert can look into it, if anywhere."""
        return ""

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return step(*args, **kwargs)

    @contextmanager
    def workers(self, batches: Sequence[Batch]) -> Iterator[Start]:
        """Give a function that starts work, a function of `Steps`, on one of these batches."""
        with self.pool(batches) as submit:
            yield partial(submit, _plainly)

    @contextmanager
    def pool(self, batches: Sequence[Batch]) -> Iterator[Start]:
        """Give a thread for each core. With enough to do, all but one pass their work to other processes."""
        processes, here = None, threading.Lock()

        def call(work: Callable[..., T], *args: object) -> T:
            if processes is None:
                return work(*args)
            if not here.acquire(blocking=False):
                result: T = processes.submit(work, *args).result()
                return result
            try:
                return work(*args)
            finally:
                here.release()

        with ExitStack() as resources:
            pool = resources.enter_context(ThreadPoolExecutor(threads()))
            if threads() > 1 and len(batches) > 1 and sum(map(_effort, batches)) > CURVES_FOR_PROCESSES:
                # Unlike the standard library's, these processes do not run the caller's script again.
                from loky import ProcessPoolExecutor

                settings = {
                    "timeout": IDLE_SECONDS,
                    "initializer": _load,
                    "env": {"OPENBLAS_NUM_THREADS": "1"},
                }
                processes = ProcessPoolExecutor(threads() - 1, **settings)
                resources.callback(processes.shutdown, kill_workers=True)
            resources.callback(pool.shutdown, wait=False, cancel_futures=True)
            yield lambda *args: pool.submit(call, *args).result


def _plainly(work: Callable[[Steps], T], batch: Batch) -> T:
    return work(Steps(batch))


def _effort(batch: Batch) -> float:
    """Estimate a batch's work, in curves. If it has a state, only its latest changes count."""
    has_state = batch.written and batch.folder.exists()
    curves = sum((s.periods >= (s.changed_since if has_state else BEGINNING)).sum() for s in batch.segments)
    fits = curves / batch.monitor.every * bool(batch.monitor.reference.lag)
    return float(curves + CURVES_PER_FIT * (fits + len(batch.segments)))


def _load() -> None:
    """Most objects in a worker are modules and live to its end, so collecting them is wasted."""
    gc.disable()
    import_module("flrwatch.flows.monitor")
    gc.freeze()
    gc.enable()
