"""Files in numpy's .npz format whose large arrays are mapped into memory, which is far quicker than copying."""

import io
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from flrwatch.schemas.errors import DamagedFileError

# A zip member's header with sizes of 64 bits, less its name; and where the lengths of its name and extras lie.
_HEADER, _SIZES, _LENGTHS = 30, 20, 26
# What comes before the text of an array's own header. It ends in the length of that.
_NPY_PREFIX = 10
# A mapping holds a file descriptor, and hundreds of small monitors would run out of those.
_WORTH_MAPPING = 2**21


def mapped(file: io.FileIO, start: int, size: int) -> memoryview:
    """Some of a file's bytes, read-only."""
    if size < _WORTH_MAPPING:
        file.seek(start)
        return memoryview(file.read(size))
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[start : start + size]


def write_arrays(path: Path, arrays: Iterable[tuple[str, NDArray[Any]]]) -> None:
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, values in arrays:
            values, member = np.asarray(values, order="C"), zipfile.ZipInfo(f"{name}.npy")
            # An extra field of padding aligns the array, as numpy's arithmetic needs.
            padding = -(file.tell() + _HEADER + len(member.filename) + _SIZES + 4) % npy.ARRAY_ALIGN
            member.extra = struct.pack("<HH", 0xD935, padding) + bytes(padding)
            with archive.open(member, "w", force_zip64=True) as content:
                npy.write_array_header_1_0(content, npy.header_data_from_array_1_0(values))
                content.write(values.reshape(-1).view(np.uint8).data)


class Archive:
    """Opens its file when first asked."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        with self._checked(), zipfile.ZipFile(self.path) as archive:
            return {member.filename.removesuffix(".npy"): member for member in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def read(self, name: str) -> NDArray[Any]:
        with self._checked(), self.path.open("rb", buffering=0) as file:
            member = self._members[name]
            extras = struct.unpack("<HH", mapped(file, member.header_offset + _LENGTHS, 4))
            content = mapped(file, member.header_offset + _HEADER + sum(extras), member.file_size)
            if zlib.crc32(content) != member.CRC:
                raise zipfile.BadZipFile(f"{name} fails its checksum")
            start = _NPY_PREFIX + int.from_bytes(content[_NPY_PREFIX - 2 : _NPY_PREFIX], "little")
            shape, kind = _described(bytes(content[:start]))
            return np.frombuffer(content[start:], kind).reshape(shape)

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Damage surfaces as any of a dozen unrelated errors.
            raise DamagedFileError(self.path) from error


@lru_cache(1024)
def _described(header: bytes) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Parsing a header takes longer than checking a small array, and most arrays share theirs with others."""
    file = io.BytesIO(header)
    npy.read_magic(file)
    shape, _, kind = npy.read_array_header_1_0(file)
    return shape, kind


def is_whole(path: Path) -> bool:
    archive = Archive(path)
    try:
        for name in archive:
            archive.read(name)
    except DamagedFileError:
        return False
    return True
