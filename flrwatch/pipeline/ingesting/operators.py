"""A known reference slope, in the coordinates of the curves."""

import numpy as np

from flrcore.arrays import Floats
from flrcore.model.known import kernel_images
from flrwatch.pipeline.batch import basis_of
from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.monitor import Monitor
from flrwatch.sources import Sources


def known_operator(sources: Sources, monitor: Monitor) -> Floats | None:
    """Return the monitor's kernel `table`, if it has one, as `kernel_images` gives it."""
    if (reference := monitor.reference).table is None:
        return None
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
    return kernel_images(kernel, ys, xs, None if monitor.x[0].reduce else basis_of(monitor))
