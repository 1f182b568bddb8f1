"""Find the periods whose readings are at fault: zero, stuck at one value, or a spike.

Each period is judged by itself, by the recent ones and by what the reference shows to be normal. A cheap screen
picks the few suspects, which are then judged one by one, so a new period costs the same however long the history.
Curves are in coordinates whose norm is the root mean square: the readings over the root of their number.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from flrcore.algebra import squared_norms
from flrcore.arrays import Bools, Floats, Ints

RECENT = 28
"""A period is set against this many before it."""
ZERO_SHARE, ZERO_SHARE_IF_IDLE = 0.25, 0.9
"""Zeros are a fault only if they take this share of what a period expects."""
STUCK_SHARE, STUCK_READINGS = 0.75, 6
"""A value is stuck only if it lasts for this share of a period, and for this many readings."""
SPIKE_TOLERANCES, SPIKE_ERRORS = 5, 10
"""A spike is at least this many tolerances in size, and this many times the reference's median error."""
UNUSUAL = 2
"""A fault is this many times the largest that is normal."""
OFTEN = 3
"""What has happened on this many separate occasions is no accident."""

KINDS = ("sound", "outlier", "spike", "stuck", "zero")
"""An outlier is a spike like those that the reference often had. It is left out too, but makes no incident."""
SOUND, OUTLIER, SPIKE, STUCK, ZERO = range(len(KINDS))


