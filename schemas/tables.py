"""The result tables. Each model gives a table's validation, its DDL and its page in the data dictionary."""

from typing import Any, get_args

import numpy as np
import pandas as pd
import pandera.pandas as pa
from pydantic.alias_generators import to_snake

from flrwatch.schemas.monitor import Distance

DECISIONS = ["deviation", "equivalent", "inconclusive", "not_evaluated"]
Y_SPAN = "Where Y's first point starts and its last ends, as shares of the period."


def column(description: str, **checks: Any) -> Any:
    return pa.Field(description=description, **checks)


def optional(description: str, **checks: Any) -> Any:
    return column(description, nullable=True, **checks)


def probability(description: str) -> Any:
    return optional(description, ge=0, le=1)


def numbers(description: str) -> Any:
    return optional(description, metadata={"sql": "FLOAT[]"})


def packed(description: str) -> Any:
    return column(description, metadata={"sql": "BLOB"})


class ResultTable(pa.DataFrameModel):
    """A table that has exactly its model's columns."""

    class Config:
        strict = True


class MonitorRow(ResultTable):
    """A row that belongs to a monitor."""

    monitor: str = column("The monitor's name.")


class SegmentRow(MonitorRow):
    """A row that is computed from a segment's readings."""

    segment: str = column("The `by` values joined by `/`, or the empty string.")
    version: int = column("The monitor's version; see `monitors`.", ge=1)
    run_id: str = column("The run that wrote this row; see `runs`.")


class WindowRow(SegmentRow):
    """A row that belongs to a window."""

    window_start: np.datetime64 = column("When the window's first period starts, in local time.")
    window_end: np.datetime64 = column("When the window's last period starts, in local time.")


class Measured(ResultTable):
    """A row that holds a distance with its bounds."""

    distance: str = column("What is measured: `total`, `prediction` or `slope`.", isin=get_args(Distance))
    estimate: float = optional("The estimated distance from the reference.", ge=0, lt=np.inf)
    lower: float = optional("The distance is at least this, with confidence 1 - alpha.", ge=0, lt=np.inf)
    upper: float = optional("The distance is at most this, with confidence 1 - alpha.", ge=0)

    @pa.dataframe_check
    @classmethod
    def bounds_hold_the_estimate(cls, rows: pd.DataFrame) -> "pd.Series[bool]":
        return ~((rows["lower"] > rows["estimate"]) | (rows["estimate"] > rows["upper"]))


class Decisions(Measured, WindowRow):
    """One row per monitor, segment and window, as now known."""

    tolerance: float = optional("The largest change that does not matter, in the distance's unit.", gt=0)
    decision: str = column("`deviation`, `equivalent`, `inconclusive` or `not_evaluated`.", isin=DECISIONS)
    alarm: bool = column("A deviation strong enough to allow for looking again and again.")
    reason: str = optional("Why the window was not evaluated, or what qualifies its decision.")
    n_curves: int = column("The usable curves in the window.", ge=0)
    method: str = column("`rotated` or `paper`.")
    components: pd.Int64Dtype = optional("How many components of X were compared.", ge=1)
    variance_share: float = optional("The share of X's variance that they hold in the reference.", ge=0)
    statistic: float = optional("How far the estimate is above the tolerance, in units of its uncertainty.")
    p_deviation: float = probability("The p-value against `the distance is within the tolerance`.")
    p_equivalence: float = probability("The p-value against `the distance is beyond the tolerance`.")
    p_alarm: float = probability("`p_deviation` adjusted for every look within `horizon`.")
    p_alarm_fleet: float = probability("`p_alarm` adjusted for the number of segments as well.")

    @pa.dataframe_check
    @classmethod
    def evaluated_or_explained(cls, rows: pd.DataFrame) -> "pd.Series[bool]":
        return rows["reason"].notna().where(rows["decision"] == "not_evaluated", rows["estimate"].notna())


class Distances(Measured, WindowRow):
    """All three distances for each evaluated window."""


