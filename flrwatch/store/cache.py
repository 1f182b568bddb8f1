"""The results of cached steps, on disk.

An entry is a set of named arrays in one .npz file: no pickle, and a checksum on every array. Its folder
stands for a step, its settings and a batch; its name stands for the content that it was computed from.
The entry that a folder held before lets a step reuse the rows whose inputs have not changed.
"""

import hashlib
import shutil
import uuid
import zipfile
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray

import flrcore
import flrwatch.schemas

Columns = dict[str, NDArray[Any]]
WORDS = ".words"


def digest(*parts: object) -> str:
    """A short name for these settings and arrays."""
    state = hashlib.sha256()
    for part in parts:
        data = part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode()
        state.update(len(data).to_bytes(8) + data)
    return state.hexdigest()[:32]


@cache
def code_version() -> str:
    """Changes with any code that a cached step can reach. DuckDB counts since its hashes name the readings."""
    schemas = Path(flrwatch.schemas.__file__).parent
    folders = (Path(flrcore.__file__).parent, schemas, schemas.with_name("tasks"))
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    return digest(duckdb.__version__, *sources)


class Entry:
    """The place of one step's result for one batch, whether or not it has been computed."""

    def __init__(self, cache: Path, step: str, settings: object, content: str) -> None:
        self.cache = cache
        self.folder = cache / f"{step}-{digest(code_version(), settings)}"
        self.path = self.folder / f"{content}.npz"
        self.key = f"{self.folder.name}/{content}"

    @cached_property
    def source(self) -> Path | None:
        """An undamaged file to start from: this very entry, else the folder's newest, else none."""
        for path in (self.path, *_newest_first(self.folder)):
            if _undamaged(path):
                path.touch()
                return path
        return None

    @property
    def ready(self) -> bool:
        return self.source == self.path

    def read(self, *names: str) -> Columns:
        """The named arrays, or all, from `source`; none if there is no such file."""
        if self.source is None:
            return {}
        with np.load(self.source) as stored:
            wanted = names or [name for name in stored.files if not name.endswith(WORDS)]
            return {
                name: stored[name + WORDS].astype(object)[stored[name]]
                if name + WORDS in stored.files
                else stored[name]
                for name in wanted
            }

    def write(self, columns: Mapping[str, NDArray[Any]]) -> None:
        """Store arrays. Text is an array of objects, and is stored once per distinct value."""
        arrays: dict[str, Any] = dict(columns)
        for name, values in columns.items():
            if values.dtype == object:
                words: dict[str, int] = {}
                arrays[name] = np.array([words.setdefault(text, len(words)) for text in values], np.int32)
                arrays[name + WORDS] = np.array(list(words), str)
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        with partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
        self.source = partial.replace(self.path)


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.npz"), key=lambda path: path.stat().st_mtime_ns, reverse=True)


def _undamaged(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            # A damaged length in the zip's directory turns the members after it into a comment.
            return bool(members) and not any(m.comment for m in members) and archive.testzip() is None
    except Exception:  # Damage surfaces as any of a dozen unrelated errors.
        return False


def prune(cache: Path, limit_bytes: int) -> None:
    """Keep each folder's newest entry, and of those the most recently used that fit in the limit."""
    kept = []
    for folder in cache.glob("*"):
        entries = _newest_first(folder)
        if not entries:
            shutil.rmtree(folder, ignore_errors=True)
            continue
        for path in folder.iterdir():
            if path.stem != entries[0].stem:
                path.unlink()
        kept.append((entries[0].stat(), folder))
    for status, folder in sorted(kept, key=lambda item: item[0].st_mtime_ns, reverse=True):
        limit_bytes -= status.st_size
        if limit_bytes < 0:
            shutil.rmtree(folder)