@dataclass(frozen=True)
class FaultLimits:
    """What the reference shows to be normal.

    Attributes:
        spike: The root mean square error of a period up to which it is no spike.
        outlier: The largest such error in the reference, outliers included, unless that was an accident.
        missing: The most that may be expected where zero is read, as a mean over a period.
        sign: That of most readings. A model may expect the other, but then nothing is missing.
        idles: Whether Y often reads zero, so that zeros in only a part of a period are no fault.
        standstill: The most successive readings that may have the same value, other than zero.
        bounds: The values at which Y saturates, such as a rated power or a detection limit.
    """

    spike: float
    outlier: float
    missing: float
    sign: float
    idles: bool
    standstill: float
    bounds: Floats

    @classmethod
    def learn(cls, observed: Floats, expected: Floats, errors: Floats, cycle: int = 7) -> Self:
        """Learn from all the reference's periods, and from the `errors` of those that the model was fitted on.

        A reference has faults of its own, so zeros and standstills are normal if they recur in a quarter of its cycles.
        """
        (n, q), sign = observed.shape, -1.0 if np.sign(observed).sum() < 0 else 1.0
        sizes, missing = np.sqrt(squared_norms(errors)), _missing(observed, expected, sign)
        _, starts, lengths = _standstills(observed)
        longest, gaps = np.ones(n), np.sqrt(squared_norms((observed - expected) * (observed != 0)))
        np.maximum.at(longest, starts // q, lengths)
        firsts = np.arange(0, n, max(min(cycle, n // 8), 1))
        by_cycle = np.maximum.reduceat([missing, (observed == 0).any(axis=1), longest, gaps], firsts, axis=1)
        recurring, idles, standstill, _ = _upper_quartile(by_cycle).tolist()
        # A plant that is off for a few weeks of the year is normal too, as long as little is expected of it then.
        is_seasonal = np.count_nonzero(~observed.any(axis=1)) > n / 20
        usual = max(4 * recurring, 1.5 * float(_upper_quartile(sizes)) * is_seasonal)
        return cls(
            spike=float(max(UNUSUAL * sizes.max(), SPIKE_ERRORS * np.median(sizes))),
            outlier=float(min(gaps.max(), UNUSUAL * np.sort(by_cycle[-1])[-OFTEN:][0])),
            missing=min(usual, UNUSUAL * float(missing.max())),
            sign=sign,
            idles=bool(idles),
            standstill=standstill,
            bounds=_bounds(observed),
        )


@dataclass(frozen=True)
class Faults:
    """The verdict on each row.

    Attributes:
        kinds: Its place in KINDS.
        lasting: For a spike that proved to last, and so is a change of the relation, how many rows later; else -1.
    """

    kinds: NDArray[np.int8]
    lasting: NDArray[np.int32]

    @property
    def excluded(self) -> Bools:
        """The rows that say nothing of the relation."""
        return np.asarray((self.kinds != SOUND) & (self.lasting < 0))

    def before(self, row: int) -> "Faults":
        """Return the verdicts as they stood before this row was read."""
        lasting = self.lasting[:row]
        is_proved = np.arange(len(lasting)) + lasting < row
        return Faults(self.kinds[:row], np.where(is_proved, lasting, np.int32(-1)))


NO_FAULTS = Faults(np.zeros(0, np.int8), np.zeros(0, np.int32))


def lookback(cycle: int) -> int:
    """Return how many rows before a period bear on its verdict, or can be changed by it."""
    return max(RECENT, 2 * cycle)


def find_faults(
    periods: Ints,
    observed: Floats,
    expected: Floats,
    tolerance: Floats | float,
    limits: FaultLimits,
    cycle: int = 7,
    earlier: Faults = NO_FAULTS,
) -> Faults:
    """Judge each period after the reference.

    Args:
        periods: (n,): their rising numbers.
        observed: (n, q): Y as it was read.
        expected: (n, q): what the reference expects.
        tolerance: The gap that is no concern, in Y's unit: one number, or one for each period. NaN finds nothing.
        cycle: The periods after which the use of a building repeats, such as the days of a week.
        earlier: The verdicts on the first rows, as they stood `before` the next was read.

    >>> expected = np.tile([1.0, 2.0, 3.0, 2.0], (4, 1))
    >>> limits = FaultLimits.learn(expected, expected, errors=np.full((4, 4), 0.1))
    >>> found = find_faults(np.arange(4), expected * [[1], [0], [1], [50]], expected, 0.5, limits)
    >>> [KINDS[kind] for kind in found.kinds]
    ['sound', 'zero', 'sound', 'spike']
    """
    (n, q), done = observed.shape, len(earlier.kinds)
    kinds, lasting = np.zeros(n, np.int8), np.full(n, -1, np.int32)
    kinds[:done], lasting[:done] = earlier.kinds, earlier.lasting
    faults, new, tolerance = Faults(kinds, lasting), observed[done:], np.broadcast_to(tolerance, n)[done:]

    missing = _missing(observed, expected, limits.sign)
    lacking = missing[done:] > np.maximum(tolerance, limits.missing)
    share = ZERO_SHARE_IF_IDLE if limits.idles else ZERO_SHARE

    readings = np.append(observed[done - 1, -1] if done else np.nan, new)
    repeats = np.bincount(np.flatnonzero(readings[1:] == readings[:-1]) // q, minlength=len(new))
    still = repeats >= max(STUCK_SHARE * q - 1, 1)
    floors = np.maximum(SPIKE_TOLERANCES * tolerance, limits.spike)
    sizes = np.sqrt(squared_norms(new - expected[done:]))
    large, latest = sizes > floors / 2, done - 1

    for row in (done + np.flatnonzero((lacking | still | large) & (tolerance >= 0))).tolist():
        i = row - done
        # A meter that has not moved has not recovered, even where little is expected of it.
        if row and kinds[row - 1] > SPIKE and repeats[i] == q:
            kinds[row] = STUCK if new[i, 0] else ZERO
        elif lacking[i] and _is_zero(missing, kinds, row, share * abs(expected[row].sum()) / np.sqrt(q)):
            kinds[row] = ZERO
        elif (
            still[i]
            and np.count_nonzero(new[i]) >= STUCK_SHARE * q
            and _is_stuck(observed, kinds, row, limits)
        ):
            kinds[row] = STUCK
        elif sizes[i] > floors[i] or (large[i] and row - latest <= max(2 * cycle, OFTEN)):
            _judge_spike(periods, observed, expected, faults, row, floors[i], cycle)
            latest = row if kinds[row] else latest
            if kinds[row] and sizes[i] <= UNUSUAL * limits.outlier:
                kinds[row] = OUTLIER
            elif kinds[row] and lacking[i] and lasting[row] < 0:
                kinds[row] = ZERO
    return faults


def _missing(observed: Floats, expected: Floats, sign: float) -> Floats:
    """Return the mean over each period of what was expected where zero was read, if it has Y's usual `sign`."""
    if not (zeros := observed == 0).any():
        return np.zeros(len(observed))
    missing = sign * np.einsum("ij,ij->i", zeros, expected) / np.sqrt(observed.shape[1])
    return np.asarray(np.maximum(missing, 0))


def _is_zero(missing: Floats, kinds: NDArray[np.int8], row: int, least: float) -> bool:
    """Tell whether more is missing in this row than `least`, and far more than in the recent sound ones."""
    recent = slice(max(row - RECENT, 0), row)
    usual = missing[recent].max(where=kinds[recent] == SOUND, initial=0)
    return bool(missing[row] > max(least, UNUSUAL * usual))


def _upper_quartile(values: Floats) -> Floats:
    return np.sort(values)[..., 3 * (values.shape[-1] - 1) // 4]


def _standstills(observed: Floats) -> tuple[Floats, Ints, Ints]:
    """Return the value, start and length of each run of equal readings other than zero, through all the periods."""
    readings = observed.ravel()
    starts = np.flatnonzero(readings != np.concatenate([[np.nan], readings[:-1]]))
    values, lengths = readings[starts], np.concatenate([starts[1:], [len(readings)]]) - starts
    kept = (values != 0) & (lengths > 1)
    return values[kept], starts[kept], lengths[kept]


def _bounds(observed: Floats) -> Floats:
    """Return the values at which the readings often stand still, and which hardly any reading passes."""
    values, counts = np.unique(_standstills(observed)[0], return_counts=True)
    if not len(values := values[counts >= OFTEN]):
        return values
    low, high = values[0], values[-1]
    beyond = np.count_nonzero(observed < low), np.count_nonzero(observed > high)
    return np.array([low, high])[np.array(beyond) < observed.size / 20]


def _is_stuck(observed: Floats, kinds: NDArray[np.int8], row: int, limits: FaultLimits) -> bool:
    """Tell whether a standstill in this row is far longer than those of the reference and of recent periods."""
    first, q = max(row - RECENT, 0), observed.shape[1]
    values, starts, lengths = _standstills(observed[first : row + 1])
    inside = np.minimum(starts + lengths - (row - first) * q, lengths)
    if not len(values) or inside[run := inside.argmax()] < STUCK_SHARE * q:
        return False
    if lengths[run] < STUCK_READINGS or lengths[run] <= UNUSUAL * limits.standstill:
        return False
    before = slice(first, first + starts[run] // q)
    recent = observed[before][kinds[before] != STUCK]
    bounds = np.append(limits.bounds, _bounds(recent))
    at_bound = (np.abs(bounds - values[run]) <= 1e-6 * abs(values[run])).any()
    return bool(not at_bound and lengths[run] > UNUSUAL * _standstills(recent)[2].max(initial=1))


def _judge_spike(
    periods: Ints, observed: Floats, expected: Floats, faults: Faults, row: int, floor: float, cycle: int
) -> None:
    """Mark the row if it is a spike, and mark the earlier spikes that it shows to be lasting.

    A spike lies far from the recent residuals, and further from the reference than they do, so that it is found
    inside an open incident and a repair is not one. It lasts if its shape comes for the third time, either in a row
    or about a cycle apart, as that of a fault on weekends does.
    """
    span = slice(max(row - lookback(cycle), 0), row + 1)
    kinds, lasting, residuals = faults.kinds[span], faults.lasting[span], observed[span] - expected[span]
    sound = ((kinds == SOUND) | (lasting >= 0))[:-1]
    centre = sound @ residuals[:-1] / max(np.count_nonzero(sound), 1)
    steps = residuals - centre
    squares = squared_norms(steps)
    limit = max(floor**2, UNUSUAL**2 * squares[:-1].max(where=sound, initial=0))
    if squares[-1] > limit and residuals[-1] @ residuals[-1] > max(floor**2, centre @ centre):
        kinds[-1] = SPIKE
    pending = (kinds > SOUND) & (kinds <= SPIKE) & (lasting < 0)
    if not pending[:-1].any() or squares[-1] <= floor**2 / 4:
        return
    lags = periods[row] - periods[span]
    # Frequent overflows would fall on the same hour a cycle apart by chance.
    is_single = len(steps[-1]) >= STUCK_READINGS and np.max(steps[-1] ** 2) > squares[-1] / 3
    near = ((np.abs(lags - cycle) <= 1) | (lags == 2 * cycle)) & (not is_single)
    near[-OFTEN:] = True
    alike = near & (kinds <= SPIKE) & (squares > floor**2 / 4)
    alike &= (steps @ steps[-1]) ** 2 > squares * squares[-1] / 4
    if np.count_nonzero(alike) >= OFTEN and (alike & pending).any():
        # The period in which a change begins holds only part of it, and so has another shape.
        alike[:-1] |= alike[1:]
        lasting[alike & pending] = len(alike) - 1 - np.flatnonzero(alike & pending)
