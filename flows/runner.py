"""The pipeline's steps as Prefect tasks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from flrwatch.delivery.messages import Alert
from flrwatch.flows.events import emit_events
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.cores import threads
from flrwatch.pipeline.runner import Runner, Start, Steps
from flrwatch.pipeline.steps import make_in_turn
from flrwatch.schemas.errors import MonitorFileError, TransientError

P = ParamSpec("P")
T = TypeVar("T")
RETRY_SECONDS = [5.0, 20.0]


class Call:
    """A step with its arguments, in a form that Prefect neither searches nor hashes."""

    def __init__(self, step: Callable[P, Any], *args: P.args, **kwargs: P.kwargs) -> None:
        self.run: Callable[[], Any] = partial(step, *args, **kwargs)


class Result:
    """A step's result, wrapped for the same reason."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(call: Call) -> Result:
    return Result(call.run())


def _fill(call: Call, key: str) -> None:
    call.run()


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


@cache
def _task(name: str, about: str | None, patient: bool) -> Task[..., Result]:
    return Task(
        _run,
        name=name,
        description=about,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_SECONDS) if patient else 0,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )


@cache
def _cached_task(name: str, about: str | None, storage: Path) -> Task[..., None]:
    """Runs unless Prefect has a record under its key. The record lies beside the checksummed file of the value."""
    return Task(
        _fill,
        name=name,
        description=about,
        cache_key_fn=lambda _, parameters: f"{parameters['key']}.json",
        persist_result=True,
        result_storage=storage,
        result_serializer="json",
    )


class PrefectRunner(Runner):
    """Runs batches on this machine, or on Dask: `local`, or a scheduler's address."""

    def __init__(self, dask: str | None = None) -> None:
        super().__init__()
        self.dask = dask
        self._patient = True

    def say(self, message: str) -> None:
        super().say(message)
        get_run_logger().info(message)

    def announce(self, alerts: Sequence[Alert]) -> None:
        emit_events(alerts)

    def link(self) -> str | None:
        # A temporary server is gone by the time that anyone follows a link.
        return flow_run.ui_url if get_current_settings().api.url else None

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            result: T = _task(step.__name__, step.__doc__, self._patient)(Call(step, *args, **kwargs)).value
        except TransientError:
            self._patient = False  # Hundreds of monitors must not each wait out the same locked source.
            raise
        return result

    def expect(self, cells: int) -> None:
        if self.dask is None:
            super().expect(cells)

    def stages(self, steps: Steps) -> list[Steps]:
        return [[kept] for kept in steps]

    @contextmanager
    def workers(self) -> Iterator[Start]:
        def start(steps: Steps, batch: Batch) -> Callable[[], object]:
            (kept,), make = steps, partial(make_in_turn, steps, batch)
            task = _cached_task(kept.step.name, kept.step.compute.__doc__, batch.cache)
            call = Call(make) if self.dask else Call(self.cores.call, make)
            return partial(tasks.submit(task, {"call": call, "key": kept.entry(batch).key}).result)

        with self._task_runner() as tasks, closing(self.cores):
            yield start

    def _task_runner(self) -> TaskRunner[Any]:
        if self.dask is None:
            return ThreadPoolTaskRunner(max_workers=threads())
        try:
            from prefect_dask.task_runners import DaskTaskRunner
        except ImportError:
            raise MonitorFileError("`dask` needs the extra: install flrwatch with [dask]") from None
        if self.dask != "local":
            return DaskTaskRunner(address=self.dask)
        local = {
            "n_workers": threads(),
            "threads_per_worker": 1,
            "host": "127.0.0.1",
            "dashboard_address": None,
        }
        return DaskTaskRunner(cluster_kwargs=local)
