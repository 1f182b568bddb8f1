"""This machine's cores, shared out among batches."""

import gc
import os
import threading
from collections.abc import Callable
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
# Each thread holds a batch's readings, up to about 0.7 GB.
MOST_THREADS = 8
# Python's lock holds threads back, but a process takes a second to start, which fewer cells do not repay.
CELLS_FOR_PROCESSES = 100_000
# So that workers do not outlive a run that was killed.
IDLE_SECONDS = 30


def threads() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MOST_THREADS)


class Cores:
    """Serves as many threads as there are cores. Given enough work, all but one pass theirs to other processes."""

    def __init__(self) -> None:
        self._processes: Any = None
        self._here = threading.Lock()

    def expect(self, cells: int) -> None:
        """Start the processes if so many cells repay that. They load while the caller goes on."""
        if self._processes is None and threads() > 1 and cells > CELLS_FOR_PROCESSES:
            # Unlike the standard library's, these processes do not run the caller's script again.
            from loky import ProcessPoolExecutor

            self._processes = ProcessPoolExecutor(
                threads() - 1, timeout=IDLE_SECONDS, initializer=_load, env={"OPENBLAS_NUM_THREADS": "1"}
            )
            self._processes.submit(int)

    def call(self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self._processes is None:
            return work(*args, **kwargs)
        if not self._here.acquire(blocking=False):
            result: T = self._processes.submit(work, *args, **kwargs).result()
            return result
        try:
            return work(*args, **kwargs)
        finally:
            self._here.release()

    def close(self) -> None:
        if self._processes is not None:
            self._processes.shutdown(kill_workers=True)
            self._processes = None


def _load() -> None:
    """Most objects in a worker are modules and live to its end, so collecting them is wasted."""
    gc.disable()
    import_module("flrwatch.pipeline.steps")
    gc.freeze()
    gc.enable()
