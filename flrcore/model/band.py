"""Expected against observed, period by period."""

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.model.fit import Expectation

COVERAGE = 0.95
"""Of every band and interval."""


def period_figures(y: Floats, expectation: Expectation, residuals: Floats | None) -> Floats:
    """(n, 5): the mean of Y, observed and expected; a band for it; and the root mean square of the gap.

    The band is as wide as holds 95% of the reference's out-of-fold `residuals`, and wider where X is unusual.
    Without residuals it is NaN.
    """
    root, half = np.sqrt(y.shape[1]), np.nan
    if residuals is not None:
        errors = np.sort(np.abs(residuals.sum(axis=1))) / root
        half = errors[min(int(COVERAGE * (len(errors) + 1)), len(errors) - 1)]
    expected, reach = (
        expectation.expected.sum(axis=1) / root,
        half * expectation.noise_factor + expectation.allowance,
    )
    error = np.sqrt(squared_norms(y - expectation.expected))
    return np.column_stack([y.sum(axis=1) / root, expected, expected - reach, expected + reach, error])
