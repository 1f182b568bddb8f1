"""What a variable's curves are usually like, which serves to screen them and to fill their gaps.

No curve is smoothed here: a smoother that is tuned on the reference would wipe out any later change that is sharp.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from flrcore.algebra import ROUNDING
from flrcore.arrays import Bools, Floats
from flrcore.curves.grids import quantile
from flrcore.curves.screening import Each, Norms
from flrcore.curves.spikes import NO_LIMITS, blanked, spike_limits
from flrcore.curves.streaks import Streaks

Reduction = Literal["sum", "mean", "min", "max"]
# Single precision is used where the level is at most this many times the spread, which leaves the spread four digits.
_LEVEL_IN_SINGLE = 1000


@dataclass(frozen=True)
class Preprocessing:
    """What is learnt of a variable on the tuning periods, and then kept.

    Attributes:
        usual: The number of readings in a good curve.
        single: Whether the curves may be rounded to single precision.
        norms: What is usual for an X.
        curve: The median of each slot.
        limits: The range outside which a reading is one of many scattered spikes.
    """

    usual: Each
    single: bool
    norms: Norms
    curve: Floats
    limits: tuple[Each, Each] = NO_LIMITS

    @classmethod
    def learn(cls, values: Floats, is_x: bool) -> Self:
        """Learn from (curves, slots), with NaN for gaps."""
        seen, points = ~np.isnan(values), values.shape[1]
        filled, counts = seen.sum(axis=1), seen.sum(axis=0)
        if not filled.any():
            return cls(points, False, Norms(), np.zeros(points))
        ordered = np.sort(values, axis=0)
        if (limits := spike_limits(ordered, counts)) != NO_LIMITS:
            return replace(cls.learn(blanked(values, limits), is_x), limits=limits)
        known = np.flatnonzero(counts > counts.max() / 10)
        low, medians, high = (ordered[(counts[known] - 1) * n // 4, known] for n in (1, 2, 3))
        single = np.abs(medians).max() <= _LEVEL_IN_SINGLE * (high - low).max()
        norms = Norms.learn(values[filled > 0]) if is_x else Norms()
        curve = np.interp(np.arange(points), known, medians)
        return cls(quantile(filled[filled > 0], 0.75), bool(single), norms, curve)

    @classmethod
    def stacked(cls, segments: Sequence[Self], curves: Sequence[int]) -> Self:
        """Join several segments' preprocessing, for screening and filling, with a row for each of their `curves`."""
        if len(segments) == 1:
            return segments[0]
        numbers = np.array([(each.usual, *each.limits, *each.norms) for each in segments])
        usual, low, high, *norms = numbers.repeat(curves, axis=0).T
        medians = np.repeat([each.curve for each in segments], curves, axis=0)
        return cls(usual, False, Norms(*norms), medians, (low, high))

    def filled(self, values: Floats) -> Floats:
        """Fill each gap along the usual curve, at a distance that is interpolated from the readings beside it.

        >>> Preprocessing(3, True, Norms(), np.array([0.0, 9.0, 0.0])).filled(np.array([[1.0, np.nan, 3.0]])).tolist()
        [[1.0, 11.0, 3.0]]
        """
        gaps, points = Streaks.of(np.isnan(values)), values.shape[1]
        if not len(gaps.slots):
            return values
        left, right = gaps.first - 1, gaps.first + gaps.length
        left, right = np.where(left < 0, right, left), np.where(right == points, left, right)
        usual = np.broadcast_to(self.curve, values.shape)
        start, end = (values[gaps.curve, side] - usual[gaps.curve, side] for side in (left, right))
        each = np.arange(len(left)).repeat(gaps.length)
        curve, slot, result = gaps.curve[each], gaps.slots % points, values.copy()
        rise, run = (end - start)[each], np.maximum(right - left, 1)[each]
        result.put(gaps.slots, usual[curve, slot] + start[each] + rise * (slot - left[each]) / run)
        return result

    def reduced(self, values: Floats, how: Reduction, readings: float) -> Floats:
        """Reduce each curve to one number, as (curves, 1). A sum is of as many `readings` as a complete curve has."""
        if how in ("min", "max"):
            return np.asarray((np.fmin if how == "min" else np.fmax).reduce(values, axis=1, keepdims=True))
        return np.asarray(self.filled(values).mean(axis=1, keepdims=True) * (readings if how == "sum" else 1))


def rounded(values: Floats, single: bool) -> Floats:
    """Round curves to single precision if `single` allows it, unless they are scalars or lie beyond its range."""
    size = max(values.max(initial=0), -values.min(initial=0))
    fits = single and values.shape[1] > 1 and (size == 0 or 1e-20 < size < 1e30)
    return values.astype(np.float32 if fits else float, copy=False)


def resampled(values: Floats, slots: int, span: tuple[float, float] = (0, 1)) -> Floats:
    """Average curves on [0, 1], which are constant within each of their own slots, over equal slots of `span`.

    A slot whose middle lies outside [0, 1] is NaN.
    """
    own = values.shape[-1]
    if own == slots and span == (0, 1):
        return values
    edges = np.linspace(span[0] * own, span[1] * own, slots + 1)
    inside, edges = np.abs(edges[:-1] + edges[1:] - own) < own, edges.clip(0, own)
    whole = edges.astype(np.int64).clip(max=own - 1)
    sums = np.cumulative_sum(values, axis=-1, include_initial=True)[..., whole]
    totals: Floats = np.diff(sums + (edges - whole) * values[..., whole])
    return totals / np.where(inside, np.diff(edges), np.nan)


def spreads(variables: Sequence[Floats], rows: Bools) -> Floats:
    """Return what to divide each of several X by: the root mean square of its spread in `rows`, or 0 if it is flat.

    Otherwise the X with the smallest unit would take all the leading components.
    """
    if len(variables) == 1 or rows.sum() < 2:
        return np.ones(len(variables))
    chosen = [x[rows].astype(float) for x in variables]
    spread, size = np.sqrt([(x.var(axis=0).mean(), np.mean(x[0] ** 2)) for x in chosen]).T
    return np.where(spread > ROUNDING * size, spread, 0)
