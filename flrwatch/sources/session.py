"""The one connection through which a run reads its sources."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

import duckdb
import numpy as np

from flrcore.arrays import Floats
from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.schemas.layout import Layout, Source
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.expressions import select
from flrwatch.sources.files import open_files
from flrwatch.sources.readings import Readings, read
from flrwatch.sources.table import Table, choices, match

if TYPE_CHECKING:
    import pandas as pd

SECONDS_FOR_A_LOCK = 5.0
# With no extension but the built-in ones, DuckDB has no way to reach a network.
SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "1500MB",
}
TABLES = """
SELECT schema_name, table_name FROM duckdb_tables() WHERE database_name = 'flrwatch_source' UNION ALL
SELECT schema_name, view_name FROM duckdb_views() WHERE database_name = 'flrwatch_source' AND NOT internal
ORDER BY ALL
"""


class Sources:
    """Opens each source once, however many monitors read it. `frame` stands in for a monitor's own source."""

    def __init__(
        self, folder: Path, database: Path | None, scratch: Path, frame: "pd.DataFrame | None" = None
    ) -> None:
        self._folder, self._database, self._scratch, self._frame = folder, database, scratch, frame
        self._tables: dict[Source | None, Table] = {}
        self._attached, self._patience = False, SECONDS_FOR_A_LOCK
        self.connection = duckdb.connect(config=SETTINGS | {"temp_directory": str(scratch / "spill")})
        self.connection.execute("SET enable_progress_bar = false; SET file_search_path = ?", [str(folder)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    def read(self, layout: Layout) -> Readings:
        """The readings' SQL holds until the next call, since the monitor's zone is the connection's."""
        if self._frame is not None:
            layout = layout.model_copy(update={"source": None})
        with self.explained():
            self.connection.execute("SET TimeZone = ?", [layout.timezone])
            return read(layout, self.open)

    def open(self, source: Source | None) -> Table:
        if source not in self._tables:
            with self.explained():
                self._tables[source] = self._open(source)
        return self._tables[source]

    def kernel(self, name: str) -> tuple[Floats, Floats, Floats]:
        """The columns `y_position`, `x_position` and `value` of a table."""
        table = self.open(Source(table=name))
        columns = (
            table.column(column, "reference.table") for column in ("y_position", "x_position", "value")
        )
        listed = ", ".join(f"{identifier(column)}::DOUBLE" for column in columns)
        y, x, value = np.array(table.rows(f"SELECT {listed} FROM {table.sql}"), float).reshape(-1, 3).T
        return y, x, value

    def table_names(self) -> dict[str, str]:
        """SQL for each table and view of the database, by the name that a monitor would give."""
        self._attach()
        return {
            name if schema == "main" else f"{schema}.{name}": f"{identifier(schema)}.{identifier(name)}"
            for schema, name in self.connection.execute(TABLES).fetchall()
        }

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn DuckDB's errors into ours."""
        try:
            yield
        except duckdb.Error as error:
            reason = str(error).partition("\n\n")[0]
            if "extension" in reason:
                reason = "the monitor's SQL can use neither the network nor an extension; copy the data here"
            raise SourceError(f"cannot read the source: {reason}") from None

    def _open(self, source: Source | None) -> Table:
        con = self.connection
        if source is None:
            assert self._frame is not None
            con.register("flrwatch_frame", self._frame)
            return Table(con, "flrwatch_frame", "the DataFrame")
        if source.file is not None:
            return open_files(con, self._folder, source, self._scratch)
        if source.table is not None:
            known = self.table_names()
            if (name := match(source.table.removeprefix("main."), known)) is None:
                raise SourceError(
                    f"{self._database} has no table `{source.table}`; {choices(source.table, known)}"
                )
            return Table(con, f"flrwatch_source.{known[name]}", f"the table `{name}`")
        if self._database is not None:
            self._attach()
        view = f"flrwatch_query_{len(self._tables)}"
        con.execute(f"CREATE TEMP VIEW {view} AS {select(con, str(source.query))}")
        return Table(con, view, "the query")

    def _attach(self) -> None:
        if self._database is None or not self._database.is_file():
            raise SourceError(f"there is no database at {self._database}; check `database`")
        while not self._attached:
            try:
                self.connection.execute(
                    "ATTACH ? AS flrwatch_source (TYPE duckdb, READ_ONLY)", [str(self._database)]
                )
                self.connection.execute("USE flrwatch_source")
                self._attached = True
            except duckdb.IOException as error:
                if "lock" not in str(error).replace(str(self._database), ""):
                    raise
                if self._patience <= 0:
                    raise TransientError(
                        f"{self._database.name} is open for writing elsewhere; close it there, or schedule the run "
                        f"after the load. {str(error).partition(' See also')[0]}"
                    ) from None
                time.sleep(0.25)
                self._patience -= 0.25
