"""One transaction on Postgres. Rows travel to and from DuckDB as Arrow streams, through ADBC."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb

from flrwatch.schemas.errors import SourceError, TransientError
from flrwatch.servers.connecting import connection_error

if TYPE_CHECKING:
    from adbc_driver_manager.dbapi import Connection

SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")
# The URL's own parameters come later, and so override these.
DEFAULTS = "connect_timeout=10&keepalives_idle=60&fallback_application_name=flrwatch"
_DISCONNECTED = r"server closed|terminating connection|no connection|could not (send|receive)|EOF detected"


@dataclass(frozen=True)
class Transaction:
    """Runs SQL on the server. `local` is the DuckDB connection that receives results."""

    server: "Connection"
    local: duckdb.DuckDBPyConnection

    def execute(self, *statements: str) -> None:
        for sql in statements:
            self.server.execute(sql).close()

    @contextmanager
    def stream(self, select: str) -> Iterator[duckdb.DuckDBPyRelation]:
        """Yield a query's result as a relation that can be scanned once."""
        with self.server.execute(select) as cursor:
            yield self.local.from_arrow(cursor.fetch_arrow().__arrow_c_stream__())

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        with self.stream(select) as result:
            return result.fetchall()

    def append(self, schema: str | None, table: str, select: str) -> None:
        """Copy the result of a local query into a table, matching columns by name. With no schema it is temporary."""
        rows = self.local.sql(select)
        with self.server.cursor() as cursor:
            cursor.adbc_ingest(table, rows, "append", db_schema_name=schema, temporary=not schema)


@contextmanager
def transaction(url: str, key: str, local: duckdb.DuckDBPyConnection) -> Iterator[Transaction]:
    """Connect to the server that the monitor file's `key` names. What is not committed is rolled back."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise SourceError(f"`{key}` needs the Postgres driver: pip install 'flrwatch[postgres]'") from None
    address, _, parameters = SCHEME.sub("postgresql://", url, count=1).partition("?")
    try:
        server = dbapi.connect(f"{address}?{DEFAULTS}&{parameters}")
    except dbapi.Error as error:
        raise connection_error(str(error), key) from None
    try:
        with server:
            yield Transaction(server, local)
    except (dbapi.Error, duckdb.InvalidInputException) as error:
        reason = re.split(r"(?:ERROR|FATAL): +", str(error))[-1].partition("\n")[0]
        if re.search(_DISCONNECTED, str(error)):
            raise TransientError(
                f"the server in `{key}` went away: {reason}; check that it is running"
            ) from None
        remedy = "; GRANT that to the user in the URL" if "permission denied" in reason else ""
        raise SourceError(f"the server in `{key}` says: {reason}{remedy}") from None
