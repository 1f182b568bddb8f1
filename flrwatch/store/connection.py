"""Opening a file of results."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import StoreError
from flrwatch.schemas.quoting import identifier, literal

FORMAT = 3
# The oldest storage format, so that tools built on any DuckDB 1.x can open the results.
WRITABLE = "STORAGE_VERSION 'v1.0.0'"
READ_ONLY = "READ_ONLY"
# Starting DuckDB takes longer than most of what a run asks of a file, so instances with nothing attached are kept.
_idle: list[duckdb.DuckDBPyConnection] = []


@contextmanager
def attached(path: Path, options: str = READ_ONLY) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection whose default database is this file."""
    try:
        instance = _idle.pop()
    except IndexError:
        instance = duckdb.connect(
            config={"autoinstall_known_extensions": False, "python_enable_replacements": False}
        )
    try:
        with instance.cursor() as con:
            con.execute(f"ATTACH {literal(path)} AS results (TYPE duckdb, {options}); USE results")
            yield con
        for (name,) in instance.execute(
            "SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL"
        ).fetchall():
            instance.execute(f"DETACH {identifier(name)}")
    except BaseException:
        instance.close()
        raise
    _idle.append(instance)


def stored_format(con: duckdb.DuckDBPyConnection, path: Path) -> int | None:
    """Return the file's format, or None if flrwatch did not make it. A newer format is refused."""
    try:
        ((version,),) = con.execute("SELECT version FROM private.format").fetchall()
    except duckdb.CatalogException:
        return None
    if version > FORMAT:
        raise StoreError(
            f"{path} has store format {version}, newer than this flrwatch's {FORMAT}, and was left as it is; "
            "upgrade flrwatch"
        )
    return int(version)
