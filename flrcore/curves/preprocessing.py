"""What a variable's curves are usually like, and how that turns rows of slots into coordinates.

Coordinates have the root mean square as their norm. Those of X are a smooth spline's. Those of Y are its slots
as they were read, because a smoother tuned on the reference would wipe out any later change that is sharp.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, Self

import numpy as np

from flrcore.algebra import ROUNDING
from flrcore.arrays import Bools, Floats
from flrcore.curves.grids import quantile
from flrcore.curves.screening import Each, Norms
from flrcore.curves.spikes import NO_LIMITS, blanked, spike_limits
from flrcore.curves.splines import PENALTIES, GridSmoother, basis, midpoints
from flrcore.curves.streaks import Streaks

Reduction = Literal["sum", "mean", "min", "max"]


@dataclass(frozen=True)
class Preprocessing:
    """Learnt on the tuning stretch, and then kept. For the curves of several segments, each has a row a curve.

    Attributes:
        usual: The readings in a good curve.
        curve: The median of each slot.
        limits: The range outside which a reading is one of many scattered spikes.
    """

    usual: Each
    penalty: Each
    norms: Norms
    curve: Floats
    limits: tuple[Each, Each] = NO_LIMITS

    @classmethod
    def learn(cls, values: Floats, is_x: bool, splines: int | None) -> Self:
        """From (curves, slots) with NaN for gaps. Without a number of `splines`, smoothing is the least possible."""
        seen, points = ~np.isnan(values), values.shape[1]
        filled, counts = seen.sum(axis=1), seen.sum(axis=0)
        if not filled.any():
            return cls(points, PENALTIES[0], Norms(), np.zeros(points))
        ordered = np.sort(values, axis=0)
        medians, limits = ordered[(counts - 1) // 2, np.arange(points)], spike_limits(ordered, counts)
        if limits != NO_LIMITS:
            return replace(cls.learn(blanked(values, limits), is_x, splines), limits=limits)
        known = np.flatnonzero(counts > counts.max() / 10)
        curve = np.interp(np.arange(points), known, medians[known])
        norms = Norms.learn(values[filled > 0]) if is_x else Norms()
        usual, penalty = quantile(filled[filled > 0], 0.75), PENALTIES[0]
        if splines and points > 1:
            tame = ~((values < norms.low) | (values > norms.high)).any(axis=1)
            if len(good := values[tame & (filled >= max(usual, 2))]):
                penalty = _smoother(points, splines).choose_penalty(good)
        return cls(usual, penalty, norms, curve)

    def pack(self) -> Floats:
        return np.hstack([np.transpose([self.usual, self.penalty, *self.limits, *self.norms]), self.curve])

    @classmethod
    def unpack(cls, numbers: Floats) -> Self:
        """From what `pack` gave, or from a row of that for each curve."""
        count = 4 + len(Norms._fields)
        usual, penalty, low, high, *norms = numbers.T[:count]
        return cls(usual, penalty, Norms(*norms), numbers[..., count:], (low, high))

    def of(self, chosen: Bools) -> Self:
        """Those of some of the curves."""
        return self if self.curve.ndim == 1 else self.unpack(self.pack()[chosen])

    def filled(self, values: Floats) -> Floats:
        """Each gap follows the usual curve, at a distance that is interpolated from the readings beside it.

        >>> Preprocessing(3, 1, Norms(), np.array([0.0, 9.0, 0.0])).filled(np.array([[1.0, np.nan, 3.0]])).tolist()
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

    def as_read(self, values: Floats) -> Floats:
        return np.asarray(self.filled(values) / np.sqrt(values.shape[1]))

    def smoothed(self, values: Floats, splines: int) -> Floats:
        if values.shape[1] == 1:
            return values * basis(splines).one
        return _smoother(values.shape[1], splines).of_complete(self.filled(values), self.penalty)

    def reduced(self, values: Floats, how: Reduction, readings: float) -> Floats:
        """(curves, 1). A sum is of as many `readings` as a complete curve has."""
        if how in ("min", "max"):
            return np.asarray((np.fmin if how == "min" else np.fmax).reduce(values, axis=1, keepdims=True))
        return np.asarray(self.filled(values).mean(axis=1, keepdims=True) * (readings if how == "sum" else 1))


@lru_cache(16)
def _smoother(points: int, splines: int) -> GridSmoother:
    return GridSmoother(midpoints(points), splines)


def resampled(values: Floats, slots: int | Floats) -> Floats:
    """The means over other slots of curves that are constant within each of their own.

    `slots` is a number of equal ones, or their edges on [0, 1].
    """
    own = values.shape[-1]
    if isinstance(slots, np.ndarray):
        edges = slots * own
    elif own == slots:
        return values
    else:
        edges = np.linspace(0, own, slots + 1)
    sums, whole = (
        np.cumulative_sum(values, axis=-1, include_initial=True),
        edges.astype(np.int64).clip(max=own - 1),
    )
    return np.asarray(np.diff(sums[..., whole] + (edges - whole) * values[..., whole]) / np.diff(edges))


def balanced(x: Floats, widths: tuple[int, ...], reference: slice) -> tuple[Floats, Floats]:
    """Several X, each divided by its spread in the reference, and those spreads: 0 for one that is flat.

    Otherwise the X with the smallest unit would take all the leading components.
    """
    if len(widths) == 1 or len(x[reference]) < 2:
        return x, np.ones(len(widths))
    starts = np.cumsum([0, *widths[:-1]])
    spread, size = (
        np.sqrt(np.add.reduceat(s, starts)) for s in (x[reference].var(axis=0), x[reference][0] ** 2)
    )
    spread[spread <= ROUNDING * size] = 0
    return x / np.repeat(np.where(spread > 0, spread, 1), widths), spread
