"""Rows that are mostly those of an earlier file. Only the others are saved, beside a hard link to that file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

import numpy as np

from flrcore.arrays import Ints
from flrwatch.store.arrays import Arrays, Ids, joined
from flrwatch.store.npz import Archive

BASE = ".base"
"""The suffix of such a link."""
# Once the rows that were added and dropped are more than this share of a base, all are saved together again.
MOST_CHANGED = 1 / 8
# A smaller file is quicker to write again than to open beside another.
BYTES_WORTH_SHARING = 2**18
R = TypeVar("R", bound="Rows")


@dataclass(frozen=True)
class _Splice(Generic[R]):
    base: R
    added: R | None
    places: Ints
    """Of each row: in `base`, and counting on from its end, in `added`."""

    @cached_property
    def runs(self) -> list[tuple[R | None, slice]]:
        """Rows that follow one another, in either part, are copied together."""
        places, count = self.places, len(self.base.id)
        starts = np.flatnonzero(np.r_[True, (np.diff(places) != 1) | (places[1:] == count)])
        runs = zip(places[starts].tolist(), np.diff(starts, append=len(places)).tolist(), strict=True)
        return [
            (self.base, slice(at, at + n)) if at < count else (self.added, slice(at - count, at - count + n))
            for at, n in runs
        ]

    @property
    def size(self) -> int:
        return len(self.base.id) + (len(self.added.id) if self.added else 0)

    def linked(self, folder: Path) -> tuple[str, str] | None:
        """The name of a link in `folder` to the base's file, and the base's place in it, if that is worth having."""
        count = len(self.base.id)
        kept = np.count_nonzero(self.places < count)
        if self.base._place is None or (count - kept) + (len(self.places) - kept) > MOST_CHANGED * count:
            return None
        archive, prefix = self.base._place
        link = archive.path.with_suffix(BASE)
        with suppress(OSError):  # Not every file system has links.
            if link.parent == folder and archive.path.stat().st_size >= BYTES_WORTH_SHARING:
                if not link.exists():
                    link.hardlink_to(archive.path)
                return (link.name, prefix) if link.samefile(archive.path) else None
        return None


@dataclass(frozen=True, eq=False)
class Rows(Arrays):
    """Every field has a row for each id."""

    id: Ids

    def spliced(self, places: Ints, added: Self | None = None) -> Self:
        """Some rows of these and of `added`, which count on from their end. A field is copied when first used."""
        base = self
        if earlier := self._splice:
            base, count = earlier.base, len(earlier.base.id)
            places = np.r_[earlier.places, np.arange(len(added.id) if added else 0) + earlier.size][places]
            own, parts = np.flatnonzero(places >= count), [part for part in (earlier.added, added) if part]
            added = self.join(parts)[places[own] - count] if len(own) else None
            places[own] = count + np.arange(len(own))
        made = object.__new__(type(self))
        vars(made)["_splice"] = _Splice(base, added, places)
        return made

    @cached_property
    def _splice(self) -> _Splice[Self] | None:
        if self._place is None:
            return None
        archive, prefix = self._place
        if f"{prefix}@places" not in archive:
            return None
        name, within = archive.read(f"{prefix}@base").tolist()
        base = self._within(Archive(archive.path.with_name(name)), within)
        places = archive.read(f"{prefix}@places")
        added = self._within(archive, f"{prefix}@") if places.max() >= len(base.id) else None
        return _Splice(base, added, places)

    def _field(self, name: str) -> Any:
        if self._splice is None:
            return super()._field(name)
        return joined([getattr(part, name)[rows] for part, rows in self._splice.runs])

    def _members(self, prefix: str, folder: Path) -> Iterator[tuple[str, Any]]:
        if self._splice and (base := self._splice.linked(folder)):
            yield f"{prefix}@base", np.array(base)
            yield f"{prefix}@places", self._splice.places.astype(np.int32)
            if self._splice.added:
                yield from self._splice.added._members(f"{prefix}@", folder)
        else:
            yield from super()._members(prefix, folder)


def bases_of(path: Path) -> set[Path]:
    """The links that a file needs."""
    archive = Archive(path)
    return {path.with_name(archive.read(name).item(0)) for name in archive if name.endswith("@base")}
