"""What a monitor's readings suggest about their meaning, for `init` and `check` to propose."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from flrcore.curves.gridding import Gridding
from flrcore.curves.intervals import HOUR, Meaning, Trace
from flrcore.curves.kinds import follows_its_interval, likely_absent, only_rises, slots_apart
from flrcore.model.closures import shared_closures
from flrwatch.pipeline.batch import meaning_of
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count
from flrwatch.sources import Sources
from flrwatch.sources.units import header_unit

FIRST_SEGMENTS = """
WITH every AS NOT MATERIALIZED ({readings}),
readings AS (FROM every WHERE segment IN (SELECT DISTINCT segment FROM every ORDER BY 1 LIMIT {segments}))
"""
SAMPLE = "SELECT segment, period, position, coalesce(COLUMNS('v\\d+'), 'nan') FROM readings ORDER BY period LIMIT 1e6"
SUMMARY = """
SELECT segment, period, avg({v}) AS mean, count(*) AS readings, count(*) FILTER ({v} = 0) AS zeros,
       min(abs({v})) FILTER ({v} <> 0) AS smallest, max(abs({v})) AS largest, max({v}) - min({v}) AS range
FROM readings WHERE isfinite({v}) GROUP BY ALL ORDER BY ALL
"""
SEGMENTS_SAMPLED, SEGMENTS_SUMMARISED, PERIODS_SAMPLED = 3, 200, 1000
FURTHEST_ZONES = 14 * HOUR
# More zeros than this share of the readings are part of the routine.
ROUTINE_ZEROS = 0.2
PERIODS_COMPARED = 7
LONGEST_HOLIDAY, CLOSURES_A_YEAR = 21, 3
SIGNS = {
    ("kind", "counter"): "only rises, as a running total does",
    ("kind", "amount"): "changes size with its interval, as an amount per interval does",
    ("absent", "zero"): "is never 0, and has no readings where it would be",
    ("absent", "previous"): "has a reading only when it changes",
}


@dataclass(frozen=True)
class Hint:
    """Something that a variable's readings suggest."""

    variable: int
    sign: str
    """What shows it, to follow the variable's name."""
    remedy: str
    keys: dict[str, str] = field(default_factory=dict)
    """What `init` adds to the variable."""

    def advice(self, layout: Layout) -> str:
        variable = layout.variables[self.variable]
        name = variable.name or ("The reading" if variable.each else f"`{variable.label}`")
        return f"{name} {self.sign}. {self.remedy}"


def find_hints(sources: Sources, layout: Layout) -> list[Hint]:
    # With `absent`, a `missing` code arrives as an infinite reading, and so is not taken for a missing row.
    *x, y = (variable.model_copy(update={"absent": "zero"}) for variable in layout.variables)
    readings = sources.read(layout.model_copy(update={"x": tuple(x), "y": y})).sql

    def fetch(query: str, segments: int) -> pd.DataFrame:
        first = FIRST_SEGMENTS.format(readings=readings, segments=segments)
        with sources.explained():
            return pd.DataFrame(sources.connection.sql(first + query).df())

    samples = fetch(SAMPLE, SEGMENTS_SAMPLED).groupby("segment") if layout.timed else ()
    first: dict[tuple[object, ...], Hint] = {}
    for hint in (hint for _, sample in samples for hint in _of_segment(layout, sample)):
        first.setdefault((hint.variable, *hint.keys), hint)
    hints = list(first.values())
    for n, variable in enumerate(layout.variables):
        if not variable.unit and (unit := header_unit(variable.value or "")):
            remedy = f"For sentences and charts, give it `unit: {unit}`."
            hints.append(Hint(n, "has a unit in its name", remedy, {"unit": unit}))
        if layout.timed and not variable.peers and variable.kind != "counter":
            summary = fetch(SUMMARY.format(v=f"v{n}"), SEGMENTS_SUMMARISED)
            for find in (_zeros, _changes_of_unit, _closures):
                hints += find(layout, n, summary)
    return hints


