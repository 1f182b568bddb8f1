"""One shape for every layout: rows of segment, period, position and a value per variable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from flrwatch.schemas.layout import Layout, Source, Variable
from flrwatch.schemas.wording import printable
from flrwatch.sources.accounting import account_for
from flrwatch.sources.each import EACH, segment_names, turned
from flrwatch.sources.rows import SourceRows
from flrwatch.sources.table import Table
from flrwatch.sources.timing import Clock

Opener = Callable[[Source | None, Layout, datetime | None], Table]


@dataclass
class ReadingsQuery:
    """A monitor's readings as SQL, which selects `segment`, `period`, `position`, and `v0` on for each X and Y.

    An X of `peers` is NULL throughout. Where `absent` gives NULL a meaning, a bad reading is minus infinity.
    """

    sql: str = ""
    newest: int | None = None
    """The last period that every source has reached, whatever `where` says. Stamps from the future aside."""
    labels: str | None = None
    """With `curve`: SQL for each curve's `segment`, `period` before any lag, and `label`."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    plain: bool = False
    """Whether it only scans a table of the database."""
    rejected: str | None = None
    """With any `where`: SQL like `sql` for the readings that fail it, with NaN where those are NULL."""
    filters_values: bool = False
    """Whether the monitor's `where` reads only columns that its variables read, as `y > -100` does."""

    def since(self, period: int) -> "ReadingsQuery":
        """Return the query for the periods from this one on."""
        recent = f"SELECT * FROM ({{}}) WHERE period >= {period}"
        return replace(
            self, sql=recent.format(self.sql), rejected=self.rejected and recent.format(self.rejected)
        )


def read(layout: Layout, open_table: Opener, since: int | None = None) -> ReadingsQuery:
    """Build the query. With the period `since`, it and its counts leave out most of the earlier rows."""
    # Two days cover any difference between time zones, and a date whose hours are in another column.
    start = None if since is None else layout.calendar.starts([since]).tolist()[0] - timedelta(days=2)
    main, *others = every = _rows(layout, open_table, start)
    reached, counts, notes = [], dict[str, Counter[str]](), dict[str, None]()
    for rows in every:
        found, newest = account_for(rows)
        reached.append(newest)
        # A table that is read by two clocks still has each of its flaws once.
        counts[rows.table.label] = counts.get(rows.table.label, Counter()) | found
        notes |= dict.fromkeys(printable(f"{rows.table.label}: {note}") for note in rows.notes)
    return ReadingsQuery(
        " UNION ALL ".join(select for rows in (main, *others) for select in rows.selects(main)),
        min((period for period in reached if period is not None), default=None),
        main.curve_labels() if layout.curve else None,
        sum(counts.values(), Counter()),
        list(notes),
        main.table.stored and layout.timed and main.typed == main.whole and not others,
        " UNION ALL ".join(select for rows in every for select in rows.selects(main, rejected=True)) or None,
        bool(main.filtered) and {*main.filtered} <= {*main.measured},
    )


def _rows(layout: Layout, open_table: Opener, start: datetime | None) -> list[SourceRows]:
    """Return the rows of each source under each of its clocks, with the monitor's own source first."""
    names = segment_names(
        open_table(layout.source, layout, start), [v for v in layout.variables if v.source is None]
    )
    layout = layout.model_copy(update={"by": (*layout.by, EACH)}) if names else layout
    groups: dict[tuple[Source | None, Clock], dict[int, Variable]] = {}
    for number, variable in enumerate(layout.variables):
        if not variable.peers:
            groups.setdefault((variable.source, Clock.of(layout, variable)), {})[number] = variable
    if all(source for source, _ in groups):
        groups[None, Clock.of(layout)] = {}
    found = []
    for (source, clock), variables in sorted(groups.items(), key=lambda group: group[0][0] is not None):
        table = turned(
            open_table(source or layout.source, layout, start),
            [v for v in layout.variables if v.source == source],
            names,
        )
        found.append(SourceRows(table, layout, variables, clock, source is None, start))
    return found
