"""Check a caller's curves and turn them into the coordinates that the batch functions work on."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from flrcore.arrays import Floats
from flrcore.curves.spaces import GridLike, Space, finite_array
from flrcore.errors import InputError, InsufficientDataError


@dataclass(frozen=True)
class PairedCurves:
    """Paired curves in coordinates, with the spaces that they came from."""

    x: Floats
    y: Floats
    x_space: Space
    y_space: Space
    scalar: bool  # y was given as (curves,)

    @classmethod
    def read(
        cls, x: ArrayLike, y: ArrayLike, x_grid: GridLike, y_grid: GridLike, prefix: str = ""
    ) -> "PairedCurves":
        xs, ys = finite_array(x, f"{prefix}x"), finite_array(y, f"{prefix}y")
        if xs.ndim != 2 or ys.ndim not in (1, 2) or not xs.size or not ys.size:
            raise InputError(
                f"{prefix}x must be (curves, points) and {prefix}y (curves, points) or (curves,), "
                f"neither empty; got {xs.shape} and {ys.shape}."
            )
        if len(xs) != len(ys):
            raise InputError(
                f"{prefix}x has {len(xs)} curves and {prefix}y has {len(ys)}; give one row per pair."
            )
        columns = ys.reshape(len(ys), -1)
        x_space, y_space = _space(x_grid, xs, f"{prefix}x"), _space(y_grid, columns, f"{prefix}y")
        return cls(x_space.coordinates(xs), y_space.coordinates(columns), x_space, y_space, ys.ndim == 1)

    def reference(self, pair: object, s0: object, frozen: bool) -> "PairedCurves | None":
        """Return the reference curves in the same spaces, or None where these are compared with `s0`."""
        if pair is None:
            if frozen:
                raise InputError(
                    "frozen needs reference curves to fit the model on; s0 is always taken as exact."
                )
            return None
        if s0 is not None:
            raise InputError("Give s0 or reference, not both: each says what the slope is compared with.")
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise InputError("reference must be a pair (x, y) of reference curves.")
        return PairedCurves.read(pair[0], pair[1], self.x_space, self.y_space, "the reference's ")

    def operator(self, kernel: ArrayLike) -> Floats:
        """Return the (q, p) matrix that acts on coordinates as the kernel acts on curves."""
        values, shape = finite_array(kernel, "s0"), (self.y.shape[1], self.x.shape[1])
        if np.atleast_2d(values).shape != shape:
            raise InputError(
                f"s0 must be a kernel of shape (y points, x points) = {shape}; got {values.shape}."
            )
        return self.y_space.coordinates(self.x_space.coordinates(np.atleast_2d(values)).T).T

    def kernel(self, operator: Floats) -> Floats:
        """Return the kernel of a matrix that acts on coordinates."""
        return self.y_space.values(self.x_space.values(operator).T).T


def _space(grid: GridLike, curves: Floats, name: str) -> Space:
    points = curves.shape[1]
    space = Space.even(points) if grid is None else grid if isinstance(grid, Space) else Space.on_grid(grid)
    if len(space.weights) != points:
        raise InputError(
            f"{name} has {points} points a curve but its grid has {len(space.weights)}; they must agree."
        )
    return space


def reduced(rows: Floats) -> tuple[Floats, Floats | None]:
    """Return the rows in an orthonormal basis of their span, and that basis, if they are fewer than their points."""
    if rows.shape[1] <= len(rows):
        return rows, None
    # Rotating the differences from one row, not the rows, keeps the digits that a huge mean would cost.
    differences = rows - rows[0]
    basis = np.linalg.qr(np.vstack([differences[1:], rows[:1]]).T)[0]
    return differences @ basis + rows[0] @ basis, basis


def require(reason: str) -> None:
    """Raise a batch function's reason, if there is one."""
    if reason:
        raise InsufficientDataError(f"{reason[0].upper()}{reason[1:]}.")


def check_tolerance(tolerance: float) -> None:
    if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
        raise InputError(f"tolerance must be a finite distance of 0 or more; got {tolerance!r}.")
