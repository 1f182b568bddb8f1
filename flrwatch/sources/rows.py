"""One table's rows as SQL for readings: their segment, period, position and values."""

from datetime import datetime

import duckdb

from flrwatch.schemas.layout import Layout, Variable
from flrwatch.schemas.quoting import identifier, literal
from flrwatch.sources.columns import TypedColumns
from flrwatch.sources.table import Table, match, select_list
from flrwatch.sources.timing import Clock
from flrwatch.sources.units import unit_columns
from flrwatch.sources.values import Values, ValueSql

CURVE, POSITION = '"flrwatch curve"', '"flrwatch position"'
# Sorting a table costs about as much as this many monitors' scans of it.
MONITORS_BEFORE_SORTING = 8
# Names that end in a number are put in the order of that number.
_NATURAL_ORDER = r"""
if(typeof({0}) = 'VARCHAR', regexp_replace({0}::VARCHAR, '\d+$', ''), NULL),
if(typeof({0}) = 'VARCHAR', TRY_CAST(regexp_extract({0}::VARCHAR, '\d+$') AS HUGEINT), NULL), {0}
"""


class SourceRows:
    """One table's part in a monitor's readings. `main` is the monitor's own source, if this is another.

    Attributes:
        typed: SQL for the columns that the monitor uses, each with its proper type.
        sql: SQL for the same rows with NULL for what `missing` names, and with the columns below.
        place: The column of the row's local time, or else of the number of its curve.
        keep: SQL for whether a row passes the monitor's `where`, which is evaluated before `missing` applies.
        own: The same for each variable's own `where`.
        missing: For each column of readings, a column that says whether `missing` names its cell.
        units: The columns that may say which unit a row is in, unless the monitor takes them into account.
        placed: How many of the `total` rows have a `place`, of which the greatest is `newest`.
        in_use: SQL for whether a row has a `place`, and belongs to a series that is read.
    """

    def __init__(
        self,
        table: Table,
        layout: Layout,
        variables: dict[int, Variable],
        clock: Clock,
        start: datetime | None,
        main: "SourceRows | None",
    ) -> None:
        self.table, self.layout, self.main = table, layout, main or self
        self.columns = columns = TypedColumns(table, clock)
        self.place = columns.time(start) if layout.timed else CURVE
        # A second source, such as one weather station for all meters, need not have every column of `by`.
        # Nor does the name of its one file say which device it is for.
        self.by = [
            columns.label(name, "by")
            for name in layout.by
            if not main or (match(name, table.types) and not match(name, table.uniform))
        ]
        reader = Values(columns, layout, is_main=not main)
        self.values = {n: reader.of(variable, self._key(n)) for n, variable in variables.items()}
        self.measured = list(columns.numbers)

        self._added: dict[str, str] = {}
        self.keep, filtered = self._condition("keep", None if main else layout.where)
        self.filters_values = bool(filtered) and {*filtered} <= {*self.measured}
        self.own = {n: self._condition(f"keep {n}", v.where)[0] for n, v in variables.items()}
        conditions = list(self._added.values())
        referred = {*columns.referred, *(match(name, table.types) for name in layout.by)}
        self.units = {name: columns.label(name) for name in unit_columns(table) if name not in referred}

        self.typed = self._shared(columns.relation(), filtered) if layout.timed else self._numbered()
        coded = self.measured if layout.missing else []
        self.missing = {name: self._add(f"missing {name}", self._is_code(name)) for name in coded}
        self.sql = self._prepared(reader.series)
        for sql in conditions:
            self._check("where", sql, self.typed)
        for number, value in self.values.items():
            if value.unguarded:
                self._check(self._key(number), value.unguarded, self.sql)

        places = f"count(*), count({self.place}), max({self.place})"
        self.total, self.placed, self.newest = table.aggregate(places, self.typed)
        # A filter on the time computes it a second time, which for a time zone costs more than all the rest.
        placed = f"{self.place} IS NOT NULL AND " if self.placed < self.total else ""
        self.in_use = f"{placed}({' OR '.join(reader.rows_used) or 'true'})"

    def _key(self, number: int) -> str:
        return "x" if number < len(self.layout.x) else "y"

    def _add(self, name: str, sql: str) -> str:
        """Add a column that is computed from the typed ones, and return its quoted name."""
        self._added[f"flrwatch {name}"] = sql
        return identifier(f"flrwatch {name}")

    def _condition(self, name: str, text: str | None) -> tuple[str, list[str]]:
        """Return SQL for whether a row meets a condition, and the columns that the condition reads."""
        if text is None:
            return "true", []
        found = self.columns.parse(text, "where")
        return self._add(name, found.sql), self.columns.provide(found)

    def _shared(self, rows: str, filtered: list[str]) -> str:
        """Sort rows that many monitors each take a few of, as with `site = 'north'`, so that scans skip the rest."""
        query = f"FROM {rows} ORDER BY {', '.join(map(identifier, filtered))}, {self.place}"
        self.table.filters[query] += bool(filtered)
        return self.table.materialized(query) if self.table.filters[query] > MONITORS_BEFORE_SORTING else rows

    def _numbered(self) -> str:
        """Return the typed rows with each one's curve, numbered within its segment, and its position on the curve."""
        layout, columns, table = self.layout, self.columns, self.table
        if layout.curve is None:
            order = columns.add("row", "row_number() OVER ()")
            present = " OR ".join(f"list_count({v.sql}) > 0" for v in self.values.values() if v.positions)
        else:
            curve = columns.typed(table.column(layout.curve, "curve"))
            order, present = _NATURAL_ORDER.format(curve), f"{curve} IS NOT NULL"
        position = "0e0"
        if layout.position is not None:
            position = f"{columns.number(table.column(layout.position, 'position'), 'position')}::DOUBLE"
        rank = f"dense_rank() OVER (PARTITION BY {', '.join([f'({present})', *self.by])} ORDER BY {order})"
        number = f"CASE WHEN ({present}) AND isfinite({position}) THEN {rank} END"
        return f"(SELECT *, {number} AS {CURVE}, {position} AS {POSITION} FROM {columns.relation()})"

    def _is_code(self, name: str) -> str:
        """Return SQL for whether a cell holds a number that `missing` names, in the column's own precision."""
        kind = "FLOAT" if self.columns.numbers[name] == "FLOAT" else "DOUBLE"
        codes = ", ".join(f"TRY_CAST({literal(code)} AS {kind})" for code in self.layout.missing)
        return f"coalesce({identifier(name)}::{kind} IN ({codes}), false)"

    def _prepared(self, series: dict[str, str]) -> str:
        gaps = {name: f"if({self._is_code(name)}, NULL, {identifier(name)})" for name in self.missing}
        kept = f"* REPLACE ({select_list(gaps)})" if gaps else "*"
        rows = f"(SELECT {kept}, {select_list(self._added)} FROM {self.typed})" if self._added else self.typed
        return f"(SELECT *, {select_list(series)} FROM {rows})" if series else rows

    def _check(self, key: str, sql: str, rows: str) -> None:
        """Bind a piece of the user's SQL alone, in a place where an aggregate or a window is not allowed."""
        try:
            self.table.con.sql(f"SELECT 1 FROM {rows} WHERE ({sql}) IS NULL")
        except duckdb.Error as error:
            raise self.columns.failure(key, error) from None

    def selects(self, rejected: bool = False) -> list[str]:
        """Return a SELECT for each set of variables that share their lag and their positions.

        It gives the readings that pass each `where`, or else those that are `rejected` by one.
        """
        if rejected and {self.keep, *self.own.values()} == {"true"}:
            return []
        rows, main = self.sql, self.main
        if self.by != main.by:
            segments = f"SELECT DISTINCT {', '.join(main.by)} FROM {main.sql} WHERE {main.keep}"
            rows += f" {'NATURAL' if self.by else 'CROSS'} JOIN ({segments} AND {main.place} IS NOT NULL)"
        chosen = f"({' AND '.join([self.keep, *self.own.values()])}) IS NOT true" if rejected else self.keep
        shapes = {n: (value.variable.lag, value.positions) for n, value in self.values.items()}
        selects = []
        for shape in dict.fromkeys(shapes.values()):
            readings = (
                f"{self._reading(n, rejected) if shapes.get(n) == shape else 'NULL::DOUBLE'} AS v{n}"
                for n in range(len(self.layout.variables))
            )
            listed = ", ".join([self._location(*shape), *readings])
            selects.append(f"SELECT {listed} FROM {rows} WHERE {chosen} AND {self.in_use}")
        return selects

    def _location(self, lag: int, positions: tuple[float, ...]) -> str:
        """Return the select list of a reading's segment, period and position. `positions` lie along its row."""
        along = f"unnest({list(positions)}::DOUBLE[])" if positions else None
        period, position = CURVE, along or POSITION
        if self.layout.timed:
            later = f" + ({along} * 1e6)::BIGINT" if along else ""
            period, position = self.layout.calendar.place_sql(self.place + later)
        return f"{_segment(self.main.by)} AS segment, {period} + {lag} AS period, {position} AS position"

    def _reading(self, number: int, rejected: bool) -> str:
        value, own = self.values[number], self.own[number]
        sql = f"unnest({value.sql})" if value.positions else f"{value.sql}::DOUBLE"
        if rejected:
            return f"CASE WHEN {value.rows} AND ({self.keep} AND {own}) IS NOT true THEN coalesce({sql}, 'nan') END"
        if value.variable.absent != "gap":
            sql = f"coalesce({sql}, CASE WHEN {self._is_bad(value)} THEN '-inf'::DOUBLE END)"
        return sql if own == "true" else f"CASE WHEN {own} THEN {sql} END"

    def _is_bad(self, value: ValueSql) -> str:
        """Return SQL for whether a reading comes from a cell that holds a `missing` code or words."""
        cells = [
            f"{self.missing.get(name, 'false')} OR {self.columns.words.get(name, 'NULL')} IS NOT NULL"
            for name in value.inputs
        ]
        if value.positions:
            return f"unnest([{', '.join(cells)}])"
        return f"{value.rows} AND ({' OR '.join(cells) or 'false'})"

    def curve_labels(self, curve: str) -> str:
        label = identifier(self.table.column(curve, "curve"))
        listed = f"{_segment(self.by)} AS segment, {CURVE} AS period, {label}::VARCHAR AS label"
        return f"SELECT DISTINCT {listed} FROM {self.typed} WHERE {CURVE} IS NOT NULL"


def _segment(labels: list[str]) -> str:
    """Return SQL for a segment's name. Slashes are escaped, or a/b and c would collide with a and b/c."""
    if len(labels) < 2:
        return f"coalesce({labels[0]}, '')" if labels else "''"
    escaped = (rf"replace(replace(coalesce({label}, ''), '\', '\\'), '/', '\/')" for label in labels)
    return f"concat_ws('/', {', '.join(escaped)})"
