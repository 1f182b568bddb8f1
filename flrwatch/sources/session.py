"""The one connection through which a run reads its sources."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import duckdb
import numpy as np

from flrcore.arrays import Floats
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Source, is_url, local
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.schemas.wording import printable
from flrwatch.servers.connecting import with_secrets
from flrwatch.sources.database import DatabaseFile, Server
from flrwatch.sources.files import open_files
from flrwatch.sources.readings import ReadingsQuery, read
from flrwatch.sources.table import Table

if TYPE_CHECKING:
    import pandas as pd

SERVER_LOOKBACK = 35
# With no extension but the built-in ones, DuckDB has no way to reach a network.
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1500MB",
}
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
        self._tables: dict[tuple[Source | None, str], Table] = {}
        self.connection = duckdb.connect(config=SETTINGS | {"temp_directory": str(scratch / "spill")})
        self.connection.execute("SET enable_progress_bar = false")
        self.connection.execute(f"SET file_search_path = {literal(folder.absolute())}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    @cached_property
    def database(self) -> DatabaseFile | Server:
        """The database, opened on first use, so that a missing secret fails only the monitors that need it."""
        name = with_secrets(str(self._database or ""), "database")
        if is_url(name):
            return Server(self.connection, name, self._folder, self._scratch)
        try:
            path = self._folder / Path(local(name)).expanduser() if name else None
        except ValueError as error:
            raise SourceError(f"`database`: {error}") from None
        return DatabaseFile(self.connection, path)

    def lookback(self, layout: Layout) -> int | None:
        """Return how many recent periods a run reads once it has a history, or None if it reads all."""
        if stated := [source.lookback for source in layout.sources if source.lookback]:
            return max(stated)
        on_server = any(not source.file for source in layout.sources) and isinstance(self.database, Server)
        return SERVER_LOOKBACK if layout.timed and on_server else None

    def read(self, layout: Layout, since: int | None = None) -> ReadingsQuery:
        """Return SQL for the readings of the periods from `since` on, or of all.

        The SQL is valid until the next call, since the monitor's time zone is set on the connection.
        """
        if self._frame is not None:
            layout = layout.model_copy(update={"source": None})
        with self.explained():
            self.connection.execute(f"SET TimeZone = {literal(layout.timezone)}")
            if since is None or not layout.timed:
                return read(layout, self.open)
            # Recent rows alone may not show what all of them do, such as the name of a silent series.
            with suppress(SourceError):
                return read(layout, self.open, since - max(v.lag for v in layout.variables)).since(since)
            return read(layout, self.open).since(since)

    def open(
        self, source: Source | None, layout: Layout | None = None, start: datetime | None = None
    ) -> Table:
        """Open a source. A server sends only the columns that `layout` reads, and the rows from `start` on."""
        if source and not source.file and isinstance(self.database, Server):
            return self.database.open(source, layout, start)
        # A table remembers the results of queries, and those may depend on the time zone.
        if (key := (source, layout.timezone if layout else "UTC")) not in self._tables:
            if source is None:
                self.connection.register("flrwatch_frame", self._frame)
                self._tables[key] = Table(self.connection, "flrwatch_frame", "the DataFrame")
            elif source.file:
                self._tables[key] = open_files(self.connection, self._folder, source, self._cache)
            else:
                self._tables[key] = self.database.open(source)
        return self._tables[key]

    def kernel(self, name: str) -> Floats:
        """Return the columns `y_position`, `x_position` and `value` of a kernel's table, as an array's rows."""
        table = self.open(Source(table=name))
        columns = (table.column(each, "reference.table") for each in ("y_position", "x_position", "value"))
        listed = ", ".join(f"{identifier(column)}::DOUBLE" for column in columns)
        return np.array(table.rows(f"SELECT {listed} FROM {table.sql}"), float).reshape(-1, 3).T

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours. Messages quote the source, so they lose passwords and escape codes."""
        try:
            yield
        except (duckdb.Error, SourceError) as error:
            reason = str(error).partition("\n\n")[0] if isinstance(error, duckdb.Error) else None
            message = _PASSWORD.sub("***", f"cannot read the source: {reason}" if reason else str(error))
            raise SourceError("\n".join(map(printable, message.split("\n")))) from None
