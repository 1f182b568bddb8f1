"""Where the values of cached steps lie.

A folder stands for a step, its settings and a batch. It holds one entry, named for the content that it was
computed from. The entry that it held before lets a step reuse the rows whose inputs have not changed.
"""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import flrcore
import flrwatch.schemas
from flrwatch.digests import digest
from flrwatch.store.arrays import Arrays
from flrwatch.store.npz import is_whole
from flrwatch.store.splicing import BASE, bases_of


@cache
def code_version() -> str:
    """Changes with any code that a cached step can reach."""
    store, schemas = Path(__file__).parent, Path(flrwatch.schemas.__file__).parent
    tasks, pipeline = schemas.with_name("tasks"), store.with_name("pipeline")
    folders = Path(flrcore.__file__).parent, schemas, tasks, pipeline, store
    return digest(*(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))))


@dataclass(frozen=True)
class Entry:
    """The place of one step's value for one batch, whether or not it has been computed."""

    path: Path

    @classmethod
    def of(cls, cache: Path, step: str, settings: object, content: str) -> "Entry":
        return cls(cache / f"{step}-{digest(code_version(), settings)}" / f"{content}.npz")

    @property
    def key(self) -> str:
        return f"{self.path.parent.name}/{self.path.stem}"

    @property
    def latest(self) -> Path | None:
        """The file that the folder holds, for this content or an earlier one."""
        return next(self.path.parent.glob("*.npz"), None)

    def write(self, value: Arrays) -> None:
        value.save(self.path)
        others = [other for other in self.path.parent.iterdir() if other.suffix != ".partial"]
        needed = bases_of(self.path) if any(other.suffix == BASE for other in others) else set()
        for other in others:
            if other not in needed and (other.stem != self.path.stem or other.suffix == BASE):
                other.unlink(missing_ok=True)


def discard_damaged(cache: Path, known: Path) -> None:
    """Remove the folder of a file that is `known` to be damaged, and any other that holds no whole entry."""
    for folder in cache.glob("*"):
        whole = any(map(is_whole, folder.glob("*.npz"))) and all(map(is_whole, folder.glob(f"*{BASE}")))
        if folder == known.parent or not whole:
            shutil.rmtree(folder)


def prune(cache: Path, limit_bytes: int) -> None:
    """Keep the most recently written entries that fit in the limit."""
    for partial in cache.glob("*/*.partial"):
        partial.unlink()
    folders = {folder: [path.stat() for path in folder.iterdir()] for folder in cache.glob("*/")}
    written = {
        folder: max((file.st_mtime_ns for file in files), default=0) for folder, files in folders.items()
    }
    for folder in sorted(folders, key=written.__getitem__, reverse=True):
        limit_bytes -= sum(file.st_size for file in folders[folder])
        if limit_bytes < 0:
            shutil.rmtree(folder, ignore_errors=True)
