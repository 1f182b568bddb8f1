"""The data of the report's charts. Times are period numbers, and arrays are float32 in base64."""

import base64
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrwatch.report.omissions import Omission
from flrwatch.schemas.layout import Variable
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import end_of, larger_units, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.store.overview import SegmentState
from flrwatch.words.kinds import FAULTS
from flrwatch.words.phrases import called, response, series_names, stimulus, suspect, unit_of_total

Row = dict[str, Any]

FINE_POINTS, COARSE_POINTS = 2500, 60
MOST_WINDOWS = 150
# An overflow would flatten every chart, and no faulty period belongs in a total.
NO_SPIKE, SOUND_GAP = "fault IS DISTINCT FROM 'spike'", "if(fault IS NULL, observed - expected, 0)"
# Bins hold whole weeks or days, counted back from the latest period, so that none holds more weekends.
# What is left over joins the first.
SERIES = f"""
WITH own AS MATERIALIZED (
    SELECT id, cycle, (epoch(period_start)::BIGINT - "offset") // length AS period,
        {SOUND_GAP} AS gap, observed, expected, lower, upper
    FROM periods JOIN shown USING (monitor, segment) WHERE in_full AND {NO_SPIKE}
), spans AS (
    SELECT id, max(period) AS last, last - min(period) + 1 AS periods,
        if(periods <= $1, 1, cycle * ceil(periods / $1 / cycle)::BIGINT) AS step
    FROM own GROUP BY id, cycle
)
SELECT id, step, avg(period) AS middle, count(*), avg(gap), avg(observed), avg(expected), avg(lower), avg(upper)
FROM own JOIN spans USING (id)
GROUP BY id, step, least((last - period) // step, periods // step - 1) ORDER BY id, middle
"""
# The other segments get only the monitor's latest bins, so that the page does not grow with the years.
LATEST = f"""
WITH spans AS (
    SELECT monitor, max(last_curve) AS last,
        if(epoch(last - min(map_start)) < {COARSE_POINTS} * any_value(length), 1, any_value(cycle)) AS step,
        last - to_seconds({COARSE_POINTS} * step * any_value(length)) AS since
    FROM shown JOIN segments USING (monitor, segment) JOIN sketches USING (monitor, segment) GROUP BY monitor
)
SELECT id, step, avg((epoch(period_start) - "offset") / length) AS middle, count(*),
    avg({SOUND_GAP}), avg(observed), avg(expected)
FROM periods JOIN (FROM shown JOIN spans USING (monitor) WHERE NOT in_full) USING (monitor, segment)
WHERE period_start > since AND period_start > (SELECT min(since) FROM spans) AND {NO_SPIKE}
GROUP BY id, step, (epoch_us(last) - epoch_us(period_start)) // (1000000 * length * step) ORDER BY id, middle
"""
WINDOWS = f"""
SELECT id, (epoch(window_end) - "offset") / length AS period, estimate, lower, least(upper, 1e38), tolerance
FROM decisions JOIN shown USING (monitor, segment) WHERE in_full
QUALIFY (row_number() OVER (PARTITION BY id ORDER BY window_end DESC) - 1)
    % (count(*) OVER (PARTITION BY id) // {MOST_WINDOWS} + 1) = 0
ORDER BY id, period
"""
SKETCHES = """
SELECT id, first_period, usable_curves, terms, reference_error,
       reference_start, reference_end, y_span, period_total, tolerance, earlier_step,
       CASE WHEN in_full THEN base64(earlier) END AS earlier,
       map_start, map_step, map_rows, map_limit, CASE WHEN in_full THEN base64(gap_map) END AS gap_map,
       recent_start, recent_end, CASE WHEN in_full THEN base64(typical_curves) END AS typical
FROM segments JOIN shown USING (monitor, segment) LEFT JOIN sketches USING (monitor, segment)
"""


def register(con: duckdb.DuckDBPyConnection, shown: Sequence[tuple[Monitor, SegmentState, bool]]) -> None:
    """Make the relation `shown`, which the queries join. A segment's id is its place in the list."""
    places = [(state.monitor, state.segment, in_full) for _, state, in_full in shown]
    rows = pd.DataFrame(places, columns=["monitor", "segment", "in_full"]).reset_index(names="id")
    monitors = [
        (name, m.every, m.calendar.cycle, m.calendar.length, m.calendar.offset)
        for name, m in {state.monitor: monitor for monitor, state, _ in shown}.items()
    ]
    calendars = pd.DataFrame(monitors, columns=["monitor", "every", "cycle", "length", "offset"])
    con.register("shown", rows.merge(calendars))


def by_id(con: duckdb.DuckDBPyConnection, query: str) -> dict[int, Row]:
    result = con.execute(query)
    names = [column[0] for column in result.description]
    return {row[0]: dict(zip(names, row, strict=True)) for row in result.fetchall()}


