"""A variable's readings, as SQL on a table's typed columns."""

import re
from dataclasses import dataclass

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Variable
from flrwatch.schemas.limits import MAX_SEGMENTS
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.sources.columns import TypedColumns
from flrwatch.sources.expressions import Expression
from flrwatch.sources.table import as_number, choices, match

_MINDS_GAPS = {"OPERATOR_COALESCE", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "SUBQUERY"}


@dataclass(frozen=True)
class ValueSql:
    """SQL for a row's reading or, with `positions`, for the list of its readings."""

    variable: Variable
    sql: str
    inputs: list[str]
    """The columns of numbers that it is made of; with `positions`, one for each."""
    rows: str = "true"
    """SQL for whether a row is one of this variable's."""
    unguarded: str | None = None
    """An expression as it is before its errors, such as a failed cast, are turned into gaps."""
    positions: tuple[float, ...] = ()


class Values:
    """The variables of one table. A second source need not have the monitor's `series`."""

    def __init__(self, columns: TypedColumns, layout: Layout, is_main: bool) -> None:
        self.columns, self.layout, table = columns, layout, columns.table
        self.series: dict[str, str] = {}
        """SQL for each series that an expression uses, by its spelling there."""
        self.rows_used: list[str] = []
        """With series: the conditions for the rows that are read at all."""
        self._names: list[str] = []
        if (series := layout.series) and (is_main or match(series.name, table.types)):
            self._name = columns.label(series.name, "series.name")
            self._value = table.column(series.value, "series.value")
            columns.number(self._value, "series.value")
            listed = f"SELECT DISTINCT {self._name} FROM {columns.relation()} ORDER BY 1 LIMIT {MAX_SEGMENTS}"
            self._names = [name for (name,) in table.rows(listed) if name]

    def of(self, variable: Variable, key: str) -> ValueSql:
        columns, text = self.columns, variable.value or variable.label
        if variable.columns is not None:
            return self._along_the_row(variable, columns.table.between(*variable.columns, key), key)
        if (name := match(text, self._names)) is not None:
            return ValueSql(variable, self._one_series(name), [self._value], self.rows_used[-1])
        if (name := match(text, columns.table.types)) is not None:
            sql = columns.number(name, key)
            if variable.unit and columns.units.get(name, variable.unit) != variable.unit:
                raise SourceError(
                    f"`{key}`: the cells of `{name}` are read in {columns.units[name]}, but `unit` is {variable.unit}; "
                    f"change `unit`, or convert them with an expression such as `{sql} / 1000`"
                )
            return ValueSql(variable, sql, [name])
        try:
            found = columns.parse(text, key, self._names)
        except SourceError:
            if not (self._names and re.fullmatch(r"[\w .-]+", text)):
                raise
            raise SourceError(f"`{key}`: there is no series `{text}`; {choices(text, self._names)}") from None
        return self._computed(variable, found, key)

    def _one_series(self, name: str) -> str:
        self.rows_used.append(f"{self._name} = {literal(name)}")
        return f"CASE WHEN {self.rows_used[-1]} THEN {identifier(self._value)} END"

    def _computed(self, variable: Variable, found: Expression, key: str) -> ValueSql:
        """Return SQL for an expression that keeps gaps. Plain SQL makes `greatest(18 - t, 0)` 0 where t is NULL."""
        inputs = [name for name in self.columns.provide(found) if name in self.columns.numbers]
        used = {spelt: name for spelt in found.names if (name := match(spelt, self._names))}
        if len(set(used.values())) > 1:
            remedy = "join them in a `query`"
            raise SourceError(f"`{key}` combines two series, which lie in different rows; {remedy}")
        self.series |= {spelt: self._one_series(name) for spelt, name in used.items()}
        gaps = [f"coalesce(isnan({identifier(name)}::DOUBLE), true)" for name in (*inputs, *used)]
        sql = found.sql
        if gaps and not found.kinds & _MINDS_GAPS:
            gap = (" AND " if "CASE_EXPR" in found.kinds else " OR ").join(gaps)
            sql = f"CASE WHEN NOT ({gap}) THEN {sql} END"
        guarded = sql if "SUBQUERY" in found.kinds else f"try({sql}::DOUBLE)"
        if used:
            return ValueSql(variable, guarded, [*inputs, self._value], self.rows_used[-1], sql)
        return ValueSql(variable, guarded, inputs, unguarded=sql)

    def _along_the_row(self, variable: Variable, names: list[str], key: str) -> ValueSql:
        """Spread the columns evenly over the day. Without `time`, names that are all numbers are the positions."""
        if len(names) < 2:
            raise SourceError(f"`{key}`: `columns` needs a first column and a later one")
        numbers = ", ".join(f"{self.columns.number(name, key)}::DOUBLE" for name in names)
        positions = [number for name in names if (number := as_number(name)) is not None]
        if self.layout.timed or len(set(positions)) < len(names):
            length = min(self.layout.calendar.length, 86_400) if self.layout.timed else len(names)
            positions = [n * length / len(names) for n in range(len(names))]
        return ValueSql(variable, f"[{numbers}]", names, positions=tuple(positions))
