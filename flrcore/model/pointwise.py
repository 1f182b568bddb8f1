"""A response of Y to the X of the same moment, through one piecewise linear function at every time of day."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats, Ints
from flrcore.model.folds import BLOCKS, Blocks

_PIECES = 16
# Y may also follow X, in a straight line, this many slots later or earlier.
_LAGS = np.array([-2, -1, 1, 2])
_FLOORS = np.r_[-np.inf, np.zeros(_PIECES - 1)]
_RIDGE = 1e-9


@dataclass(frozen=True)
class Pointwise:
    """The sum over each X of a piecewise linear function of its value, and of multiples of its neighbours.

    Attributes:
        knots: (variables, pieces): where each piece begins. The first and last pieces have no end.
        slopes: (variables, lags + pieces): the coefficient of each lag, then the change of slope at each knot.
    """

    knots: Floats
    slopes: Floats

    def predict(self, values: Sequence[Floats]) -> Floats:
        """Return the response to the values of each X, as (n, q)."""
        response = np.zeros_like(values[0])
        for x, knots, slopes in zip(values, self.knots, self.slopes, strict=True):
            lags, turns = slopes[: len(_LAGS)], slopes[len(_LAGS) :]
            points = np.concatenate([[x.min(initial=knots[0])], knots, [x.max(initial=knots[-1])]])
            response += np.interp(x, points, _hinges(points, knots) @ turns) - lags.sum() * x
            for slots, slope in zip(_neighbours(x.shape[1]).T, lags, strict=True):
                response += slope * x.take(slots, axis=1)
        return response


def _hinges(x: Floats, knots: Floats) -> Floats:
    """X from the first knot, then its excess over each other knot, along a new last axis."""
    return np.maximum(x[..., None] - knots, _FLOORS)


@cache
def _neighbours(slots: int) -> Ints:
    """Return the slot at each lag, which stops at the curve's ends, as (slots, lags)."""
    return np.asarray(np.clip(np.arange(slots)[:, None] - _LAGS, 0, slots - 1))


def _knots(x: Floats) -> Floats:
    """Knots halfway between quantiles and even steps, which serves both the bulk and the tails."""
    ordered = np.sort(x, axis=None)
    # Sunlight and rain rest at their lowest value most of the time.
    moving = ordered[ordered.searchsorted(ordered[0], "right") - 1 :]
    shares = np.arange(_PIECES) / _PIECES
    top = moving[int(0.995 * (len(moving) - 1))]
    return np.asarray(
        (moving[(shares * len(moving)).astype(int)] + moving[0] + shares * (top - moving[0])) / 2
    )


def fit_pointwise(
    values: Sequence[Floats], y: Floats, others: Floats, slots: Ints, may_bend: bool
) -> tuple[Pointwise, float]:
    """Fit by least squares, pooled over these `slots`, and give the sum of squared errors on held-out blocks.

    `others` are (n, f) orthonormal regressors, on which each slot has coefficients of its own. The response is a
    straight line unless it `may_bend` and that lowers the error.
    """
    blocks, knots = Blocks(len(y)), np.array([_knots(x[:, slots]) for x in values])
    parts = []
    for x, own in zip(values, knots, strict=True):
        parts += [x[:, _neighbours(x.shape[1])[slots]] - x[:, slots, None], _hinges(x[:, slots], own)]
    design = np.concatenate([*parts, y[:, slots, None]], axis=2).reshape(len(y), -1)
    design -= others @ (others.T @ design)
    blocked = blocks.cut(design).reshape(BLOCKS, -1, design.shape[1] // len(slots))
    grams = blocked.mT @ blocked
    whole = grams.sum(axis=0)
    scale = ratio(np.ones(1), np.sqrt(np.diagonal(whole)))
    # The fits without each block come first, and the fit on all of them last.
    systems = np.r_[whole - grams, whole[None]] * np.outer(scale, scale)

    def solved(pieces: int) -> tuple[Pointwise, float]:
        used = np.flatnonzero(np.tile(np.arange(len(_LAGS) + _PIECES) < len(_LAGS) + pieces, len(values)))
        slopes = np.zeros((BLOCKS + 1, len(whole)))
        system = systems[:, used[:, None], used] + _RIDGE * np.eye(len(used))
        slopes[:, used] = np.linalg.solve(system, systems[:, used, -1:])[..., 0]
        slopes *= scale * np.sqrt(whole[-1, -1])
        slopes[:, -1] = -1
        error = np.einsum("bi,bij,bj->", slopes[:-1], grams, slopes[:-1])
        # The coefficients of the `others` were not held out, so Mallows's correction stands in.
        error *= 1 + 2 * others.shape[1] / len(y)
        return Pointwise(knots, slopes[-1, :-1].reshape(len(values), -1)), float(error)

    return min(map(solved, (1, _PIECES) if may_bend else (1,)), key=lambda fit: fit[1])
