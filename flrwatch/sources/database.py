"""Opening the source database, read-only."""

import json
import time
from pathlib import Path

import duckdb

from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.schemas.quoting import identifier

SECONDS_FOR_A_LOCK = 5.0
TABLES = """
SELECT schema_name, table_name, false FROM duckdb_tables() WHERE database_name = 'flrwatch_source' UNION ALL
SELECT schema_name, view_name, true FROM duckdb_views() WHERE database_name = 'flrwatch_source' AND NOT internal
ORDER BY ALL
"""


class Database:
    def __init__(self, con: duckdb.DuckDBPyConnection, path: Path | None) -> None:
        self._con, self.path = con, path
        self._tables: dict[str, str] | None = None
        self.views: set[str] = set()
        """The SQL of those `tables` that are views."""
        self._seconds_left = SECONDS_FOR_A_LOCK

    def tables(self) -> dict[str, str]:
        """Attach the file, and return SQL for each table and view, by the name that a monitor would use."""
        if self._tables is None:
            self._attach()
            self._con.execute("USE flrwatch_source")
            self._tables = {}
            for schema, name, is_view in self._con.execute(TABLES).fetchall():
                sql = f"flrwatch_source.{identifier(schema)}.{identifier(name)}"
                self._tables[name if schema == "main" else f"{schema}.{name}"] = sql
                if is_view:
                    self.views.add(sql)
        return self._tables

    def _attach(self) -> None:
        if self.path is None:
            raise SourceError("a `table` needs a `database`, and none is given")
        if not self.path.is_file():
            raise SourceError(f"there is no database at {self.path}; check `database`")
        while (error := self._try(self.path)) is not None:
            with self.path.open("rb") as file:
                head = file.read(16)
            if head[8:12] != b"DUCK":
                raise SourceError(
                    f"{self.path.name} is a SQLite database; name it by a URL: sqlite:///{self.path.resolve()}"
                    if head.startswith(b"SQLite")
                    else f"{self.path.name} is not a DuckDB database; name a data file as the `file` of `source`"
                )
            reason = error["exception_message"].partition(" See also")[0]
            # The file can be read, so what the system refused was the lock.
            if "errno" not in error:
                raise SourceError(f"cannot open {self.path.name}: {reason}")
            if self._seconds_left <= 0:
                raise TransientError(
                    f"{self.path.name} is open for writing elsewhere; close it there, or schedule the run "
                    f"after the load. {reason}"
                )
            time.sleep(0.25)
            self._seconds_left -= 0.25

    def _try(self, path: Path) -> dict[str, str] | None:
        """Try to attach the file, and return the fields of the error if that fails."""
        self._con.execute("SET errors_as_json = true")
        try:
            self._con.execute("ATTACH ? AS flrwatch_source (TYPE duckdb, READ_ONLY)", [str(path)])
        except duckdb.Error as error:
            return dict(json.loads("{" + str(error).partition("{")[2]))
        finally:
            self._con.execute("SET errors_as_json = false")
        return None