def matrices(con: duckdb.DuckDBPyConnection, query: str, *parameters: object) -> dict[int, Floats]:
    """Return each id's rows of a query that is ordered by its first column, the id. NULL becomes NaN."""
    ids, *columns = con.execute(query, parameters).fetchnumpy().values()
    values: Floats = np.column_stack(
        [np.ma.filled(np.ma.asarray(column, float), np.nan) for column in columns]
    )
    found, starts = np.unique(ids, return_index=True)
    return dict(zip(found.tolist(), np.split(values, starts[1:]), strict=False))


def packed(values: ArrayLike) -> str:
    return base64.b64encode(np.asarray(values, float).clip(-1e38, 1e38).astype("<f4").tobytes()).decode()


def of_monitor(
    monitor: Monitor, clock: datetime | None, checked_at: datetime | None, stale_after: int
) -> Row:
    calendar, total, y = monitor.calendar, unit_of_total(monitor), response(monitor).removeprefix("the ")
    observed, expected = series_names(monitor)
    plain = observed == "observed"
    return {
        **vars(calendar),
        "cycle": calendar.cycle,
        "timed": monitor.timed,
        "period": monitor.noun,
        "startsAt": monitor.starts_at,
        "xs": [called(x) for x in monitor.x],
        "x": ", ".join(called(x) for x in monitor.x),
        "y": y,
        "observed": observed,
        "expected": expected,
        "compared": f"{y}, observed and expected"
        if plain
        else f"{suspect(monitor)} against {stimulus(monitor)}",
        "gapIn": f"Gap in {y}" if plain else f"Gap between {suspect(monitor)} and {stimulus(monitor)}",
        "gap": f"{y}, observed less expected" if plain else f"{observed} less {expected}",
        "xEnds": _ends(monitor, monitor.x[0]),
        "yEnds": _ends(monitor, monitor.y),
        "unit": monitor.y.unit or "",
        "totalUnit": total,
        "largerUnits": larger_units(total),
        "distance": monitor.distance,
        "now": clock and calendar.holding(clock),
        "checked": checked_at and 1000 * checked_at.replace(tzinfo=UTC).timestamp(),
        "freshDays": max(2, stale_after * calendar.length / 86400),
    }


def _ends(monitor: Monitor, variable: Variable) -> list[float] | None:
    """Return the numbers in the names of a spectrum's first and last columns, such as 850 and 1050."""
    found = [re.search(r"\d+\.?\d*", name) for name in variable.columns or ()]
    ends = [float(number[0]) for number in found if number]
    return ends if len(set(ends)) == 2 and not monitor.timed else None


def of_segment(
    monitor: Monitor,
    state: SegmentState,
    sketch: Row,
    series: Floats | None,
    left_out: Sequence[Omission],
    unjudged: Sequence[Omission],
    in_full: bool,
) -> Row:
    period, reference = monitor.calendar.holding, sketch["reference_start"]
    drawn = {
        "first": period(sketch["first_period"]),
        "light": not in_full,
        "series": "" if series is None else packed(series[:, 1:]),
        "step": 1 if series is None else int(series[0, 0]),
        "earlier": sketch["earlier"] or "",
        "earlierStep": sketch["earlier_step"] or 1,
        "reference": reference and [period(reference), period(sketch["reference_end"]) + 1],
        "span": sketch["y_span"] or [0, 1],
        "weight": sketch["period_total"],
        "tolerance": None if monitor.distance == "slope" else state.tolerance or sketch["tolerance"],
        "silent": state.blindness == "stale",
        "leftOut": [[period(part.first), period(part.last) + 1, part.why] for part in left_out],
        "unjudged": [[period(s.first) + 1 - monitor.every, period(s.last) + 1] for s in unjudged],
        "incidents": [_of_incident(monitor, incident) for incident in state.incidents],
    }
    if sketch["gap_map"] and sketch["map_limit"]:
        grid = {name: sketch[f"map_{name}"] for name in ("step", "rows", "limit")}
        drawn["map"] = grid | {"start": period(sketch["map_start"]), "levels": sketch["gap_map"]}
    if sketch["typical"] and sketch["recent_start"]:
        recent = f"{spelt(monitor, sketch['recent_start'])} to {spelt(monitor, end_of(monitor, sketch['recent_end']))}"
        drawn |= {
            "typical": sketch["typical"],
            "titles": ["In the reference" if reference else "Earlier", recent],
        }
    return drawn


def _of_incident(monitor: Monitor, incident: StoredIncident) -> Row:
    periods, onset = periods_of(monitor, incident), spelt(monitor, incident.onset)
    return {
        "from": periods[0],
        "to": periods[1],
        "label": FAULTS.get(incident.kind or "", "incident"),
        "typical": incident.typical_curves and packed(np.array(incident.typical_curves, float)),
        "span": incident.y_span or [0, 1],
        "titles": [f"Before {onset}", "During the incident" if incident.resolved else "Since then"],
    }


def periods_of(monitor: Monitor, incident: StoredIncident) -> tuple[int, int | None]:
    """Return an incident's first period and the one after its last, which is None while it goes on."""
    period, end = monitor.calendar.holding, incident.recovered or incident.resolved
    if incident.last_seen:
        return period(incident.onset), period(incident.last_seen) + 1
    return period(incident.onset), period(end) if end else None
