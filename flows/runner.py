"""The pipeline's steps as Prefect tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar

from prefect import Task, get_client, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import objects
from prefect.context import hydrated_context, serialize_context
from prefect.events.worker import EventsWorker
from prefect.serializers import Serializer
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.task_runners import TaskRunner

from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.runner import Runner, Start, threads
from flrwatch.pipeline.steps import State, Step, Steps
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


def _advance(call: Call, key: str) -> State | None:
    state: State = call.run()
    return state


class StatePath(Serializer):  # Prefect refuses to register a parametrized one.
    """Prefect records where a step's state lies. The state has a checksummed file of its own, which is no pickle."""

    type: Literal["flrwatch-state"] = "flrwatch-state"

    def dumps(self, obj: State | None) -> bytes:
        return str(obj and obj.path).encode()

    def loads(self, blob: bytes) -> State | None:
        return State.load(Path(blob.decode()))


def _is_transient(task: Any, task_run: Any, state: objects.State[Any]) -> bool:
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
def _cached_task(name: str, about: str | None, storage: Path, refresh: bool) -> Task[..., State | None]:
    """Return a task that runs unless Prefect has a record under its key."""
    return Task(
        _advance,
        name=name,
        description=about,
        cache_key_fn=lambda _, parameters: parameters["key"],
        persist_result=True,
        result_storage=storage,
        result_serializer=StatePath(),
        refresh_cache=refresh,
    )


class PrefectSteps(Steps):
    """Makes each step a cached task."""

    def carry_out(self, step: Step[..., Any], path: Path, advance: Callable[[Path], State]) -> State:
        # The record is named after the state's file, so that it goes when that is replaced.
        key = f"{path.parent.name}/{path.name}.{self.settings}-{self.version}.json"
        for refresh in (False, True):
            task = _cached_task(path.name, step.compute.__doc__, path.parent.parent, refresh)
            state = task(Call(advance, path), key)
            if state and (state.path, state.settings, state.version) == (path, self.settings, self.version):
                return state
        raise AssertionError("a step that was run again gave no result")


def _in_flow(context: dict[str, Any], parent: int, work: Callable[[Steps], T], batch: Batch) -> T:
    """Work on a batch in any thread or process, with its steps as tasks of the flow run."""
    try:
        with hydrated_context(context):
            return work(PrefectSteps(batch))
    finally:
        if os.getpid() != parent:
            EventsWorker.drain_all()


def advance_batch(work: Callable[[Steps], T], batch: Batch) -> T:
    """Take a batch through its steps on a worker of Dask's."""
    return work(PrefectSteps(batch))


class PrefectRunner(Runner):
    """Runs batches on this machine, or on Dask: `local`, or a scheduler's address."""

    shows_cached_steps = True

    def __init__(self, dask: str | None = None) -> None:
        self.dask = dask
        self._patient = True

    def say(self, message: str) -> None:
        super().say(message)
        get_run_logger().info(message)

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            result: T = _task(step.__name__, step.__doc__, self._patient)(Call(step, *args, **kwargs)).value
        except TransientError:
            self._patient = False  # Hundreds of monitors must not each wait out the same locked source.
            raise
        return result

    @contextmanager
    def workers(self, batches: Sequence[Batch]) -> Iterator[Start]:
        # Workers must not each start a temporary server of their own.
        with temporary_settings({PREFECT_API_URL: str(get_client(sync_client=True).api_url)}):
            if self.dask is None:
                with self.pool(batches) as submit:
                    yield partial(submit, _in_flow, serialize_context(), os.getpid())
                return
            task = _task(advance_batch.__name__, advance_batch.__doc__, False)

            def start(work: Callable[[Steps], T], batch: Batch) -> Callable[[], T]:
                future = tasks.submit(task, {"call": Call(advance_batch, work, batch)})
                return lambda: future.result().value

            with self._dask_runner() as tasks:
                yield start

    def _dask_runner(self) -> TaskRunner[Any]:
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
