"""Creating the tables from their pandera models."""

from importlib.resources import files

import duckdb
import pandera.pandas as pa

from flrwatch.schemas.quoting import literal
from flrwatch.schemas.tables import TABLES, Decisions, Freshness, Superseded, columns_of
from flrwatch.store.connection import FORMAT
from flrwatch.store.history import KEPT

SQL_TYPES = {"str": "VARCHAR", "int": "BIGINT", "flo": "DOUBLE", "boo": "BOOLEAN", "dat": "TIMESTAMP"}


def create_tables(con: duckdb.DuckDBPyConnection) -> None:
    for name, model in TABLES.items():
        columns = list(columns_of(name).values())
        _create(con, name, str(model.__doc__), columns)
        if name in KEPT:
            about = (
                f"Rows that `{name}` once held, before a corrected reading or a new version replaced them."
            )
            _create(con, f"superseded_{name}", about, [*columns, *Superseded.to_schema().columns.values()])
    con.execute(files(__package__).joinpath("structure.sql").read_text())
    con.execute(f"INSERT INTO private.format VALUES ({FORMAT})")
    decisions, freshness = Decisions.to_schema().columns, Freshness.to_schema().columns
    _comment(con, "latest_decisions", list((decisions | freshness).values()))
    _comment(con, "freshness", [decisions["monitor"], decisions["segment"], *freshness.values()])


def _create(con: duckdb.DuckDBPyConnection, name: str, about: str, columns: list[pa.Column]) -> None:
    con.execute(f"CREATE TABLE {name} ({', '.join(map(_definition, columns))})")
    con.execute(f"COMMENT ON TABLE {name} IS {literal(about)}")
    _comment(con, name, columns)


def sql_type(column: pa.Column) -> str:
    return (column.metadata or {}).get("sql") or SQL_TYPES[str(column.dtype).lower()[:3]]


def _definition(column: pa.Column) -> str:
    return f'"{column.name}" {sql_type(column)}{"" if column.nullable else " NOT NULL"}'


def _comment(con: duckdb.DuckDBPyConnection, name: str, columns: list[pa.Column]) -> None:
    con.execute(";".join(f'COMMENT ON COLUMN {name}."{c.name}" IS {literal(c.description)}' for c in columns))
