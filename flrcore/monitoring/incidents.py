"""The life of incidents: one opens on the alarm of a span or of a window, and resolves on new evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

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
    """One incident. `opened` and `resolved` are periods; the fault lies in the rows `onset.period:stop`."""

    opened: int
    resolved: int | None
    window: int | None  # the one that opened it
    onset: Onset
    stop: int


def courses(
    scan: Scan,
    periods: Ints,
    windows: Windows,
    cycle: int,
    lasting: tuple[int | None, int],
) -> Iterator[Course]:
    """Follow the alarms of spans and of windows through time.

    Once an incident is resolved, only spans and windows that hold none of its fault can open the next.
    `lasting` is the opening period of an incident, and a row before which it is known not to resolve.
    """
    starts, ends = (
        np.searchsorted(periods, windows.first),
        np.searchsorted(periods, windows.last, "right") - 1,
    )
    # Under a lag, a window can be evaluated although hardly any of its periods has an expectation.
    held = ends - starts >= 2
    series, clean, fresh, now = scan.series, 0, 0, periods[0] - 1
    while True:
        by_window = np.flatnonzero(held & windows.alarm & (starts >= clean) & (windows.last > now))
        until = ends[by_window[0]] + 1 if len(by_window) else len(series)
        row, window = scan.first_alarm(range(np.searchsorted(periods, now, "right"), until), fresh), None
        if row is not None:
            opened, start = int(periods[row]), int(scan.since[row])
        elif len(by_window):
            window = int(by_window[0])
            opened, start, row = int(windows.last[window]), int(starts[window]), int(ends[window])
        else:
            return
        start = min(find_onset(series, clean, start, row, row + 1).period, max(start, row - 2))

        # A window that a span's alarm overtook dilutes the fault, and may be too noisy to see it at all.
        back = windows.within if window is not None else windows.equivalent & (starts >= start)
        end = resolved = None
        for n in np.flatnonzero(held & back & (windows.last > opened)):
            if scan.first_alarm(range(ends[n], ends[n] + 1), max(starts[n], row)) is None:
                end, resolved = int(ends[n]), int(windows.last[n])
                break
        # What only a window can see, only a window can see go.
        if window is None or Pattern.fit(series, start, row + 1).size > 1:
            rows = range(lasting[1] if opened == lasting[0] else 0, len(series) if end is None else end + 1)
            sooner = find_recovery(scan, start, row, rows, cycle)
            if sooner is not None:
                end, resolved = sooner, int(periods[sooner])

        stop = len(series) if end is None else _fault_end(series, start, row, end)
        hindsight = min(stop, row + max(_LEAST_HINDSIGHT, row - start))
        yield Course(
            opened, resolved, window, find_onset(series, clean, start, min(row, stop - 1), hindsight), stop
        )
        if end is None or resolved is None:
            return
        clean, fresh, now = stop, max(stop, end - cycle + 1), resolved


def _fault_end(series: ScaledResiduals, start: int, opened: int, resolved: int) -> int:
    """The first row after a fault."""
    ages = (
        np.geomspace(opened + 1 - start, max(resolved, opened + 1) - start, _TRIAL_ENDS).round().astype(int)
    )
    pattern = max(
        (Pattern.fit(series, start, start + age) for age in np.unique(ages)), key=lambda p: p.strength
    )
    return start + pattern.tame_trace(start, max(resolved, start + 1)).best_end()
