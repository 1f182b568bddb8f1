"""The columns that one monitor uses of one table, each with the type that its use calls for."""

from dataclasses import replace

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.dates import read_stamps
from flrwatch.sources.expressions import Expression, expression
from flrwatch.sources.numbers import is_blank, read_numbers
from flrwatch.sources.table import Table, match
from flrwatch.sources.timing import Timing, is_numeric, local_time, number_in

DATED = r"\d.*[-/. ].*\d"


def tidy_text(column: str) -> str:
    """SQL for a cell without the differences that its author cannot see."""
    return f"nfc_normalize(trim(replace(replace({column}, chr(160), ' '), chr(9), ' ')))"


class Columns:
    """Collects typed columns as they are asked for; `relation` then gives them all."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout = table, layout
        self.numbers: dict[str, str] = {}
        """The columns that hold numbers, with their SQL types."""
        self.unread: dict[str, str] = {}
        """For each column that is parsed as numbers, a column with the text that could not be."""
        self._select: dict[str, str] = {}
        self._joins: dict[str, None] = {}

    def add(self, name: str, sql: str) -> str:
        """A column of our own making."""
        self._select[f"flrwatch {name}"] = sql
        return identifier(f"flrwatch {name}")

    def label(self, name: str) -> str:
        """A column as text, so that 007 keeps its zeros."""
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
        """A column as SQL should see it. Only text files leave that to be found out."""
        table, column = self.table, identifier(name)
        if name in self._select or (table.textual and number_in(table, name) and self._parsed(name)):
            return column
        if is_numeric(table.types[name]):
            return self.number(name, name)
        self._select[name] = self._from_text(name) if table.textual else column
        return column

    def time(self, parts: tuple[str, ...]) -> Timing:
        """The local time, as a column. A part that is no column's name is an expression."""
        for text in parts:
            if match(text, self.table.types) is None:
                self._compute(text)
        timing = local_time(self.table, [self.table.column(text, "time") for text in parts], self.layout)
        self._joins |= dict.fromkeys(timing.joins)
        return Timing(self.add("time", timing.sql), (), timing.hour_ending)

    def _compute(self, text: str) -> None:
        """Add an expression to the table. A text file's columns are numbers or still text to it."""
        table, found = self.table, self.parse(text, "time")
        names = [name for ref in found.names if table.textual and (name := match(ref, table.types))]
        typed = ", ".join(f"{number_in(table, n) or identifier(n)} AS {identifier(n)}" for n in names)
        rows = f"(SELECT * REPLACE ({typed}) FROM {table.sql})" if typed else table.sql
        self.table = replace(
            table, sql=f"(SELECT *, {found.sql} AS {identifier(text)} FROM {rows})", derived={}
        )

    def parse(self, text: str, key: str, others: tuple[str, ...] = ()) -> Expression:
        """An expression that reads at least one column, or one of these other names."""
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
                self.typed(name)
                if spelt.lower() != name.lower():
                    self._select[spelt] = self._select[name]
                    self.numbers |= {spelt: self.numbers[name]} if name in self.numbers else {}
                names.append(spelt if spelt.lower() != name.lower() else name)
        return names

    def relation(self) -> str:
        select = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in self._select.items())
        query = f"SELECT {select} FROM {self.table.sql}{''.join(self._joins)}"
        return self.table.keep(query) if self.table.textual else f"({query})"

    def _parsed(self, name: str) -> str:
        table, column = self.table, identifier(name)
        numbers = read_numbers(table, name)
        kind = "BIGINT" if numbers.whole else "DOUBLE"
        self._select[name], self.numbers[name] = f"TRY_CAST({numbers.sql} AS {kind})", kind
        if not numbers.plain:
            words = tuple(word for word in self.layout.missing if isinstance(word, str))
            unread = (
                f"CASE WHEN {numbers.sql} IS NULL AND NOT {is_blank(table, column, words)} THEN {column} END"
            )
            self.unread[name] = self.add(f"unread {name}", unread)
        return column

    def _from_text(self, name: str) -> str:
        table, column = self.table, identifier(name)
        text = f"nullif({tidy_text(column)}, '')"
        sample = f"(SELECT {column} FROM {table.sql} WHERE NOT {is_blank(table, column)} LIMIT 1000)"
        ((truths, figures),) = table.rows(
            f"SELECT avg((lower({text}) IN ('true', 'false'))::INT), "
            f"avg(regexp_matches({column}, '{DATED}')::INT) FROM {sample}"
        )
        if (truths or 0) > 0.9:
            return f"TRY_CAST({text} AS BOOLEAN)"
        if (figures or 0) > 0.9 and read_stamps(table, name, self.layout.date_order).dated > 0.5:
            timing = local_time(table, [name], self.layout)
            self._joins |= dict.fromkeys(timing.joins)
            return f"make_timestamp({timing.sql})"
        return text
