"""The result tables. Each schema gives a table's validation, its DDL and its part of the data dictionary."""

from typing import Any, get_args

import numpy as np
import pandas as pd
import pandera.pandas as pa

from flrwatch.schemas.monitor import Distance

TIME = np.datetime64
DECISIONS = ["deviation", "equivalent", "inconclusive", "not_evaluated"]
Y_SPAN = "Where Y's first point starts and its last ends, as shares of the period."
KEYS = ("monitor", "segment", "window_start", "window_end", "opened", "resolved", "period_start")
TABLES: dict[str, pa.DataFrameSchema] = {}


def column(dtype: Any, description: str, nullable: bool = False, **checks: Any) -> pa.Column:
    """Define a column. Each keyword names a `pandera.Check`, and gives its argument."""
    made = [getattr(pa.Check, name)(argument) for name, argument in checks.items()]
    return pa.Column(dtype, made, nullable=nullable, description=description)


def optional(dtype: Any, description: str, **checks: Any) -> pa.Column:
    return column(dtype, description, nullable=True, **checks)


def probability(description: str) -> pa.Column:
    return optional(float, description, ge=0, le=1)


def numbers(description: str) -> pa.Column:
    return pa.Column(object, nullable=True, description=description, metadata={"sql": "FLOAT[]"})


def packed(description: str) -> pa.Column:
    return pa.Column(object, description=description, metadata={"sql": "BLOB"})


def bounds_hold_the_estimate(rows: pd.DataFrame) -> "pd.Series[bool]":
    return ~((rows["lower"] > rows["estimate"]) | (rows["estimate"] > rows["upper"]))


