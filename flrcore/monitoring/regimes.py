"""Follow one segment through its regimes. Each begins with a transition, which only earlier periods decide."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Bools, Ints
from flrcore.monitoring.onset import find_change
from flrcore.monitoring.recovery import find_recovery
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.scan import Alarm, Scan
from flrcore.monitoring.series import GapFit, ScaledResiduals

# A change is sought at least this many rows before the span that alarmed.
_LOOK_BACK = 56


@dataclass(frozen=True)
class Windows:
    """Evaluated windows in time order, with their first and last periods.

    `within` says that the estimate is within the tolerance, and `equivalent` that the upper bound is too.
    """

    first: Ints
    last: Ints
    alarm: Bools
    within: Bools
    equivalent: Bools


NO_WINDOWS = Windows(np.zeros(0, int), np.zeros(0, int), *np.zeros((3, 0), bool))


@dataclass(frozen=True)
class Transition:
    """The start of a regime, as it was found after the `period` of the row `row`.

    Attributes:
        to: "open" begins an incident, and ends any other. "falling" is a step towards the reference, after which the
            incident stays open until the new gap is known. "resumed" is its return to the earlier gap.
        start: The row at which the regime then seemed to have begun.
        floor: The first row of later spans and baselines, which must not see this change again.
        sudden: Whether a step began it. Otherwise the gap may have drifted there.
        window: The one that opened the incident, if any did.
    """

    to: Literal["open", "falling", "resumed", "resolved"]
    period: int
    row: int
    start: int
    floor: int
    sudden: bool = True
    window: int | None = None


class Tracker:
    """Finds the transitions of a series, by the alarms of spans and of windows."""

    def __init__(
        self, series: ScaledResiduals, periods: Ints, risk: Risk, windows: Windows, cycle: int
    ) -> None:
        self.series, self.periods, self.risk, self.windows, self.cycle = series, periods, risk, windows, cycle
        self.starts = periods.searchsorted(windows.first)
        self.stops = periods.searchsorted(windows.last, "right")
        # Under a lag, a window can be evaluated although hardly any of its periods has an expectation.
        self.usable = (self.stops - self.starts > 2) & (self.stops <= len(series))

    def follow(self, known: tuple[Transition, ...], row: int) -> tuple[Transition, ...]:
        """Add the transitions from this row on to those that are known."""
        while True:
            if known and known[-1].to != "resolved":
                opened = next(each for each in reversed(known) if each.to == "open")
                found = self._in_incident(opened, known[-1], row)
            else:
                found = self._in_control(known[-1] if known else None, row)
            if found is None:
                return known
            known, row = (*known, found), found.row + (found.to != "falling")

    def _first_window(self, wanted: Bools, last: Transition | None, row: int) -> tuple[int | None, range]:
        """Return the first wanted window since the last transition, and the rows that spans may judge before it."""
        later = np.flatnonzero(self.usable & wanted & (last is None or self.windows.last > last.period))
        if not len(later):
            return None, range(row, len(self.series))
        return int(later[0]), range(row, self.stops[later[0]])

    def _in_control(self, last: Transition | None, row: int) -> Transition | None:
        """Only spans and windows that hold none of an earlier fault can open an incident."""
        floor = last.start if last else 0
        window, rows = self._first_window(self.windows.alarm & (self.starts >= floor), last, row)
        if alarm := Scan(self.series, self.risk, floor).first_alarm(rows):
            return self._opening(alarm, floor, floor)
        if window is None:
            return None
        found = self._opening(Alarm(range(self.starts[window], rows.stop), False, True), floor, floor)
        return replace(found, period=int(self.windows.last[window]), window=window)

    def _in_incident(self, opened: Transition, last: Transition, row: int) -> Transition | None:
        series, cycle, falling = self.series, self.cycle, last.to == "falling"
        # A window that a span's alarm overtook dilutes the fault, and may be too noisy to see it at all.
        after = self.windows.equivalent & (self.starts >= opened.start)
        window, rows = self._first_window(after if opened.window is None else self.windows.within, last, row)
        # A drift makes no step. It opens another incident only when it has doubled the gap that was announced.
        announced = series.residuals[max(opened.start, opened.row + 1 - cycle) : opened.row + 1]
        square = float(squared_norms(announced).mean() - series.noise.variance.sum())
        radius = 1.0 if falling else 1 + 2 * max(square, 1) ** 0.5
        alarm = Scan(series, self.risk, last.floor, radius, falling).first_alarm(rows)

        floor = last.start if falling else max(last.start, opened.row + 1)
        stop = alarm.rows[-1] if alarm else rows.stop
        while (row := max(row, floor + cycle - 1)) < stop:
            fault, until = self._fault(opened, last, row)
            # What only a window can see, only a window can see go.
            if opened.window is None or falling or fault.size > 1:
                ends = range(row, min(until, stop))
                if over := find_recovery(series, fault, opened.start, floor, ends, cycle, self.risk.alpha):
                    return self._resolving(opened, last, over)
            row = until
        if alarm:
            return self._taking_over(opened, last, alarm)
        if window is None:
            return None
        found = self._resolving(opened, last, range(self.starts[window], rows.stop))
        return replace(found, period=int(self.windows.last[window]))

    def _fault(self, opened: Transition, last: Transition, row: int) -> tuple[GapFit, int]:
        """Fit an incident's gap as known at this row, and return the row of the next fit, at four times its age."""
        if last.to == "falling":
            return self.series.fit(range(opened.start, last.start)), len(self.series)
        cycles = 1
        while row > opened.row + self.cycle * cycles:
            cycles *= 4
        known = opened.row + 1 + self.cycle * (cycles // 4)
        return self.series.fit(range(opened.start, known)), opened.row + 1 + self.cycle * cycles

    def _opening(self, alarm: Alarm, top: int, floor: int, before: GapFit | None = None) -> Transition:
        """Date the change that a span shows, from the rows since `top`, and no earlier than the row `floor`."""
        span = alarm.rows
        top = max(top, span.start - max(_LOOK_BACK, 2 * len(span)))
        floor = max(floor, top)
        within = range(floor, max(span.stop - 2, span.start + 1, floor + 1))
        change = self.series.fit(span, before)
        start = find_change(self.series, range(top, span.stop), within, before, change).period
        later = max(start, span.start) if alarm.by_step else start
        sudden = alarm.by_step or before is None
        return Transition("open", int(self.periods[span[-1]]), span[-1], start, later, sudden)

    def _taking_over(self, opened: Transition, last: Transition, alarm: Alarm) -> Transition:
        """Return what an alarm within an incident leads to. The gap may only be doing what it has done before."""
        series, fault = self.series, self._fault(opened, last, alarm.rows[-1])[0]
        if last.to == "falling":
            found, recent = self._opening(alarm, last.start, last.start), None
        else:
            baseline = range(max(last.start, alarm.rows.start - _LOOK_BACK), alarm.rows.start)
            recent = series.fit(baseline) if alarm.by_step else fault
            floor = max(last.start, opened.row if opened.window is None else 0) + 1
            found = self._opening(alarm, last.start, floor, recent)
            fault = series.fit(range(opened.start, found.start))
        rows = range(found.start, found.row + 1)
        if series.fit(rows, fault).size <= max(1, fault.size / 4):
            return replace(found, to="resumed")
        if recent is None or not alarm.by_step:
            return found
        now, was = (squared_norms(series.gaps(each, rows)).sum() for each in (series.fit(rows), recent))
        return found if alarm.beyond and now > was else replace(found, to="falling")

    def _resolving(self, opened: Transition, last: Transition, over: range) -> Transition:
        row, start = over[-1], last.start
        if last.to != "falling":
            known = min(opened.row + 1, row)
            fault = self.series.fit(range(opened.start, max(over.start, known, opened.start + 1)))
            floor = max(known, last.start + 1)
            within, gone = range(floor, max(over.start, floor) + 1), GapFit(-fault.coefficients, fault.size)
            rows = range(opened.start, max(over.stop, within.stop))
            start = find_change(self.series, rows, within, fault, gone).period
        return Transition("resolved", int(self.periods[row]), row, start, start)
