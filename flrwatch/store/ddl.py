"""Creating the tables from their pandera models."""

from importlib.resources import files

import duckdb
import pandera.pandas as pa

from flrwatch.schemas.quoting import identifier, literal
from flrwatch.schemas.tables import (
    KEPT,
    TABLES,
    Decisions,
    Freshness,
    Health,
    Superseded,
    Worklist,
    columns_of,
)

SQL_TYPES = {"str": "VARCHAR", "int": "BIGINT", "flo": "DOUBLE", "boo": "BOOLEAN", "dat": "TIMESTAMP"}


def shape_tables(con: duckdb.DuckDBPyConnection) -> None:
    """Make each table as its model has it, with the rows that it had."""
    for name, model in TABLES.items():
        columns = list(columns_of(name).values())
        _create(con, name, str(model.__doc__), columns)
        if name in KEPT:
            about = (
                f"Rows that `{name}` once held, before a corrected reading or a new version replaced them."
            )
            _create(con, f"superseded_{name}", about, [*columns, *Superseded.to_schema().columns.values()])
    _run(con, "private.sql")


def drop_views(con: duckdb.DuckDBPyConnection) -> None:
    views = "SELECT schema_name, view_name FROM duckdb_views() WHERE NOT internal"
    for schema, view in con.execute(views).fetchall():
        con.execute(f"DROP VIEW {identifier(schema)}.{identifier(view)}")


def create_views(con: duckdb.DuckDBPyConnection) -> None:
    _run(con, "views.sql")
    decisions, freshness = Decisions.to_schema().columns, Freshness.to_schema().columns
    _comment(con, "latest_decisions", list((decisions | freshness).values()))
    _comment(con, "health", list(Health.to_schema().columns.values()))
    _comment(con, "worklist", list(Worklist.to_schema().columns.values()))
    _comment(con, "freshness", [decisions["monitor"], decisions["segment"], *freshness.values()])


def _run(con: duckdb.DuckDBPyConnection, script: str) -> None:
    con.execute(files(__package__).joinpath(script).read_text("utf-8"))


def _create(con: duckdb.DuckDBPyConnection, name: str, about: str, columns: list[pa.Column]) -> None:
    exists = con.execute(
        "FROM duckdb_tables() WHERE schema_name = 'main' AND table_name = ?", [name]
    ).fetchall()
    if exists:
        con.execute(f"ALTER TABLE {name} RENAME TO earlier_{name}")
    con.execute(f"CREATE TABLE {name} ({', '.join(map(_definition, columns))})")
    if exists:
        con.execute(f"INSERT INTO {name} BY NAME FROM earlier_{name}; DROP TABLE earlier_{name}")
    con.execute(f"COMMENT ON TABLE {name} IS {literal(about)}")
    _comment(con, name, columns)


def sql_type(column: pa.Column) -> str:
    return (column.metadata or {}).get("sql") or SQL_TYPES[str(column.dtype).lower()[:3]]


def _definition(column: pa.Column) -> str:
    return f'"{column.name}" {sql_type(column)}{"" if column.nullable else " NOT NULL"}'


def _comment(con: duckdb.DuckDBPyConnection, name: str, columns: list[pa.Column]) -> None:
    con.execute(";".join(f'COMMENT ON COLUMN {name}."{c.name}" IS {literal(c.description)}' for c in columns))
