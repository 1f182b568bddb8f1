"""The one connection through which a run reads its sources."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

import duckdb
import numpy as np

from flrcore.arrays import Floats
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Source, is_url, local
from flrwatch.schemas.quoting import identifier
from flrwatch.schemas.wording import printable
from flrwatch.servers.connecting import with_secrets
from flrwatch.sources.database import Database
from flrwatch.sources.expressions import select, set_folder
from flrwatch.sources.files import open_files
from flrwatch.sources.readings import ReadingsQuery, read
from flrwatch.sources.server import DEFAULT_LOOKBACK, Server
from flrwatch.sources.table import Table, choices, match

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")
MEMORY_MB, SCAN_MB, SCAN_MB_PER_THREAD = 1500, 128, 64
# With no extension but the built-in ones, DuckDB has no way to reach a network.
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": f"{MEMORY_MB}MB",
}
_IN_USE = """
SELECT current_setting('threads'), sum(memory_usage_bytes) FROM duckdb_memory() WHERE tag <> 'BASE_TABLE'
"""
_PASSWORD = re.compile(r"(?<=://)(?!user:\${PASSWORD})\S*@|(?<=password=)\S+", re.IGNORECASE)


class Sources:
    """Opens each source once, however many monitors read it. `frame` stands in for a monitor's own source.

    What is parsed of text files is kept in `cache`, if there is one, for later runs.
    """

    def __init__(
        self,
        folder: Path,
        database: Path | str | None,
        scratch: Path,
        frame: "pd.DataFrame | None" = None,
        cache: Path | None = None,
    ) -> None:
        self._folder, self._cache, self._frame = folder, cache or scratch, frame
        self._database, self._scratch = database, scratch
        self._tables: dict[Source | None, Table] = {}
        self.connection = duckdb.connect(config=SETTINGS | {"temp_directory": str(scratch / "spill")})
        self.connection.execute("SET enable_progress_bar = false")
        set_folder(self.connection, folder)

    @cached_property
    def database(self) -> Database | Server:
        """The database, opened on first use, so that a missing secret fails only the monitors that need it."""
        name = with_secrets(str(self._database or ""), "database")
        if is_url(name):
            return Server(self.connection, name, self._folder, self._scratch)
        try:
            return Database(self.connection, self._folder / Path(local(name)).expanduser() if name else None)
        except ValueError as error:
            raise SourceError(f"`database`: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def lookback(self, layout: Layout) -> int | None:
        """Return how many recent periods a run reads once it has a history, or None if it reads all."""
        if stated := [source.lookback for source in layout.sources if source.lookback]:
            return max(stated)
        return DEFAULT_LOOKBACK if layout.timed and any(map(self._server_of, layout.sources)) else None

    def read(self, layout: Layout, since: int | None = None) -> ReadingsQuery:
        """Return SQL for the readings of the periods from `since` on, or of all.

        The SQL is valid until the next call, since the monitor's time zone is set on the connection.
        """
        if self._frame is not None:
            layout = layout.model_copy(update={"source": None})
        with self.explained():
            self.connection.execute("SET TimeZone = ?", [layout.timezone])
            if since is None or not layout.timed:
                return read(layout, self.open)
            try:
                readings = read(layout, self.open, since - max(variable.lag for variable in layout.variables))
            except SourceError:
                # Recent rows alone may not show what all of them do, such as the name of a silent series.
                readings = read(layout, self.open)
            return readings.since(since)

    def sparingly(self, readings: ReadingsQuery, scan: Callable[[], T], spare_bytes: int = 0) -> T:
        """Run a scan under a low memory limit, and again under the usual one if it runs out.

        DuckDB keeps a table's blocks until it reaches its limit, and fresh memory costs more than reading them again.
        """
        if readings.plain:
            ((threads, held),) = self.connection.execute(_IN_USE).fetchall()
            enough = (held + spare_bytes) // 10**6 + SCAN_MB + SCAN_MB_PER_THREAD * threads
            try:
                with suppress(duckdb.OutOfMemoryException):
                    self._limit(min(enough, MEMORY_MB))
                    return scan()
            finally:
                self._limit(MEMORY_MB)
        return scan()

    def _limit(self, megabytes: int) -> None:
        self.connection.execute(f"SET memory_limit = '{megabytes}MB'")

    def open(
        self, source: Source | None, layout: Layout | None = None, start: datetime | None = None
    ) -> Table:
        """Open a source. A server sends only the columns that `layout` reads, and the rows from `start` on."""
        if source and (server := self._server_of(source)):
            return server.open(source, layout, start)
        if source not in self._tables:
            with self.explained():
                self._tables[source] = self._open(source)
        return self._tables[source]

    def _server_of(self, source: Source) -> Server | None:
        return self.database if source.file is None and isinstance(self.database, Server) else None

    def kernel(self, name: str) -> tuple[Floats, Floats, Floats]:
        """Return the columns `y_position`, `x_position` and `value` of a kernel's table."""
        table = self.open(Source(table=name))
        columns = (
            table.column(column, "reference.table") for column in ("y_position", "x_position", "value")
        )
        listed = ", ".join(f"{identifier(column)}::DOUBLE" for column in columns)
        y, x, value = np.array(table.rows(f"SELECT {listed} FROM {table.sql}"), float).reshape(-1, 3).T
        return y, x, value

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours. Messages quote the source, so they lose passwords and escape codes."""
        try:
            yield
        except (duckdb.Error, SourceError) as error:
            reason = str(error).partition("\n\n")[0] if isinstance(error, duckdb.Error) else None
            message = _PASSWORD.sub("***", f"cannot read the source: {reason}" if reason else str(error))
            raise SourceError("\n".join(map(printable, message.split("\n")))) from None

    def _open(self, source: Source | None) -> Table:
        con = self.connection
        if source is None:
            assert self._frame is not None
            con.register("flrwatch_frame", self._frame)
            return Table(con, "flrwatch_frame", "the DataFrame")
        if source.file is not None:
            return open_files(con, self._folder, source, self._cache)
        assert isinstance(self.database, Database)
        if source.table is not None:
            known = self.database.tables()
            if (name := match(source.table.removeprefix("main."), known)) is None:
                raise SourceError(
                    f"{self.database.path} has no table `{source.table}`; {choices(source.table, known)}"
                )
            return Table(
                con, known[name], f"the table `{name}`", stored=known[name] not in self.database.views
            )
        if self.database.path is not None:
            self.database.tables()
        view = f"flrwatch_query_{len(self._tables)}"
        con.execute(f"CREATE TEMP VIEW {view} AS {select(con, str(source.query))}")
        return Table(con, view, "the query")
