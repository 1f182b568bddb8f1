"""After each period, test spans of many lengths against the reference and against the periods before them."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.monitoring.levels import Levels
from flrcore.monitoring.noise import SHARES, WEEK
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.slopes import Slopes
from flrcore.monitoring.spans import Spans

# The search stops at an alarm, so it tests only so many rows together, and fewer in a series that has changed before.
_ROWS, _ROWS_AFTER_CHANGE = 600, 200
# The suspects that are first judged together.
_SUSPECTS = 48
# A step needs this much less log E, since the gap from the reference must bear it out; and in an incident this much.
_DISCOUNT, _IN_INCIDENT = 1.8, 2.2
# A gap bears a step out if it has this log E of lying beyond the tolerance.
_BORNE_OUT = 2
# With no change at all, an alarm should be far rarer than at the tolerance. So a span of m periods needs
# _REAL + _SHORT / m² more log E of any gap or step at all. One shock from a heavy tail can make a short one.
_REAL, _SHORT = 0.7, 24


@dataclass(frozen=True)
class Alarm:
    """A span that alarmed. `by_step` says that it differs from its baseline, and `beyond` from the reference."""

    rows: range
    by_step: bool
    beyond: bool


@dataclass(frozen=True)
class Scan:
    """The search for the end of a regime.

    Attributes:
        floor: The regime's first row.
        radius: The gap from the reference that alarms. It exceeds 1 in an incident, where any step alarms too.
        after_step: Whether the regime began with a step towards the reference, and it is not yet known how far.
    """

    series: ScaledResiduals
    risk: Risk
    floor: int
    radius: float = 1.0
    after_step: bool = False

    def first_alarm(self, ends: range) -> Alarm | None:
        """Return the strongest alarm at the first of these rows that has any."""
        series, found, count = self.series, None, _ROWS_AFTER_CHANGE if self.floor else _ROWS
        for start in ends[::count]:
            rows = range(start, min(start + count, ends.stop))
            if series.scores.shape[1]:
                found = self._first(Slopes(series, rows, self.floor, self.radius))
            if series.with_level:
                rows = range(start, found.rows.stop) if found else rows
                found = self._first(Levels(series, rows, self.floor, self.radius)) or found
            if found:
                break
        return found

    def _first(self, source: Levels | Slopes) -> Alarm | None:
        """Rule out most spans by bounds on their evidence. Then judge the rest in batches, the earliest first."""
        if not len(spans := source.spans):
            return None
        gap = source.gaps(spans).upper_bound()
        step = np.where(source.has_step(spans), np.inf, np.full_like(gap, -np.inf))
        kept = self._passes(spans, gap, step).any(axis=0)
        if (stepped := kept & (step[0] > 0)).any():
            step[:, stepped] = source.steps(spans[stepped]).upper_bound()
            kept = self._passes(spans, gap, step).any(axis=0)
        waiting, ends, count = np.flatnonzero(kept), spans.ends, _SUSPECTS
        while len(waiting):
            now = ends[waiting] <= np.sort(ends[waiting])[:count][-1]
            chosen, waiting, count = waiting[now], waiting[~now], 8 * count
            if alarm := self._strongest(source, spans[chosen], np.array([gap[:, chosen], step[:, chosen]])):
                return alarm
        return None

    def _strongest(self, source: Levels | Slopes, spans: Spans, evidence: Floats) -> Alarm | None:
        """Replace the bounds on the `evidence` of gaps and steps by its value, and then by its value once guarded."""
        for guard, are_steps in ((False, True), (False, False), (True, True), (True, False)):
            passes = self._passes(spans, *evidence)
            # Within an incident gaps and steps alarm apart. Otherwise each may bear the other out.
            needed = passes[int(are_steps)] if self.radius > 1 else passes.any(axis=0)
            if (needed := needed & (evidence[int(are_steps), 0] > -np.inf)).any():
                own = spans[needed]
                gaps = source.steps(own) if are_steps else source.gaps(own)
                gaps = source.guarded(own, gaps, are_steps) if guard else gaps
                evidence[int(are_steps)][:, needed] = gaps.evidence()
        by_gap, by_step = self._passes(spans, *evidence)
        if not (by_gap | by_step).any():
            return None
        strength = np.where(by_step, evidence[1, 0], evidence[0, 0])
        best = np.lexsort((-strength, ~by_step, spans.ends, ~(by_gap | by_step)))[:1]
        own = spans[best]
        gaps = source.guarded(own, source.gaps(own), False)
        beyond = replace(gaps, radii=gaps.radii / self.radius).evidence().item(0) > 0
        return Alarm(range(own.rows[own.start].item(), own.ends.item() + 1), by_step[best].item(), beyond)

    def _passes(self, spans: Spans, gap: Floats, step: Floats) -> Bools:
        """Return (2, spans): which alarm by their gap from the reference, and which by their step from their baseline.

        `gap` and `step` are their `Gaps.evidence`. A gap that rests at the tolerance could alarm at any time, so it
        needs evidence for repeated tests. A step that has clearly happened has had one occasion to look too large.
        """
        share, (m, b) = SHARES[spans.subset], spans.counts
        once = self.risk.once(spans.ends) + np.log(WEEK) * (share == SHARES[-1])
        repeated = once + self.risk.repeated(m / share)
        discount = _IN_INCIDENT if self.radius > 1 else _DISCOUNT
        by_gap, by_step = gap[0] > repeated, (step[1] > repeated - discount) & (step[0] > once - discount)
        if self.radius > 1:
            return np.array([by_gap, by_step])
        real = np.maximum(gap[1], step[1]) > repeated + _REAL + _SHORT / m**2
        # What is left after a step towards the reference has had one occasion too.
        left = self.after_step & (b <= m) & (gap[0] > once - _IN_INCIDENT)
        return np.array([by_gap & real | left, by_step & real & (gap[0] > _BORNE_OUT)])
