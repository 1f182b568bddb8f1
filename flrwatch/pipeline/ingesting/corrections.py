"""Comparing a source's readings with the stored ones, time by time."""

from typing import NamedTuple

from flrcore.arrays import Ints
from flrwatch.sources import ReadingsQuery
from flrwatch.store.history import History
from flrwatch.store.index import Index

COMPARE = """
CREATE OR REPLACE TEMP TABLE flrwatch_compared AS
SELECT segment, period, position, old.present IS NOT NULL AS stored, {added} AS added, {replaced} AS replaced,
       new.present IS NOT NULL AS read, {unread} AS unread, {kept}
FROM (SELECT segment, period, position, true AS present, {sums} FROM flrwatch_incoming GROUP BY ALL) AS new
FULL JOIN (SELECT segment, period, position, true AS present, {sums}, {least} FROM ({stored}) GROUP BY ALL) AS old
USING (segment, period, position)
"""
TOTALS = """
SELECT count(*) FILTER (stored AND read AND NOT replaced), count(*) FILTER (replaced),
       count(DISTINCT period) FILTER (replaced), count(*) FILTER (read AND unread), count(*) FILTER (added)
FROM flrwatch_compared
"""
CORRECTIONS = """
CREATE OR REPLACE TEMP TABLE flrwatch_corrections AS
SELECT i.*, stored FROM flrwatch_incoming AS i JOIN flrwatch_compared USING (segment, period, position)
WHERE added OR replaced
"""
WITHDRAW = """
INSERT INTO flrwatch_corrections BY NAME
SELECT DISTINCT segment, period, position, true AS stored, {marks}
FROM ({failing}) JOIN flrwatch_compared USING (segment, period, position) WHERE ({any_kept}) AND ({same_row})
"""


class Changes(NamedTuple):
    """How a source differed from the history. Each figure counts times at which a segment has readings.

    Attributes:
        replaced_periods: The number of periods in which readings were `replaced`.
        added: New readings in periods that the history already had.
        nulled: Those that are now NULL in the source, and were kept.
        withdrawn: Those whose row has come to fail `where`.
        early: Those later than the run's clock, which were not stored.
    """

    same: int = 0
    replaced: int = 0
    replaced_periods: int = 0
    nulled: int = 0
    added: int = 0
    withdrawn: int = 0
    early: int = 0


def compare(history: History, index: Index, readings: ReadingsQuery, cells: Ints) -> Changes:
    """Put in `flrwatch_corrections` the rows that make these cells of the history agree with the source."""
    con = history.con

    def each(template: str, separator: str = ", ") -> str:
        return separator.join(template.format(v=v) for v in history.values)

    incoming = index.within(con, history.without_nan(readings.sql), cells)
    con.execute(f"CREATE OR REPLACE TEMP TABLE flrwatch_incoming AS {incoming}")
    query = COMPARE.format(
        stored=history.without_nan(index.readings_in(history, cells)),
        sums=each("sum(hash({v})) FILTER ({v} IS NOT NULL) AS {v}"),
        least=each("min({v}) AS least_{v}"),
        added=each("(new.{v} IS NOT NULL AND old.{v} IS NULL)", " OR "),
        replaced=each("coalesce(new.{v} <> old.{v}, false)", " OR "),
        unread=each("(new.{v} IS NULL AND old.{v} IS NOT NULL)", " OR "),
        kept=each("CASE WHEN new.{v} IS NULL THEN least_{v} END AS kept_{v}"),
    )
    changes = Changes(*con.execute(query).execute(CORRECTIONS).execute(TOTALS).fetchall()[0])
    if readings.rejected is None:
        return changes
    # A failing row may be another meter's, as under `where: site = 'north'`, so its values must be the stored
    # ones. That cannot be asked of a `where` on the values themselves.
    by_value = readings.filters_values and not any(v.where for v in history.layout.variables)
    differs = each("coalesce(nullif({v}, 'nan') <> kept_{v}, false)", " OR ")
    query = WITHDRAW.format(
        failing=index.within(con, readings.rejected, cells),
        marks=each("CASE WHEN {v} IS NOT NULL AND kept_{v} IS NOT NULL THEN 'nan'::DOUBLE END AS {v}"),
        any_kept=each("({v} IS NOT NULL AND kept_{v} IS NOT NULL)", " OR "),
        same_row="true" if by_value else f"({each('{v} = kept_{v}', ' OR ')}) AND NOT ({differs})",
    )
    return changes._replace(withdrawn=con.execute(query).fetchall()[0][0])
