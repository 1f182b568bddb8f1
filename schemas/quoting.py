"""Text that stays text in SQL. Bound parameters would do for values, but they make DuckDB import pandas."""

from collections.abc import Iterable


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + str(value).replace("\0", "\ufffd").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace("\0", "\ufffd").replace('"', '""') + '"'


def listed(values: Iterable[str]) -> str:
    """For after IN. Unlike a plain list, it may be empty."""
    return f"(SELECT unnest([{', '.join(map(literal, values))}]::VARCHAR[]))"
