"""The folder beside the results file, and the lock that gives one run at a time the use of it."""

import logging
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from flrwatch.schemas.errors import StoreError

log = logging.getLogger(__name__)


class Workspace:
    """Where a results file's private store, histories, cache and scratch files lie."""

    def __init__(self, results: Path) -> None:
        self.results = results.resolve()
        self.guide = self.results
        """The file whose permissions all the others take."""
        self.folder = self.results.with_name(self.results.name + ".flrwatch")
        self.store = self.folder / "store.duckdb"
        self.published = self.folder / "published"
        self.histories = self.folder / "history"
        self.journals = self.folder / "files"
        self.cache = self.folder / "cache"
        self.scratch = self.folder / "scratch"
        self.checksums: dict[object, str] = {}
        """Those taken since it was locked, by the identity, size and time of the file."""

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
            self.checksums.clear()
            self._match_permissions([self.folder])
        except OSError as error:
            lock.release()
            raise StoreError(f"cannot write in {self.folder}: {error.strerror}; see `results`") from None
        try:
            yield
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            within = *self.journals.glob("*"), *self.histories.rglob("*"), *self.cache.rglob("*")
            self._match_permissions([*self.folder.iterdir(), *within])
            lock.release()

    def _match_permissions(self, paths: Iterable[Path]) -> None:
        """Whoever may not read the results may not read what they were made from."""
        if not self.guide.exists():
            return
        for_files = self.guide.stat().st_mode & 0o066 | 0o600
        for_folders = for_files | (for_files & 0o444) >> 2
        for path in paths:
            with suppress(OSError):  # Only a file's owner may change them.
                found = path.stat().st_mode
                wanted = for_folders | found & stat.S_ISGID if stat.S_ISDIR(found) else for_files
                if stat.S_IMODE(found) != wanted:
                    path.chmod(wanted)
