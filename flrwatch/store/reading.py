"""Opening published results."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.store.connection import FORMAT, WRITABLE, attached, stored_format
from flrwatch.store.migrations import migrate


@contextmanager
def reading(results: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open them read-only, in the current format. This never waits for a run, and never holds one up."""
    if not results.exists():
        raise StoreError(f"there are no results at {results} yet; `flrwatch run` makes them")
    try:
        with attached(results) as con:
            if (found := stored_format(con, results)) is None:
                raise StoreError(f"{results} does not hold flrwatch's results; check `results`")
            if found == FORMAT:
                yield con
                return
        with (
            tempfile.TemporaryDirectory(prefix="flrwatch-") as folder,
            attached(Path(shutil.copy(results, folder)), WRITABLE) as con,
        ):
            migrate(con, found)
            yield con
    except (duckdb.IOException, duckdb.SerializationException) as error:
        raise StoreError(
            f"cannot read {results}; if it is open elsewhere, reopen it read-only, and if it is damaged, "
            f"`flrwatch run` replaces it: {error}"
        ) from None
