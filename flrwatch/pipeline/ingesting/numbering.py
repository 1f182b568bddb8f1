"""Numbered curves keep the numbers that they were first given, and new ones follow the last of those."""

from dataclasses import replace

from flrwatch.schemas.errors import SourceError
from flrwatch.sources import ReadingsQuery
from flrwatch.store.history import History, undamaged

# A name is stored as its MD5, which is the same in every release of DuckDB.
BY_NAME = """
SELECT segment, period, (md5_number(label) & 18446744073709551615)::UBIGINT AS key, found IS NOT NULL AS found
FROM (SELECT DISTINCT segment, period, true AS found FROM ({readings})) FULL JOIN ({labels}) USING (segment, period)
"""
STORED_NAMES = "SELECT segment, period, max(curve_key) AS key FROM ({rows}) WHERE curve_key <> 0 GROUP BY ALL"
# These hashes are never stored: those of the source and of the history are taken in the same run.
BY_VALUES = """
SELECT segment, period, true AS found,
       sum(hash(position, {values})) FILTER (nullif(least({values}), 'nan') IS NOT NULL) AS key
FROM ({rows}) GROUP BY ALL
"""
MATCH = """
CREATE OR REPLACE TEMP TABLE flrwatch_stored AS {stored};
CREATE OR REPLACE TEMP TABLE flrwatch_numbers AS
SELECT segment, period, found, key, known, stayed IS NOT NULL AS stayed,
       coalesce(known, coalesce(last, 0) + count(*) FILTER (known IS NULL) OVER earlier) AS number
FROM ({read})
LEFT JOIN (SELECT segment, key, min(period) AS known FROM flrwatch_stored GROUP BY ALL) USING (segment, key)
LEFT JOIN (SELECT segment, period, key, true AS stayed FROM flrwatch_stored) USING (segment, period, key)
LEFT JOIN (SELECT segment, max(period) AS last FROM flrwatch_stored GROUP BY ALL) USING (segment)
WHERE found OR known IS NOT NULL
WINDOW earlier AS (PARTITION BY segment ORDER BY period)
"""
COUNTS = "SELECT count(*), count(known), count_if(stayed), (SELECT count(*) FROM flrwatch_stored) FROM flrwatch_numbers"
RENUMBERED = """
SELECT segment, number AS period, position, {values}, {key}::UBIGINT AS curve_key FROM ({rows})
JOIN (FROM flrwatch_numbers QUALIFY period = min(period) OVER (PARTITION BY segment, number)) USING (segment, period)
"""


def renumbered(history: History, readings: ReadingsQuery) -> ReadingsQuery:
    """Return the readings under the history's numbers, with the column `curve_key`. Valid until the next call."""
    if history.layout.timed:
        return readings
    con, values, paths = history.con, ", ".join(history.values), undamaged(history.files().values())
    rows = (
        history.rows(paths) if paths else f"SELECT *, 0 AS curve_key, 0 AS rank FROM ({readings.sql}) LIMIT 0"
    )
    if readings.labels:
        read = BY_NAME.format(readings=readings.sql, labels=readings.labels)
        stored = STORED_NAMES.format(rows=rows)
    else:
        read = BY_VALUES.format(rows=readings.sql, values=values)
        stored = BY_VALUES.format(rows=history.latest(rows), values=values)
    con.execute(MATCH.format(read=read, stored=stored))
    if not readings.labels:
        # Rows with no name are known by their place, unless most have moved up, as when old ones are deleted.
        ((found, known, stayed, held),) = con.execute(COUNTS).fetchall()
        if 0 < found < held and not known:
            raise SourceError(
                "the source has fewer curves than before, and none of the same; name each in a `curve` column, "
                "or start again with `flrwatch forget`"
            )
        if 2 * (stayed or 0) >= known:
            return replace(readings, sql=f"SELECT *, 0::UBIGINT AS curve_key FROM ({readings.sql})")

    def mapped(sql: str) -> str:
        return RENUMBERED.format(rows=sql, values=values, key="coalesce(key, 0)" if readings.labels else "0")

    return replace(
        readings, sql=mapped(readings.sql), rejected=readings.rejected and mapped(readings.rejected)
    )
