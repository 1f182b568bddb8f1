"""Typed sets of arrays, and their form on disk: one .npz file, with no pickle and a checksum on every array."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_type_hints

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrwatch.store.npz import Archive, write_arrays

Ids = NDArray[np.uint64]
Words = NDArray[np.object_]
"""Text, which is stored once per distinct value."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """Each field is an array, or itself an `Arrays`. Those of a file are read when first used, and never change."""

    @classmethod
    def open(cls, path: Path) -> Self:
        return cls._within(Archive(path), "")

    @classmethod
    def _within(cls, archive: Archive, prefix: str) -> Self:
        opened = object.__new__(cls)
        vars(opened)["_place"] = archive, prefix
        return opened

    @cached_property
    def _place(self) -> tuple[Archive, str] | None:
        """The file that it was opened from, and how its arrays' names start there."""
        return None

    def _field(self, name: str) -> Any:
        assert self._place
        (archive, prefix), kind = self._place, _kinds(type(self))[name]
        if isinstance(kind, type) and issubclass(kind, Arrays):
            return kind._within(archive, f"{prefix}{name}.")
        if prefix + name in archive:
            return archive.read(prefix + name)
        words = np.array(json.loads(archive.read(f"{prefix}{name}.words").item()), object)
        return np.asarray(words[archive.read(f"{prefix}{name}.codes")])

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in _kinds(type(self)):
                raise AttributeError(name)
            return vars(self).setdefault(name, self._field(name))

    def __bool__(self) -> Literal[True]:
        return True

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _kinds(type(self))}

    def save(self, path: Path) -> None:
        """Replace the file in one step."""
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        write_arrays(partial, self._members("", path.parent))
        partial.replace(path)

    def _members(self, prefix: str, folder: Path) -> Iterator[tuple[str, Any]]:
        for name, values in self.fields().items():
            if isinstance(values, Arrays):
                yield from values._members(f"{prefix}{name}.", folder)
            elif values.dtype == object:
                words: dict[str, int] = {}
                codes = [words.setdefault(text, len(words)) for text in values.flat]
                yield f"{prefix}{name}.codes", np.array(codes, np.int32).reshape(values.shape)
                yield f"{prefix}{name}.words", np.array(json.dumps(list(words)).encode())
            else:
                yield prefix + name, values

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        """These rows of every field."""
        return type(self)(**{name: values[rows] for name, values in self.fields().items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        return cls(**{name: joined([getattr(part, name) for part in parts]) for name in _kinds(cls)})


@dataclass(frozen=True, eq=False)
class Ragged(Arrays):
    """Rows of numbers, each of its own length."""

    values: Floats
    lengths: Ints

    @classmethod
    def of(cls, rows: Sequence[Floats]) -> Self:
        return cls(np.concatenate([np.empty(0), *rows], axis=None), np.array([row.size for row in rows], int))

    @cached_property
    def edges(self) -> Ints:
        return np.cumulative_sum(self.lengths, include_initial=True)

    def row(self, number: int) -> Floats:
        return self.values[self.edges[number] : self.edges[number + 1]]

    def __getitem__(self, rows: Ints | Bools | slice) -> Self:
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(len(self.lengths))
            return type(self)(self.values[self.edges[start] : self.edges[stop]], self.lengths[rows])
        starts, lengths = self.edges[:-1][rows], self.lengths[rows]
        stops = starts + lengths
        # Rows that follow one another are copied as one run.
        breaks = np.flatnonzero(starts[1:] != stops[:-1]) + 1
        runs = zip(np.r_[starts[:1], starts[breaks]], np.r_[stops[breaks - 1], stops[-1:]], strict=True)
        return type(self)(np.concatenate([self.values[:0], *(self.values[a:b] for a, b in runs)]), lengths)


_kinds: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def joined(fields: Sequence[Any]) -> Any:
    return fields[0].join(fields) if isinstance(fields[0], Arrays) else np.concatenate(fields)
