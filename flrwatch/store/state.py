"""Saving dataclasses of arrays in checksummed files, which hold no pickle.

A file is a msgpack document and its CRC-32. Large arrays mostly grow at their ends, so their bytes lie in a second
file, the base, and the document holds only what they have gained since. The base is written again once that is much.
The checksum starts from a digest of the code, since another release's classes may have other fields.
"""

import dataclasses
import mmap
import uuid
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from flrwatch.store.cache import code_version

ARRAY, OBJECTS, SCALAR, RANGE, RECORD = range(5)
# A large array has at least this many bytes, by which it is found in the base.
LARGE = 1024
ALIGNMENT = 16
MOST_BESIDE_BASE = 0.3
# A mapping holds a file descriptor, and hundreds of small monitors would run out of those.
WORTH_MAPPING = 2**21


class Base(NamedTuple):
    name: str
    content: memoryview
    arrays: dict[bytes, tuple[int, int]]
    """The offset and length of each array, by its first bytes."""


class Saved(NamedTuple):
    value: Any
    base: Base


def load(path: Path) -> Saved | None:
    """Return what `save` wrote, with read-only arrays, or None if it is missing, damaged or another release's."""
    if (own := _read(path)) is None:
        return None
    name, document = msgpack.unpackb(own)
    if (content := _read(path.with_name(name))) is None:
        return None
    base = Base(name, content, {})

    def decode(item: dict[Any, Any]) -> Any:
        if ARRAY in item:
            kind, shape, data, offset, length = item[ARRAY]
            if length:
                start = content[offset : offset + length]
                base.arrays[bytes(start[:LARGE])] = offset, length
                data = b"".join([start, data]) if data else start
            return np.ndarray(shape, kind, data)
        if RECORD in item:
            kind, names = _record_type(item[RECORD][0])
            return kind(**dict(zip(names, item[RECORD][1:], strict=True)))
        if SCALAR in item:
            return np.frombuffer(item[SCALAR][1], item[SCALAR][0])[0]
        if OBJECTS in item:
            return np.fromiter(item[OBJECTS], object, len(item[OBJECTS]))
        return range(*item[RANGE]) if RANGE in item else item

    return Saved(msgpack.unpackb(document, object_hook=decode, use_list=False, strict_map_key=False), base)


def save(path: Path, value: object, base: Base | None = None) -> None:
    """Replace the file, without writing again what its `base` holds. Lists become tuples."""
    encoder = _Encoder(base)
    document = msgpack.packb(value, default=encoder.encode, strict_types=True)
    if base and encoder.size > MOST_BESIDE_BASE * len(base.content):
        return save(path, value)
    path.parent.mkdir(parents=True, exist_ok=True)
    name = base.name if base else f"{path.name}.{uuid.uuid4().hex}.base"
    if not base:
        _write(path.with_name(name), encoder.chunks)
    _write(path, [msgpack.packb([name, document])])
    for other in path.parent.glob(f"{path.name}.*"):
        if other.name != name:
            other.unlink(missing_ok=True)
    return None


class _Encoder:
    """Gives msgpack the types that it lacks. Without a `base`, the large arrays become the `chunks` of a new one."""

    def __init__(self, base: Base | None) -> None:
        self.base = base
        self.chunks: list[Any] = []
        self._chunked: dict[bytes, tuple[int, NDArray[np.uint8]]] = {}
        self.size = 0
        """The bytes of large arrays that are not in the `base`."""

    def encode(self, item: Any) -> object:
        if isinstance(item, np.ndarray):
            if item.dtype == object:
                return {OBJECTS: item.tolist()}
            is_large = item.nbytes >= LARGE
            place = self._place(item.ravel().view(np.uint8)) if is_large else (item.tobytes(), 0, 0)
            return {ARRAY: [item.dtype.str, list(item.shape), *place]}
        if type(item) is tuple:
            return list(item)
        if isinstance(item, np.generic):
            return {SCALAR: [item.dtype.str, item.tobytes()]}
        if isinstance(item, range):
            return {RANGE: [item.start, item.stop, item.step]}
        name = f"{type(item).__module__}:{type(item).__qualname__}"
        return {RECORD: [name, *[getattr(item, field) for field in _record_type(name)[1]]]}

    def _place(self, data: NDArray[np.uint8]) -> tuple[bytes, int, int]:
        """Return the end of a large array, and the offset and length of its start in the base."""
        key = data[:LARGE].tobytes()
        if self.base is None:
            # Segments often have the same periods, or the same weather.
            offset, earlier = self._chunked.get(key, (0, data[:0]))
            if not np.array_equal(data, earlier):
                offset, padding = self.size, bytes(-len(data) % ALIGNMENT)
                self.chunks += [data, padding]
                self._chunked[key], self.size = (offset, data), self.size + len(data) + len(padding)
            return b"", offset, len(data)
        offset, length = self.base.arrays.get(key, (0, 0))
        length = min(length, len(data))
        if (differs := data[:length] != np.frombuffer(self.base.content, np.uint8, length, offset)).any():
            length = int(differs.argmax())
        self.size += len(data) - length
        return data[length:].tobytes(), offset, length


@cache
def _record_type(name: str) -> tuple[type, tuple[str, ...]]:
    """Return a dataclass or named tuple of this project, and its fields. A file can name no other code."""
    kind = resolve_name(name) if name.startswith(("flrcore.", "flrwatch.")) else None
    if isinstance(kind, type) and kind.__module__ == name.partition(":")[0]:
        if dataclasses.is_dataclass(kind):
            return kind, tuple(field.name for field in dataclasses.fields(kind))
        if issubclass(kind, tuple):
            return kind, vars(kind)["_fields"]
    raise TypeError(f"a {name} cannot be saved")


def _write(path: Path, chunks: list[Any]) -> None:
    """Write the chunks and their checksum in place.

    A file that is cut short fails its checksum, so an atomic rename would only make the file system flush it.
    """
    checksum = zlib.crc32(code_version().encode())
    path.unlink(missing_ok=True)  # Its old content may still be mapped.
    with path.open("wb", buffering=2**20) as file:
        for chunk in chunks:
            checksum = zlib.crc32(chunk, checksum)
            file.write(chunk)
        file.write(checksum.to_bytes(4))


def read_bytes(path: Path) -> memoryview:
    """Return a file's content, read-only. A large one is mapped, which is far quicker than copying it."""
    with path.open("rb") as file:
        is_large = path.stat().st_size >= WORTH_MAPPING
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read())


def _read(path: Path) -> memoryview | None:
    with suppress(FileNotFoundError):
        content = read_bytes(path)
        if zlib.crc32(content[:-4], zlib.crc32(code_version().encode())).to_bytes(4) == content[-4:]:
            return content[:-4]
    return None