def _of_segment(layout: Layout, sample: pd.DataFrame) -> Iterator[Hint]:
    """Propose each variable's `kind` and `absent`, and say if the clocks of X and Y seem to differ."""
    # The periods are taken from the middle, since a stray stamp may lie decades before the rest.
    rows = sample[(sample.period - sample.period.iloc[len(sample) // 2]).abs() < PERIODS_SAMPLED]
    _, period, position, *values = (column.to_numpy() for _, column in rows.items())
    traces, length, meanings = [Trace.of(period, position, v) for v in values], layout.calendar.length, []
    for n, (variable, trace) in enumerate(zip(layout.variables, traces, strict=True)):
        stated = meaning_of(layout, variable)
        likely = _likely(trace, stated, length) if np.isfinite(trace.value).any() else stated
        meanings.append(likely)
        for key in ("kind", "absent"):
            if (value := getattr(likely, key)) != getattr(stated, key):
                yield Hint(n, SIGNS[key, value], f"If that is so, give it `{key}: {value}`.", {key: value})
    for n, x in enumerate(layout.x):
        pair = [traces[n], traces[-1]]
        if all(map(len, pair)) and not (x.lag or layout.y.lag):
            gridding = Gridding([meanings[n], meanings[-1]], length, cap=2 * length // HOUR, matched=True)
            if sign := _apart(gridding, pair, x.label):
                remedy = "Unless it really responds so, check the `timezone` and `stamps` of both."
                yield Hint(len(layout.x), sign, remedy)


def _likely(trace: Trace, stated: Meaning, length: int) -> Meaning:
    """Fill in the parts of a variable's meaning that are not stated and that its readings suggest."""
    meaning = replace(stated, kind="counter") if stated.kind is None and only_rises(trace.value) else stated
    if meaning.kind == "counter":
        steps = replace(trace[1:], value=np.diff(np.where(np.isinf(trace.value), np.nan, trace.value)))
        rests = meaning.absent == "gap" and likely_absent(steps, length) != "gap"
        return replace(meaning, absent="previous") if rests else meaning
    absent = likely_absent(trace, length) if meaning.absent == "gap" else meaning.absent
    meaning = meaning if (meaning.kind, absent) == ("amount", "previous") else replace(meaning, absent=absent)
    gridding, periods = Gridding([meaning], length), np.unique(trace.period)
    (slotted,) = gridding.slots([trace], gridding.learn([trace], periods), periods, periods)
    return (
        replace(meaning, kind="amount") if meaning.kind is None and follows_its_interval(slotted) else meaning
    )


def _apart(gridding: Gridding, traces: list[Trace], x_label: str) -> str | None:
    """Describe the lag at which Y follows X best, if many intervals of the sample agree on one."""
    periods = np.arange(max(t.period[0] for t in traces), min(t.period[-1] for t in traces) + 1)
    grids = gridding.learn(traces, periods)
    if not (grids[0].points and HOUR / 2 <= (step := grids[0].step) <= HOUR):
        return None
    x, y = (slotted.values for slotted in gridding.slots(traces, grids, periods, periods))
    found = slots_apart(x, y, round(FURTHEST_ZONES / step))
    lags, votes = np.unique(found[found != 0], return_counts=True)
    if not len(lags) or votes.max() < max(2, len(found) / 5):
        return None
    hours = round(lags[votes.argmax()] * step / HOUR, 1)
    span = count(int(abs(hours)), "hour") if hours % 1 == 0 else f"{abs(hours) * 60:.0f} minutes"
    seasonal = votes.max() < 0.8 * len(found)
    when = " for part of the time, as when only one clock has summer time" if seasonal else ""
    return f"seems to be {span} {'behind' if hours > 0 else 'ahead of'} `{x_label}`{when}"


def _zeros(layout: Layout, variable: int, summary: pd.DataFrame) -> Iterator[Hint]:
    """Zeros are suspect where they are few, and other readings neither come near zero nor are too coarse to."""

    def is_suspect(own: pd.DataFrame) -> bool:
        resolution = np.diff(np.unique(own[["smallest", "largest"]].dropna())).min(initial=np.inf)
        near_zero = own.smallest < max(own["mean"].abs().median() / 10, 5 * resolution)
        few = own.zeros.sum() < ROUTINE_ZEROS * own.readings.sum()
        sudden = (own.zeros > 0).sum() > 3 * (near_zero & (own.zeros == 0)).sum()
        return bool(few and sudden and near_zero.mean() < 0.05)

    suspect = summary.groupby("segment").filter(is_suspect)
    if len(suspect) and (layout.variables[variable].valid[0] or 0) <= 0:
        whole = int((suspect.zeros == suspect.readings).sum())
        where = f" in {count(suspect.segment.nunique(), 'segment')}" * layout.segmented
        yield Hint(
            variable,
            f"has {count(suspect.zeros.sum(), 'zero')}{where} that look like missing readings"
            + f", among them {count(whole, f'whole {layout.period}')}" * bool(whole),
            "They count as read. If 0 stands for no reading, give it `valid: [0.000001, null]`.",
        )


def _changes_of_unit(layout: Layout, variable: int, summary: pd.DataFrame) -> Iterator[Hint]:
    """Find the first segment whose level changes by a factor of about 1,000 from one period to the next, and stays."""
    rows = summary[summary.largest > 0]
    levels = np.log10(rows.largest).groupby(rows.segment)
    before = levels.rolling(PERIODS_COMPARED).median().droplevel(0).groupby(rows.segment)
    change = before.shift(-PERIODS_COMPARED + 1) - before.shift(1)
    for row in rows.index[((change.abs() - 3).abs() < 0.4) & (levels.diff().abs() > 2)][:1]:
        day = np.datetime_as_string(layout.calendar.starts(summary.period[row]), "D")
        factor = 10.0 ** round(change[row])
        where = f" in segment `{summary.segment[row]}`" * layout.segmented
        yield Hint(
            variable,
            f"becomes about 1,000 times {'larger' if change[row] > 0 else 'smaller'} on {day}{where}, "
            "as when its unit changes",
            f"Convert the earlier readings, as in `if({layout.time[0]} < '{day}', {factor:g}, 1) * ...`.",
        )


def _closures(layout: Layout, variable: int, summary: pd.DataFrame) -> Iterator[Hint]:
    """Find the working days on which most of a fleet was closed, unless `holidays` already lists days."""
    names_days = isinstance(layout, Monitor) and not all(isinstance(item, str) for item in layout.holidays)
    if variable < len(layout.x) or layout.period != "day" or names_days:
        return
    # A closure flattens the day, whereas mild weather lowers all of it. So the range is used where a day has one.
    measure = "range" if summary.readings.median() > 1 else "mean"
    days = summary.pivot(index="segment", columns="period", values=measure)
    closures = shared_closures(days.columns.to_numpy(np.int64), days.to_numpy(float))
    listed = [
        f"{{from: {np.datetime64(closure[0], 'D')}, to: {np.datetime64(closure[-1], 'D')}}}"
        for closure in closures
        if len(closure) <= LONGEST_HOLIDAY
    ]
    # Heating that is off in a warm spell is flat too, but such spells are many.
    if 0 < len(listed) <= CLOSURES_A_YEAR * np.ceil(days.shape[1] / 366):
        remedy = f"If those are closures, add them and the coming ones to `holidays: [{', '.join(listed)}]`."
        yield Hint(variable, "looks like a weekend in most segments on some working days", remedy)
