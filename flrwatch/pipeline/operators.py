"""A known reference slope, in the coordinates of the curves."""

import numpy as np

from flrcore.arrays import Floats
from flrcore.curves.splines import midpoints
from flrwatch.pipeline.batch import basis_of
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Variable
from flrwatch.schemas.monitor import Monitor
from flrwatch.sources import Sources

QUADRATURE_POINTS = 2000


def width(monitor: Monitor, variable: Variable) -> int:
    """How many coordinates a variable has."""
    return 1 if variable.reduce else basis_of(monitor).size


def known_operator(sources: Sources, monitor: Monitor) -> Floats | None:
    """(Y coordinates, X coordinates), or None where the reference is fitted."""
    reference = monitor.reference
    shape = width(monitor, monitor.y), sum(width(monitor, x) for x in monitor.x)
    if reference.table is None:
        return None if reference.operator is None else np.eye(*shape) * (reference.operator == "identity")
    y_positions, x_positions, values = sources.kernel(reference.table)
    (ys, rows), (xs, columns) = (np.unique(p, return_inverse=True) for p in (y_positions, x_positions))
    complete = 0 < len(values) == len(ys) * len(xs) == len(np.unique(rows * len(xs) + columns))
    if not (complete and np.isfinite(values).all() and ((np.r_[ys, xs] >= 0) & (np.r_[ys, xs] <= 1)).all()):
        raise SourceError(
            f"the kernel in `{reference.table}` needs one finite `value` for every pair of `y_position` and "
            "`x_position`, with positions from 0 to 1"
        )
    kernel = np.empty((len(ys), len(xs)))
    kernel[rows, columns] = values
    return _projection(monitor, monitor.y, ys) @ kernel @ _projection(monitor, monitor.x[0], xs).T


def _projection(monitor: Monitor, variable: Variable, positions: Floats) -> Floats:
    """Maps values at these positions, joined by straight lines, to coordinates."""
    fine = midpoints(QUADRATURE_POINTS)
    functions = np.ones((len(fine), 1)) if variable.reduce else basis_of(monitor).at(fine)
    lines = np.array([np.interp(fine, positions, unit) for unit in np.eye(len(positions))])
    return np.asarray(functions.T @ lines.T / len(fine))
