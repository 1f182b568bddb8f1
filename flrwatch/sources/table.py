"""A source once it can be queried."""

import hashlib
import unicodedata
import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import duckdb

from flrwatch.schemas.errors import SourceError

NAMES_SHOWN = 30


def folded(name: str) -> str:
    """A name without the differences that people do not mean: case, spacing and underscores."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def match(name: str, known: Collection[str]) -> str | None:
    """The one known name that is meant, if there is one."""
    if name in known:
        return name
    alike = [other for other in known if folded(other) == folded(name)]
    return alike[0] if len(alike) == 1 else None


def choices(name: str, known: Collection[str]) -> str:
    """For a message about an unknown name: the nearest known one, then all."""
    names = list(known)
    nearest = "".join(f"the nearest is `{other}`; " for other in get_close_matches(name, names, 1, 0.5))
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return f"{nearest}it has {', '.join(names[:NAMES_SHOWN]) or 'none'}{more}"


def too_many(flawed: int, total: int) -> bool:
    """Whether unreadable cells are more than the stray ones, units and footers of an ordinary file."""
    return flawed > max(10, total / 100) or 0 < total == flawed


def bound(con: duckdb.DuckDBPyConnection, value: object) -> str:
    """SQL for a value. It is bound to a variable, since views and SQL that is run later take no parameters."""
    name = f"flrwatch_{hashlib.sha256(repr(value).encode()).hexdigest()[:32]}"
    con.execute(f"SET VARIABLE {name} = ?", [value])
    return f"getvariable('{name}')"


@dataclass
class Table:
    """A relation, and what was learnt in opening it."""

    con: duckdb.DuckDBPyConnection
    sql: str
    label: str
    """How messages name it."""
    textual: bool = False
    """Whether it came from text, so that its columns' types are still to be found."""
    decimal: str | None = None
    """The decimal mark, if the user gave it."""
    marks: frozenset[str] = frozenset()
    """The decimal marks that the first rows were seen to use."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    types: dict[str, str] = field(init=False)
    derived: dict[object, Any] = field(default_factory=dict)
    """What has been worked out from its text, for other monitors to reuse."""

    def __post_init__(self) -> None:
        relation = self.con.sql(f"FROM {self.sql}")
        self.types = dict(zip(relation.columns, map(str, relation.types), strict=True))

    def column(self, name: str, key: str) -> str:
        """The column that the monitor's `key` names."""
        if (found := match(name, self.types)) is None:
            raise self.lacks(name, key)
        return found

    def lacks(self, name: str, key: str) -> SourceError:
        hint = ". If those are garbled, set `header_row`, `separator` or `encoding`" if self.textual else ""
        return SourceError(f"`{key}`: {self.label} has no column `{name}`; {choices(name, self.types)}{hint}")

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.con.execute(sql).fetchall()

    def bound(self, value: object) -> str:
        if (key := ("bound", repr(value))) not in self.derived:
            self.derived[key] = bound(self.con, value)
        return str(self.derived[key])

    def has(self, condition: str) -> bool:
        """Whether any row meets a condition; the search stops at the first."""
        return bool(self.rows(f"SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1"))

    def keep(self, select: str) -> str:
        """Compute a query once, and name its result."""
        if select not in self.derived:
            name = f"flrwatch_{uuid.uuid4().hex}"
            self.con.execute(f"CREATE TEMP TABLE {name} AS {select}")
            self.derived[select] = name
        return str(self.derived[select])
