"""The pipeline's steps as Prefect tasks."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, ParamSpec, TypeVar, cast

from prefect import Task, get_client, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import get_settings_context, hydrated_context, serialize_context
from prefect.events.worker import EventsWorker
from prefect.serializers import Serializer
from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

from flrwatch.flows.cluster import on_dask
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.runner import Runner, Start
from flrwatch.pipeline.steps import State, Step, Steps
from flrwatch.schemas.errors import TransientError

P = ParamSpec("P")
T = TypeVar("T")
RETRY_SECONDS = [5.0, 20.0]


def _carry_out(call: "partial[T]", key: str = "") -> T:
    """The body of every task. Prefect neither searches nor hashes the arguments that a `partial` holds."""
    return call()


@cache
def _task(name: str, about: str | None, retries: int = 0) -> Task[..., Any]:
    return Task(
        _carry_out,
        name=name,
        description=about,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=retries,
        retry_delay_seconds=RETRY_SECONDS,
        retry_condition_fn=lambda task, task_run, state: isinstance(state.data, TransientError),
    )


class StatePath(Serializer):  # Prefect refuses to register a parametrized one.
    """Prefect records where a step's state lies. The state has a checksummed file of its own, which is no pickle."""

    type: Literal["flrwatch-state"] = "flrwatch-state"

    def dumps(self, obj: State) -> bytes:
        return bytes(obj.path)

    def loads(self, blob: bytes) -> Path:
        return Path(os.fsdecode(blob))


@cache
def _cached_task(name: str, about: str | None, storage: Path) -> Task[..., Any]:
    return Task(
        _carry_out,
        name=name,
        description=about,
        cache_key_fn=lambda _, parameters: parameters["key"],
        persist_result=True,
        result_storage=storage,
        result_serializer=StatePath(),
    )


class PrefectSteps(Steps):
    """Makes each step a task that runs unless Prefect has a record under its key."""

    def carry_out(self, step: Step[..., Any], path: Path, advance: Callable[[Path], State]) -> State:
        # The record is named after the state's file, so that it goes when that is replaced.
        key = f"{path.parent.name}/{path.name}.{self.settings}-{self.version}.json"
        task, call = _cached_task(path.name, step.compute.__doc__, path.parent.parent), partial(advance, path)
        result: State | Path = task(call, key)
        state = State.load(result) if isinstance(result, Path) else result
        if state and (state.path, state.settings, state.version) == (path, self.settings, self.version):
            return state
        return cast(State, task.with_options(refresh_cache=True)(call, key))


def _in_flow(context: dict[str, Any], parent: int, work: Callable[[Steps], T], batch: Batch) -> T:
    """Work on a batch in any thread or process, with its steps as tasks of the flow run."""
    try:
        with hydrated_context(context):
            return work(PrefectSteps(batch))
    finally:
        if os.getpid() != parent:
            EventsWorker.drain_all()


def _in_dask_task(work: Callable[[Steps], T], batch: Batch) -> T:
    return work(PrefectSteps(batch))


class PrefectRunner(Runner):
    """Runs batches on this machine, or on Dask: `local`, or a scheduler's address."""

    shows_cached_steps = True

    def __init__(self, dask: str | None = None) -> None:
        self._dask, self._retries = dask, len(RETRY_SECONDS)

    def say(self, message: str) -> None:
        super().say(message)
        get_run_logger().info(message)

    def call(self, step: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return cast(T, _task(step.__name__, step.__doc__, self._retries)(partial(step, *args, **kwargs)))
        except TransientError:
            self._retries = 0  # Hundreds of monitors must not each wait out the same locked source.
            raise

    @contextmanager
    def workers(self, batches: Sequence[Batch]) -> Iterator[Start]:
        with ExitStack() as resources:
            # Workers must not each start a temporary server of their own.
            if not get_current_settings().api.url:
                address = str(get_client(sync_client=True).api_url)
                resources.enter_context(temporary_settings({PREFECT_API_URL: address}))
            if self._dask is None:
                # Building the settings again from their serialized form would take longer than a batch's tasks.
                context = serialize_context() | {"settings_context": dict(get_settings_context())}
                yield partial(resources.enter_context(self.pool(batches)), _in_flow, context, os.getpid())
                return
            submit = resources.enter_context(on_dask(self._dask))
            task = _task("advance_batch", "Take a batch through its steps on a worker of Dask's.")
            yield lambda *args: submit(task, partial(_in_dask_task, *args))
