"""Readings as they go on to be smoothed."""

from functools import cache

import pandera.pandas as pa

LARGEST = 1e50
"""Fourth powers of larger readings would overflow."""


@cache
def readings_schema(variables: int) -> pa.DataFrameSchema:
    """One row per reading: its curve, its position, and a number or NaN for each variable."""
    finite = pa.Check.in_range(-LARGEST, LARGEST, n_failure_cases=10)
    return pa.DataFrameSchema(
        {
            "cell": pa.Column("int64", pa.Check.ge(0, n_failure_cases=10)),
            "position": pa.Column("float64", finite),
            **{f"v{n}": pa.Column("float64", finite, nullable=True) for n in range(variables)},
        },
        strict=True,
    )
