"""Typed sets of arrays, and their form on disk: one .npz file, with no pickle and a checksum on every array."""

import json
import uuid
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self, get_type_hints

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrwatch.schemas.errors import DamagedFileError

Ids = NDArray[np.uint64]
Words = NDArray[np.object_]
"""Text, which is stored once per distinct value."""


@dataclass(frozen=True, eq=False)
class Arrays:
    """Each field is an array, or itself an `Arrays`. Those of an opened file are read when first used."""

    @classmethod
    def open(cls, path: Path, prefix: str = "") -> Self:
        opened = object.__new__(cls)
        vars(opened)["_place"] = path, prefix
        return opened

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name not in _kinds(type(self)):
                raise AttributeError(name)
            (path, prefix), kind = self._place, _kinds(type(self))[name]
            nested = isinstance(kind, type) and issubclass(kind, Arrays)
            vars(self)[name] = kind.open(path, f"{prefix}{name}.") if nested else _read(path, prefix + name)
            return vars(self)[name]

    def __bool__(self) -> Literal[True]:
        return True

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _kinds(type(self))}

    def save(self, path: Path) -> None:
        """Replace the file in one step."""
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f"{uuid.uuid4().hex}.partial")
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **dict(self._members("")))
        partial.replace(path)

    def _members(self, prefix: str) -> Iterator[tuple[str, Any]]:
        for name, values in self.fields().items():
            if isinstance(values, Arrays):
                yield from values._members(f"{prefix}{name}.")
            elif values.dtype == object:
                words: dict[str, int] = {}
                codes = [words.setdefault(text, len(words)) for text in values.flat]
                yield f"{prefix}{name}.codes", np.array(codes, np.int32).reshape(values.shape)
                yield f"{prefix}{name}.words", np.array(json.dumps(list(words)).encode())
            else:
                yield prefix + name, values

    def __getitem__(self, rows: Ints | Bools) -> Self:
        """These rows of every field."""
        return type(self)(**{name: values[rows] for name, values in self.fields().items()})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of each part in turn."""
        joined = {}
        for name in _kinds(cls):
            values = [getattr(part, name) for part in parts]
            joined[name] = values[0].join(values) if isinstance(values[0], Arrays) else np.concatenate(values)
        return cls(**joined)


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

    def __getitem__(self, rows: Ints | Bools) -> Self:
        starts, lengths = self.edges[:-1][rows], self.lengths[rows]
        stops = starts + lengths
        # Rows that follow one another are copied as one run.
        breaks = np.flatnonzero(starts[1:] != stops[:-1]) + 1
        runs = zip(np.r_[starts[:1], starts[breaks]], np.r_[stops[breaks - 1], stops[-1:]], strict=True)
        return type(self)(np.concatenate([self.values[:0], *(self.values[a:b] for a, b in runs)]), lengths)


_kinds: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def _read(path: Path, name: str) -> NDArray[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            if f"{name}.npy" in archive.NameToInfo:
                return _member(archive, name)
            words = np.array(json.loads(_member(archive, f"{name}.words").item()), object)
            return np.asarray(words[_member(archive, f"{name}.codes")])
    except Exception as error:  # Damage surfaces as any of a dozen unrelated errors.
        raise DamagedFileError(path) from error


def _member(archive: zipfile.ZipFile, name: str) -> NDArray[Any]:
    with archive.open(f"{name}.npy") as file:
        values = np.lib.format.read_array(file)
        file.read()  # The checksum is compared at the end.
    return values


def is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:
        return False
