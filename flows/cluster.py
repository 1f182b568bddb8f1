"""Run Prefect tasks on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic
from typing import Any

from flrwatch.pipeline.runner import Start, threads
from flrwatch.schemas.errors import FlrwatchError, MonitorFileError

LOCAL_CLUSTER = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
# A cluster that scales up from nothing starts its workers only once it has tasks.
MINUTES_WITHOUT_WORKER = 10.0


@contextmanager
def on_dask(address: str) -> Iterator[Start]:
    """Yield a function that submits a task with its call, and returns a function that waits for the result."""
    try:
        from prefect_dask.task_runners import DaskTaskRunner, PrefectDaskFuture
    except ImportError:
        raise MonitorFileError("`dask` needs the extra: install flrwatch with [dask]") from None
    worker_seen = monotonic()

    def result(future: PrefectDaskFuture[Any]) -> Any:
        nonlocal worker_seen
        while not future.wrapped_future.done():  # type: ignore[no-untyped-call]
            if dask.client.nthreads():
                worker_seen = monotonic()
            elif monotonic() - worker_seen > 60 * MINUTES_WITHOUT_WORKER:
                raise FlrwatchError(
                    f"Dask at {address} has had no worker for {MINUTES_WITHOUT_WORKER:g} minutes; "
                    "start one with `dask worker`, or use --direct"
                )
            future.wait(timeout=1)
        return future.result()

    local = DaskTaskRunner(cluster_kwargs=LOCAL_CLUSTER | {"n_workers": threads()})
    with local if address == "local" else DaskTaskRunner(address=address) as dask:
        yield lambda task, call: partial(result, dask.submit(task, {"call": call}))
