"""What `init` and `check` notice in each period's summary, across a fleet: zeros, changes of unit and closures."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from flrcore.model.closures import shared_closures
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count
from flrwatch.sources import Sources
from flrwatch.sources.units import header_unit

MOST_SEGMENTS = 200
SUMMARY = """
WITH readings AS NOT MATERIALIZED ({readings})
SELECT segment, period, avg(value) AS mean, count(*) AS readings, count(*) FILTER (value = 0) AS zeros,
       min(abs(value)) FILTER (value <> 0) AS smallest, max(abs(value)) AS largest
FROM (SELECT segment, period, v{variable} AS value FROM readings)
WHERE isfinite(value) AND segment IN (SELECT DISTINCT segment FROM readings ORDER BY 1 LIMIT {segments})
GROUP BY ALL ORDER BY ALL
"""
# More zeros than this share of the readings are part of the routine.
ROUTINE_ZEROS = 0.2
PERIODS_COMPARED = 7
LONGEST_HOLIDAY, CLOSURES_A_YEAR = 21, 3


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


def fleet_hints(sources: Sources, layout: Layout) -> Iterator[Hint]:
    readings = sources.read(layout).sql
    names_days = isinstance(layout, Monitor) and not all(isinstance(item, str) for item in layout.holidays)
    for n, variable in enumerate(layout.variables):
        unit = header_unit(variable.value or "")
        if unit and not variable.unit:
            yield Hint(
                n,
                "has a unit in its name",
                f"For sentences and charts, give it `unit: {unit}`.",
                {"unit": unit},
            )
        if not layout.timed or variable.peers or variable.kind == "counter":
            continue
        query = SUMMARY.format(readings=readings, variable=n, segments=MOST_SEGMENTS)
        summary = sources.connection.execute(query).df()
        if variable.valid[0] is None or variable.valid[0] <= 0:
            yield from _zeros(layout, n, summary)
        yield from _changes_of_unit(layout, n, summary)
        if n == len(layout.x) and layout.period == "day" and not names_days:
            yield from _closures(n, summary)


def _zeros(layout: Layout, variable: int, summary: pd.DataFrame) -> Iterator[Hint]:
    """Zeros are suspect where they are few, and other readings neither come near zero nor are too coarse to."""

    def is_suspect(own: pd.DataFrame) -> bool:
        resolution = np.diff(np.unique(own[["smallest", "largest"]].dropna())).min(initial=np.inf)
        near_zero = own.smallest < max(own["mean"].abs().median() / 10, 5 * resolution)
        few = own.zeros.sum() < ROUTINE_ZEROS * own.readings.sum()
        return bool(
            few
            and (own.zeros > 0).sum() > 3 * (near_zero & (own.zeros == 0)).sum()
            and near_zero.mean() < 0.05
        )

    suspect = summary.groupby("segment").filter(is_suspect)
    if len(suspect):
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


def _closures(variable: int, summary: pd.DataFrame) -> Iterator[Hint]:
    days = summary.pivot(index="segment", columns="period", values="mean")
    closures = shared_closures(days.columns.to_numpy(np.int64), days.to_numpy(float))
    listed = [
        f"{{from: {np.datetime64(closure[0], 'D')}, to: {np.datetime64(closure[-1], 'D')}}}"
        for closure in closures
        if len(closure) <= LONGEST_HOLIDAY
    ]
    # Heating is also low in every warm spell, but those are many.
    if 0 < len(listed) <= CLOSURES_A_YEAR * np.ceil(days.shape[1] / 366):
        remedy = f"If those are closures, add them and the coming ones to `holidays: [{', '.join(listed)}]`."
        yield Hint(variable, "is as low as at weekends in most segments on some working days", remedy)
