"""Copying a server's table or query into DuckDB, in a read-only transaction."""

import csv
import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.connecting import connection_error
from flrwatch.servers.postgres import transaction

if TYPE_CHECKING:
    from sqlalchemy import Connection

_TABLES = r"""
SELECT CASE WHEN pg_table_is_visible(c.oid) AND nspname <> {schema} THEN '' ELSE nspname || '.' END || relname,
       c.oid::regclass::text
FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = relnamespace
WHERE relkind IN ('r', 'v', 'm', 'p', 'f') AND NOT relispartition
  AND (nspname = {schema} OR nspname !~ '^(pg_|information_schema$|_?timescaledb_|flrwatch$)')
ORDER BY 1
"""
_READ_AS_THEY_ARE = "boolean|smallint|integer|bigint|real|double precision|interval|time without time zone"
_READ_ONLY = {
    "sqlite": "PRAGMA query_only = ON",
    "mysql": "START TRANSACTION READ ONLY",
    "mariadb": "START TRANSACTION READ ONLY",
    "oracle": "SET TRANSACTION READ ONLY",
}
ROWS_PER_FETCH = 10_000
Bound = tuple[str, date | int]
"""A column, and the lowest value that is wanted of it."""


@dataclass(frozen=True)
class Request:
    """The part of a table or query to fetch."""

    relation: str
    """The server's SQL for a table, or a query in brackets."""
    columns: tuple[str, ...] = ()
    """All, if empty."""
    labels: frozenset[str] = frozenset()
    """The columns that name segments or series, and so must not become floating-point numbers."""
    at_least: Bound | None = None
    limit: int | None = None


@dataclass(frozen=True)
class Postgres:
    """Fetches typed columns through ADBC."""

    url: str
    local: duckdb.DuckDBPyConnection
    textual = False

    def tables(self, schema: str) -> dict[str, str]:
        """Return SQL for each table and view, by name. Internal schemas are left out, except for `schema`."""
        with transaction(self.url, "database", self.local) as server:
            return dict(server.rows(_TABLES.format(schema=literal(schema))))

    def fetch(self, request: Request, into: str) -> None:
        """Create the local temporary table `into`."""
        with transaction(self.url, "database", self.local) as server:
            server.execute("SET TRANSACTION READ ONLY")
            empty = f"(SELECT * FROM {request.relation} AS q LIMIT 0)"
            with server.stream(empty) as described:
                names = request.columns or described.columns
            # coalesce turns a domain into its base type.
            types = ", ".join(f"pg_typeof(coalesce({identifier(name)}, NULL))::text" for name in names)
            ((kinds,),) = server.rows(f"SELECT ARRAY[{types}] FROM (SELECT) AS o LEFT JOIN {empty} q ON true")
            converted = map(partial(_converted, request.labels), names, kinds)
            select = f"SELECT {', '.join(converted)} FROM {request.relation} AS q"
            if request.at_least:
                select += f" WHERE {identifier(request.at_least[0])} >= '{request.at_least[1]}'"
            with server.stream(f"{select} LIMIT {literal(request.limit)}") as rows:
                rows.query("flrwatch_stream", f"CREATE TEMP TABLE {into} AS FROM flrwatch_stream")


def _converted(labels: frozenset[str], name: str, kind: str) -> str:
    """Return the server's SQL for a column. ADBC would give `numeric` as text and `infinity` as a date BC."""
    column = identifier(name)
    if kind == "money" or (kind == "numeric" and name not in labels):
        return f"{column}::numeric::float8 AS {column}"
    if re.fullmatch("timestamp .* zone|date", kind):
        return f"CASE WHEN isfinite({column}) THEN {column} END AS {column}"
    return column if re.fullmatch(_READ_AS_THEY_ARE, kind) else f"{column}::text AS {column}"


@dataclass(frozen=True)
class OtherServer:
    """Fetches through SQLAlchemy and the user's driver.

    Rows arrive as text and are then typed as a CSV file's are, since drivers disagree on types and SQLite has none.
    """

    url: str
    local: duckdb.DuckDBPyConnection
    folder: Path
    """Where a relative path to a SQLite file starts."""
    scratch: Path
    textual = True

    def tables(self, schema: str) -> dict[str, str]:
        """Return SQL for each table and view of the default schema, or else of `schema`, by name."""
        from sqlalchemy import inspect

        with self._reading() as server:
            found, quote = inspect(server), server.dialect.identifier_preparer.quote_identifier
            within = [schema] if schema and schema in found.get_schema_names() else []
            names = sorted(found.get_table_names(*within) + found.get_view_names(*within))
            return {".".join([*within, name]): ".".join(map(quote, [*within, name])) for name in names}

    def fetch(self, request: Request, into: str) -> None:
        """Create the local temporary table `into`."""
        from sqlalchemy import column, select, text

        wanted: list[Any] = [column(name) for name in request.columns] or [text("*")]
        query = select(*wanted).select_from(text(request.relation.replace(":", r"\:") + " q"))
        if request.at_least:
            query = query.where(column(request.at_least[0]) >= request.at_least[1])
        self.scratch.mkdir(parents=True, exist_ok=True)
        path = self.scratch / f"{into}.csv"
        with self._reading() as server, path.open("w", encoding="utf-8", newline="") as file:
            result = server.execution_options(yield_per=ROWS_PER_FETCH).execute(query.limit(request.limit))
            csv.writer(file).writerows(result)
        self.local.execute(
            f"CREATE TEMP TABLE {into} AS FROM read_csv(?, columns = ?, header = false, auto_detect = false, "
            "hive_partitioning = false, quote = '\"', escape = '\"')",
            [glob.escape(str(path)), dict.fromkeys(map(str, result.keys()), "VARCHAR")],
        )
        path.unlink()

    @contextmanager
    def _reading(self) -> Iterator["Connection"]:
        from sqlalchemy import NullPool, create_engine, exc, make_url

        try:
            url = make_url(self.url)
            if url.get_backend_name() == "sqlite":
                url = url.set(database=str(path := self.folder / Path(url.database or "").expanduser()))
                if not path.is_file():
                    raise SourceError(f"there is no database at {path}; check `database`")
            server = create_engine(url, poolclass=NullPool).connect()
        except (ImportError, exc.NoSuchModuleError) as error:
            raise SourceError(
                f"`database` needs a driver that is not installed ({error}); install it with pip, "
                "or name another, as in mariadb+pymysql://..."
            ) from None
        except exc.DBAPIError as error:
            raise connection_error(_reason(error.orig), "database") from None
        except SourceError:
            raise
        except (exc.ArgumentError, ValueError, TypeError):
            raise connection_error("the URL is invalid", "database") from None
        try:
            with server:
                if statement := _READ_ONLY.get(server.dialect.name):
                    server.exec_driver_sql(statement)
                yield server
        except exc.DBAPIError as error:
            if error.connection_invalidated:
                raise connection_error(_reason(error.orig), "database") from None
            raise SourceError(f"the server in `database` says: {_reason(error.orig)}") from None


def _reason(error: BaseException | None) -> str:
    """Return a driver's message. Some put a code before it."""
    return str(error.args[-1] if error and error.args else error)
