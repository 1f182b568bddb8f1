"""After each period, test spans of many lengths against the reference and against the periods before them."""

from dataclasses import dataclass, replace

import numpy as np

from flrcore.arrays import Bools, Floats
from flrcore.monitoring.evidence import Gaps
from flrcore.monitoring.guard import Guard
from flrcore.monitoring.noise import SHARES, WEEK
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import LENGTH, SCORES, SUBSET, Levels, Slopes, Spans

# The rows that are tested together, and the suspects that are first guarded together. The search stops at an alarm.
_ROWS, _SUSPECTS = 576, 128
# A slope on several scores is compared only with a baseline of this many periods.
_SLOPE_BASELINE = 3 * WEEK
# A step needs this much less log E, since the gap from the reference must bear it out; and in an incident this much.
_DISCOUNT, _IN_INCIDENT = 1.8, 2.2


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
        series = self.series
        for start in range(ends.start, ends.stop, _ROWS):
            spans, found = (
                Spans.ending_at(series, range(start, min(start + _ROWS, ends.stop)), self.floor),
                None,
            )
            if series.with_level and len(spans.kinds):
                levels = Levels(series, spans.rows)
                found = self._first(levels, spans, *levels.gaps(spans, self.radius))
            spans = spans[(SCORES[spans.kinds] > 0) & (spans.ends < (found.rows[-1] if found else ends.stop))]
            if series.scores.shape[1] and len(spans.kinds):
                slopes = Slopes(series, range(spans.rows[0], spans.ends.max() + 1))
                found = self._first(slopes, spans, *slopes.gaps(spans, self.radius, self.radius > 1)) or found
            if found:
                return found
        return None

    def _first(self, source: Levels | Slopes, spans: Spans, level: Gaps, step: Gaps) -> Alarm | None:
        """Guard the spans that pass with the reference's noise, the earliest first, until one still passes."""
        ends, count = spans.ends, _SUSPECTS
        needed = self.risk.once(ends) - self._discount
        waiting = np.flatnonzero(np.maximum(level.upper_bound(), step.upper_bound()) > needed)
        if len(waiting):
            waiting = waiting[np.maximum(level[waiting].beyond, step[waiting].beyond) > needed[waiting]]
        while len(waiting):
            now = ends[waiting] <= np.sort(ends[waiting])[:count][-1]
            chosen, waiting, count = waiting[now], waiting[~now], 2 * count
            own, gaps = spans[chosen], (level[chosen], step[chosen])
            if step is level:
                gaps = source.gaps(own, self.radius)
            passed = np.logical_or(*self._passes(source, own, *gaps))
            if not passed.any():
                continue
            own = own[passed]
            gap, change = (
                Guard(source, own, each[passed], steps, self.floor, self.radius > 1).corrected()
                for steps, each in zip((False, True), gaps, strict=True)
            )
            by_gap, by_step = self._passes(source, own, gap, change)
            if (by_gap | by_step).any():
                strength = np.where(by_step, change.beyond, gap.beyond)
                best = np.lexsort((-strength, ~by_step, own.ends, ~(by_gap | by_step)))[0]
                rows = range(int(own.rows[own.start[best]]), int(own.ends[best]) + 1)
                return Alarm(
                    rows,
                    bool(by_step[best]),
                    bool(replace(gap, radii=gap.radii / self.radius).beyond[best] > 0),
                )
        return None

    def _passes(self, source: Levels | Slopes, spans: Spans, gap: Gaps, step: Gaps) -> tuple[Bools, Bools]:
        """Tell which spans alarm by their gap from the reference, and which by their step from their baseline.

        A gap that rests at the tolerance could alarm at any time, so it needs evidence for repeated tests. One that
        has clearly just moved has had one occasion, and then either it or its step must be shown to be large.
        """
        share, is_slope = SHARES[SUBSET[spans.kinds]], isinstance(source, Slopes)
        once: Floats = self.risk.once(spans.ends) + np.log(WEEK) * (share == SHARES[-1])
        repeated, baseline = once + self.risk.repeated(LENGTH[spans.kinds] / share), spans.start - spans.first
        moved = np.where(
            baseline >= (_SLOPE_BASELINE if is_slope else np.maximum(WEEK * share, 3)), step.nonzero, -np.inf
        )
        by_step = np.minimum(moved - repeated, step.beyond - once) > -self._discount
        if self.radius > 1:
            return gap.beyond > repeated, by_step
        if self.after_step:
            once = np.where(baseline <= LENGTH[spans.kinds], once - _IN_INCIDENT, once)
            moved[baseline <= LENGTH[spans.kinds]] = np.inf
        by_gap = gap.beyond > np.where(moved > repeated, once, repeated)
        return by_gap, by_step & (gap.beyond > 0) & (not is_slope)

    @property
    def _discount(self) -> float:
        return _IN_INCIDENT if self.radius > 1 or self.after_step else _DISCOUNT
