"""The parse cache: what was computed from a source's text, kept on disk until that text changes."""

import hashlib
import json
import uuid
from collections.abc import Callable, Collection
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

from flrwatch.digests import digest


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@cache
def _code_version() -> str:
    code = sorted(path for path in Path(__file__).parent.iterdir() if path.is_file())
    return digest(duckdb.__version__, *map(file_digest, code))


class ParseCache:
    """A folder of files, each named for the text that it comes from, for how it was made, and for its content."""

    def __init__(self, folder: Path, origins: Collection[str]) -> None:
        """Open the cache, and delete the entries of any text whose digest is not among `origins`."""
        self._folder, self._files = folder, dict[str, Path]()
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path.name.partition("-")[0] in origins:
                self._files[path.stem] = path
            else:
                path.unlink()

    def file(self, origin: str, recipe: object, make: Callable[[Path], object]) -> Path:
        """Return the path of a cached file. `make` writes it if it is missing or damaged."""
        name = f"{origin}-{digest(_code_version(), recipe)}"
        path = self._files.get(name)
        if path is not None and path.suffix != f".{file_digest(path)}":
            path.unlink()
            path = None
        if path is None:
            make(draft := self._folder / uuid.uuid4().hex)
            path = self._files[name] = draft.replace(self._folder / f"{name}.{file_digest(draft)}")
        return path

    def note(self, origin: str, recipe: object, compute: Callable[[], object]) -> Any:
        """Return a small cached value, after a round trip through JSON. `compute` gives it if it is missing."""
        path = self.file(origin, recipe, lambda path: path.write_bytes(json.dumps(compute()).encode()))
        return json.loads(path.read_bytes())