class Incidents(Measured, SegmentRow):
    """One row per incident. A segment may have one open on the relation and one on the readings.
    The distance is that of the window that opened it. Where the sequential alarm did, it is that of the gap
    since `change_date`, and has no bounds. An incident on the readings has no distance and no `gap_total`.
    """

    incident_id: str = optional("Stays the same through corrections that move the incident's dates.")
    kind: str = optional(
        "On the relation, what changed at the onset: `level` (all day), `hours` (part of the period), `days` "
        "(some days of the week) or `response` (to X). On the readings: `zero`, `stuck` or `spike`.",
        isin=["level", "hours", "days", "response", "zero", "stuck", "spike"],
    )
    event_id: str = optional("Shared by incidents that began together across the fleet.")
    tolerance: float = column("The tolerance at the time.", gt=0)
    opened: np.datetime64 = column("The period after which the alarm was raised.")
    opened_by: str = optional("`alarm` for the sequential alarm, or `window`.", isin=["alarm", "window"])
    resolved: np.datetime64 = optional("The period after which it was shown to be over; NULL if open.")
    ended_by: str = optional(
        "`recovery` if readings showed that, or `change` if another incident took over because the gap changed. "
        "Else `adopt`, `edit`, `upgrade` or `retired`, and `resolved` is when that was."
    )
    improvement: pd.BooleanDtype = optional("Whether it took over from an incident with a larger gap.")
    returns_to: np.datetime64 = optional("`opened` of an earlier incident with this gap and no recovery.")
    change_date: np.datetime64 = optional("The likeliest first period of the fault.")
    change_earliest: np.datetime64 = optional("The start of a 95% interval for `change_date`.")
    change_latest: np.datetime64 = optional("The end of that interval.")
    gradual: pd.BooleanDtype = optional("Whether the gap took two weeks or more to build up.")
    recovered: np.datetime64 = optional("The likeliest first period after the fault; NULL while it lasts.")
    n_periods: pd.Int64Dtype = optional(
        "The usable periods from `change_date` until `recovered`, or so far. On the readings, the faulty ones."
    )
    gap: float = optional("The mean of observed less expected in those periods, in Y's unit.")
    gap_lower: float = optional("The start of a 95% interval for `gap`.")
    gap_upper: float = optional("The end of that interval.")
    gap_percent: float = optional("`gap` in percent of the size of the expected mean.")
    gap_percent_lower: float = optional("`gap_lower` likewise.")
    gap_percent_upper: float = optional("`gap_upper` likewise.")
    gap_total: float = optional(
        "`gap` added up: over hours, so that kW give kWh; over readings for an `amount` or `counter`; over "
        "periods for `reduce: sum` and for numbered curves."
    )
    gap_total_lower: float = optional("`gap_lower` likewise.")
    gap_total_upper: float = optional("`gap_upper` likewise.")
    gap_per_day: float = optional("What a day, or a numbered curve, has lately added to `gap_total`.")
    cost: float = optional("`gap_total` times the monitor's `price`.")
    reading: float = optional("On the readings: the value that they were stuck at, or the peak of the spike.")
    last_seen: np.datetime64 = optional("On the readings: the latest faulty period.")
    expected_total: float = optional("On the readings: what was expected, in the unit of `gap_total`.")
    gap_by_position: object = numbers("The mean gap at each point of Y.")
    change_step: float = optional("The mean change at the onset, where `kind` places it, in Y's unit.")
    change_hours: object = numbers("For `hours`: where that part starts and ends, as shares of the period.")
    change_shift: float = optional("For `hours`: the share of a period by which Y runs later.")
    change_days: object = numbers("For `days`: which ones, with Monday as 0.")
    change_response: float = optional("For `response`: the change in Y for each unit of X's mean.")
    change_gain: float = optional("That as a share of the expected response: 0.3 is 30% stronger.")
    observed_by_weekday: object = numbers("For `days`: Y's mean on each day of the week, from Monday.")
    x_outside: float = optional("The share of those periods in which X was beyond the reference's range.")
    y_span: object = numbers(Y_SPAN)
    typical_curves: object = numbers(
        "Four mean curves in turn: observed and expected in the 28 periods before the fault, then in the fault."
    )


class NoisyStretches(SegmentRow):
    """One row per interval in which Y was at least twice as erratic as in the reference, outside incidents."""

    since: np.datetime64 = column("About when it began.")
    until: np.datetime64 = optional("About when it ended; NULL while it lasts.")
    factor: float = column("The noise over the reference's.", ge=0)


class Explanations(WindowRow):
    """Where and why the relation moved: each segment's latest evaluated window, and each incident's first."""

    level_share: float = optional("The share of the squared distance that is a change of level.")
    share_by_component: object = numbers("The share of the squared distance from each component of X.")
    share_by_y: object = numbers("Its share by position in Y; by hour, for daily curves.")
    share_by_x: object = numbers("Its share by position in X; several X follow one another.")
    reference_kernel: object = numbers("The reference's kernel: a row of X positions for each Y position.")
    kernel_change: object = numbers("The window's kernel less the reference's, laid out alike.")
    observed_mean: object = numbers("The window's mean Y, by position.")
    predicted_mean: object = numbers("The mean Y that the reference predicts for the window.")
    reference_r_squared: float = optional("The share of Y's variance that X explains in the reference.")
    window_r_squared: float = optional("The same in the window.")
    x_shift: float = optional("How far the mean of X has moved, in units of its spread in the reference.")
    x_outside: float = optional("The share of X curves over 3 standard deviations out on a component.")
    decision_fewer: str = optional("The decision with one component fewer.", isin=DECISIONS)
    decision_more: str = optional("The decision with one component more.", isin=DECISIONS)


