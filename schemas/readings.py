"""What a reading must be, to go on to be smoothed."""

from collections.abc import Sequence

import pandera.pandas as pa

from flrwatch.schemas.layout import Variable

LARGEST = 1e50
"""Fourth powers of larger readings would overflow."""
REJECTED = INFINITE, INVALID = "infinite readings", "readings outside `valid`"


def readings_schema(variables: Sequence[Variable]) -> pa.DataFrameSchema:
    """A column for each variable, by its number. The `title` of a check says what it counts."""

    def checks(low: float | None, high: float | None) -> list[pa.Check]:
        bounds = [(INFINITE, -LARGEST, LARGEST)]
        if (low, high) != (None, None):
            bounds.append((INVALID, -LARGEST if low is None else low, LARGEST if high is None else high))
        return [
            pa.Check.in_range(least, most, title=title, n_failure_cases=1) for title, least, most in bounds
        ]

    columns = {
        f"v{n}": pa.Column("float64", checks(*v.valid), nullable=True) for n, v in enumerate(variables)
    }
    return pa.DataFrameSchema(columns, strict=True)
