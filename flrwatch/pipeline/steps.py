"""Cached steps: what names a step's value for a batch, and how that value is made and found."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast, get_type_hints

from flrwatch.digests import digest
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import Value
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.cache import Entry

P = ParamSpec("P")
T = TypeVar("T", bound=Value)
T_co = TypeVar("T_co", bound=Value, covariant=True)


@dataclass(frozen=True)
class Step(Generic[P, T_co]):
    """`compute` takes a batch, the step's last value for it if there is one, and earlier steps' values.

    Its value depends on those earlier values, on the monitor's `settings`, and on `content(batch)`.
    """

    compute: Callable[Concatenate[Batch, Any, P], T_co]
    settings: Callable[[Monitor], Collection[str]]
    content: Callable[[Batch], tuple[object, ...]]

    @property
    def name(self) -> str:
        return self.compute.__name__

    @cached_property
    def kind(self) -> type[T_co]:
        kind: type[T_co] = get_type_hints(self.compute)["return"]
        return kind

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name, (f"{self.compute.__module__}:{self.name}",)


def cached(
    settings: Collection[str] | Callable[[Monitor], Collection[str]] = (),
    content: Callable[[Batch], tuple[object, ...]] = lambda _: (),
) -> Callable[[Callable[Concatenate[Batch, T | None, P], T]], Step[P, T]]:
    """Make a function a `Step`. Name only what the steps before it do not already depend on."""
    return lambda compute: Step(compute, settings if callable(settings) else lambda _: settings, content)


@dataclass(frozen=True)
class Kept(Generic[T_co]):
    """A step's value for every batch. The values lie in the cache, so this is small enough to pass anywhere."""

    step: Step[..., T_co]
    inputs: "tuple[Kept[Value], ...]"

    def entry(self, batch: Batch) -> Entry:
        if self.step.name not in batch.entries:
            earlier = [kept.entry(batch).path for kept in self.inputs]
            settings = batch.monitor.model_dump_json(include=set(self.step.settings(batch.monitor)))
            batch.entries[self.step.name] = Entry.of(
                batch.cache,
                self.step.name,
                (batch.monitor.name, batch.place, settings, [path.parent.name for path in earlier]),
                digest(*(path.name for path in earlier), *self.step.content(batch)),
            )
        return batch.entries[self.step.name]

    def is_made(self, batch: Batch) -> bool:
        return self.entry(batch).path.exists()

    def of(self, batch: Batch) -> T_co:
        opened = {} if batch.opened is None else batch.opened
        if self.step.name not in opened:
            opened[self.step.name] = self.step.kind.open(self.entry(batch).path)
        return cast(T_co, opened[self.step.name])

    def make(self, batch: Batch) -> None:
        entry = self.entry(batch)
        before = None if (path := entry.latest) is None else self.step.kind.open(path)
        entry.write(self.step.compute(batch, before, *self.inputs))


def make_in_turn(steps: Sequence[Kept[Value]], batch: Batch) -> None:
    """The steps share the values that they open, so each array is checked once."""
    batch = copy(batch)
    batch.opened = {}
    for kept in steps:
        kept.make(batch)