class SequentialPaths(Measured, WindowRow):
    """The paper's own test of each window in `explanations`, with the straight model and no further components."""

    prefix_curves: object = numbers("How many of the window's first curves each prefix holds.")
    path: object = numbers("The distance that the sequential estimator gives on each prefix.")
    components: int = column("The monitor's, or as many as the shortest prefix can fit.", ge=1)
    tolerance: float = column("The monitor's tolerance in this window.", gt=0)
    decision: str = column("The paper's decision, from its `lower` and `upper`.", isin=DECISIONS)
    reason: str = optional("Why the paper's test could not be run.")
    p_deviation: float = probability("The paper's p-value against `the distance is within the tolerance`.")
    p_equivalence: float = probability("Its p-value against `the distance is beyond the tolerance`.")
    monitor_decision: str = column("The monitor's own decision, as in `decisions`.", isin=DECISIONS)
    monitor_estimate: float = column("The monitor's own estimate.", ge=0)
    monitor_lower: float = column("The monitor's own lower bound.", ge=0)
    monitor_upper: float = column("The monitor's own upper bound.", ge=0)


class Segments(SegmentRow):
    """One row per monitor and segment: its curves and its reference."""

    first_period: np.datetime64 = column("The first period with a reading that the monitor uses.")
    anchor: np.datetime64 = optional("The period that windows count from, without a reference period.")
    periods_held: pd.Int64Dtype = optional("How many past periods have readings in the history.", ge=0)
    reference_problem: str = optional("Why the reference cannot be fitted, or not yet.")
    problem: str = optional("Why the segment's results stand still, if they do.")
    last_curve: np.datetime64 = optional("The last period with a usable curve.")
    last_window_end: np.datetime64 = optional("`window_end` of the latest window.")
    usable_curves: int = column("How many curves are usable.", ge=0)
    excluded_curves: int = column("How many periods are left out.", ge=0)
    reference_spread: float = optional("The root of Y's total variance in the reference period.")
    reference_r_squared: float = optional("The share of it that the model explains, out of sample.")
    reference_error: float = optional("The model's root mean square error there, out of sample.")
    terms: str = optional("The model's terms, joined by commas, or `none`.")
    reference_change: np.datetime64 = optional("Where the reference itself changes by over the tolerance.")


class Periods(SegmentRow):
    """One row per usable period after the reference: what was read, and what the reference expects."""

    period_start: np.datetime64 = column("When the period starts, in local time.")
    observed: float = column("Y's mean over the period.")
    expected: float = column("The same of what the reference expects, given X and the calendar.")
    lower: float = optional(
        "The bottom of a band for 95% of unchanged periods; NULL under a known reference."
    )
    upper: float = optional("The top of that band.")
    error: float = column("The root mean square of observed less expected, over the period's points.", ge=0)
    fault: str = optional("`zero`, `stuck`, `spike`, or `outlier` (a usual spike). Adds to no `gap_total`.")


class Sketches(SegmentRow):
    """One row per segment: what the report draws. Its blobs are packed for the report, and may change form."""

    reference_start: np.datetime64 = optional("The first period of the segment's reference, if it has one.")
    reference_end: np.datetime64 = optional("Its last period.")
    y_span: object = numbers(Y_SPAN)
    period_total: float = optional("What a gap of 1 adds to `gap_total` in one period.")
    tolerance: float = optional("The tolerance, which scales the charts.")
    earlier: object = packed("The middle, observed and expected of bins of the time that `periods` lacks.")
    earlier_step: int = column("The periods in such a bin.", ge=1)
    gap_map: object = packed("The mean gap by time and position, in bytes on an asinh scale.")
    map_start: np.datetime64 = optional("The first period of the map.")
    map_step: int = column("The periods in each of its columns.", ge=1)
    map_rows: int = column("The positions in each.", ge=0)
    map_limit: float = optional("The largest gap that it tells apart.")
    typical_curves: object = packed("As in `incidents`, for the reference and then the recent periods.")
    recent_start: np.datetime64 = optional("The first of the recent periods.")
    recent_end: np.datetime64 = optional("The last of them.")


class ExcludedCurves(SegmentRow):
    """One row per period left out."""

    period_start: np.datetime64 = column("When the period starts, in local time.")
    reason: str = column("Why it was left out.")


class ChangePoints(Measured, SegmentRow):
    """The changes above the tolerance in each segment's history, from `flrwatch changes`.
    They include the onset of an incident that is too short or too new for its search, with no bounds.
    """

    tolerance: float = column("The tolerance that the change exceeds.", gt=0)
    change_date: np.datetime64 = column("The likeliest first period after the change.")
    change_earliest: np.datetime64 = column("The start of an interval for `change_date`.")
    change_latest: np.datetime64 = column("The end of that interval.")


