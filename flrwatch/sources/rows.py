"""One table's rows as SQL for readings: their segment, period, position and values."""

from datetime import datetime

import duckdb

from flrwatch.schemas.layout import Layout, Variable
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.columns import TypedColumns, failure
from flrwatch.sources.sharing import narrowed
from flrwatch.sources.table import Table, match
from flrwatch.sources.timing import Clock
from flrwatch.sources.units import unit_columns
from flrwatch.sources.values import Values, ValueSql

# Whole-number division rounds towards 0, so times are first moved past the year 0, by about 3,000 years.
_MICROSECONDS_AHEAD = 10**17
CURVE, POSITION = '"flrwatch curve"', '"flrwatch position"'
_ROW = "flrwatch row"
_NATURAL_ORDER = (
    r"regexp_replace({0}::VARCHAR, '\d+$', ''), TRY_CAST(regexp_extract({0}::VARCHAR, '\d+$') AS HUGEINT)"
)


class SourceRows:
    """One table's part in a monitor's readings."""

    def __init__(
        self,
        table: Table,
        layout: Layout,
        variables: dict[int, Variable],
        clock: Clock,
        is_main: bool,
        start: datetime | None,
    ) -> None:
        if not layout.timed and layout.curve is None:
            table = table.extended({_ROW: "row_number() OVER ()"})
        self.table, self.layout, self.variables = table, layout, variables
        self.columns = columns = TypedColumns(table, layout, clock)
        self.time = columns.time(start) if layout.timed else None
        # A second source, such as one weather station for all meters, need not have every column of `by`.
        # Nor does the name of its one file say which device it is for.
        self.by = {
            name: columns.label(table.column(name, "by"))
            for name in layout.by
            if is_main or (match(name, table.types) and match(name, table.uniform) is None)
        }
        series = (
            layout.series if is_main or (layout.series and match(layout.series.name, table.types)) else None
        )
        self.reader = Values(columns, series)
        self.values = {n: self.reader.of(v, self._key(n)) for n, v in variables.items()}
        self.measured = list(columns.numbers)
        """The columns that the variables read, and so the ones that `missing` applies to."""
        self.keep, self.filtered = self._condition(layout.where if is_main else None)
        self.own = {n: self._condition(v.where)[0] for n, v in variables.items() if v.where}
        referred = {*columns.referred, *(match(name, table.types) for name in layout.by)}
        self.units = {
            name: columns.label(name) for name in unit_columns(table) if name not in referred and self.time
        }
        """The columns that may say which unit a row is in, unless the monitor already takes them into account."""
        numbering = None if self.time else self._rank()
        self.typed = columns.relation()
        if numbering is not None:
            self.typed = (
                f"(SELECT *, {numbering[0]} AS {CURVE}, {numbering[1]} AS {POSITION} FROM {self.typed})"
            )
        self.notes = [*table.notes, *columns.notes]
        self.whole, self.kept = self.typed, None
        """All the typed rows; and, if `typed` is narrowed to fewer, how many pass `where`."""
        self._check()
        if self.time and (few := narrowed(columns.table, self.whole, self.time, self.filtered, self.keep)):
            self.typed, self.kept = few

    def _key(self, number: int) -> str:
        return "x" if number < len(self.layout.x) else "y"

    def _condition(self, text: str | None) -> tuple[str, list[str]]:
        """Return a condition's SQL, and the columns that it reads."""
        if text is None:
            return "true", []
        found = self.columns.parse(text, "where")
        return found.sql, self.columns.provide(found)

    def _place(self, along: str | None) -> tuple[str, str]:
        """Return SQL for a reading's period and its position in it. `along` is its position along its row."""
        if self.time is None:
            return CURVE, along or POSITION
        length, offset = self.layout.calendar.length * 10**6, self.layout.calendar.offset * 10**6
        periods_ahead = _MICROSECONDS_AHEAD // length
        later = f" + ({along} * 1e6)::BIGINT" if along else ""
        moved = f"({self.time}{later} + {periods_ahead * length - offset})"
        return f"({moved} // {length} - {periods_ahead})", f"({moved} % {length} / 1e6)"

    def _rank(self) -> tuple[str, str]:
        """Return SQL for a curve's number within its segment, and for the position on it."""
        layout, columns, table = self.layout, self.columns, self.table
        if layout.curve is None:
            order = columns.add("row", identifier(_ROW))
            present = " OR ".join(
                f"list_count({value.sql}) > 0" for value in self.values.values() if value.positions
            )
        else:
            name = table.column(layout.curve, "curve")
            curve = columns.typed(name)
            kind = table.con.sql(f"SELECT {curve} FROM {columns.relation()}").types[0]
            order = f"{_NATURAL_ORDER.format(curve)}, {curve}" if str(kind) == "VARCHAR" else curve
            present = f"{curve} IS NOT NULL"
        within = ", ".join([f"({present})", *self.by.values()])
        rank = f"CASE WHEN {present} THEN dense_rank() OVER (PARTITION BY {within} ORDER BY {order}) END"
        if layout.position is None:
            return rank, "0e0"
        position = f"{columns.number(table.column(layout.position, 'position'), 'position')}::DOUBLE"
        return f"CASE WHEN isfinite({position}) THEN {rank} END", position

    def is_sentinel(self, name: str) -> str:
        kind = "FLOAT" if self.columns.numbers[name] == "FLOAT" else "DOUBLE"
        listed = ", ".join(
            f"TRY_CAST({self.table.bound(str(value))} AS {kind})" for value in self.layout.missing
        )
        return f"coalesce({identifier(name)}::{kind} IN ({listed or 'NULL'}), false)"

    def _is_bad(self, value: ValueSql) -> str:
        """Return SQL for whether a cell holds a `missing` code or words, or a list of that for a row of cells."""
        cells = [
            f"({self.is_sentinel(name)} OR {self.columns.worded.get(name, 'false')})" for name in value.inputs
        ]
        return (
            f"[{', '.join(cells)}]"
            if value.positions
            else f"{value.rows} AND ({' OR '.join(cells) or 'false'})"
        )

    @property
    def _minding_absence(self) -> list[int]:
        return [number for number, variable in self.variables.items() if variable.absent != "gap"]

    def prepared(self, whole: bool = False) -> str:
        """Return SQL for the typed rows with their series, and with each `where` evaluated before `missing` applies."""
        names = self.measured if self.layout.missing else []
        gaps = ", ".join(
            f"CASE WHEN NOT {self.is_sentinel(n)} THEN {identifier(n)} END AS {identifier(n)}" for n in names
        )
        extra = [
            f'{self.keep} AS "flrwatch keep"',
            *(f'{sql} AS "flrwatch keep {n}"' for n, sql in self.own.items()),
            *(f'{self._is_bad(self.values[n])} AS "flrwatch bad {n}"' for n in self._minding_absence),
        ]
        typed = self.whole if whole else self.typed
        rows = f"(SELECT *{f' REPLACE ({gaps})' if gaps else ''}, {', '.join(extra)} FROM {typed})"
        series = "".join(f", {sql} AS {identifier(name)}" for name, sql in self.reader.series.items())
        return f"(SELECT *{series} FROM {rows})"

    def _check(self) -> None:
        """Bind each piece of the user's SQL alone, where an aggregate or a window is not allowed."""
        pieces = [("where", sql, self.typed) for sql in (self.keep, *self.own.values()) if sql != "true"]
        pieces += [
            (self._key(n), value.unguarded, self.prepared())
            for n, value in self.values.items()
            if value.unguarded
        ]
        for key, sql, rows in pieces:
            try:
                self.table.con.sql(f"SELECT 1 FROM {rows} WHERE ({sql}) IS NULL")
            except duckdb.Error as error:
                raise failure(self.table, key, error) from None

    def selects(self, main: "SourceRows", rejected: bool = False) -> list[str]:
        """Return a SELECT for each set of variables that share their lag and their positions.

        It gives the readings that pass each `where`, or else those that are `rejected` by one.
        """
        if rejected and self.keep == "true" and not self.own:
            return []
        shapes = {n: (self.variables[n].lag, value.positions) for n, value in self.values.items()}
        return [
            self._select(main, *shape, {n: self.values[n] for n in shapes if shapes[n] == shape}, rejected)
            for shape in dict.fromkeys(shapes.values())
        ]

    def _select(
        self,
        main: "SourceRows",
        lag: int,
        positions: tuple[float, ...],
        values: dict[int, ValueSql],
        rejected: bool,
    ) -> str:
        def reading(number: int) -> str:
            if number not in values:
                return "NULL::DOUBLE"
            sql = f"unnest({values[number].sql})" if positions else f"({values[number].sql})::DOUBLE"
            if rejected:
                passes = '"flrwatch keep"' + f' AND "flrwatch keep {number}"' * (number in self.own)
                return f"CASE WHEN {values[number].rows} AND ({passes}) IS NOT true THEN coalesce({sql}, 'nan') END"
            if number in self._minding_absence:
                bad = f'unnest("flrwatch bad {number}")' if positions else f'"flrwatch bad {number}"'
                sql = f"coalesce({sql}, '-inf'::DOUBLE * nullif({bad}::INT, 0))"
            return f'CASE WHEN "flrwatch keep {number}" THEN ({sql}) END' if number in self.own else sql

        along = f"unnest([{', '.join(f'{p!r}' for p in positions)}]::DOUBLE[])" if positions else None
        period, position = self._place(along)
        labels, rows = dict(self.by), self.prepared(whole=rejected)
        if lacking := [name for name in main.by if name not in self.by]:
            labels |= {name: f"segments.{main.by[name]}" for name in lacking}
            labels |= {name: f"own.{column}" for name, column in self.by.items()}
            shared = "".join(f" AND segments.{main.by[name]} = own.{self.by[name]}" for name in self.by)
            listed = f"SELECT DISTINCT {', '.join(main.by.values())} FROM {main.typed} WHERE {main.keep}"
            rows = f"{rows} AS own JOIN ({listed} AND {main.time} IS NOT NULL) AS segments ON true{shared}"
        readings = ", ".join(f"{reading(n)} AS v{n}" for n in range(len(self.layout.variables)))
        verdicts = " AND ".join(['"flrwatch keep"', *(f'"flrwatch keep {n}"' for n in self.own if rejected)])
        return (
            f"SELECT {_segment([labels[name] for name in self.layout.by])} AS segment, {period} + {lag} AS period, "
            f"{position} AS position, {readings} FROM {rows} "
            f"WHERE ({verdicts}){' IS NOT true' * rejected} AND {self.in_use}"
        )

    def curve_labels(self) -> str:
        curve = identifier(self.table.column(str(self.layout.curve), "curve"))
        return (
            f"SELECT DISTINCT {_segment(list(self.by.values()))} AS segment, {CURVE} AS period, "
            f"{curve}::VARCHAR AS label FROM {self.typed} WHERE {CURVE} IS NOT NULL"
        )

    @property
    def in_use(self) -> str:
        """SQL for whether a row has a place on a curve, and belongs to a series that is read."""
        return f"{self.time or CURVE} IS NOT NULL AND ({' OR '.join(self.reader.rows_used) or 'true'})"


def _segment(labels: list[str]) -> str:
    """Return SQL for a segment's name. Slashes are escaped, or a/b and c would collide with a and b/c."""
    if len(labels) < 2:
        return f"coalesce({labels[0]}, '')" if labels else "''"
    escaped = (rf"replace(replace(coalesce({label}, ''), '\', '\\'), '/', '\/')" for label in labels)
    return f"concat_ws('/', {', '.join(escaped)})"
