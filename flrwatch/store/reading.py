"""Opening published results, and reading rows from them."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.store.connection import FORMAT, WRITABLE, attached, stored_format
from flrwatch.store.migrations import migrate

Row = SimpleNamespace
"""A row of a query, with its columns as attributes."""


def rows_of(con: duckdb.DuckDBPyConnection, query: str) -> list[Row]:
    result = con.execute(query)
    names = [column[0] for column in result.description]
    return [Row(**dict(zip(names, row, strict=True))) for row in result.fetchall()]


@contextmanager
def reading(results: Path) -> Iterator[duckdb.DuckDBPyConnection]:
    """Open the results read-only, in the current format. This never waits for a run, and never holds one up."""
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
