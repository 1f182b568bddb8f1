"""The columns that one monitor uses of one table, each with the type that its use calls for."""

from datetime import datetime

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dates import read_stamps
from flrwatch.sources.expressions import Expression, expression
from flrwatch.sources.numbers import is_blank, number_in, read_numbers, refuse_flags
from flrwatch.sources.table import Table, is_numeric, match
from flrwatch.sources.timing import Clock, Timing, read_time

DATED = r"\d.*[-/. ].*\d"


def tidy_text(column: str) -> str:
    """Return SQL for a cell's text with invisible differences removed: odd spaces and separate accents."""
    return f"nfc_normalize(trim(replace(replace({column}, chr(160), ' '), chr(9), ' ')))"


def failure(table: Table, key: str, error: duckdb.Error) -> SourceError:
    """Return the error for a piece of the monitor's SQL that does not bind."""
    reason = str(error).partition("\n")[0].replace("WHERE clause", "it")
    return SourceError(
        f"`{key}` does not work on {table.label}: {reason}. Its columns are "
        f"{', '.join(list(table.types)[:30])}; put names with spaces in double quotes"
    )


class TypedColumns:
    """Collects typed columns as they are asked for; `relation` then gives them all."""

    def __init__(self, table: Table, layout: Layout, clock: Clock) -> None:
        self.table, self.layout, self.clock = table, layout, clock
        self.notes: list[str] = []
        self.units: dict[str, str] = {}
        """The unit that each column is converted to, if its cells carry one."""
        self.numbers: dict[str, str] = {}
        """The columns that hold numbers, with their SQL types."""
        self.unread: dict[str, str] = {}
        """For each column that is parsed as numbers, a column with the text that could not be."""
        self.worded: dict[str, str] = {}
        """For each of those, a column that says whether the cell has words, even those that `missing` lists."""
        self.referred: set[str] = set()
        """The columns that expressions and conditions read."""
        self._select: dict[str, str] = {}
        self._joins: dict[str, None] = {}
        self._stored_bound = self._bound = ""

    def add(self, name: str, sql: str) -> str:
        """Add a computed column, and return its quoted name."""
        self._select[f"flrwatch {name}"] = sql
        return identifier(f"flrwatch {name}")

    def label(self, name: str) -> str:
        """Add a column as text, so that 007 keeps its zeros, and return its quoted name."""
        column = identifier(name)
        return self.add(f"label {name}", tidy_text(column) if self.table.textual else f"{column}::VARCHAR")

    def number(self, name: str, key: str) -> str:
        kind, column = self.table.types[name], identifier(name)
        if kind == "VARCHAR":
            return self._parsed(name)
        if not (is_numeric(kind) or kind == "BOOLEAN" or kind == '"NULL"'):
            raise SourceError(f"`{key}`: column `{name}` is of type {kind}, but must hold numbers")
        self._select[name], self.numbers[name] = column, kind
        return column

    def typed(self, name: str) -> str:
        """Add a column with its proper type, which for a text file is inferred, and return its quoted name."""
        table, column = self.table, identifier(name)
        if name in self._select or (table.textual and number_in(table, name) and self._parsed(name)):
            return column
        if is_numeric(table.types[name]):
            return self.number(name, name)
        self._select[name] = self._from_text(name) if table.textual else column
        return column

    def time(self, start: datetime | None = None) -> str:
        """Add the local time as a column, and drop the rows before `start`.

        A part of the time that is no column's name is an expression.
        """
        clock = self.clock
        for text in clock.parts:
            if match(text, self.table.types) is None:
                self.table = self._computed(text)
        timing = read_time(self.table, [self.table.column(text, "time") for text in clock.parts], clock)
        self._joins |= dict.fromkeys(timing.joins)
        if timing.marks == "start" and clock.stamps == "end":
            raise SourceError(
                f"`time`: {self.table.label} has spans or numbered intervals, which are read by their start; "
                "set `stamps: start` for it"
            )
        if timing.marks == "end" and clock.stamps is None:
            self.notes.append("its hours count from 1, so each stamp is taken as the end of its interval")
        time = self.add("time", timing.local(self.table, clock, ends=(clock.stamps or timing.marks) == "end"))
        first = self.table.column(clock.parts[0], "time")
        if start and not self.table.textual and self.table.types[first].startswith(("TIMESTAMP", "DATE")):
            # A bound on the column itself lets DuckDB skip whole row groups.
            self._stored_bound = f" WHERE {identifier(first)} >= '{start.date()}'"
        elif start:
            self._bound = f" WHERE coalesce({time} >= epoch_us(TIMESTAMP '{start}'), true)"
        return time

    def _computed(self, text: str) -> Table:
        """Return the table with an expression added. Text is parsed as timestamps only if the expression needs that."""
        table, found = self.table, self.parse(text, "time")
        names = [
            name
            for ref in found.names
            if (name := match(ref, table.types)) and table.types[name] == "VARCHAR"
        ]
        numbers = {name: sql for name in names if table.textual and (sql := number_in(table, name))}
        # The comment keeps apart what is remembered for monitors in different zones.
        column = {text: f"{found.sql} /* {self.clock.zone} */"}
        lasting = "SUBQUERY" not in found.kinds
        try:
            return table.extended(numbers).extended(column, lasting=lasting)
        except duckdb.BinderException:
            stamps = {
                name: timing for name in names if name not in numbers and (timing := self._stamps(name))
            }
        typed = {
            name: f"make_timestamptz({timing.utc})" if timing.utc else f"make_timestamp({timing.wall})"
            for name, timing in stamps.items()
        }
        joins = "".join(join for timing in stamps.values() for join in timing.joins)
        try:
            return table.extended(numbers | typed, joins).extended(column, lasting=lasting)
        except duckdb.BinderException as error:
            raise failure(table, "time", error) from None

    def parse(self, text: str, key: str, others: tuple[str, ...] = ()) -> Expression:
        """Parse an expression, which must read at least one column or one of the names in `others`."""
        try:
            found = expression(self.table.con, text, key)
        except SourceError as error:
            raise SourceError(f"{self.table.lacks(text, key)}. As an expression, {error}") from None
        if not any(match(name, [*self.table.types, *others]) for name in found.names) and key != "where":
            raise self.table.lacks(text, key)
        return found

    def provide(self, found: Expression) -> list[str]:
        """Make the columns of an expression available, also under its own spelling of their names."""
        names = []
        for spelt in found.names:
            if (name := match(spelt, self.table.types)) is not None:
                if spelt in found.split and self.table.types[name] == "VARCHAR":
                    self._select.setdefault(name, identifier(name))
                self.typed(name)
                self.referred.add(name)
                if spelt.lower() != name.lower():
                    self._select[spelt] = self._select[name]
                    self.numbers |= {spelt: self.numbers[name]} if name in self.numbers else {}
                names.append(spelt if spelt.lower() != name.lower() else name)
        return names

    def relation(self) -> str:
        select = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in self._select.items())
        query = f"SELECT {select} FROM {self.table.sql}{''.join(self._joins)}{self._stored_bound}"
        rows = self.table.keep(query) if self.table.textual else f"({query})"
        return f"(FROM {rows}{self._bound})" if self._bound else rows

    def only(self, added: str) -> str:
        """Return the relation with just one computed column, so that monitors can share queries on it."""
        (sql,) = (sql for name, sql in self._select.items() if identifier(name) == added)
        rows = f"{self.table.sql}{''.join(self._joins)}{self._stored_bound}"
        return f"(FROM (SELECT {sql} AS {added} FROM {rows}){self._bound})"

    def _parsed(self, name: str) -> str:
        table, column = self.table, identifier(name)
        refuse_flags(table, name)
        numbers = read_numbers(table, name)
        if numbers.unit and name not in self.units:
            self.units[name] = numbers.unit
            self.notes.append(f"the cells of `{name}` carry their unit, and are read in {numbers.unit}")
        kind = "BIGINT" if numbers.whole else "DOUBLE"
        self._select[name], self.numbers[name] = f"TRY_CAST({numbers.sql} AS {kind})", kind
        if not numbers.plain:
            words = tuple(word for word in self.layout.missing if isinstance(word, str))
            unread = (
                f"CASE WHEN {numbers.sql} IS NULL AND NOT {is_blank(table, column, words)} THEN {column} END"
            )
            self.unread[name] = self.add(f"unread {name}", unread)
            if any(variable.absent != "gap" for variable in self.layout.variables):
                worded = f"{numbers.sql} IS NULL AND NOT {is_blank(table, column)}"
                self.worded[name] = self.add(f"worded {name}", worded)
        return column

    def _from_text(self, name: str) -> str:
        table, text = self.table, f"nullif({tidy_text(identifier(name))}, '')"
        if self._share(name, f"lower({text}) IN ('true', 'false')") > 0.9:
            return f"TRY_CAST({text} AS BOOLEAN)"
        if timing := self._stamps(name):
            self._joins |= dict.fromkeys(timing.joins)
            return f"make_timestamp({timing.local(table, self.clock)})"
        return text

    def _stamps(self, name: str) -> Timing | None:
        """Return SQL that reads a column of text as times, or None if it holds something else."""
        figures = self._share(name, f"regexp_matches({identifier(name)}, '{DATED}')")
        dated = figures > 0.9 and read_stamps(self.table, name, self.clock.date_order).dated > 0.5
        return read_time(self.table, [name], self.clock) if dated else None

    def _share(self, name: str, condition: str) -> float:
        table, column = self.table, identifier(name)
        sample = f"(SELECT {column} FROM {table.sql} WHERE NOT {is_blank(table, column)} LIMIT 1000)"
        return float(table.learn(f"SELECT coalesce(avg(({condition})::INT), 0) FROM {sample}")[0][0])
