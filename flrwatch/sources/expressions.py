"""The monitor file's own SQL: checked to be a mere expression or SELECT before it is ever run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import duckdb

from flrwatch.schemas.errors import SourceError

# Other table functions write logs and profiles, or run SQL that is hidden in a string.
_READING = re.compile(r"read_\w+|parquet_scan|range|generate_series|unnest|glob|json_each|json_tree")


@dataclass(frozen=True)
class Expression:
    sql: str
    names: tuple[str, ...]
    """What it refers to that may be a column."""
    kinds: frozenset[str]
    """The kinds of node in its syntax tree."""


def expression(con: duckdb.DuckDBPyConnection, text: str, key: str) -> Expression:
    # Parsed bare too, or `1) + (2` could close the bracket that it is put in.
    _tree(con, f"SELECT {text}", key)
    nodes = _tree(con, f"SELECT (\n{text}\n)", key)
    names = (name for node in nodes if node.get("class") == "COLUMN_REF" for name in node["column_names"])
    kinds = frozenset(kind for node in nodes if isinstance(kind := node.get("type"), str))
    return Expression(f"(\n{text}\n)", tuple(dict.fromkeys(names)), kinds)


def select(con: duckdb.DuckDBPyConnection, text: str) -> str:
    _tree(con, text, "query")
    return text


def _tree(con: duckdb.DuckDBPyConnection, sql: str, key: str) -> list[dict[str, Any]]:
    ((serialised,),) = con.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    try:
        parsed = json.loads(serialised)
        nodes = list(_nodes(parsed))
    except RecursionError:
        raise SourceError(f"`{key}` nests too deeply; put it in a view") from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise SourceError(f"`{key}` is not valid SQL: {parsed['error_message']}")
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise SourceError(f"`{key}` may only read: it must be a single SELECT or expression")
    for node in nodes:
        if node.get("type") == "TABLE_FUNCTION" and not _READING.fullmatch(node["function"]["function_name"]):
            raise SourceError(
                f"`{key}` may only read tables and files, and not call {node['function']['function_name']}(); "
                "put a macro of your own behind a view"
            )
        if str(node.get("type")).endswith("_QUERY_NODE"):
            raise SourceError(f"`{key}` may only read: it must be a single SELECT or expression")
    return nodes


def _nodes(tree: object) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)
