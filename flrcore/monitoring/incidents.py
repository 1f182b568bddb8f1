"""The incidents that a segment's transitions make, each with its onset, its kind and its gap."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.model.band import COVERAGE
from flrcore.monitoring.kinds import Pattern, pattern_of
from flrcore.monitoring.noise import coarsened, running
from flrcore.monitoring.onset import Onset, find_change
from flrcore.monitoring.regimes import Transition
from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.series import ScaledResiduals

# The cycles after an alarm that help to date and describe its change, and the cycles that give a recent gap.
_HINDSIGHT, _RECENT = 8, 4
_LOOK_BACK = 364
# The model's errors are held out in this many blocks.
_BLOCKS = 12


@dataclass(frozen=True)
class Incident:
    """From an alarm until its gap is back within the tolerance, or has changed. All times are numbers of periods.

    Attributes:
        opened: The period after which the alarm was raised.
        resolved: The one after which it ended; None while the incident is open.
        onset: When its gap began, with an interval, and whether gradually.
        recovered: The likeliest first period after its gap; None while the incident is open.
        rows: From its onset until `recovered`, or to the last row. No two incidents share a row.
        size: The distance of the gap that was fitted on those rows.
        gap: The mean of observed less expected there. `gap_lower` to `gap_upper` is a 95% interval.
        window: Which of the given windows raised the alarm, if one did.
        ended_by: "change" if the next incident took over from it, else "recovery"; None while it is open.
        recent_gap: The same as `gap`, over its last four cycles at most.
        pattern: What changed at its onset.
        took_over: Whether the incident before it ended by this change.
        improvement: Whether that change was towards the reference.
        returns_to: The place of an earlier incident, with no recovery since, that had this gap within the tolerance.
    """

    opened: int
    resolved: int | None
    onset: Onset
    recovered: int | None
    rows: range
    size: float
    gap: float
    gap_lower: float
    gap_upper: float
    window: int | None
    ended_by: Literal["recovery", "change"] | None
    recent_gap: float
    pattern: Pattern
    took_over: bool
    improvement: bool
    returns_to: int | None


@dataclass(frozen=True)
class Beginning:
    """How an incident began, in rows, as the rows before `known` show it. The onset was sought `within` these."""

    known: int
    within: range
    onset: Onset
    pattern: Pattern
    improvement: bool
    returns_to: int | None


@dataclass(frozen=True)
class Describer:
    """`units` is each row's tolerance in Y's unit, and the product of `averaging` with a curve is its mean."""

    series: ScaledResiduals
    residuals: Residuals
    units: Floats
    averaging: Floats
    cycle: int

    def incidents(
        self,
        transitions: Sequence[Transition],
        beginnings: Sequence[Beginning],
        earlier: Sequence[Incident],
        same: int,
    ) -> tuple[tuple[Beginning, ...], tuple[Incident, ...]]:
        """Describe each incident. Earlier results are kept as far as they rest on the first `same` rows."""
        marks = [each for each in transitions if each.to in ("open", "resolved")]
        lives = [(each, end) for each, end in pairwise([*marks, None]) if each and each.to == "open"]
        begun: list[Beginning] = []
        chain, floor = 0, 0
        for n, (opened, end) in enumerate(lives):
            known = min(
                self._hindsight(opened),
                len(self.series) if end is None else end.start if end.sudden else end.row,
            )
            within = range(floor, min(opened.row + 1, end.start if end else known))
            if (
                n < len(beginnings)
                and (beginnings[n].known, beginnings[n].within) == (known, within)
                and max(known, opened.row + 1) <= same
                and begun == list(beginnings[:n])
            ):
                begun.append(beginnings[n])
            else:
                edges = [each.onset.period for each in begun[chain:]]
                begun.append(self._beginning(opened, known, within, edges, chain))
            floor = min(opened.row + 1, end.start) if end and end.to == "open" else end.start if end else 0
            chain = chain if end and end.to == "open" else n + 1
        found: list[Incident] = []
        for n, (opened, end) in enumerate(lives):
            stop = (
                len(self.series)
                if end is None
                else begun[n + 1].onset.period
                if end.to == "open"
                else end.start
            )
            rows, took_over = range(begun[n].onset.period, stop), n > 0 and lives[n - 1][1] is opened
            if (
                end
                and end.row < same
                and n < len(earlier)
                and begun[n] is beginnings[n]
                and (earlier[n].rows, earlier[n].resolved) == (rows, end.period)
            ):
                found.append(earlier[n])
            else:
                found.append(self._incident(opened, end, begun[n], rows, took_over))
        return tuple(begun), tuple(found)

    def _hindsight(self, opened: Transition) -> int:
        """Return how many rows describe a beginning: all for a cycle after its alarm, and then whole cycles."""
        age = len(self.series) - 1 - opened.row
        return opened.row + 1 + (age if age < self.cycle else self.cycle * min(age // self.cycle, _HINDSIGHT))

    def _beginning(
        self, opened: Transition, known: int, within: range, edges: list[int], chain: int
    ) -> Beginning:
        """`edges` are the onsets of the incidents since the last recovery, of which the first has the place `chain`."""
        series, recent = self.series, 2 * _RECENT * self.cycle
        top = max(edges[-1] if edges else within.start, opened.start - _LOOK_BACK)
        before = series.fit(range(max(top, opened.start - recent), opened.start)) if edges else None
        change, tried = (
            series.fit(range(opened.start, known), before),
            range(max(within.start, top + bool(edges)), within.stop),
        )
        onset = find_change(series, range(top, known), tried, before, change, or_ramp=True)

        rows, baseline = range(onset.period, known), range(max(top, onset.period - recent // 2), onset.period)
        change = series.fit(rows, series.fit(baseline) if len(baseline) >= self.cycle else before)
        pattern = pattern_of(series, self.residuals, rows, change, float(self.units[rows.start]))
        older = [range(max(start, stop - recent), stop) for start, stop in pairwise(edges)]
        alike = [chain + n for n, each in enumerate(older) if series.fit(rows, series.fit(each)).size <= 1]
        improvement = before is not None and series.fit(rows).size < before.size
        return Beginning(known, within, onset, pattern, improvement, alike[-1] if alike else None)

    def _incident(
        self, opened: Transition, end: Transition | None, begun: Beginning, rows: range, took_over: bool
    ) -> Incident:
        periods, onset, part = self.residuals.periods, begun.onset, slice(rows.start, rows.stop)
        gaps, unit = self.residuals.values[part] @ self.averaging, float(self.units[part].mean())
        period, earliest, latest = periods[[onset.period, onset.earliest, onset.latest]].tolist()
        gap, margin = float(gaps.mean()), unit * self._margin(rows)
        return Incident(
            opened.period,
            end.period if end else None,
            replace(onset, period=period, earliest=earliest, latest=latest),
            int(periods[min(rows.stop, len(periods) - 1)]) if end else None,
            rows,
            unit / self.residuals.scale * self.series.fit(rows).size,
            gap,
            gap - margin,
            gap + margin,
            opened.window,
            None if end is None else "change" if end.to == "open" else "recovery",
            float(gaps[-self.cycle * min(len(gaps) // self.cycle, _RECENT) :].mean()),
            begun.pattern,
            took_over,
            begun.improvement,
            begun.returns_to,
        )

    def _margin(self, rows: range) -> float:
        """Return half the width of the interval for the mean gap on these rows, in tolerances.

        What the mean errors of the reference's held-out blocks vary by, beyond short-lived noise, is slow error. One
        reference cannot show that it averages out, so it counts in full however long the incident is.
        """
        series, errors, part = self.series, self.residuals.errors, slice(rows.start, rows.stop)
        noise, slow, quantile = series.noise, 0.0, (1 + COVERAGE) / 2
        squares = (coarsened(self.averaging[None])[0] @ noise.axes) ** 2
        if errors is not None and self.residuals.estimated:
            sums, block = running(errors @ self.averaging / self.units[0]), max(len(errors) // _BLOCKS, 1)
            slow = np.mean(
                (sums[block:] - sums[:-block]) ** 2
            ) / block**2 - squares @ noise.short_lived.of_mean(block)
        variance = squares @ (noise.of_mean(len(rows)) + noise.of_model(np.array(0))) + max(slow, 0)
        variance += (
            squares
            @ noise.innovation
            * noise.of_model_slope
            * squared_norms(series.scores[part].mean(axis=0))
        )
        allowed = series.allowance[part].mean() * np.linalg.norm(self.averaging)
        return float(
            stdtrit(_BLOCKS - 1, quantile) * np.sqrt(variance * series.inflation[part].mean()) + allowed
        )
