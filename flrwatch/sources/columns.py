"""The columns that one monitor uses of one table, each with the type that its use calls for."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import duckdb

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dates import Timing, read_stamps
from flrwatch.sources.expressions import Expression, expression
from flrwatch.sources.numbers import number_in, read_numbers, refuse_flags
from flrwatch.sources.table import NAMES_SHOWN, Table, is_blank, is_numeric, match, select_list
from flrwatch.sources.timing import Clock, local_time, read_time


def _tidy_text(column: str) -> str:
    """Return SQL for a cell's text with invisible differences removed: odd spaces and separate accents."""
    return f"nfc_normalize(trim(replace(replace({column}, chr(160), ' '), chr(9), ' ')))"


class TypedColumns:
    """Collects typed columns as they are asked for, giving each one's quoted name. `relation` then gives them all.

    Attributes:
        numbers: The columns that hold numbers, with their SQL types.
        words: For each column of numbers whose text may hold words too, a column with those words.
        units: The unit that each column is converted to, if its cells carry one.
        referred: The columns that expressions and conditions read.
    """

    def __init__(self, table: Table, clock: Clock) -> None:
        self.table, self.clock, self.notes = table, clock, list(table.notes)
        self.numbers: dict[str, str] = {}
        self.words: dict[str, str] = {}
        self.units: dict[str, str] = {}
        self.referred: set[str] = set()
        self._select: dict[str, str] = {}
        self._joins: set[str] = set()
        self._where = ""

    def relation(self) -> str:
        """Return SQL for the columns so far. Text is slow to parse, so that is done once."""
        rows = self.table.sql + "".join(sorted(self._joins)) + self._where
        query = f"SELECT {select_list(self._select)} FROM {rows}"
        return self.table.materialized(query) if self.table.textual else f"({query})"

    def add(self, name: str, sql: str) -> str:
        """Add a computed column."""
        self._select[f"flrwatch {name}"] = sql
        return identifier(f"flrwatch {name}")

    def label(self, name: str, key: str = "") -> str:
        """Add a column as text, so that 007 keeps its zeros."""
        column = identifier(self.table.column(name, key))
        return self.add(f"label {name}", _tidy_text(column) if self.table.textual else f"{column}::VARCHAR")

    def number(self, name: str, key: str) -> str:
        """Add a column as numbers."""
        kind, column = self.table.types[name], identifier(name)
        if is_numeric(kind) or kind in ("BOOLEAN", '"NULL"'):
            self._select[name], self.numbers[name] = column, kind
            return column
        if kind != "VARCHAR":
            raise SourceError(f"`{key}`: column `{name}` is of type {kind}, but must hold numbers")
        refuse_flags(self.table, name)
        numbers = read_numbers(self.table, name)
        self.numbers[name] = "BIGINT" if numbers.whole else "DOUBLE"
        self._select[name] = f"TRY_CAST({numbers.sql} AS {self.numbers[name]})"
        if numbers.unit:
            self.units[name] = numbers.unit
            self.notes.append(f"the cells of `{name}` carry their unit, and are read in {numbers.unit}")
        if not numbers.plain:
            words = f"CASE WHEN {numbers.sql} IS NULL AND NOT {is_blank(column)} THEN {column} END"
            self.words[name] = self.add(f"words {name}", words)
        return column

    def typed(self, name: str) -> str:
        """Add a column with its proper type, which for a text file is inferred."""
        table, column = self.table, identifier(name)
        if name in self._select:
            return column
        if is_numeric(table.types[name]) or (table.textual and number_in(table, name)):
            return self.number(name, name)
        if not table.textual:
            self._select[name] = column
        elif table.share(name, r"(?i)^\s*(true|false)\s*$") > 0.9:
            self._select[name] = f"TRY_CAST({_tidy_text(column)} AS BOOLEAN)"
        elif timing := self._stamps(name):
            self._joins |= timing.joins
            self._select[name] = f"make_timestamp({local_time(timing, self.clock)})"
        else:
            self._select[name] = f"nullif({_tidy_text(column)}, '')"
        return column

    def time(self, start: datetime | None = None) -> str:
        """Add the local time, and drop the rows before `start`. A part that is no column's name is an expression."""
        clock = self.clock
        for text in clock.parts:
            if match(text, self.table.types) is None:
                self.table = self._with_expression(text)
        names = [self.table.column(text, "time") for text in clock.parts]
        timing = read_time(self.table, names, clock)
        self._joins |= timing.joins
        if timing.marks == "start" and clock.stamps == "end":
            raise SourceError(
                f"`time`: {self.table.label} has spans or numbered intervals, which are read by their start; "
                "set `stamps: start` for it"
            )
        if timing.marks == "end" and clock.stamps is None:
            self.notes.append("its hours count from 1, so each stamp is taken as the end of its interval")
        time = self.add("time", local_time(timing, clock, ends=(clock.stamps or timing.marks) == "end"))
        if start and self.table.types[names[0]].startswith(("TIMESTAMP", "DATE")):
            # A bound on the column itself lets DuckDB skip whole row groups.
            self._where = f" WHERE {identifier(names[0])} >= '{start.date()}'"
        elif start:
            self._where = f" WHERE coalesce({time} >= epoch_us(TIMESTAMP '{start}'), true)"
        return time

    def _with_expression(self, text: str) -> Table:
        """Return the table with an expression added. Text is parsed as timestamps only if the expression needs that."""
        table, found = self.table, self.parse(text, "time")
        names = [name for name, kind in table.types.items() if kind == "VARCHAR" and match(name, found.names)]
        typed = {name: sql for name in names if table.textual and (sql := number_in(table, name))}
        with suppress(duckdb.BinderException):
            return table.extended(typed).extended({text: found.sql})
        joins = ""
        for name in names:
            if name not in typed and (timing := self._stamps(name)):
                zoned = timing.utc and f"make_timestamptz({timing.utc})"
                typed[name] = zoned or f"make_timestamp({timing.wall})"
                joins += "".join(timing.joins)
        try:
            return table.extended(typed, joins).extended({text: found.sql})
        except duckdb.BinderException as error:
            raise self.failure("time", error) from None

    def _stamps(self, name: str) -> Timing | None:
        """Return SQL that reads a column of text as times, or None if it holds something else."""
        if self.table.share(name, r"\d.*[-/. ].*\d") <= 0.9:
            return None
        timing = read_stamps(self.table, name, self.clock.date_order)
        return timing if timing.readable > 0.5 else None

    def parse(self, text: str, key: str, series: Sequence[str] = ()) -> Expression:
        """Parse an expression, which must read at least one column or one of the `series`."""
        try:
            found = expression(self.table.con, text, key)
        except SourceError as error:
            raise SourceError(f"{self.table.lacks(text, key)}. As an expression, {error}") from None
        if not any(match(name, [*self.table.types, *series]) for name in found.names) and key != "where":
            raise self.table.lacks(text, key)
        return found

    def provide(self, found: Expression) -> list[str]:
        """Add the columns that an expression reads, also under its own spelling of their names, and list them."""
        names = []
        for spelt in found.names:
            if (name := match(spelt, self.table.types)) is not None:
                if spelt in found.split and self.table.types[name] == "VARCHAR":
                    self._select.setdefault(name, identifier(name))
                self.typed(name)
                self.referred.add(name)
                names.append(alias := name if spelt.lower() == name.lower() else spelt)
                self._select[alias] = self._select[name]
                self.numbers |= {alias: self.numbers[name]} if name in self.numbers else {}
        return names

    def failure(self, key: str, error: duckdb.Error) -> SourceError:
        """Return the error for a piece of the monitor's SQL that does not bind."""
        reason = str(error).partition("\n")[0].replace("WHERE clause", "it")
        return SourceError(
            f"`{key}` does not work on {self.table.label}: {reason}. Its columns are "
            f"{', '.join(list(self.table.types)[:NAMES_SHOWN])}; put names with spaces in double quotes"
        )
