"""One shape for every layout: rows of segment, period, position and a value per variable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Layout, Source, Variable
from flrwatch.schemas.quoting import identifier, literals
from flrwatch.schemas.wording import printable
from flrwatch.sources.accounting import account_for
from flrwatch.sources.rows import SourceRows
from flrwatch.sources.table import Table, is_numeric
from flrwatch.sources.timing import Clock

Opener = Callable[[Source | None, Layout, datetime | None], Table]


@dataclass
class ReadingsQuery:
    """A monitor's readings as SQL, which selects `segment`, `period`, `position`, and `v0` on for each X and Y.

    An X of `peers` is NULL throughout. Where `absent` gives NULL a meaning, a bad reading is minus infinity.
    """

    sql: str
    rejected: str | None
    """With any `where`: SQL like `sql` for the readings that fail it, with NaN where those are NULL."""
    labels: str | None
    """With `curve`: SQL for each curve's `segment`, `period` before any lag, and `label`."""
    newest: int | None
    """The last period that every source has reached, whatever `where` says. Stamps from the future aside."""
    counts: Counter[str]
    notes: list[str]
    filters_values: bool
    """Whether the monitor's `where` reads only columns that its variables read, as `y > -100` does."""

    def since(self, period: int) -> "ReadingsQuery":
        """Return the query for the periods from this one on."""
        recent = f"SELECT * FROM ({{}}) WHERE period >= {period}".format
        return replace(self, sql=recent(self.sql), rejected=self.rejected and recent(self.rejected))


def read(layout: Layout, open_table: Opener, since: int | None = None) -> ReadingsQuery:
    """Build the query. With the period `since`, it and its counts leave out most of the earlier rows."""
    # Two days cover any difference between time zones, and a date whose hours are in another column.
    start = None if since is None else layout.calendar.starts([since]).tolist()[0] - timedelta(days=2)
    every = _rows(layout, open_table, start)
    reached, counts, notes = [], dict[str, Counter[str]](), dict[str, None]()
    for rows in every:
        found, newest = account_for(rows)
        reached.append(newest)
        # A table that is read by two clocks still has each of its flaws once.
        counts[rows.table.label] = counts.get(rows.table.label, Counter()) | found
        notes |= dict.fromkeys(printable(f"{rows.table.label}: {note}") for note in rows.columns.notes)
    return ReadingsQuery(
        " UNION ALL ".join(select for rows in every for select in rows.selects()),
        " UNION ALL ".join(select for rows in every for select in rows.selects(rejected=True)) or None,
        every[0].curve_labels(layout.curve) if layout.curve else None,
        min((period for period in reached if period is not None), default=None),
        sum(counts.values(), Counter()),
        list(notes),
        every[0].filters_values,
    )


def _rows(layout: Layout, open_table: Opener, start: datetime | None) -> list[SourceRows]:
    """Return the rows of each source under each of its clocks, with the monitor's own source first."""
    groups: dict[tuple[Source | None, Clock], dict[int, Variable]] = {}
    for number, variable in enumerate(layout.variables):
        if not variable.peers:
            groups.setdefault((variable.source, Clock.of(layout, variable)), {})[number] = variable
    if all(source for source, _ in groups):
        groups[None, Clock.of(layout)] = {}
    meters = []
    if ranges := [v.each for v in layout.variables if v.each and v.source is None]:
        meters = open_table(layout.source, layout, start).between(*ranges[-1], "each")
        layout = layout.model_copy(update={"by": (*layout.by, "each")})
    found: list[SourceRows] = []
    for (source, clock), variables in sorted(groups.items(), key=lambda group: group[0][0] is not None):
        table = open_table(source or layout.source, layout, start)
        table = _unpivoted(table, [v for v in layout.variables if v.source == source], meters)
        found.append(SourceRows(table, layout, variables, clock, start, found[0] if source else None))
    return found


def _unpivoted(table: Table, variables: list[Variable], meters: list[str]) -> Table:
    """Return a table that has a column per meter with a row per meter instead, named in the column `each`.

    A variable's columns go with the meters by name if they have the same names, and else in order.
    """
    lists = {}
    for variable in variables:
        if variable.each:
            own = table.between(*variable.each, "each")
            if len(own) != len(meters):
                raise SourceError(
                    f"`each`: {variable.label} are {len(own)} columns, for {len(meters)} segments"
                )
            kind = "DOUBLE" if all(is_numeric(table.types[name]) for name in own) else "VARCHAR"
            cells = (f"{identifier(name)}::{kind}" for name in (meters if {*own} == {*meters} else own))
            lists[variable.label] = f"unnest([{', '.join(cells)}])"
    return table.extended(lists | {"each": f"unnest({literals(meters)})"}) if lists else table
