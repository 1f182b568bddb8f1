"""Files in numpy's .npz format whose arrays are mapped into memory and not copied, which is ten times as quick."""

import io
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

# A zip member's header with sizes of 64 bits, less its name; and where the lengths of its name and extras lie.
_HEADER, _SIZES, _LENGTHS = 30, 20, 26
_LONGEST_NPY_HEADER = 10_000
# A mapping holds a file descriptor, and hundreds of small monitors would run out of those.
_WORTH_MAPPING = 2**21


def mapped(path: Path) -> memoryview:
    """A file's bytes. Changing them leaves the file as it is."""
    if path.stat().st_size < _WORTH_MAPPING:
        return memoryview(bytearray(path.read_bytes()))
    with path.open("rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))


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
    def _content(self) -> tuple[memoryview, dict[str, zipfile.ZipInfo]]:
        with zipfile.ZipFile(self.path) as archive:
            return mapped(self.path), {member.filename: member for member in archive.infolist()}

    def __contains__(self, name: str) -> bool:
        return f"{name}.npy" in self._content[1]

    def read(self, name: str) -> NDArray[Any]:
        content, members = self._content
        member = members[f"{name}.npy"]
        start = (
            member.header_offset
            + _HEADER
            + sum(struct.unpack_from("<HH", content, member.header_offset + _LENGTHS))
        )
        content = content[start : start + member.file_size]
        if zlib.crc32(content) != member.CRC:
            raise zipfile.BadZipFile(f"{name} fails its checksum")
        header = io.BytesIO(content[:_LONGEST_NPY_HEADER])
        npy.read_magic(header)
        shape, _, kind = npy.read_array_header_1_0(header)
        return np.frombuffer(content[header.tell() :], kind).reshape(shape)


def is_whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # Damage surfaces as any of a dozen unrelated errors.
        return False
