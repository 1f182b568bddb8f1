"""The tables and queries of a monitor file's `database`, which is a DuckDB file or a server."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import duckdb

from flrwatch.schemas.calendar import EPOCH
from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.schemas.layout import Layout, Source
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.connecting import SECONDS_BETWEEN_TRIES, retried
from flrwatch.servers.fetching import Bound, OtherServer, Postgres, Request
from flrwatch.servers.postgres import SCHEME
from flrwatch.sources.dates import number_as_time
from flrwatch.sources.expressions import expression, select
from flrwatch.sources.numbers import number_in
from flrwatch.sources.table import Table, choices, match, select_list, temporary_name
from flrwatch.sources.units import unit_columns

PAUSES_FOR_A_LOCK = (0.25,) * 20
ROWS_SAMPLED = 100
_ATTACH = "ATTACH IF NOT EXISTS {path} AS flrwatch_source (TYPE duckdb, READ_ONLY); USE flrwatch_source"
_TABLES = """
SELECT if(table_schema = 'main', '', table_schema || '.') || table_name, table_schema, table_name
FROM information_schema.tables WHERE table_catalog = 'flrwatch_source' ORDER BY 2, 3
"""


def _find_table(name: str, tables: dict[str, str], database: object) -> tuple[str, str]:
    """Return SQL for the table of this name, and how messages name it."""
    if (found := match(name, tables)) is None:
        raise SourceError(f"{database} has no table `{name}`; {choices(name, tables)}")
    return tables[found], f"the table `{found}`"


class DatabaseFile:
    """A DuckDB file, attached read-only on first use. With no `path`, a query can still read files."""

    def __init__(self, con: duckdb.DuckDBPyConnection, path: Path | None) -> None:
        self._con, self._path, self._pauses = con, path, list(PAUSES_FOR_A_LOCK)

    def tables(self) -> dict[str, str]:
        """Return SQL for each table and view, by the name that a monitor would use."""
        retried(self._attach, self._pauses)
        found = self._con.execute(_TABLES).fetchall()
        return {n: f"flrwatch_source.{identifier(schema)}.{identifier(table)}" for n, schema, table in found}

    def open(self, source: Source) -> Table:
        if source.table is not None:
            sql, label = _find_table(source.table.removeprefix("main."), self.tables(), self._path)
            return Table(self._con, sql, label)
        if self._path is not None:
            retried(self._attach, self._pauses)
        view = temporary_name()
        self._con.execute(f"CREATE TEMP VIEW {view} AS {select(self._con, str(source.query))}")
        return Table(self._con, view, "the query")

    def _attach(self) -> None:
        if (path := self._path) is None:
            raise SourceError("a `table` needs a `database`, and none is given")
        if not path.is_file():
            raise SourceError(f"there is no database at {path}; check `database`")
        try:
            self._con.execute(_ATTACH.format(path=literal(path)))
        except duckdb.Error as error:
            reason = str(error).partition(": ")[2].partition(" See also")[0]
            if re.search("Could not set lock|already open", reason):
                raise TransientError(
                    f"{path.name} is open for writing elsewhere; close it there, or schedule the run "
                    f"after the load. {reason}"
                ) from None
            with path.open("rb") as file:
                head = file.read(16)
            if head.startswith(b"SQLite"):
                message = f"{path.name} is a SQLite database; name it by a URL: sqlite:///{path.resolve()}"
            elif head[8:12] != b"DUCK":
                message = f"{path.name} is not a DuckDB database; name a data file as the `file` of `source`"
            else:
                message = f"cannot open {path.name}: {reason}"
            raise SourceError(message) from None


class Server:
    """A database server. What a monitor needs is copied into a local table, which other monitors may share."""

    def __init__(self, con: duckdb.DuckDBPyConnection, url: str, folder: Path, scratch: Path) -> None:
        self._con, self._pauses = con, list(SECONDS_BETWEEN_TRIES)
        self._driver = Postgres(url, con) if SCHEME.match(url) else OtherServer(url, con, folder, scratch)
        self._tables: dict[str, dict[str, str]] = {}
        self._fetched: dict[tuple[Request, str], Table] = {}

    def tables(self, schema: str = "") -> dict[str, str]:
        """Return the server's SQL for each table and view, by the name that a monitor would use."""
        if schema not in self._tables:
            self._tables[schema] = retried(lambda: self._driver.tables(schema), self._pauses)
        return self._tables[schema]

    def open(self, source: Source, layout: Layout | None = None, start: datetime | None = None) -> Table:
        """Fetch the columns that `layout` reads, or all, and the rows from `start` on, or all."""
        relation, label = f"({str(source.query).strip().rstrip(';')}\n)", "the query"
        if source.table is not None:
            tables = self.tables(source.table.rpartition(".")[0])
            relation, label = _find_table(source.table, tables, "`database`")
        if layout is None:
            return self._fetch(Request(relation), label)
        header = self._fetch(Request(relation, limit=0), label)
        naming = (*layout.by, *([layout.series.name] if layout.series else ()))
        labels = frozenset(name for name in header.types if match(name, naming))
        clocks = {v.time or layout.time for v in layout.variables if (v.source or layout.source) == source}
        time, *others = clocks or {layout.time}
        bound = self._bound(relation, header, time[0], start) if start and not others else None
        request = Request(relation, _columns_read(header, source, layout), labels, bound)
        rows = self._fetch(request, label, layout.timezone)
        # The other columns stay, as NULL, so that a message about a misspelt name can list them.
        columns = {name: identifier(name) if name in rows.types else "NULL" for name in header.types}
        return replace(rows, sql=f"(SELECT {select_list(columns)} FROM {rows.sql})")

    def _bound(self, relation: str, header: Table, time: str, start: datetime) -> Bound | None:
        """Return a lower bound on the time column, if that holds timestamps, ISO text or epoch numbers."""
        if (name := match(re.sub(r"(?i) at time zone '[^']*'$", "", time).strip('"'), header.types)) is None:
            return None
        if header.types[name].startswith(("TIMESTAMP", "DATE")):
            return name, start.date()
        sample = self._fetch(Request(relation, (name,), limit=ROWS_SAMPLED), header.label)
        with suppress(SourceError):  # A column of years is no time by itself.
            if (number := number_in(sample, name)) and (epoch := number_as_time(sample, number, name).utc):
                (microseconds_in_unit,) = sample.aggregate(f"median({epoch} / {number})")
                return name, int((start - EPOCH).total_seconds() * 1e6 / microseconds_in_unit)
        return (name, start.date()) if sample.share(name, r"^\d{4}-\d\d-\d\d") == 1 else None

    def _fetch(self, request: Request, label: str, zone: str = "UTC") -> Table:
        if (request, zone) not in self._fetched:
            name, textual = temporary_name(), self._driver.textual
            retried(lambda: self._driver.fetch(request, name), self._pauses)
            self._fetched[request, zone] = Table(self._con, name, label, textual, decimal=".")
        return self._fetched[request, zone]


def _columns_read(header: Table, source: Source, layout: Layout) -> tuple[str, ...]:
    """List the columns of a source that the layout may refer to, in the source's order."""
    texts = [*layout.time, *layout.by, layout.curve, layout.position, layout.where]
    texts += [layout.series.name, layout.series.value] if layout.series else []
    found: set[str | None] = {*unit_columns(header)}
    for variable in layout.variables:
        if (variable.source or layout.source) == source:
            texts += [variable.value, variable.where, *variable.time]
            if ends := variable.columns or variable.each:
                found.update(header.between(*ends, "columns" if variable.columns else "each"))
    for text in filter(None, texts):
        with suppress(SourceError):  # Reading the table reports a faulty expression, with its key.
            names = [text] if match(text, header.types) else expression(header.con, text, "").names
            found.update(match(name, header.types) for name in names)
    return tuple(name for name in header.types if name in found)
