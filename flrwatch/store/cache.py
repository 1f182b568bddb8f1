"""The folder of all that can be computed again: a folder for each batch's state, and each parsed file."""

import shutil
from functools import cache
from pathlib import Path

import flrcore
import flrwatch.schemas
from flrwatch.digests import digest


@cache
def code_version() -> str:
    """Return a digest of all the code that a cached step can reach."""
    store, schemas = Path(__file__).parent, Path(flrwatch.schemas.__file__).parent
    tasks, pipeline = schemas.with_name("tasks"), store.with_name("pipeline")
    folders = Path(flrcore.__file__).parent, schemas, tasks, pipeline, store
    return digest(*(path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))))


def prune(cache: Path, limit_bytes: int) -> None:
    """Keep the most recently written folders that fit in the limit."""
    folders = {folder: [path.stat() for path in folder.iterdir()] for folder in cache.glob("*/")}
    written = {
        folder: max((file.st_mtime_ns for file in files), default=0) for folder, files in folders.items()
    }
    for folder in sorted(folders, key=written.__getitem__, reverse=True):
        limit_bytes -= sum(file.st_size for file in folders[folder])
        if limit_bytes < 0:
            shutil.rmtree(folder, ignore_errors=True)
