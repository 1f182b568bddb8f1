"""Reading what the report shows of each segment. The queries join `shown`, which lists the segments by `id`."""

from collections.abc import Sequence

import duckdb
import numpy as np
import pandas as pd

from flrcore.arrays import Floats
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.overview import SegmentState
from flrwatch.store.reading import Row, rows_of

MOST_POINTS, LATEST_POINTS, MOST_WINDOWS = 2500, 60, 150
# An interval of left-out periods gets a line of its own from this length on; the rest are counted.
LONG, MOST_LINES = 7, 8

# A segment that is not shown in full gets only its monitor's latest bins, so the page does not grow with the years.
SHOWN = f"""
CREATE OR REPLACE TEMP TABLE shown AS
SELECT chosen.*, if(in_full, last_curve, max(last_curve) OVER fleet) AS last,
    epoch(last - if(in_full, map_start, min(map_start) OVER fleet))::BIGINT // length + 1 AS span,
    if(span <= if(in_full, $1, {LATEST_POINTS}), 1, cycle * if(in_full, ceil(span / $1 / cycle), 1))::INT AS step,
    last - to_seconds(if(in_full, span, {LATEST_POINTS} * step) * length) AS since
FROM chosen JOIN segments USING (monitor, segment) LEFT JOIN sketches USING (monitor, segment)
WINDOW fleet AS (PARTITION BY monitor)
"""
# Bins hold whole weeks or days, counted back from the latest period, and what is left over joins the first.
# A spike would flatten every chart, and no faulty period belongs in the running total of the gap.
SERIES = """
SELECT id, avg(epoch(period_start) - "offset") / length AS middle, count(*),
    avg(if(fault IS NULL, observed - expected, 0)), avg(observed), avg(expected), avg(lower), avg(upper)
FROM periods JOIN shown USING (monitor, segment) WHERE period_start > since AND fault IS DISTINCT FROM 'spike'
GROUP BY id, length, least((epoch_us(last) - epoch_us(period_start)) // (1000000 * length * step), span // step - 1)
ORDER BY id, middle
"""
WINDOWS = f"""
SELECT id, (epoch(window_end) - "offset") / length AS period, estimate, lower, upper, tolerance
FROM decisions JOIN shown USING (monitor, segment) WHERE in_full
QUALIFY (row_number() OVER (PARTITION BY id ORDER BY window_end DESC) - 1)
    % (count(*) OVER (PARTITION BY id) // {MOST_WINDOWS} + 1) = 0
ORDER BY id, period
"""
SKETCHES = """
SELECT id, in_full, step, first_period, usable_curves, terms, reference_error,
    sketches.* EXCLUDE (monitor, segment, version, run_id, earlier, gap_map, typical_curves),
    base64(if(in_full, COLUMNS(['earlier', 'gap_map', 'typical_curves']), ''))
FROM shown JOIN segments USING (monitor, segment) LEFT JOIN sketches USING (monitor, segment) ORDER BY id
"""
EXPLANATIONS = """
SELECT id, window_end, level_share, x_outside, decision_fewer, decision_more, d.components, method,
    share_by_y, reference_kernel, kernel_change, prefix_curves, path,
    struct_pack(p.decision, p.reason, p.estimate, p.lower, p.upper, p.tolerance) AS paper
FROM explanations JOIN shown USING (monitor, segment) JOIN decisions AS d USING (monitor, segment, window_end)
LEFT JOIN sequential_paths AS p USING (monitor, segment, window_end)
WHERE in_full QUALIFY window_end = max(window_end) OVER (PARTITION BY id)
"""
CHANGES = "SELECT id, change_date, estimate FROM change_points JOIN shown USING (monitor, segment) ORDER BY 2"
# Rows that follow one another without a break have the same difference between their time and their rank.
LEFT_OUT = f"""
SELECT id, min(period_start) AS first, max(period_start) AS last, count(*) AS count,
    regexp_replace(reason, '^.*?: ', '') AS why,
    count >= {LONG} AND row_number() OVER (PARTITION BY id ORDER BY count DESC, first) <= {MOST_LINES} AS is_long
FROM (
    SELECT id, period_start, reason, epoch(period_start)::BIGINT
        - length * row_number() OVER (PARTITION BY id, reason ORDER BY period_start) AS island
    FROM excluded_curves JOIN shown USING (monitor, segment) WHERE in_full
)
GROUP BY id, reason, island ORDER BY first
"""
UNJUDGED = """
SELECT id, min(window_end) AS first, max(window_end) AS last, count(*) AS count, arg_max(reason, window_end) AS why
FROM (
    SELECT id, window_end, reason, epoch(window_end)::BIGINT
        - length * every * row_number() OVER (PARTITION BY id ORDER BY window_end) AS island
    FROM decisions JOIN shown USING (monitor, segment) WHERE in_full AND decision = 'not_evaluated'
)
GROUP BY id, island ORDER BY first
"""
LISTS = {"explanations": EXPLANATIONS, "changes": CHANGES, "left_out": LEFT_OUT, "unjudged": UNJUDGED}


def segment_rows(
    con: duckdb.DuckDBPyConnection,
    shown: Sequence[tuple[Monitor, SegmentState, bool]],
    most_points: int = MOST_POINTS,
) -> list[Row]:
    """Return the row of SKETCHES of each of these segments that has results, with what the other queries give.

    `shown` has each segment's monitor, its state, and whether it is shown in full.
    """
    chosen = [
        (n, m.name, state.segment, in_full, m.every, m.calendar.cycle, m.calendar.length, m.calendar.offset)
        for n, (m, state, in_full) in enumerate(shown)
    ]
    names = ["id", "monitor", "segment", "in_full", "every", "cycle", "length", "offset"]
    con.register("chosen", pd.DataFrame(chosen, columns=names))
    con.execute(SHOWN, [most_points])
    rows = {row.id: row for row in rows_of(con, SKETCHES)}
    series, windows = _matrices(con, SERIES), _matrices(con, WINDOWS)
    for n, row in rows.items():
        row.monitor, row.state, _ = shown[n]
        row.series, row.windows = series.get(n, np.empty((0, 7))), windows.get(n, np.empty(0))
        row.explanations, row.changes, row.left_out, row.unjudged = [], [], [], []
    for name, query in LISTS.items():
        for item in rows_of(con, query):
            getattr(rows[item.id], name).append(item)
    return list(rows.values())


def _matrices(con: duckdb.DuckDBPyConnection, query: str) -> dict[int, Floats]:
    """Return each id's rows of a query that is ordered by its first column, the id. NULL becomes NaN."""
    ids, *columns = con.sql(query).fetchnumpy().values()
    values: Floats = np.column_stack([np.ma.filled(column, np.nan) for column in columns])
    found, starts = np.unique(ids, return_index=True)
    return dict(zip(found.tolist(), np.split(values, starts[1:]), strict=False))