def evaluated_or_explained(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["reason"].notna().where(rows["decision"] == "not_evaluated", rows["estimate"].notna())


def table(description: str, shared: dict[str, pa.Column], /, **own: pa.Column) -> pa.DataFrameSchema:
    """Define a table. Its keys come first, and in a table of segments the version and the run come last."""
    columns = shared | own
    order = {name: n - len(KEYS) for n, name in enumerate(KEYS)}
    if "segment" in columns:
        order |= {"version": 1, "run_id": 2}
    ordered = dict(sorted(columns.items(), key=lambda item: order.get(item[0], 0)))
    checks = [pa.Check(bounds_hold_the_estimate)] if "estimate" in columns else []
    return pa.DataFrameSchema(ordered, checks, strict=True, description=description)


MONITOR = {"monitor": column(str, "The monitor's name.")}
SEGMENT = MONITOR | {
    "segment": column(str, "The `by` values joined by `/`, or the empty string."),
    "version": column(int, "The monitor's version; see `monitors`.", ge=1),
    "run_id": column(str, "The run that wrote this row; see `runs`."),
}
WINDOW = SEGMENT | {
    "window_start": column(TIME, "When the window's first period starts, in local time."),
    "window_end": column(TIME, "When the window's last period starts, in local time."),
}
MEASURED = {
    "distance": column(str, "What is measured: `total`, `prediction` or `slope`.", isin=get_args(Distance)),
    "estimate": optional(float, "The estimated distance from the reference.", ge=0, lt=np.inf),
    "lower": optional(float, "The distance is at least this, with confidence 1 - alpha.", ge=0, lt=np.inf),
    "upper": optional(float, "The distance is at most this, with confidence 1 - alpha.", ge=0),
}

TABLES["decisions"] = table(
    "One row per monitor, segment and window, as now known.",
    WINDOW | MEASURED,
    tolerance=optional(float, "The largest change that does not matter, in the distance's unit.", gt=0),
    decision=column(str, "`deviation`, `equivalent`, `inconclusive` or `not_evaluated`.", isin=DECISIONS),
    alarm=column(bool, "A deviation strong enough to allow for looking again and again."),
    reason=optional(str, "Why the window was not evaluated, or what qualifies its decision."),
    n_curves=column(int, "The usable curves in the window.", ge=0),
    method=column(str, "`rotated` or `paper`."),
    components=optional("Int64", "How many components of X were compared.", ge=1),
    variance_share=optional(float, "The share of X's variance that they hold in the reference.", ge=0),
    statistic=optional(float, "How far the estimate is above the tolerance, in units of its uncertainty."),
    p_deviation=probability("The p-value against `the distance is within the tolerance`."),
    p_equivalence=probability("The p-value against `the distance is beyond the tolerance`."),
    p_alarm=probability("`p_deviation` adjusted for every look within `horizon`."),
    p_alarm_fleet=probability("`p_alarm` adjusted for the number of segments as well."),
)
TABLES["decisions"].checks.append(pa.Check(evaluated_or_explained))

TABLES["distances"] = table("All three distances for each evaluated window.", WINDOW | MEASURED)

TABLES["incidents"] = table(
    "One row per incident. A segment may have one open on the relation and one on the readings. The "
    "distance is that of the window that opened it. Where the sequential alarm did, it is that of the "
    "gap since `change_date`, and has no bounds. An incident on the readings has no distance and no "
    "`gap_total`.",
    SEGMENT | MEASURED,
    incident_id=optional(str, "Stays the same through corrections that move the incident's dates."),
    kind=optional(
        str,
        "On the relation, what changed at the onset: `level` (all day), `hours` (part of the period), `days` "
        "(some days of the week) or `response` (to X). On the readings: `zero`, `stuck` or `spike`.",
        isin=["level", "hours", "days", "response", "zero", "stuck", "spike"],
    ),
    event_id=optional(str, "Shared by incidents that began together across the fleet."),
    tolerance=column(float, "The tolerance at the time.", gt=0),
    opened=column(TIME, "The period after which the alarm was raised."),
    opened_by=optional(str, "`alarm` for the sequential alarm, or `window`.", isin=["alarm", "window"]),
    resolved=optional(TIME, "The period after which it was shown to be over; NULL if open."),
    ended_by=optional(
        str,
        "`recovery` if readings showed that, or `change` if another incident took over because the gap changed. "
        "Else `adopt`, `edit`, `upgrade` or `retired`, and `resolved` is when that was.",
    ),
    improvement=optional("boolean", "Whether it took over from an incident with a larger gap."),
    returns_to=optional(TIME, "`opened` of an earlier incident with this gap and no recovery."),
    change_date=optional(TIME, "The likeliest first period of the fault."),
    change_earliest=optional(TIME, "The start of a 95% interval for `change_date`."),
    change_latest=optional(TIME, "The end of that interval."),
    gradual=optional("boolean", "Whether the gap took two weeks or more to build up."),
    recovered=optional(TIME, "The likeliest first period after the fault; NULL while it lasts."),
    n_periods=optional("Int64", "Its usable periods since `change_date`; on the readings, the faulty ones."),
    gap=optional(float, "The mean of observed less expected in those periods, in Y's unit."),
    gap_lower=optional(float, "The start of a 95% interval for `gap`."),
    gap_upper=optional(float, "The end of that interval."),
    gap_percent=optional(float, "`gap` in percent of the size of the expected mean."),
    gap_percent_lower=optional(float, "`gap_lower` likewise."),
    gap_percent_upper=optional(float, "`gap_upper` likewise."),
    gap_total=optional(
        float,
        "`gap` added up: over hours, so that kW give kWh; over readings for an `amount` or `counter`; over "
        "periods for `reduce: sum` and for numbered curves.",
    ),
    gap_total_lower=optional(float, "`gap_lower` likewise."),
    gap_total_upper=optional(float, "`gap_upper` likewise."),
    gap_per_day=optional(float, "What a day, or a numbered curve, has lately added to `gap_total`."),
    cost=optional(float, "`gap_total` times the monitor's `price`."),
    reading=optional(float, "On the readings: the value that they were stuck at, or the peak of the spike."),
    last_seen=optional(TIME, "On the readings: the latest faulty period."),
    expected_total=optional(float, "On the readings: what was expected, in the unit of `gap_total`."),
    gap_by_position=numbers("The mean gap at each point of Y."),
    change_step=optional(float, "The mean change at the onset, where `kind` places it, in Y's unit."),
    change_hours=numbers("For `hours`: where that part starts and ends, as shares of the period."),
    change_shift=optional(float, "For `hours`: the share of a period by which Y runs later."),
    change_days=numbers("For `days`: which ones, with Monday as 0."),
    change_response=optional(float, "For `response`: the change in Y for each unit of X's mean."),
    change_gain=optional(float, "That as a share of the expected response: 0.3 is 30% stronger."),
    observed_by_weekday=numbers("For `days`: Y's mean on each day of the week, from Monday."),
    x_outside=optional(float, "The share of those periods in which X was beyond the reference's range."),
    y_span=numbers(Y_SPAN),
    typical_curves=numbers("Mean observed and expected curves: of 28 periods before the fault, then in it."),
)

TABLES["noisy_stretches"] = table(
    "One row per interval in which Y was at least twice as erratic as in the reference, outside incidents.",
    SEGMENT,
    since=column(TIME, "About when it began."),
    until=optional(TIME, "About when it ended; NULL while it lasts."),
    factor=column(float, "The noise over the reference's.", ge=0),
)

TABLES["explanations"] = table(
    "Where and why the relation moved: each segment's latest evaluated window, and each incident's first.",
    WINDOW,
    level_share=optional(float, "The share of the squared distance that is a change of level."),
    share_by_component=numbers("The share of the squared distance from each component of X."),
    share_by_y=numbers("Its share by position in Y; by hour, for daily curves."),
    share_by_x=numbers("Its share by position in X; several X follow one another."),
    reference_kernel=numbers("The reference's kernel: a row of X positions for each Y position."),
    kernel_change=numbers("The window's kernel less the reference's, laid out alike."),
    observed_mean=numbers("The window's mean Y, by position."),
    predicted_mean=numbers("The mean Y that the reference predicts for the window."),
    reference_r_squared=optional(float, "The share of Y's variance that X explains in the reference."),
    window_r_squared=optional(float, "The same in the window."),
    x_shift=optional(float, "How far the mean of X has moved, in units of its spread in the reference."),
    x_outside=optional(float, "The share of X curves over 3 standard deviations out on a component."),
    decision_fewer=optional(str, "The decision with one component fewer.", isin=DECISIONS),
    decision_more=optional(str, "The decision with one component more.", isin=DECISIONS),
)

TABLES["sequential_paths"] = table(
    "The paper's own test of each window in `explanations`, with the straight model and no more components.",
    WINDOW | MEASURED,
    prefix_curves=numbers("How many of the window's first curves each prefix holds."),
    path=numbers("The distance that the sequential estimator gives on each prefix."),
    components=column(int, "The monitor's, or as many as the shortest prefix can fit.", ge=1),
    tolerance=column(float, "The monitor's tolerance in this window.", gt=0),
    decision=column(str, "The paper's decision, from its `lower` and `upper`.", isin=DECISIONS),
    reason=optional(str, "Why the paper's test could not be run."),
    p_deviation=probability("The paper's p-value against `the distance is within the tolerance`."),
    p_equivalence=probability("Its p-value against `the distance is beyond the tolerance`."),
    monitor_decision=column(str, "The monitor's own decision, as in `decisions`.", isin=DECISIONS),
    monitor_estimate=column(float, "The monitor's own estimate.", ge=0),
    monitor_lower=column(float, "The monitor's own lower bound.", ge=0),
    monitor_upper=column(float, "The monitor's own upper bound.", ge=0),
)

TABLES["segments"] = table(
    "One row per monitor and segment: its curves and its reference.",
    SEGMENT,
    first_period=column(TIME, "The first period with a reading that the monitor uses."),
    anchor=optional(TIME, "The period that windows count from, without a reference period."),
    periods_held=optional("Int64", "How many past periods have readings in the history.", ge=0),
    reference_problem=optional(str, "Why the reference cannot be fitted, or not yet."),
    problem=optional(str, "Why the segment's results stand still, if they do."),
    last_curve=optional(TIME, "The last period with a usable curve."),
    last_window_end=optional(TIME, "`window_end` of the latest window."),
    usable_curves=column(int, "How many curves are usable.", ge=0),
    excluded_curves=column(int, "How many periods are left out.", ge=0),
    reference_spread=optional(float, "The root of Y's total variance in the reference period."),
    reference_r_squared=optional(float, "The share of it that the model explains, out of sample."),
    reference_error=optional(float, "The model's root mean square error there, out of sample."),
    terms=optional(str, "The model's terms, joined by commas, or `none`."),
    reference_change=optional(TIME, "Where the reference itself changes by over the tolerance."),
)

TABLES["periods"] = table(
    "One row per usable period after the reference: what was read, and what the reference expects.",
    SEGMENT,
    period_start=column(TIME, "When the period starts, in local time."),
    observed=column(float, "Y's mean over the period."),
    expected=column(float, "The same of what the reference expects, given X and the calendar."),
    lower=optional(float, "The bottom of a band for 95% of unchanged periods; NULL under a known reference."),
    upper=optional(float, "The top of that band."),
    error=column(float, "The root mean square of observed less expected, over the period's points.", ge=0),
    fault=optional(str, "`zero`, `stuck`, `spike`, or `outlier` (a usual spike). Adds to no `gap_total`."),
)

TABLES["sketches"] = table(
    "One row per segment: what the report draws. Its blobs are packed for the report, and may change form.",
    SEGMENT,
    reference_start=optional(TIME, "The first period of the segment's reference, if it has one."),
    reference_end=optional(TIME, "Its last period."),
    y_span=numbers(Y_SPAN),
    period_total=optional(float, "What a gap of 1 adds to `gap_total` in one period."),
    tolerance=optional(float, "The tolerance, which scales the charts."),
    earlier=packed("The middle, observed and expected of bins of the time that `periods` lacks."),
    earlier_step=column(int, "The periods in such a bin.", ge=1),
    gap_map=packed("The mean gap by time and position, in bytes on an asinh scale."),
    map_start=optional(TIME, "The first period of the map."),
    map_step=column(int, "The periods in each of its columns.", ge=1),
    map_rows=column(int, "The positions in each.", ge=0),
    map_limit=optional(float, "The largest gap that it tells apart."),
    typical_curves=packed("As in `incidents`, for the reference and then the recent periods."),
    recent_start=optional(TIME, "The first of the recent periods."),
    recent_end=optional(TIME, "The last of them."),
)

TABLES["excluded_curves"] = table(
    "One row per period left out.",
    SEGMENT,
    period_start=column(TIME, "When the period starts, in local time."),
    reason=column(str, "Why it was left out."),
)

TABLES["change_points"] = table(
    "The changes above the tolerance in each segment's history, from `flrwatch changes`. They include "
    "the onset of an incident that is too short or too new for its search, with no bounds.",
    SEGMENT | MEASURED,
    tolerance=column(float, "The tolerance that the change exceeds.", gt=0),
    change_date=column(TIME, "The likeliest first period after the change."),
    change_earliest=column(TIME, "The start of an interval for `change_date`."),
    change_latest=column(TIME, "The end of that interval."),
)

TABLES["monitors"] = table(
    "One row per version of a monitor. Changing its definition makes a new version.",
    MONITOR,
    version=column(int, "Counts from 1.", ge=1),
    is_current=column(bool, "Whether this is the version that the result tables hold."),
    definition=column(str, "Its settings, as JSON, defaults left out."),
    run_id=column(str, "The run that made this version."),
    checked_at=column(TIME, "When a run last read its source, in UTC."),
    clock=column(TIME, "The local time that that run took as now."),
    reached=optional(TIME, "When the last period that was judged ends. It never goes back."),
    file=optional(str, "The monitor file that it belongs to, as a path from the results."),
    retired_at=optional(TIME, "When a run found it gone from that file, in UTC."),
    period_seconds=optional("Int64", "The length of a period; NULL for numbered curves."),
    stale_after=column(int, "Periods without a usable curve that make a segment stale."),
    worse=optional(str, "The harmful direction: `above`, `below` or `either`."),
    price=optional(float, "The price of one unit of `gap_total`."),
    currency=optional(str, "The currency of `price` and of every cost."),
)

TABLES["runs"] = table(
    "One row per run.",
    {},
    run_id=column(str, "The Prefect flow run's id, where there is one."),
    started_at=column(TIME, "In UTC."),
    finished_at=optional(TIME, "In UTC; NULL if it was killed, or could not write the results."),
    status=column(str, "`completed`, or `failed` if any part did.", isin=["completed", "failed"]),
    windows_computed=column(int, "The decisions that were new or changed.", ge=0),
    error=optional(str, "What failed, a line per monitor."),
)

TABLES["quality"] = table(
    "What each run found in a monitor's whole source: one row per kind of flaw that occurred.",
    MONITOR,
    run_id=column(str, "The run."),
    issue=column(str, "What was counted."),
    count=column(int, "How often it occurred.", ge=0),
)

TABLES["alerts"] = table(
    "One row per change of a segment's or a monitor's state, as a run found it.",
    MONITOR,
    segment=column(str, "The segment."),
    alert_id=column(int, "Counts from 1.", ge=1),
    kind=column(
        str,
        "Of an incident or event: `opened`, `resolved`, `ended`, and `lasting` for a spike that has become a change "
        "of the relation. Of a segment: `stale`, `blind`, `watching`, `dropped`. "
        "Of a monitor: `failed`, `recovered`, `retired`, `unpublished`, `published`, and `revised` for a run "
        "that rewrote much of the history.",
    ),
    incident_id=optional(str, "The incident that it is about."),
    event_id=optional(str, "The event that it is about. One that tells of a whole event names no segment."),
    informational=optional("boolean", "Whether the incident is harmless, improved or acknowledged."),
    on_readings=optional("boolean", "Whether its incident is a fault of the readings."),
    state=optional(str, "The state in `health` afterwards; for a monitor, its worst. NULL once it is gone."),
    clock=optional(TIME, "The local time that the run took as now."),
    raised_at=column(TIME, "In UTC."),
    message=column(str, "What was announced; of an incident, what moved, by how much and since when."),
    run_id=column(str, "The run that found it."),
)

TABLES["acknowledgements"] = table(
    "One row per note on an incident: from `flrwatch acknowledge`, or from the gap that it returned to.",
    MONITOR,
    segment=column(str, "The segment."),
    incident_id=optional(str, "The incident."),
    event_id=optional(str, "The event, if acknowledged whole. Incidents that join it get the note."),
    opened=column(TIME, "The incident's `opened`, as then known."),
    window_end=column(TIME, "The segment's latest usable period at the time."),
    acknowledged_at=column(TIME, "In UTC."),
    note=column(str, "What the person said."),
)

OF_SEGMENTS = [name for name, schema in TABLES.items() if SEGMENT.keys() <= schema.columns.keys()]
"""The tables that are computed from a segment's readings."""
KEPT = ("decisions", "distances", "incidents", "change_points")
"""The tables whose replaced rows go to `superseded_NAME`."""


def columns_of(name: str) -> dict[str, pa.Column]:
    return TABLES[name].columns
