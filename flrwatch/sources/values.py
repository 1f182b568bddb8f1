"""A variable's readings, as SQL on a table's typed columns."""

import re
from dataclasses import dataclass, replace

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import SeriesColumns, Variable
from flrwatch.schemas.limits import MAX_SEGMENTS
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.columns import TypedColumns
from flrwatch.sources.expressions import Expression
from flrwatch.sources.table import as_number, choices, match

_MINDS_GAPS = {"OPERATOR_COALESCE", "OPERATOR_IS_NULL", "OPERATOR_IS_NOT_NULL", "SUBQUERY"}


@dataclass(frozen=True)
class ValueSql:
    """SQL for a row's reading or, with `positions`, for the list of its readings."""

    sql: str
    positions: tuple[float, ...] = ()
    unguarded: str | None = None
    """An expression as it is before its errors, such as a failed cast, are turned into gaps."""
    inputs: tuple[str, ...] = ()
    """The columns of numbers that it is made of; with `positions`, one for each."""
    rows: str = "true"
    """SQL for whether a row is one of this variable's."""


class Values:
    """The variables of one table."""

    def __init__(self, columns: TypedColumns, series: SeriesColumns | None) -> None:
        self.columns = columns
        self.series: dict[str, str] = {}
        """SQL for each series that is used, by the name that it is used under."""
        self.rows_used: list[str] = []
        """With series: the conditions for the rows that are read at all."""
        self._names: tuple[str, ...] = ()
        if series is not None:
            table = columns.table
            name = table.column(series.name, "series.name")
            self._value = table.column(series.value, "series.value")
            columns.number(self._value, "series.value")
            self._name = columns.label(name)
            listed = f"SELECT DISTINCT {self._name} FROM {columns.relation()} ORDER BY 1 LIMIT {MAX_SEGMENTS}"
            self._names = tuple(name for (name,) in table.learn(listed) if name)

    def of(self, variable: Variable, key: str) -> ValueSql:
        if variable.columns is not None:
            return self._along_the_row(*variable.columns, key)
        columns, text = self.columns, variable.value or variable.label
        if (name := match(text, self._names)) is not None:
            return ValueSql(self._one_series(name), inputs=(self._value,), rows=self.rows_used[-1])
        if (name := match(text, columns.table.types)) is not None:
            sql = columns.number(name, key)
            if variable.unit and columns.units.get(name, variable.unit) != variable.unit:
                raise SourceError(
                    f"`{key}`: the cells of `{name}` are read in {columns.units[name]}, but `unit` is {variable.unit}; "
                    f"change `unit`, or convert them with an expression such as `{sql} / 1000`"
                )
            return ValueSql(sql, inputs=(name,))
        try:
            found = columns.parse(text, key, self._names)
        except SourceError:
            if self._names and re.fullmatch(r"[\w .-]+", text):
                raise SourceError(
                    f"`{key}`: there is no series `{text}`; {choices(text, self._names)}"
                ) from None
            raise
        return self._computed(found, key)

    def _one_series(self, name: str) -> str:
        self.rows_used.append(f"{self._name} = {self.columns.table.bound(name)}")
        return f"CASE WHEN {self.rows_used[-1]} THEN {identifier(self._value)} END"

    def _computed(self, found: Expression, key: str) -> ValueSql:
        """Return SQL for an expression that keeps gaps. Plain SQL makes `greatest(18 - t, 0)` 0 where t is NULL."""
        inputs = [name for name in self.columns.provide(found) if name in self.columns.numbers]
        used = {spelt: name for spelt in found.names if (name := match(spelt, self._names))}
        if len(set(used.values())) > 1:
            raise SourceError(
                f"`{key}` combines two series, which lie in different rows; join them in a `query`"
            )
        self.series |= {spelt: self._one_series(name) for spelt, name in used.items()}
        gaps = [f"coalesce(isnan({identifier(name)}::DOUBLE), true)" for name in (*inputs, *used)]
        sql = found.sql
        if gaps and not found.kinds & _MINDS_GAPS:
            gap = (" AND " if "CASE_EXPR" in found.kinds else " OR ").join(gaps)
            sql = f"CASE WHEN NOT ({gap}) THEN {sql} END"
        value = ValueSql(
            sql if "SUBQUERY" in found.kinds else f"try(({sql})::DOUBLE)", (), sql, tuple(inputs)
        )
        return replace(value, inputs=(*inputs, self._value), rows=self.rows_used[-1]) if used else value

    def _along_the_row(self, first: str, last: str, key: str) -> ValueSql:
        layout, names = self.columns.layout, self.columns.table.between(first, last, key)
        if len(names) < 2:
            raise SourceError(f"`{key}`: `columns` needs a first column and a later one")
        numbers = ", ".join(f"{self.columns.number(name, key)}::DOUBLE" for name in names)
        if layout.timed:
            length = min(layout.calendar.length, 86_400)
            positions = [n * length / len(names) for n in range(len(names))]
        else:
            positions = [number for name in names if (number := as_number(name)) is not None]
            positions = (
                positions if len(set(positions)) == len(names) else list(map(float, range(len(names))))
            )
        return ValueSql(f"[{numbers}]", tuple(positions), inputs=tuple(names))
