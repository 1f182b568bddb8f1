"""What a reading must be, to go on to be smoothed."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from flrcore.arrays import Bools, Floats
from flrwatch.schemas.layout import Variable

if TYPE_CHECKING:
    import pandera.pandas as pa

LARGEST = 1e50
"""Fourth powers of larger readings would overflow."""
REJECTED = ("infinite readings", "readings outside `valid`")


@cache
def readings_schema(low: float | None, high: float | None) -> "pa.SeriesSchema":
    """Return the schema of a variable with this `valid` range. Its checks are those of REJECTED, in that order."""
    import pandera.pandas as pa  # It is slow to load, and only new readings need it.

    ranges = (-LARGEST, LARGEST), (-LARGEST if low is None else low, LARGEST if high is None else high)
    return pa.SeriesSchema(
        "float64", [pa.Check.in_range(*ends, n_failure_cases=1) for ends in ranges], nullable=True
    )


def failed_checks(variable: Variable, values: Floats) -> Bools | None:
    """Return (REJECTED, readings), which marks the first check that each reading fails, or None if all pass."""
    # The checks are of ranges, so all the readings pass if the two extremes do.
    extremes = np.array([pick.reduce(values, initial=np.nan) for pick in (np.fmin, np.fmax)])
    if np.isnan(extremes).all() or not _failed(variable, extremes).any():
        return None
    # Where `absent` has a meaning, minus infinity stands for a bad cell, which the source has counted.
    return _failed(
        variable, values if variable.absent == "gap" else np.where(values == -np.inf, np.nan, values)
    )


def _failed(variable: Variable, values: Floats) -> Bools:
    from pandas import Series
    from pandera.errors import SchemaErrors

    failed = np.zeros((len(REJECTED), len(values)), bool)
    try:
        readings_schema(*variable.valid).validate(Series(values, copy=False), lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            failed[error.check_index, error.check_output.index[~error.check_output]] = True
    failed[1] &= ~failed[0]
    return failed & ~np.isnan(values)
