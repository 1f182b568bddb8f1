"""A source once it can be queried, and how the names in a monitor are matched with its columns."""

import re
import unicodedata
import uuid
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from typing import Any

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier, literals

NAMES_SHOWN, CELLS_SAMPLED = 30, 1000
BLANKS = (
    ",-,--,---,\u2013,\u2014,.,..,?,na,n/a,n.a.,<na>,nan,nat,null,\\n,none,nil,missing,no data,"  # noqa: SIM905
    "#n/a,#value!,#div/0!,#num!,#ref!,#null!".split(",")
)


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
    return bool(re.fullmatch(r"\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)", kind))


def is_blank(text: str) -> str:
    """Return SQL for whether a cell says that there is no reading."""
    return f"list_contains({literals(BLANKS)}, lower(trim(coalesce({text}, ''))))"


def too_many(flawed: int, total: int) -> bool:
    """Say whether unreadable cells are more than the stray ones, units and footers of an ordinary file."""
    return flawed > max(10, total / 100) or 0 < total == flawed


def temporary_name() -> str:
    return f"flrwatch_{uuid.uuid4().hex}"


@dataclass
class Table:
    """A relation, with what was found out in opening it. It runs each query once, however many monitors ask."""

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
    both_marks: bool = False
    """Whether one file with commas between its fields uses both marks."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    uniform: Collection[str] = ()
    """The columns that were added to tell files apart, where the source is one file named in full."""
    results: dict[str, Any] = field(default_factory=dict)
    filters: Counter[str] = field(default_factory=Counter)
    """How many monitors have filtered the table by each set of columns."""
    types: dict[str, str] = field(init=False)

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
        start, end = (every.index(numbered.get(as_number(n)) or self.column(n, key)) for n in (first, last))
        if end < start:
            raise SourceError(
                f"`{key}`: `{last}` comes before `{first}` in {self.label}; give the first column first"
            )
        return every[start : end + 1]

    def lacks(self, name: str, key: str) -> SourceError:
        hint = ". If those are garbled, set `header_row`, `separator` or `encoding`" if self.notes else ""
        return SourceError(f"`{key}`: {self.label} has no column `{name}`; {choices(name, self.types)}{hint}")

    def extended(self, columns: dict[str, str], joins: str = "") -> "Table":
        """Return the table with columns added or replaced."""
        every = {name: identifier(name) for name in self.types} | columns
        return replace(self, sql=f"(SELECT {select_list(every)} FROM {self.sql}{joins})")

    def rows(self, query: str) -> Any:
        if query not in self.results:
            self.results[query] = self.con.execute(query).fetchall()
        return self.results[query]

    def aggregate(self, aggregates: str, rows: str | None = None) -> Any:
        """Return the values of aggregates over the table, or over other `rows`."""
        return self.rows(f"SELECT {aggregates} FROM {rows or self.sql}")[0]

    def has(self, condition: str) -> bool:
        """Say whether any row meets a condition. The search stops at the first."""
        return bool(self.rows(f"SELECT 1 FROM {self.sql} WHERE {condition} LIMIT 1"))

    def share(self, name: str, pattern: str) -> float:
        """Return the share of a column's first cells, blanks aside, in which a regular expression is found."""
        text = f"left({identifier(name)}::VARCHAR, 100)"
        cells = self.rows(f"SELECT {text} FROM {self.sql} WHERE NOT {is_blank(text)} LIMIT {CELLS_SAMPLED}")
        return sum(bool(re.search(pattern, cell)) for (cell,) in cells) / max(len(cells), 1)

    def materialized(self, query: str) -> str:
        """Return the name of a temporary table that holds a query's result."""
        if query not in self.results:
            self.con.execute(f"CREATE TEMP TABLE {(name := temporary_name())} AS {query}")
            self.results[query] = name
        return str(self.results[query])


def select_list(columns: dict[str, str]) -> str:
    return ", ".join(f"{sql} AS {identifier(name)}" for name, sql in columns.items())
