"""The public tables and views as Postgres has them, derived from the catalog of the results file.

The views depend on the time only through whether a segment is stale. So each is sent as a table `_NAME` with both
variants of its rows, and a view in Postgres picks the variant by the server's clock.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import duckdb

from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.postgres import Transaction

SCHEMA = "flrwatch"
TYPES = {
    "VARCHAR": "text",
    "BIGINT": "bigint",
    "INTEGER": "integer",
    "DOUBLE": "double precision",
    "FLOAT": "real",
    "BOOLEAN": "boolean",
    "TIMESTAMP": "timestamp",
    "BLOB": "bytea",
}
_LOCAL = """
SELECT table_name, is_view, about, list((column_name, data_type, c.comment, is_nullable) ORDER BY column_index)
FROM duckdb_columns() AS c JOIN (
    SELECT table_oid, false AS is_view, comment AS about FROM duckdb_tables()
    UNION ALL SELECT view_oid, true, comment FROM duckdb_views()
) USING (table_oid)
WHERE database_name = current_database() AND schema_name = 'main' GROUP BY ALL ORDER BY 1
"""
_REMOTE = f"""
SELECT relname::text, obj_description(c.oid, 'pg_class'), attname::text, col_description(c.oid, attnum)
FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = to_regnamespace('{SCHEMA}') AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
# `periods_behind` is that of the view `freshness` in store/views.sql.
_VIEW = f"""
CREATE OR REPLACE VIEW {SCHEMA}.{{name}} AS SELECT {{columns}}
FROM {SCHEMA}.{{table}} AS sent LEFT JOIN (
    SELECT monitor, segment, stale_after, CASE WHEN period_seconds IS NOT NULL THEN greatest(floor(extract(
        epoch FROM clock - coalesce(last_curve, first_period) + (timezone('UTC', statement_timestamp()) - checked_at)
    ) / period_seconds) - 1, 0)::bigint END AS periods_behind
    FROM {SCHEMA}.segments JOIN {SCHEMA}.monitors USING (monitor) WHERE is_current AND retired_at IS NULL
) AS live USING (monitor, segment)
WHERE once_stale = coalesce(live.periods_behind >= live.stale_after, false)
"""


@dataclass(frozen=True)
class Relation:
    """A public table or view."""

    name: str
    is_view: bool
    columns: dict[str, str]
    """The DuckDB type of each column that is sent."""
    comments: dict[str | None, str | None]
    """By column; the relation's own is under None."""
    key_columns: list[str]
    """Rows that agree in these are replaced together."""

    @property
    def table(self) -> str:
        """The name of the Postgres table that holds the rows."""
        return f"_{self.name}" if self.is_view else self.name

    @property
    def target(self) -> str:
        return f"{SCHEMA}.{identifier(self.table)}"

    @property
    def rows(self) -> str:
        """The local table that holds the rows."""
        return identifier(self.table)

    @property
    def key(self) -> str:
        return ", ".join(self.key_columns)

    def select(self, names: Iterable[str] | None = None) -> str:
        """Return a select list of these columns, or of all. Postgres takes no NUL character in text."""
        return ", ".join(
            f"replace({identifier(name)}, chr(0), '') AS {identifier(name)}"
            if self.columns[name] == "VARCHAR"
            else identifier(name)
            for name in names or self.columns
        )


def relations_of(con: duckdb.DuckDBPyConnection) -> list[Relation]:
    """List the public relations, tables first, and put both variants of each view's rows in a temporary table."""
    relations = []
    for name, is_view, about, columns in con.sql(_LOCAL).fetchall():
        types = {column: kind for column, kind, _, _ in columns} | (
            {"once_stale": "BOOLEAN"} if is_view else {}
        )
        required = {column for column, _, _, nullable in columns if is_view or not nullable}
        within = ("period_start", "window_end", "alert_id") if "segment" in types else ("run_id",)
        key = [
            column for column in ("monitor", "segment", *(() if is_view else within)) if column in required
        ]
        comments = {None: about} | {column: comment for column, _, comment, _ in columns}
        relations.append(Relation(name, is_view, types, comments, key))
    views = [relation for relation in relations if relation.is_view]
    for view in views:
        con.execute(
            f"CREATE TEMP TABLE {view.rows} AS SELECT *, false AS once_stale FROM {identifier(view.name)}"
        )
    con.execute("CREATE TEMP MACRO now() AS TIMESTAMPTZ '9999-01-01'")
    for view in views:
        con.execute(f"INSERT INTO {view.rows} SELECT *, true FROM {identifier(view.name)}")
    return sorted(relations, key=lambda relation: relation.is_view)


def create_relations(server: Transaction, relations: list[Relation]) -> list[Relation]:
    """Add the tables, columns, views and comments that Postgres lacks, and return the relations that are new.

    Nothing is dropped, so users' own views and grants survive an upgrade.
    """
    remote: dict[str, dict[str | None, str | None]] = {}
    for table, about, column, comment in server.rows(_REMOTE):
        remote.setdefault(table, {None: about})[column] = comment
    # CREATE SCHEMA IF NOT EXISTS needs a privilege that a user who was given the schema may lack.
    if server.rows(f"SELECT to_regnamespace('{SCHEMA}') IS NULL")[0][0]:
        server.execute(f"CREATE SCHEMA {SCHEMA}")
    if "_owners" not in remote:
        columns = "monitor text PRIMARY KEY, results text, run_id text, manifest text"
        server.execute(f"CREATE TABLE {SCHEMA}._owners ({columns})")
    for relation in relations:
        server.execute(*_changes(relation, remote.get(relation.table, {}), remote.get(relation.name, {})))
    return [relation for relation in relations if relation.table not in remote]


def _changes(
    relation: Relation, table: dict[str | None, str | None], public: dict[str | None, str | None]
) -> Iterator[str]:
    """Yield the DDL for one relation, given the comments, by column, of its table and of what users query."""
    name, added = identifier(relation.name), [column for column in relation.columns if column not in table]
    if not table:
        yield f"CREATE TABLE {relation.target} ()"
    if added:
        kinds = (relation.columns[column].partition("[") for column in added)
        definitions = (
            f"ADD {identifier(column)} {TYPES[kind]}{bracket}{rest}"
            for column, (kind, bracket, rest) in zip(added, kinds, strict=True)
        )
        yield f"ALTER TABLE {relation.target} {', '.join(definitions)}"
    if relation.is_view and (added or not public):
        # A view can be replaced only if its columns keep their order, so they follow the table's.
        shown = (
            f"{'live' if column == 'periods_behind' else 'sent'}.{identifier(column)}"
            for column in (*table, *added)
            if column not in (None, "once_stale")
        )
        yield _VIEW.format(name=name, table=relation.rows, columns=", ".join(shown))
    for column, comment in relation.comments.items():
        if comment and comment != public.get(column):
            kind = "COLUMN" if column else "VIEW" if relation.is_view else "TABLE"
            place = f".{identifier(column)}" if column else ""
            yield f"COMMENT ON {kind} {SCHEMA}.{name}{place} IS {literal(comment)}"
