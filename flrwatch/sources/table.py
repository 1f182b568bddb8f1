"""A source once it can be queried."""

import glob
import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import duckdb

from flrwatch.digests import digest
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.parse_cache import ParseCache

NAMES_SHOWN = 30
_NUMERIC = ("INT", "FLOAT", "DOUBLE", "DECIMAL")


def folded(name: str) -> str:
    """Return a name with differences of case, spacing and underscores removed."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def match(name: str, known: Collection[str]) -> str | None:
    """Return the known name that equals `name`, or else the only one that does so once both are folded."""
    if name in known:
        return name
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def choices(name: str, known: Collection[str]) -> str:
    """Return the end of a message about an unknown name: the nearest known name, and then all of them."""
    names = list(known)
    nearest = "".join(f"the nearest is `{other}`; " for other in get_close_matches(name, names, 1, 0.5))
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"{nearest}it has {', '.join(names[:NAMES_SHOWN]) or 'none'}{more}"


def as_number(name: str) -> float | None:
    return float(name.replace(",", ".")) if re.fullmatch(r"-?\d{1,30}([.,]\d+)?", name) else None


def is_numeric(kind: str) -> bool:
    return any(word in kind for word in _NUMERIC) and kind != "INTERVAL" and not kind.endswith("]")


def too_many(flawed: int, total: int) -> bool:
    """Say whether unreadable cells are more than the stray ones, units and footers of an ordinary file."""
    return flawed > max(10, total / 100) or 0 < total == flawed


def bound(con: duckdb.DuckDBPyConnection, value: object) -> str:
    """Return SQL for a value. It is bound to a variable, since views and deferred SQL take no parameters."""
    name = f"flrwatch_{digest(value)}"
    con.execute(f"SET VARIABLE {name} = ?", [value])
    return f"getvariable('{name}')"


def save(con: duckdb.DuckDBPyConnection, select: str, path: Path) -> None:
    con.execute(f"COPY ({select}) TO ? (FORMAT parquet)", [str(path)])


def parquet(con: duckdb.DuckDBPyConnection, paths: list[Path], by_name: bool = False) -> str:
    """Return SQL for the rows of files that `save` wrote."""
    listed = bound(con, [glob.escape(str(path)) for path in paths])
    return f"(FROM read_parquet({listed}, hive_partitioning = false, union_by_name = {by_name}))"


@dataclass
class Table:
    """A relation, with what was found out in opening it."""

    con: duckdb.DuckDBPyConnection
    sql: str
    label: str
    """How messages name it."""
    stored: bool = False
    """Whether it is a table of the database, and so takes no work to read."""
    textual: bool = False
    """Whether it came from text, so that its columns' types are still to be found."""
    decimal: str | None = None
    """The decimal mark, if the user gave it."""
    marks: frozenset[str] = frozenset()
    """The decimal marks that the first rows were seen to use."""
    both_marks: bool = False
    """Whether one file with commas between its fields uses both."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    uniform: frozenset[str] = frozenset()
    """The columns that were added to tell files apart, where the source is one file named in full."""
    parse_cache: tuple[ParseCache, str] | None = None
    """Where what is learnt of it outlasts the run, and the digest of its text."""
    types: dict[str, str] = field(init=False)
    derived: dict[object, Any] = field(default_factory=dict)
    """What has been worked out from its text, for other monitors to reuse."""

    def __post_init__(self) -> None:
        relation = self.con.sql(f"FROM {self.sql}")
        self.types = dict(zip(relation.columns, map(str, relation.types), strict=True))

    def column(self, name: str, key: str) -> str:
        """Return the column that the monitor's `key` names, or raise an error that lists the columns."""
        if (found := match(name, self.types)) is None:
            raise self.lacks(name, key)
        return found

    def between(self, first: str, last: str, key: str) -> list[str]:
        """List a range of columns. YAML turns 850.000 into 850.0, so a number matches the column named by it."""
        every = list(self.types)
        numbered = {as_number(name): name for name in reversed(every) if as_number(name) is not None}
        start, stop = (
            every.index(numbered.get(as_number(end)) or self.column(end, key)) for end in (first, last)
        )
        if stop < start:
            raise SourceError(
                f"`{key}`: `{last}` comes before `{first}` in {self.label}; give the first column first"
            )
        return every[start : stop + 1]

    def extended(self, columns: dict[str, str], joins: str = "", lasting: bool = True) -> "Table":
        """Return the table with columns added or replaced. Only `lasting` ones may be cached for later runs."""
        kept = {name: identifier(name) for name in self.types}
        select = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in (kept | columns).items())
        sql = f"(SELECT {select} FROM {self.sql}{joins})"
        if (key := ("extended", sql)) not in self.derived:
            self.derived[key] = replace(
                self, sql=sql, derived={}, parse_cache=self.parse_cache if lasting else None
            )
        table: Table = self.derived[key]
        return table

    def lacks(self, name: str, key: str) -> SourceError:
        hint = (
            ". If those are garbled, set `header_row`, `separator` or `encoding`" if self.parse_cache else ""
        )
        return SourceError(f"`{key}`: {self.label} has no column `{name}`; {choices(name, self.types)}{hint}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.con.execute(sql).fetchall()

    def bound(self, value: object) -> str:
        if (key := ("bound", repr(value))) not in self.derived:
            self.derived[key] = bound(self.con, value)
        return str(self.derived[key])

    def learn(self, sql: str) -> list[Any]:
        """Return the rows of a deterministic query on this table, from the cache if it has been run before."""
        if (key := ("rows", sql)) not in self.derived:
            parse_cache, origin = self.parse_cache or (None, "")
            self.derived[key] = (
                parse_cache.note(origin, key, lambda: self.rows(sql)) if parse_cache else self.rows(sql)
            )
        return list(self.derived[key])

    def has(self, condition: str) -> bool:
        """Say whether any row meets a condition. The search stops at the first."""
        return bool(self.learn(f"SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1"))

    def keep(self, select: str) -> str:
        """Materialize a deterministic query on this table once, and return SQL for its result."""
        if select not in self.derived and self.parse_cache:
            parse_cache, origin = self.parse_cache
            self.derived[select] = parquet(
                self.con, [parse_cache.file(origin, select, partial(save, self.con, select))]
            )
        elif select not in self.derived:
            name = f"flrwatch_{uuid.uuid4().hex}"
            self.con.execute(f"CREATE TEMP TABLE {name} AS {select}")
            self.derived[select] = name
        return str(self.derived[select])
