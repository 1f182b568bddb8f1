"""The folder beside the results file, and the lock that gives one run at a time the use of it."""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flrwatch.schemas.errors import StoreError

log = logging.getLogger(__name__)


class Workspace:
    """Where a results file's private store, cache and scratch files lie."""

    def __init__(self, results: Path) -> None:
        self.results = results.resolve()
        self.folder = self.results.with_name(self.results.name + ".flrwatch")
        self.store = self.folder / "store.duckdb"
        self.cache = self.folder / "cache"
        self.scratch = self.folder / "scratch"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Wait for any other run, then hold the folder. The system frees the lock if this process dies."""
        lock = FileLock(self.folder / "lock")
        try:
            try:
                lock.acquire(blocking=False)
            except Timeout:
                log.info("Waiting for another run on %s to finish.", self.results.name)
                lock.acquire()
            shutil.rmtree(self.scratch, ignore_errors=True)
            self.scratch.mkdir()
        except OSError as error:
            lock.release()
            raise StoreError(f"cannot write in {self.folder}: {error.strerror}; see `results`") from None
        try:
            yield
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            lock.release()

    def discard_if_unused(self) -> None:
        """Leave nothing behind after a first run that had nothing to store, unless another has begun."""
        with suppress(Timeout), FileLock(self.folder / "lock", blocking=False):
            if not self.store.exists():
                shutil.rmtree(self.folder, ignore_errors=True)
