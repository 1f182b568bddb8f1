"""Saving dataclasses of arrays in checksummed files, which hold no pickle.

A file has the bytes of its arrays, then a msgpack document that describes the value, then that document's length
and a CRC-32 of everything. Most arrays outlast many runs, so they lie in a second file, the base, which is written
again only when the rest has grown large beside it.
"""

import dataclasses
import mmap
import struct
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

from flrwatch.store.arrays import PeriodTable

Bytes = NDArray[np.uint8]
ARRAY, OBJECTS, SCALAR, RANGE, RECORD, SPLIT = range(6)
TRAILER = struct.Struct("<QI")
ALIGNMENT = 16
MOST_BESIDE_BASE = 0.3
# A mapping holds a file descriptor, and hundreds of small monitors would run out of those.
WORTH_MAPPING = 2**21


class Base(NamedTuple):
    name: str
    content: Bytes


class Saved(NamedTuple):
    value: Any
    base: Base


def load(path: Path) -> Saved | None:
    """Return what `save` wrote, with read-only arrays, or None if its files are missing or damaged."""
    if (own := _read(path)) is None:
        return None
    (length, _), end = TRAILER.unpack(own[-TRAILER.size :].data), len(own) - TRAILER.size
    name, document = msgpack.unpackb(own[end - length : end].data)
    if (base := _read(path.with_name(name))) is None:
        return None

    def decode(item: dict[Any, Any]) -> Any:
        if ARRAY in item:
            kind, shape, offset, in_base = item[ARRAY]
            return np.ndarray(shape, kind, base if in_base else own, offset)
        if SCALAR in item:
            return np.frombuffer(item[SCALAR][1], item[SCALAR][0])[0]
        if RECORD in item:
            kind, names = _record_type(item[RECORD][0])
            return kind(**dict(zip(names, item[RECORD][1:], strict=True)))
        if SPLIT in item:
            head, rest = item[SPLIT]
            return head.join([head, rest]).with_head(head)
        if OBJECTS in item:
            return np.fromiter(item[OBJECTS], object, len(item[OBJECTS]))
        return range(*item[RANGE]) if RANGE in item else item

    value = msgpack.unpackb(document, object_hook=decode, use_list=False, strict_map_key=False)
    return Saved(value, Base(name, base))


def save(path: Path, value: object, base: Base | None = None) -> None:
    """Replace the file in one step. Arrays that are views of `base` are not written again. Lists become tuples."""
    path.parent.mkdir(parents=True, exist_ok=True)
    encoder = _Encoder(base)
    document = encoder.pack(value)
    if base and encoder.size > MOST_BESIDE_BASE * len(base.content):
        return save(path, value)
    name = base.name if base else f"{path.name}.{uuid.uuid4().hex}.base"
    if not base:
        _write(path.with_name(name), encoder.chunks, b"")
    _write(path, encoder.chunks if base else [], msgpack.packb([name, document]))
    for other in path.parent.glob(f"{path.name}.*"):
        if other.name != name:
            other.unlink(missing_ok=True)
    return None


class _Encoder:
    """Collects the arrays of a value. Without a `base`, they are to make a new one."""

    def __init__(self, base: Base | None) -> None:
        self.chunks: list[Any] = []
        self.size = 0
        self._base = base and range(start := _address(base.content), start + len(base.content))

    def pack(self, value: object) -> bytes:
        return bytes(msgpack.packb(value, default=self._encode, strict_types=True))

    def _encode(self, item: Any) -> object:
        if isinstance(item, np.ndarray):
            return {OBJECTS: item.tolist()} if item.dtype == object else self._array(item)
        if type(item) is tuple:
            return list(item)
        if isinstance(item, np.generic):
            return {SCALAR: [item.dtype.str, item.tobytes()]}
        if isinstance(item, range):
            return {RANGE: [item.start, item.stop, item.step]}
        if self._base and isinstance(item, PeriodTable) and item.head:
            return {SPLIT: [item.head, item[len(item.head.period) :]]}
        name = f"{type(item).__module__}:{type(item).__qualname__}"
        return {RECORD: [name, *[getattr(item, field) for field in _record_type(name)[1]]]}

    def _array(self, values: NDArray[Any]) -> object:
        if self._base and values.flags.c_contiguous and (address := _address(values)) in self._base:
            return {ARRAY: [values.dtype.str, list(values.shape), address - self._base.start, True]}
        offset, padding = self.size, -values.nbytes % ALIGNMENT
        self.chunks += [np.ascontiguousarray(values), bytes(padding)]
        self.size += values.nbytes + padding
        return {ARRAY: [values.dtype.str, list(values.shape), offset, not self._base]}


def _address(values: NDArray[Any]) -> int:
    return int(values.__array_interface__["data"][0])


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


def _write(path: Path, chunks: list[Any], document: bytes) -> None:
    partial, checksum = path.with_name(f"{uuid.uuid4().hex}.partial"), 0
    with partial.open("wb", buffering=2**20) as file:
        for chunk in (*chunks, document, len(document).to_bytes(8, "little")):
            checksum = zlib.crc32(chunk, checksum)
            file.write(chunk)
        file.write(checksum.to_bytes(4, "little"))
    partial.replace(path)


def read_bytes(path: Path) -> Bytes:
    """Return a file's content, read-only. A large one is mapped, which is far quicker than copying it."""
    with path.open("rb") as file:
        is_large = path.stat().st_size >= WORTH_MAPPING
        return np.frombuffer(
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if is_large else file.read(), np.uint8
        )


def _read(path: Path) -> Bytes | None:
    with suppress(FileNotFoundError):
        content = read_bytes(path)
        if len(content) >= TRAILER.size and zlib.crc32(content[:-4].data).to_bytes(4, "little") == bytes(
            content[-4:]
        ):
            return content
    return None
