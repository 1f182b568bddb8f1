"""The life of incidents: one opens on the alarm of a span or of a window, and resolves on new evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Bools, Ints
from flrcore.monitoring.onset import Onset, find_onset
from flrcore.monitoring.pattern import Pattern
from flrcore.monitoring.recovery import find_recovery
from flrcore.monitoring.scan import Scan
from flrcore.monitoring.series import ScaledResiduals

# The periods after an alarm that help to date its fault.
_LEAST_HINDSIGHT = 56
_TRIAL_ENDS = 6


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


@dataclass(frozen=True)
class Course:
    """One incident. `opened` and `resolved` are periods; the fault lies in the rows `onset.period:stop`.

    Attributes:
        window: The one that opened it.
        start: The row at which the fault seemed to begin when it opened.
        hindsight: The onset was judged from the rows before this one.
    """

    opened: int
    resolved: int | None
    window: int | None
    start: int
    hindsight: int
    stop: int
    onset: Onset


@dataclass(frozen=True)
class Chronicle:
    """Follows the alarms of spans and of windows through time.

    `earlier` courses spare work, as far as they rest on the first `same` rows, which have not changed since.
    """

    scan: Scan
    periods: Ints
    windows: Windows
    cycle: int
    earlier: Sequence[Course]
    same: int

    def courses(self) -> Iterator[Course]:
        """Once an incident is resolved, only spans and windows that hold none of its fault can open the next."""
        periods, windows, clean, fresh, now = self.periods, self.windows, 0, 0, self.periods[0] - 1
        earlier = {course.opened: course for course in self.earlier if self._is_same(course.opened)}
        while True:
            by_window = np.flatnonzero(
                self._held & windows.alarm & (self._starts >= clean) & (windows.last > now)
            )
            until = self._ends[by_window[0]] + 1 if len(by_window) else len(periods)
            row, window = (
                self.scan.first_alarm(range(np.searchsorted(periods, now, "right"), until), fresh),
                None,
            )
            if row is not None:
                opened, start = int(periods[row]), int(self.scan.since[row])
            elif len(by_window):
                window = int(by_window[0])
                opened, start, row = (
                    int(windows.last[window]),
                    int(self._starts[window]),
                    int(self._ends[window]),
                )
            else:
                return
            course = earlier.get(opened)
            if course is None or not self._is_same(course.resolved):
                course = self._follow(opened, window, clean, start, row, course)
            yield course
            if course.resolved is None:
                return
            after = int(np.searchsorted(periods, course.resolved, "right"))
            clean, fresh, now = course.stop, max(course.stop, after - self.cycle), course.resolved

    def _follow(
        self, opened: int, window: int | None, clean: int, start: int, row: int, before: Course | None
    ) -> Course:
        """From an alarm at `row`, of the rows from `start` on. The fault began no earlier than the row `clean`."""
        series = self.scan.series
        if before:
            start = before.start
        else:
            start = min(find_onset(series, clean, start, row, row + 1).period, max(start, row - 2))
        end, resolved = self._calm_window(opened, window, start, row)
        # What only a window can see, only a window can see go.
        if window is None or Pattern.fit(series, start, row + 1).size > 1:
            rows = range(self.same if before else 0, len(series) if end is None else end + 1)
            if (sooner := find_recovery(self.scan, start, row, rows, self.cycle)) is not None:
                end, resolved = sooner, int(self.periods[sooner])
        stop = len(series) if end is None else _fault_end(series, start, row, end)
        hindsight = min(stop, row + max(_LEAST_HINDSIGHT, row - start))
        if before and before.hindsight == hindsight <= self.same:
            onset = before.onset
        else:
            onset = find_onset(series, clean, start, min(row, stop - 1), hindsight)
        return Course(opened, resolved, window, start, hindsight, stop, onset)

    def _calm_window(
        self, opened: int, window: int | None, start: int, row: int
    ) -> tuple[int | None, int | None]:
        """The last row and period of the first window that resolves an incident."""
        windows, starts, ends = self.windows, self._starts, self._ends
        # A window that a span's alarm overtook dilutes the fault, and may be too noisy to see it at all.
        back = windows.within if window is not None else windows.equivalent & (starts >= start)
        for n in np.flatnonzero(self._held & back & (windows.last > opened)):
            if self.scan.first_alarm(range(ends[n], ends[n] + 1), max(starts[n], row)) is None:
                return int(ends[n]), int(windows.last[n])
        return None, None

    def _is_same(self, period: int | None) -> bool:
        return period is not None and self.same > 0 and period <= int(self.periods[self.same - 1])

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self.periods, self.windows.first)

    @cached_property
    def _ends(self) -> Ints:
        return np.searchsorted(self.periods, self.windows.last, "right") - 1

    @cached_property
    def _held(self) -> Bools:
        """Under a lag, a window can be evaluated although hardly any of its periods has an expectation."""
        return self._ends - self._starts >= 2


def _fault_end(series: ScaledResiduals, start: int, opened: int, resolved: int) -> int:
    """The first row after a fault."""
    ages = (
        np.geomspace(opened + 1 - start, max(resolved, opened + 1) - start, _TRIAL_ENDS).round().astype(int)
    )
    pattern = max(
        (Pattern.fit(series, start, start + age) for age in np.unique(ages)), key=lambda p: p.strength
    )
    return start + pattern.tame_trace(start, max(resolved, start + 1)).best_end()
