"""What a few segments' readings suggest about their meaning, for `init` and `check` to propose."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from flrcore.curves.gridding import Gridding
from flrcore.curves.intervals import HOUR, Meaning, Trace
from flrcore.curves.kinds import follows_its_interval, likely_absent, only_rises, slots_apart
from flrwatch.commands.fleet_hints import Hint, fleet_hints
from flrwatch.pipeline.batch import meaning_of
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.wording import count
from flrwatch.sources import Sources

SEGMENTS, READINGS, PERIODS = 3, 1_000_000, 1000
FURTHEST_ZONES = 14 * HOUR
SAMPLE = """
WITH readings AS NOT MATERIALIZED ({readings})
SELECT dense_rank() OVER (ORDER BY segment) AS segment, period, position, coalesce(COLUMNS('v\\d+'), 'nan')
FROM readings WHERE segment IN (SELECT DISTINCT segment FROM readings ORDER BY 1 LIMIT $segments)
ORDER BY period LIMIT $readings
"""
SIGNS = {
    ("kind", "counter"): "only rises, as a running total does",
    ("kind", "amount"): "changes size with its interval, as an amount per interval does",
    ("absent", "zero"): "is never 0, and has no readings where it would be",
    ("absent", "previous"): "has a reading only when it changes",
}


def find_hints(sources: Sources, layout: Layout) -> list[Hint]:
    with sources.explained():
        return [*(_of_readings(sources, layout) if layout.timed else ()), *fleet_hints(sources, layout)]


def _of_readings(sources: Sources, layout: Layout) -> list[Hint]:
    # With `absent`, a `missing` code arrives as an infinite reading, and so is not taken for a missing row.
    *x, y = (variable.model_copy(update={"absent": "zero"}) for variable in layout.variables)
    query = SAMPLE.format(readings=sources.read(layout.model_copy(update={"x": tuple(x), "y": y})).sql)
    found = sources.connection.execute(query, {"segments": SEGMENTS, "readings": READINGS}).fetchnumpy()
    segment, period, position, *values = map(np.asarray, found.values())
    hints: dict[tuple[object, ...], Hint] = {}
    for number in np.unique(segment):
        rows = np.flatnonzero(segment == number)
        # From the middle, since a stray stamp may lie decades before the rest.
        rows = rows[np.abs(period[rows] - period[rows[len(rows) // 2]]) < PERIODS]
        for hint in _of_segment(layout, [Trace.of(period[rows], position[rows], v[rows]) for v in values]):
            hints.setdefault((hint.variable, *hint.keys), hint)
    return list(hints.values())


def _of_segment(layout: Layout, traces: list[Trace]) -> Iterator[Hint]:
    length, meanings = layout.calendar.length, []
    for n, (variable, trace) in enumerate(zip(layout.variables, traces, strict=True)):
        stated = meaning_of(layout, variable)
        meanings.append(
            likely := _likely(trace, stated, length) if np.isfinite(trace.value).any() else stated
        )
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
    meaning = replace(stated, kind="counter") if stated.kind is None and only_rises(trace.value) else stated
    if meaning.kind == "counter":
        steps = replace(trace[1:], value=np.diff(np.where(np.isinf(trace.value), np.nan, trace.value)))
        rests = meaning.absent == "gap" and likely_absent(steps, length) != "gap"
        return replace(meaning, absent="previous") if rests else meaning
    absent = likely_absent(trace, length) if meaning.absent == "gap" else meaning.absent
    meaning = meaning if (meaning.kind, absent) == ("amount", "previous") else replace(meaning, absent=absent)
    gridding, periods = Gridding([meaning], length), np.unique(trace.period)
    (slotted,) = gridding.slots([trace], gridding.learn([trace], periods), periods, periods)
    resized = slotted.intervals is not None and follows_its_interval(slotted.intervals, slotted.values)
    return replace(meaning, kind="amount") if resized and meaning.kind is None else meaning


def _apart(gridding: Gridding, traces: list[Trace], x_label: str) -> str | None:
    periods = np.arange(
        max(trace.period[0] for trace in traces), min(trace.period[-1] for trace in traces) + 1
    )
    grids = gridding.learn(traces, periods)
    if not (grids[0].points and HOUR / 2 <= (step := grids[0].step) <= HOUR):
        return None
    x, y = (slotted.values for slotted in gridding.slots(traces, grids, periods, periods))
    found = slots_apart(x, y, round(FURTHEST_ZONES / step))
    lags, stretches = np.unique(found[found != 0], return_counts=True)
    if not len(lags) or stretches.max() < max(2, len(found) / 5):
        return None
    hours = round(lags[stretches.argmax()] * step / HOUR, 1)
    span = count(int(abs(hours)), "hour") if hours % 1 == 0 else f"{abs(hours) * 60:.0f} minutes"
    seasonal = stretches.max() < 0.8 * len(found)
    when = " for part of the time, as when only one clock has summer time" if seasonal else ""
    return f"seems to be {span} {'behind' if hours > 0 else 'ahead of'} `{x_label}`{when}"
