"""One shape for every layout: rows of segment, period, position and a value per variable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from flrwatch.schemas.layout import Layout, Source, Variable
from flrwatch.schemas.wording import printable
from flrwatch.sources.accounting import account_for
from flrwatch.sources.each import EACH, segment_names, turned
from flrwatch.sources.rows import SourceRows
from flrwatch.sources.table import Table
from flrwatch.sources.timing import Clock


@dataclass
class ReadingsQuery:
    """`sql` selects `segment`, `period`, `position`, and `v0` onwards for each X and then Y.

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


def read(
    layout: Layout, open_table: Callable[[Source | None], Table], since: int | None = None
) -> ReadingsQuery:
    """Build the query. With the period `since`, it and its counts leave out most of the earlier rows."""
    # Two days cover any difference between time zones, and a date whose hours are in another column.
    start = None if since is None else layout.calendar.starts(since).item() - timedelta(days=2)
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
    )


def _rows(
    layout: Layout, open_table: Callable[[Source | None], Table], start: datetime | None
) -> list[SourceRows]:
    """One for each source and way of telling the time in it. The first is of the monitor's own source."""
    names = segment_names(open_table(layout.source), [v for v in layout.variables if v.source is None])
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
            open_table(source or layout.source), [v for v in layout.variables if v.source == source], names
        )
        found.append(SourceRows(table, layout, variables, clock, source is None, start))
    return found
