"""Where no row means zero, or no change: telling such a silence from a logger that has stopped."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.curves.grids import Grid
from flrcore.curves.intervals import Absent, Trace

# However often it usually writes, a logger may be silent for this many periods. A plant that is off for days is
# news, and would pass unseen as a gap. A level that is held for as long is more likely a dead sensor.
LEAST_SILENCE_LIMIT: dict[Absent, int] = {"zero": 7, "previous": 1}
# So many of a logger's longest silences may be stops, even in the reference.
OUTAGES = 2


def limit(times: Floats, absent: Absent, length: int, outages: int) -> float:
    """Return twice the longest silence between these times, after leaving out the `outages` longest."""
    silences, least = np.sort(np.diff(times)), LEAST_SILENCE_LIMIT[absent] * length
    return max(least, 2 * float(silences[-1 - outages])) if len(silences) > outages else least


@dataclass(frozen=True)
class Logger:
    """The intervals in which a logger was running, each from its first row to its last."""

    starts: Floats
    ends: Floats
    length: int
    """The seconds in a period."""

    @classmethod
    def of(cls, times: Floats, longest_silence: float, length: int) -> "Logger":
        stops = np.flatnonzero(np.diff(times) > longest_silence)
        return cls(times[np.r_[0, stops + 1]], times[np.r_[stops, -1]], length)

    def left_to_run(self, trace: Trace) -> Floats:
        """Return the time from each reading to the logger's last row before it stops."""
        times = trace.times(self.length)
        return self.ends[np.searchsorted(self.ends, times)] - times

    def zero_slots(self, silent: Bools, periods: Ints, grid: Grid) -> Bools:
        """Return the silent slots that mean zero: those while the logger ran, and the nights on either side.

        A night is what was silent a period earlier too, so an export that is cut at noon gains no zeros.
        """
        middles = grid.middles(periods, self.length)
        run = np.searchsorted(self.starts, middles + grid.step / 2) - 1
        running: Bools = (run >= 0) & (middles - grid.step / 2 <= self.ends[run])
        nights = np.zeros_like(running)
        for times, inward in ((self.starts, 1), (self.ends, -1)):
            rows = np.flatnonzero(np.isin(periods, times // self.length) & np.isin(periods + inward, periods))
            nights[rows] |= silent[rows + inward] & running[rows + inward]
        return silent & (running | nights)
