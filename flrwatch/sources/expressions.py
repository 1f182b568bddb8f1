"""The monitor file's own SQL: checked to be a mere expression or SELECT before it is ever run."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from flrwatch.schemas.errors import SourceError

# Other table functions write logs and profiles, or run SQL that is hidden in a string.
_OF_FILES = re.compile(r"read_\w+|parquet_scan|glob")
_OF_VALUES = re.compile(r"range|generate_series|unnest|json_each|json_tree")
_SPLITTING = ("split_part", "string_split", "regexp_extract")
_FILE = re.compile(r".*\.(csv|tsv|parquet|json|jsonl|ndjson)(\.gz|\.zst)?(\?.*)?|\w\w+://.*", re.IGNORECASE)
# DuckDB seeks a relative path in the working folder first, and splits `file_search_path` at commas.
_PATH_MACROS = r"""
CREATE OR REPLACE TEMP MACRO flrwatch_file(path) AS CASE
    WHEN regexp_matches(path, '^\w\w+://') AND NOT starts_with(path, 'file:')
        THEN error('the monitor''s SQL can use neither the network nor an extension; copy the data here')
    WHEN regexp_matches(path, '^([/\\~]|\w:[/\\]|file:)') THEN path
    ELSE regexp_replace(current_setting('file_search_path'), '[*?[]', '[\0]', 'g') || '/' || path
END;
CREATE OR REPLACE TEMP MACRO flrwatch_files
    (path VARCHAR) AS flrwatch_file(path), (paths VARCHAR[]) AS list_transform(paths, lambda p: flrwatch_file(p))
"""
_IS_TABLE = """
FROM information_schema.tables WHERE lower(?) IN (lower(table_name), lower(table_schema || '.' || table_name))
"""
Node = dict[str, Any]


@dataclass(frozen=True)
class Expression:
    sql: str
    names: tuple[str, ...]
    """What it refers to that may be a column."""
    kinds: frozenset[str]
    """The kinds of node in its syntax tree."""
    split: frozenset[str]
    """Those of the names that it takes apart, which must stay text."""


def expression(con: duckdb.DuckDBPyConnection, text: str, key: str) -> Expression:
    # Parsed bare too, or `1) + (2` could close the bracket that it is put in.
    _checked(con, f"SELECT {text}", key)
    sql, nodes = _checked(con, f"SELECT (\n{text}\n)", key)
    names = (name for node in nodes if node.get("class") == "COLUMN_REF" for name in node["column_names"])
    kinds = frozenset(kind for node in nodes if isinstance(kind := node.get("type"), str))
    calls = (node["arguments"] for node in nodes if node.get("function_name") in _SPLITTING)
    split = frozenset(
        name for call in calls for first in call[:1] for name in first["expression"].get("column_names", ())
    )
    return Expression(f"({sql.removeprefix('SELECT ')})", tuple(dict.fromkeys(names)), kinds, split)


def select(con: duckdb.DuckDBPyConnection, text: str) -> str:
    return _checked(con, text, "query")[0]


def _parsed(con: duckdb.DuckDBPyConnection, sql: str) -> Any:
    return json.loads(con.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])


def _checked(con: duckdb.DuckDBPyConnection, sql: str, key: str) -> tuple[str, list[Node]]:
    """Check that SQL only reads, and return it with absolute paths, and the nodes of its syntax tree."""
    try:
        parsed = _parsed(con, sql)
        nodes = list(_nodes(parsed))
    except RecursionError:
        raise SourceError(f"`{key}` nests too deeply; put it in a view") from None
    if parsed["error"] and parsed["error_type"] == "parser":
        raise SourceError(f"`{key}` is not valid SQL: {parsed['error_message']}")
    writes = any(str(node.get("type")).endswith("_QUERY_NODE") for node in nodes)
    if parsed["error"] or len(parsed["statements"]) != 1 or writes:
        raise SourceError(f"`{key}` may only read: it must be a single SELECT or expression")
    if not sum(_anchor(con, node, key) for node in nodes):
        return sql, nodes
    return con.execute("SELECT json_deserialize_sql(?)", [json.dumps(parsed)]).fetchall()[0][0], nodes


def _anchor(con: duckdb.DuckDBPyConnection, node: Node, key: str) -> bool:
    """If a node reads files, make it seek them beside the monitor file, and say so."""
    if node.get("type") == "BASE_TABLE":
        name = ".".join(node["qualified_name"]["path"])
        if not _FILE.fullmatch(name) or con.execute(_IS_TABLE, [name]).fetchall():
            return False
        ((path,),) = con.execute(f"{_PATH_MACROS}; SELECT flrwatch_file(?)", [name]).fetchall()
        node["alias"] = node["alias"] or Path(name).name.partition(".")[0]
        node.update(catalog_name="", schema_name="", table_name=path, qualified_name={"path": [path]})
        return True
    name = node["function"]["function_name"] if node.get("type") == "TABLE_FUNCTION" else ""
    if not name or _OF_VALUES.fullmatch(name):
        return False
    if not _OF_FILES.fullmatch(name):
        raise SourceError(
            f"`{key}` may only read tables and files, and not call {name}(); put a macro of your own behind a view"
        )
    con.execute(_PATH_MACROS)
    for paths in node["function"]["arguments"][:1]:
        (call,) = _parsed(con, "SELECT flrwatch_files(NULL)")["statements"][0]["node"]["select_list"]
        call["arguments"][0]["expression"], paths["expression"] = paths["expression"], call
    return True


def _nodes(tree: object) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)
