"""Readings in memory, and in the checksummed files of the history."""

import secrets
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats
from flrwatch.schemas.errors import DamagedFileError
from flrwatch.store.npz import mapped

_CHECKSUM = 0xFFFFFFFF


def record(variables: int) -> np.dtype[Any]:
    """One row of a file: the curve that it is on, where on it, and each X and then Y, or NaN."""
    return np.dtype([("cell", "<i4"), ("position", "<f8"), *((f"v{n}", "<f8") for n in range(variables))])


@dataclass(frozen=True)
class Readings:
    """The same as columns, in no particular order. Nothing changes them in place."""

    cell: NDArray[np.int32]
    position: Floats
    values: tuple[Floats, ...]

    @classmethod
    def of(cls, rows: NDArray[Any]) -> Self:
        cell, position, *values = (rows[name] for name in rows.dtype.names or ())
        return cls(cell, position, tuple(map(np.ascontiguousarray, values)))


class ChunkWriter:
    """Builds a file of readings, which never changes afterwards. Its number ends in its checksum."""

    def __init__(self, folder: Path) -> None:
        self._serial, self._checksum = secrets.randbits(32), 0
        self._path = folder / f"{self._serial}.partial"
        self._path.touch(exist_ok=False)

    def add(self, rows: NDArray[Any]) -> None:
        self._checksum = zlib.crc32(rows.data, self._checksum)
        with self._path.open("ab") as file:
            file.write(rows.data)

    def finish(self) -> int:
        chunk = self._serial << 32 | self._checksum
        self._path.replace(chunk_path(self._path.parent, chunk))
        return chunk


def chunk_path(folder: Path, chunk: int) -> Path:
    return folder / f"{chunk:016x}.readings"


def read_chunk(path: Path, variables: int) -> NDArray[Any]:
    try:
        with path.open("rb", buffering=0) as file:
            content = mapped(file, 0, path.stat().st_size)
    except FileNotFoundError:
        raise DamagedFileError(path) from None
    if zlib.crc32(content) != int(path.stem, 16) & _CHECKSUM:
        raise DamagedFileError(path)
    return np.frombuffer(content, record(variables))


def overlay(old: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
    """What is left of the old rows, once each reading that was read again is taken out."""
    old, left = old.copy(), np.zeros(len(old), bool)
    old_times, new_times = (rows["cell"] + 1j * rows["position"] for rows in (old, new))
    for name in (old.dtype.names or ())[2:]:
        old[name][np.isin(old_times, new_times[~np.isnan(new[name])])] = np.nan
        left |= ~np.isnan(old[name])
    return old[left]
