"""Text that stays text in SQL, for the places that take no bound parameter."""

from collections.abc import Iterable


def literal(value: object) -> str:
    if value is None:
        return "NULL"
    return "'" + str(value).replace("\0", "\ufffd").replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace("\0", "\ufffd").replace('"', '""') + '"'


def literals(values: Iterable[object]) -> str:
    """Return SQL for a list of texts."""
    return f"[{', '.join(map(literal, values))}]"
