"""One transaction on Postgres. Rows travel to and from DuckDB as Arrow streams, through ADBC."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb

from flrwatch.schemas.errors import FlrwatchError, SourceError, TransientError
from flrwatch.servers.connecting import connection_error

if TYPE_CHECKING:
    from adbc_driver_manager import AdbcConnection, AdbcStatement

SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")
# The URL's own parameters come later, and so override these.
DEFAULTS = "connect_timeout=10&keepalives_idle=60&fallback_application_name=flrwatch"
_DISCONNECTED = r"server closed|terminating connection|no connection|could not (send|receive)|EOF detected"


@dataclass(frozen=True)
class Transaction:
    """Runs SQL on the server. `local` is the DuckDB connection that receives results."""

    server: "AdbcConnection"
    local: duckdb.DuckDBPyConnection

    def execute(self, *statements: str) -> None:
        for sql in statements:
            with self._statement() as statement:
                statement.set_sql_query(sql)
                statement.execute_update()

    @contextmanager
    def stream(self, select: str) -> Iterator[duckdb.DuckDBPyRelation]:
        """Yield a query's result as a relation that can be scanned once."""
        with self._statement() as statement:
            statement.set_sql_query(select)
            yield self.local.from_arrow(statement.execute_query()[0].__arrow_c_stream__())

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        with self.stream(select) as result:
            return result.fetchall()

    def append(self, schema: str, table: str, select: str) -> None:
        """Copy the result of a local query into a table, matching columns by name."""
        target = {"temporary": "true"} if schema == "pg_temp" else {"target_db_schema": schema}
        options = target | {"target_table": table, "mode": "adbc.ingest.mode.append"}
        with self._statement() as statement:
            statement.set_options(**{f"adbc.ingest.{name}": value for name, value in options.items()})
            statement.bind_stream(self.local.sql(select).__arrow_c_stream__())
            statement.execute_update()

    def _statement(self) -> "AdbcStatement":
        from adbc_driver_manager import AdbcStatement

        return AdbcStatement(self.server)


@contextmanager
def transaction(url: str, key: str, local: duckdb.DuckDBPyConnection) -> Iterator[Transaction]:
    """Connect to the server that the monitor file's `key` names. What is not committed is rolled back."""
    try:
        import adbc_driver_manager as adbc
        import adbc_driver_postgresql
    except ImportError:
        raise SourceError(f"`{key}` needs the Postgres driver: pip install 'flrwatch[postgres]'") from None
    address, _, parameters = SCHEME.sub("postgresql://", url, count=1).partition("?")
    with ExitStack() as stack:
        try:
            database = stack.enter_context(
                adbc_driver_postgresql.connect(f"{address}?{DEFAULTS}&{parameters}")
            )
            server = stack.enter_context(adbc.AdbcConnection(database))
        except adbc.Error as error:
            raise connection_error(str(error), key) from None
        try:
            server.set_autocommit(False)
            yield Transaction(server, local)
        except (adbc.Error, duckdb.InvalidInputException) as error:
            raise _statement_error(str(error), key) from None


def _statement_error(message: str, key: str) -> FlrwatchError:
    reason = re.split(r"(?:ERROR|FATAL): +", message)[-1].partition("\n")[0]
    if re.search(_DISCONNECTED, message):
        return TransientError(f"the server in `{key}` went away: {reason}; check that it is running")
    remedy = "; GRANT that to the user in the URL" if "permission denied" in reason else ""
    return SourceError(f"the server in `{key}` says: {reason}{remedy}")
