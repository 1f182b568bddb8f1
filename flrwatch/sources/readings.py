"""One shape for every layout: rows of segment, period, position and a value per variable."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from flrwatch.schemas.layout import Layout, Source, Variable
from flrwatch.sources.accounting import account_for
from flrwatch.sources.rows import Rows
from flrwatch.sources.table import Table


@dataclass
class Readings:
    """`sql` selects `segment`, `period`, `position`, and `v0` onwards for each X and then Y.

    An X of `peers` is NULL throughout.
    """

    sql: str = ""
    newest: int | None = None
    """The last period that every source has reached, whatever `where` says. Stamps from the future aside."""
    labels: str | None = None
    """With `curve`: SQL for each curve's `segment`, `period` before any lag, and `label`."""
    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def read(layout: Layout, open_table: Callable[[Source | None], Table]) -> Readings:
    groups: dict[tuple[Source | None, tuple[str, ...]], dict[int, Variable]] = {(None, ()): {}}
    for number, variable in enumerate(layout.variables):
        if not variable.peers:
            groups.setdefault((variable.source, variable.time), {})[number] = variable
    readings = Readings()
    main, *others = (
        Rows(open_table(source or layout.source), layout, variables, time or layout.time, source is None)
        for (source, time), variables in groups.items()
    )
    reached = []
    for rows in (main, *others):
        counts, newest = account_for(rows)
        reached.append(newest)
        readings.counts += counts
        readings.notes += [f"{rows.table.label}: {note}" for note in rows.notes]
    readings.newest = min((period for period in reached if period is not None), default=None)
    readings.sql = " UNION ALL ".join(select for rows in (main, *others) for select in rows.selects(main))
    readings.labels = main.curve_labels() if layout.curve else None
    return readings