class Monitors(MonitorRow):
    """One row per version of a monitor. Changing its definition makes a new version."""

    version: int = column("Counts from 1.", ge=1)
    is_current: bool = column("Whether this is the version that the result tables hold.")
    definition: str = column("Its settings, as JSON, defaults left out.")
    run_id: str = column("The run that made this version.")
    checked_at: np.datetime64 = column("When a run last read its source, in UTC.")
    clock: np.datetime64 = column("The local time that that run took as now.")
    reached: np.datetime64 = optional("When the last period that was judged ends. It never goes back.")
    file: str = optional("The monitor file that it belongs to, as a path from the results.")
    retired_at: np.datetime64 = optional("When a run found it gone from that file, in UTC.")
    period_seconds: pd.Int64Dtype = optional("The length of a period; NULL for numbered curves.")
    stale_after: int = column("Periods without a usable curve that make a segment stale.")
    worse: str = optional("The harmful direction: `above`, `below` or `either`.")
    price: float = optional("The price of one unit of `gap_total`.")
    currency: str = optional("The currency of `price` and of every cost.")


class Runs(ResultTable):
    """One row per run."""

    run_id: str = column("The Prefect flow run's id, where there is one.")
    started_at: np.datetime64 = column("In UTC.")
    finished_at: np.datetime64 = optional("In UTC; NULL if it was killed, or could not write the results.")
    status: str = column("`completed`, or `failed` if any part did.", isin=["completed", "failed"])
    windows_computed: int = column("The decisions that were new or changed.", ge=0)
    error: str = optional("What failed, a line per monitor.")


class Quality(MonitorRow):
    """What each run found in a monitor's whole source: one row per kind of flaw that occurred."""

    run_id: str = column("The run.")
    issue: str = column("What was counted.")
    count: int = column("How often it occurred.", ge=0)


class Alerts(MonitorRow):
    """One row per change of a segment's or a monitor's state, as a run found it."""

    segment: str = column("The segment.")
    alert_id: int = column("Counts from 1.", ge=1)
    kind: str = column(
        "Of an incident or event: `opened`, `resolved`, `ended`, and `lasting` for a spike that has become a change "
        "of the relation. Of a segment: `stale`, `blind`, `watching`, `dropped`. "
        "Of a monitor: `failed`, `recovered`, `retired`, `unpublished`, `published`, and `revised` for a run "
        "that rewrote much of the history."
    )
    incident_id: str = optional("The incident that it is about.")
    event_id: str = optional("The event that it is about. One that tells of a whole event names no segment.")
    informational: pd.BooleanDtype = optional("Whether the incident is harmless, improved or acknowledged.")
    on_readings: pd.BooleanDtype = optional("Whether its incident is a fault of the readings.")
    state: str = optional("The state in `health` afterwards; for a monitor, its worst. NULL once it is gone.")
    clock: np.datetime64 = optional("The local time that the run took as now.")
    raised_at: np.datetime64 = column("In UTC.")
    message: str = column("What was announced; of an incident, what moved, by how much and since when.")
    run_id: str = column("The run that found it.")


class Acknowledgements(MonitorRow):
    """One row per note on an incident: from `flrwatch acknowledge`, or from the gap that it returned to."""

    segment: str = column("The segment.")
    incident_id: str = optional("The incident.")
    event_id: str = optional("The event, if acknowledged whole. Incidents that join it get the note.")
    opened: np.datetime64 = column("The incident's `opened`, as then known.")
    window_end: np.datetime64 = column("The segment's latest usable period at the time.")
    acknowledged_at: np.datetime64 = column("In UTC.")
    note: str = column("What the person said.")


_MODELS: tuple[type[ResultTable], ...] = (
    *(Decisions, Distances, Explanations, SequentialPaths),
    *(Incidents, NoisyStretches, ChangePoints, Segments, Periods, ExcludedCurves, Sketches),
    *(Monitors, Runs, Quality, Alerts, Acknowledgements),
)
TABLES = {to_snake(model.__name__): model for model in _MODELS}
OF_SEGMENTS = [name for name, model in TABLES.items() if issubclass(model, SegmentRow)]
"""The tables that are computed from a segment's readings."""
KEPT = ("decisions", "distances", "incidents", "change_points")
"""The tables whose replaced rows go to `superseded_NAME`."""
_LEADING = ("monitor", "segment", "window_start", "window_end", "opened", "resolved", "period_start")


def columns_of(table: str) -> dict[str, pa.Column]:
    """Return a table's columns in their stored order: the keys first, and the version and the run last."""
    columns = TABLES[table].to_schema().columns
    order = {name: n - len(_LEADING) for n, name in enumerate(_LEADING)}
    if "segment" in columns:
        order |= {"version": 1, "run_id": 2}
    return dict(sorted(columns.items(), key=lambda item: order.get(item[0], 0)))
