"""The public tables and views as Postgres has them, derived from the catalog of the results file.

The views depend on the time only through whether a segment is stale. So each is sent as a table `_NAME` with both
variants of its rows, and a view in Postgres picks the variant by the server's clock.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import duckdb

from flrwatch.schemas.quoting import identifier, literal
from flrwatch.servers.postgres import Transaction

SCHEMA = "flrwatch"
OWNERS = f"{SCHEMA}._owners"
TYPES = {"VARCHAR": "text", "DOUBLE": "double precision", "FLOAT": "real", "BLOB": "bytea"}
"""The Postgres names of the types that DuckDB names otherwise."""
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
CREATE OR REPLACE VIEW {{name}} AS SELECT {{columns}}
FROM {{table}} AS sent LEFT JOIN (
    SELECT monitor, segment, stale_after, CASE WHEN period_seconds IS NOT NULL THEN greatest(floor(extract(
        epoch FROM clock - coalesce(last_curve, first_period) + (timezone('UTC', statement_timestamp()) - checked_at)
    ) / period_seconds) - 1, 0)::bigint END AS periods_behind
    FROM {SCHEMA}.segments JOIN {SCHEMA}.monitors USING (monitor) WHERE is_current AND retired_at IS NULL
) AS live USING (monitor, segment)
WHERE once_stale = coalesce(live.periods_behind >= live.stale_after, false)
"""
Comments = dict[str | None, str | None]
"""The comment on each column of a relation, with the relation's own under None."""


@dataclass(frozen=True)
class Relation:
    """A public table or view."""

    name: str
    table: str
    """The table that holds its rows, both locally and in Postgres."""
    columns: dict[str, str]
    """The DuckDB type of each column that is sent."""
    comments: Comments
    key: list[str]
    """Rows that agree in these columns are replaced together."""


def relations_of(con: duckdb.DuckDBPyConnection) -> list[Relation]:
    """List the public relations, tables first, and put both variants of each view's rows in a temporary table."""
    tables, views = [], []
    for name, is_view, about, columns in con.sql(_LOCAL).fetchall():
        types = {column: kind for column, kind, _, _ in columns}
        comments = {None: about} | {column: comment for column, _, comment, _ in columns}
        if is_view:
            key = [column for column in ("monitor", "segment") if column in types]
            views.append(Relation(name, f"_{name}", types | {"once_stale": "BOOLEAN"}, comments, key))
            con.execute(f"CREATE TEMP TABLE _{name} AS SELECT *, false AS once_stale FROM {name}")
        else:
            within = ("period_start", "window_end", "alert_id") if "segment" in types else ("run_id",)
            required = {column for column, _, _, nullable in columns if not nullable}
            key = [column for column in ("monitor", "segment", *within) if column in required]
            tables.append(Relation(name, name, types, comments, key))
    con.execute("CREATE TEMP MACRO now() AS TIMESTAMPTZ '9999-01-01'")
    for view in views:
        con.execute(f"INSERT INTO {view.table} SELECT *, true FROM {view.name}")
    return tables + views


def create_schema(server: Transaction) -> None:
    """Create the schema and its table of owners. IF NOT EXISTS would need privileges even where they do exist."""
    if server.rows(f"SELECT to_regnamespace('{SCHEMA}') IS NULL")[0][0]:
        server.execute(f"CREATE SCHEMA {SCHEMA}")
    if server.rows(f"SELECT to_regclass('{OWNERS}') IS NULL")[0][0]:
        columns = "monitor text PRIMARY KEY, results text, run_id text, manifest text"
        server.execute(f"CREATE TABLE {OWNERS} ({columns})")


def create_relations(server: Transaction, relations: list[Relation]) -> list[Relation]:
    """Add the tables, columns, views and comments that Postgres lacks, and return the relations that are new.

    Nothing is dropped, so users' own views and grants survive an upgrade.
    """
    remote: dict[str, Comments] = {}
    for table, about, column, comment in server.rows(_REMOTE):
        remote.setdefault(table, {None: about})[column] = comment
    for relation in relations:
        server.execute(*_changes(relation, remote.get(relation.table, {}), remote.get(relation.name, {})))
    return [relation for relation in relations if relation.table not in remote]


def _changes(relation: Relation, table: Comments, public: Comments) -> Iterator[str]:
    """Yield the DDL for one relation, given the comments, by column, of its table and of what users query."""
    name, target = f"{SCHEMA}.{relation.name}", f"{SCHEMA}.{relation.table}"
    added = {column: kind for column, kind in relation.columns.items() if column not in table}
    if not table:
        yield f"CREATE TABLE {target} ()"
    for column, kind in added.items():
        element, bracket, rest = kind.partition("[")
        yield f"ALTER TABLE {target} ADD {identifier(column)} {TYPES.get(element, element)}{bracket}{rest}"
    if name != target and (added or not public):
        # A view can be replaced only if its columns keep their order, so they follow the table's.
        shown = (
            f"{'live' if column == 'periods_behind' else 'sent'}.{identifier(column)}"
            for column in (*table, *added)
            if column and column != "once_stale"
        )
        yield _VIEW.format(name=name, table=target, columns=", ".join(shown))
    for part, comment in relation.comments.items():
        if comment and comment != public.get(part):
            kind = "COLUMN" if part else "TABLE" if name == target else "VIEW"
            yield f"COMMENT ON {kind} {name}{f'.{identifier(part)}' if part else ''} IS {literal(comment)}"
