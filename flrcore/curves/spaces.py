"""Spaces of curves: points with positive quadrature weights."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrcore.errors import InputError


def real_array(values: ArrayLike, name: str) -> Floats:
    """Return a caller's values as floats, with NaN for those that are masked."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.asarray(np.ma.filled(np.ma.asarray(values, dtype=float), np.nan))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}.") from error


def finite_array(values: ArrayLike, name: str) -> Floats:
    """Return a caller's values as floats, or say which entry is not a finite number."""
    array = real_array(values, name)
    if (bad := ~np.isfinite(array)).any():
        raise InputError(
            f"{name} has {bad.sum()} missing or infinite values, the first at index "
            f"{np.argwhere(bad)[0].tolist()}. Remove them, or fill gaps in curves with flrcore.smooth."
        )
    return array


@dataclass(frozen=True, eq=False, init=False)
class Space:
    """The inner product <f, g> = sum(weights * f * g) on curves given by their values at fixed points.

    >>> Space.on_grid([0, 1, 3]).weights
    array([0.5, 1.5, 1. ])
    """

    weights: Floats

    def __init__(self, weights: ArrayLike) -> None:
        checked = finite_array(weights, "weights")
        if checked.ndim != 1 or not checked.size or (checked <= 0).any():
            raise InputError("weights must be a list of positive numbers, one for each point of a curve.")
        object.__setattr__(self, "weights", checked.copy())

    @classmethod
    def on_grid(cls, grid: ArrayLike) -> "Space":
        """Trapezoid weights, which are positive on any grid. One point has weight 1: a scalar."""
        points = finite_array(grid, "the grid")
        if points.ndim != 1 or not points.size or (np.diff(points) <= 0).any():
            raise InputError(
                "A grid must be a list of strictly increasing positions; sort it and drop repeats."
            )
        return cls(np.convolve(np.diff(points), [0.5, 0.5]) if len(points) > 1 else [1.0])

    @classmethod
    def mean_over(cls, grid: ArrayLike) -> "Space":
        """Trapezoid weights that sum to 1, so that a norm is a root mean square whatever the grid's unit.

        >>> Space.mean_over([0, 2, 4]).weights
        array([0.25, 0.5 , 0.25])
        """
        weights = cls.on_grid(grid).weights
        return cls(weights / weights.sum())

    @classmethod
    def even(cls, points: int) -> "Space":
        """Return an even grid on [0, 1]."""
        return cls.on_grid(np.linspace(0, 1, points))

    @classmethod
    def side_by_side(cls, *spaces: "Space") -> "Space":
        """Return the product space of several curves, whose values are joined end to end."""
        return cls(np.concatenate([space.weights for space in spaces]))

    @classmethod
    def surface(cls, *axes: "Space") -> "Space":
        """Return the space of surfaces over a grid for each axis, flattened in row-major order."""
        return cls(np.prod(np.meshgrid(*(axis.weights for axis in axes), indexing="ij"), axis=0).ravel())

    def coordinates(self, curves: Floats) -> Floats:
        """Rescale values along the last axis so that the inner product becomes the dot product."""
        return curves * np.sqrt(self.weights)

    def values(self, coordinates: Floats) -> Floats:
        """Return the inverse of `coordinates`."""
        return coordinates / np.sqrt(self.weights)


GridLike = ArrayLike | Space | None
