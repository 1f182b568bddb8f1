"""The incidents that a segment's transitions make, each with its onset, its kind and its gap."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy.special import stdtrit

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.model.band import COVERAGE
from flrcore.model.folds import BLOCKS
from flrcore.monitoring.kinds import Pattern, pattern_of
from flrcore.monitoring.moments import running
from flrcore.monitoring.noise import coarsened
from flrcore.monitoring.onset import Onset, find_change
from flrcore.monitoring.regimes import Transition
from flrcore.monitoring.residuals import Source
from flrcore.monitoring.series import ScaledResiduals

# The cycles after an alarm that help to date and describe its change, and the cycles that give a recent gap.
_HINDSIGHT, _RECENT = 8, 4
_LOOK_BACK = 364


@dataclass(frozen=True)
class Beginning:
    """How an incident began.

    Attributes:
        onset: The period in which its gap began, with an interval, and whether gradually.
        pattern: What changed at its onset.
        took_over: Whether the incident before it ended by this change.
        improvement: Whether that change was towards the reference.
        returns_to: The place of an earlier incident, with no recovery since, that had this gap within the tolerance.
        start: The row of the onset. It was sought `within` some rows, by those before the row `known`.
    """

    onset: Onset
    pattern: Pattern
    took_over: bool
    improvement: bool
    returns_to: int | None
    start: int
    within: range
    known: int


@dataclass(frozen=True)
class Incident(Beginning):
    """From an alarm until its gap is back within the tolerance, or has changed. All times are numbers of periods.

    Attributes:
        opened: The period after which the alarm was raised.
        window: Which of the given windows raised it, if one did.
        resolved: The period after which it ended; None while the incident is open.
        ended_by: "change" if the next incident took over from it, else "recovery"; None while it is open.
        recovered: The likeliest first period after its gap; None while the incident is open.
        rows: From its onset until `recovered`, or to the last row. No two incidents share a row.
        size: The distance of the gap that was fitted on those rows.
        gap: The mean of observed less expected there. `gap_lower` to `gap_upper` is a 95% interval.
        recent_gap: The same over its last four cycles at most.
        totals: The sums over those rows of the periods with X outside, of the expected mean, and of the residuals.
    """

    opened: int
    window: int | None
    resolved: int | None
    ended_by: Literal["recovery", "change"] | None
    recovered: int | None
    rows: range
    size: float
    gap: float
    gap_lower: float
    gap_upper: float
    recent_gap: float
    totals: Floats = field(repr=False, compare=False)


@dataclass(frozen=True)
class Describer:
    """`units` is each row's tolerance in Y's unit, and the product of `averaging` with a curve is its mean."""

    series: ScaledResiduals
    source: Source
    units: Floats
    averaging: Floats
    cycle: int

    def incidents(
        self, transitions: Sequence[Transition], earlier: Sequence[Incident], same: int
    ) -> tuple[Incident, ...]:
        """Describe each incident. Earlier results are kept as far as they rest on the first `same` rows."""
        marks, n = [each for each in transitions if each.to in ("open", "resolved")], len(self.series)
        lives = [(each, end) for each, end in pairwise([*marks, None]) if each and each.to == "open"]
        begun: list[Beginning] = []
        chain, floor = 0, 0
        for place, (opened, end) in enumerate(lives):
            # A beginning is described anew each period for a cycle after its alarm, and then each cycle.
            age = n - 1 - opened.row
            hindsight = age if age < self.cycle else self.cycle * min(age // self.cycle, _HINDSIGHT)
            known = min(
                opened.row + 1 + hindsight, n if end is None else end.start if end.sudden else end.row
            )
            within = range(floor, min(opened.row + 1, end.start if end else known))
            old = earlier[place] if place < len(earlier) else None
            if old and (old.known, old.within) == (known, within) and max(known, opened.row + 1) <= same:
                begun.append(old)
            else:
                begun.append(self._beginning(opened, known, within, [b.start for b in begun[chain:]], chain))
                earlier = earlier[:place]
            if end and end.to == "open":
                floor = min(opened.row + 1, end.start)
            elif end:
                floor, chain = end.start, place + 1
        found = []
        for place, (own, (opened, end)) in enumerate(zip(begun, lives, strict=True)):
            stop = n if end is None else begun[place + 1].start if end.to == "open" else end.start
            found.append(self._incident(own, opened, end, range(own.start, stop), same))
        return tuple(found)

    def _beginning(
        self, opened: Transition, known: int, within: range, edges: list[int], chain: int
    ) -> Beginning:
        """`edges` are the onsets of the incidents since the last recovery, of which the first has the place `chain`."""
        series, recent = self.series, 2 * _RECENT * self.cycle
        top = max(edges[-1] if edges else within.start, opened.start - _LOOK_BACK)
        before = series.fit(range(max(top, opened.start - recent), opened.start)) if edges else None
        change = series.fit(range(opened.start, known), before)
        tried = range(max(within.start, top + bool(edges)), within.stop)
        onset = find_change(series, range(top, known), tried, before, change, or_ramp=True)
        start, dates = onset.period, self.source.periods[[onset.period, *onset.interval]].tolist()

        rows, baseline = range(start, known), range(max(top, start - recent // 2), start)
        change = series.fit(rows, series.fit(baseline) if len(baseline) >= self.cycle else before)
        older = [range(max(first, stop - recent), stop) for first, stop in pairwise(edges)]
        alike = [chain + n for n, each in enumerate(older) if series.fit(rows, series.fit(each)).size <= 1]
        return Beginning(
            Onset(dates[0], dates[1], dates[2], onset.gradual),
            pattern_of(series, self.source[start:known], rows, change, float(self.units[start])),
            bool(edges),
            before is not None and series.fit(rows).size < before.size,
            alike[-1] if alike else None,
            start,
            within,
            known,
        )

    def _incident(
        self, begun: Beginning, opened: Transition, end: Transition | None, rows: range, same: int
    ) -> Incident:
        """Read only the recent rows, and those that the totals of an earlier call lack."""
        first, totals = rows.start, np.zeros(2 + len(self.averaging))
        if isinstance(begun, Incident) and begun.rows.stop <= min(same, rows.stop):
            if end and end.row < same and (begun.rows, begun.resolved) == (rows, end.period):
                return begun
            first, totals = begun.rows.stop, begun.totals
        recent = rows[-self.cycle * min(len(rows) // self.cycle, _RECENT) :]
        top, periods = min(first, recent.start), self.source.periods
        own = self.source[top : rows.stop]
        expected = 0 if own.expected is None else own.expected @ self.averaging
        columns = np.column_stack([*np.broadcast_arrays(own.outside, expected, own.periods)[:2], own.values])
        totals = totals + columns[first - top :].sum(axis=0)
        unit = float(self.units[rows.start : rows.stop].mean())
        gap, margin = float(totals[2:] @ self.averaging / len(rows)), unit * self._margin(rows, own.errors)
        return Incident(
            **{each.name: getattr(begun, each.name) for each in fields(Beginning)},
            opened=opened.period,
            window=opened.window,
            resolved=end.period if end else None,
            ended_by=None if end is None else "change" if end.to == "open" else "recovery",
            recovered=int(periods[min(rows.stop, len(periods) - 1)]) if end else None,
            rows=rows,
            size=unit / own.scale * self.series.fit(rows).size,
            gap=gap,
            gap_lower=gap - margin,
            gap_upper=gap + margin,
            recent_gap=float(own.values[-len(recent) :].mean(axis=0) @ self.averaging),
            totals=totals,
        )

    def _margin(self, rows: range, errors: Floats | None) -> float:
        """Return half the width of the interval for the mean gap on these rows, in tolerances.

        What the mean errors of the reference's held-out blocks vary by, beyond short-lived noise, is slow error. One
        reference cannot show that it averages out, so it counts in full however long the incident is.
        """
        noise = self.series.noise
        means = self.series.conditions[rows.start : rows.stop].mean(axis=0, dtype=float)
        squares = (coarsened(self.averaging[None])[0] @ noise.axes) ** 2
        of_slope = noise.innovation * noise.of_model_slope * squared_norms(means[2:])
        variance = squares @ (noise.of_mean(len(rows)) + noise.of_model(np.array(0)) + of_slope)
        if errors is not None and noise.fitted_on < np.inf:
            sums, block = running(errors @ self.averaging / self.units[0]), max(len(errors) // BLOCKS, 1)
            seen = np.mean((sums[block:] - sums[:-block]) ** 2) / block**2
            variance += max(seen - squares @ noise.short_lived.of_mean(block), 0)
        quantile = stdtrit(BLOCKS - 1, (1 + COVERAGE) / 2)
        return float(quantile * np.sqrt(variance * means[0]) + means[1] * np.linalg.norm(self.averaging))
