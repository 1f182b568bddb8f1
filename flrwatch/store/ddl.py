"""Creating the tables from their pandera schemas, and the views from `views.sql`."""

from collections.abc import Iterator, Mapping
from importlib.resources import files

import duckdb
import pandera.pandas as pa

from flrwatch.schemas.quoting import identifier, literal
from flrwatch.schemas.tables import KEPT, TABLES, columns_of

SQL_TYPES = {"str": "VARCHAR", "int": "BIGINT", "flo": "DOUBLE", "boo": "BOOLEAN", "dat": "TIMESTAMP"}
SUPERSEDED_BY = {"superseded_by": pa.Column(str, description="The run that replaced or removed this row.")}
# A view's column that has no comment in views.sql means what it does in the first of these that has it.
UNCOMMENTED = """
SELECT own.table_name, column_name, arg_min(source.comment, list_position($sources, source.table_name))
FROM (FROM duckdb_columns() WHERE NOT internal) AS own JOIN duckdb_columns() AS source USING (column_name)
WHERE own.comment IS NULL AND own.schema_name = 'main' AND source.table_name IN $sources GROUP BY ALL
"""


def shape_tables(con: duckdb.DuckDBPyConnection) -> None:
    """Drop the views, and give each table the columns of its schema, keeping its rows."""
    views = "SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal"
    script = [f"DROP VIEW {'.'.join(map(identifier, view))}" for view in con.execute(views).fetchall()]
    existing = {name for (name,) in con.execute("SHOW TABLES").fetchall()}
    for name, schema in TABLES.items():
        script += _create(name, str(schema.description), schema.columns, existing)
    for name in KEPT:
        about = f"Rows that `{name}` once held, before a corrected reading or a new version replaced them."
        script += _create(f"superseded_{name}", about, columns_of(name) | SUPERSEDED_BY, existing)
    con.execute(";".join([*script, files(__package__).joinpath("private.sql").read_text("utf-8")]))


def create_views(con: duckdb.DuckDBPyConnection) -> None:
    con.execute(files(__package__).joinpath("views.sql").read_text("utf-8"))
    inherited = con.execute(UNCOMMENTED, {"sources": ["decisions", "freshness", "incidents"]}).fetchall()
    con.execute(";".join(_comment(*column) for column in inherited))


def _create(table: str, about: str, columns: Mapping[str, pa.Column], existing: set[str]) -> Iterator[str]:
    if table in existing:
        yield f"ALTER TABLE {table} RENAME TO earlier"
    yield f"CREATE TABLE {table} ({', '.join(map(_definition, columns, columns.values()))})"
    if table in existing:
        yield f"INSERT INTO {table} BY NAME FROM earlier; DROP TABLE earlier"
    yield f"COMMENT ON TABLE {table} IS {literal(about)}"
    yield from (_comment(table, name, column.description) for name, column in columns.items())


def _definition(name: str, column: pa.Column) -> str:
    kind = (column.metadata or {}).get("sql") or SQL_TYPES[str(column.dtype).lower()[:3]]
    return f'"{name}" {kind}{"" if column.nullable else " NOT NULL"}'


def _comment(table: str, column: str, text: str | None) -> str:
    return f'COMMENT ON COLUMN {table}."{column}" IS {literal(text)}'
