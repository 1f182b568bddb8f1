"""Taking a batch through its steps, each of which advances a stored state.

A step's state is kept under two digests: one of the code and the settings that it and the steps before it read, and
the `version` of the batch's readings. If both match, the stored value is the result. If the settings match, and the
version is the one that the earlier steps have just advanced from, the step works forward from the stored value.
Otherwise it starts from nothing.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from flrwatch.digests import digest
from flrwatch.pipeline.batch import Batch
from flrwatch.store import state
from flrwatch.store.cache import code_version

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Step(Generic[P, T]):
    """`compute` takes a batch, its own last value or None, and earlier steps' values."""

    compute: Callable[Concatenate[Batch, T | None, P], T]
    settings: Callable[[Batch], object]


def step(
    settings: Collection[str] = (), also: Callable[[Batch], tuple[object, ...]] = lambda _: ()
) -> Callable[[Callable[Concatenate[Batch, T | None, P], T]], Step[P, T]]:
    """Make a function a `Step` that reads these keys of the monitor, and `also` more. Omit those of earlier steps."""
    return lambda compute: Step(
        compute, lambda batch: digest(batch.monitor.model_dump_json(include=set(settings)), *also(batch))
    )


class State:
    """A step's value for a batch. Not a dataclass, because Prefect would search every field of one."""

    def __init__(self, path: Path, settings: str, version: str, previous: str | None, value: Any) -> None:
        """`previous` is the version that the value was advanced from, if any."""
        self.path, self.settings, self.value = path, settings, value
        self.version, self.previous = version, previous

    @classmethod
    def load(cls, path: Path) -> "State | None":
        return (saved := state.load(path)) and cls(path, *saved.value)


class Steps:
    """One batch on its way through the steps. Calling it takes a step, and returns that step's value."""

    def __init__(self, batch: Batch) -> None:
        self.batch, self.version = batch, batch.version
        self.settings = digest(code_version(), [segment.name for segment in batch.segments])
        self.previous: str | None = ""
        """The version that all the steps so far advanced from: None if there is none, and empty before the first."""

    def __call__(self, step: Step[P, T], *inputs: P.args, **_: P.kwargs) -> T:
        name = step.compute.__name__
        self.settings = digest(self.settings, name, step.settings(self.batch))
        done = self.carry_out(step, self.batch.folder / name, partial(self._advance, step, inputs))
        self.previous = done.previous if self.previous in ("", done.previous) else None
        value: T = done.value
        return value

    def carry_out(self, step: Step[..., Any], path: Path, advance: Callable[[Path], State]) -> State:
        """`flrwatch.flows` overrides this to make the step a cached Prefect task."""
        return advance(path)

    def _advance(self, step: Step[..., Any], inputs: tuple[object, ...], path: Path) -> State:
        saved = state.load(path)
        stored = State(path, *saved.value) if saved and saved.value[0] == self.settings else None
        if stored and stored.version == self.version:
            return stored
        if not (saved and stored and self.previous in ("", stored.version)):
            saved = stored = None
        value = step.compute(self.batch, stored and stored.value, *inputs)
        content = self.settings, self.version, stored.version if stored else None, value
        state.save(path, content, saved and saved.base)
        return State(path, *content)
