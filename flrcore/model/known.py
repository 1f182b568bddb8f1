"""A slope that is given as a kernel, and not fitted."""

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.preprocessing import resampled
from flrcore.curves.splines import Basis, midpoints

_QUADRATURE_POINTS = 1440


def kernel_images(kernel: Floats, y_positions: Floats, x_positions: Floats, x_basis: Basis | None) -> Floats:
    """Return the response to each coordinate, as (coordinates of X, fine points of Y). With no basis X is a scalar.

    The kernel's values at these positions on [0, 1] are joined by straight lines.
    """
    fine = midpoints(_QUADRATURE_POINTS)
    y_lines, x_lines = (
        np.array([np.interp(fine, positions, unit) for unit in np.eye(len(positions))])
        for positions in (y_positions, x_positions)
    )
    functions = np.ones((len(fine), 1)) if x_basis is None else x_basis.at(fine)
    return np.asarray((x_lines @ functions / len(fine)).T @ kernel.T @ y_lines)


def kernel_coefficients(images: Floats, slots: int) -> Floats:
    """(coordinates of X, coordinates of Y), for a Y of so many slots."""
    return np.asarray(resampled(images, slots) / np.sqrt(slots))
