"""Expected against observed, period by period."""

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.model.model import Expectation, mean_values
from flrcore.model.variance import QUIETEST

COVERAGE = 0.95
"""The coverage of every band and interval."""


def band_width(residuals: Floats, noise_factor: Floats) -> float:
    """Half the width, at a noise factor of 1, of the band that holds 95% of the residuals' means."""
    # Periods at the floor of the noise factor are quieter than it says, and would narrow the band of the others.
    errors = np.sort((np.abs(mean_values(residuals)) / noise_factor)[noise_factor > QUIETEST])
    return float(errors[min(int(COVERAGE * (len(errors) + 1)), len(errors) - 1)])


def period_figures(y: Floats, expectation: Expectation, band: float | Floats | None) -> Floats:
    """(n, 5): the mean of Y, observed and expected; the limits of its band; and the root mean square of the gap."""
    if not isinstance(band, float):
        band = np.nan if band is None else band_width(band, np.ones(len(band)))
    expected, reach = (
        mean_values(expectation.expected),
        band * expectation.noise_factor + expectation.allowance,
    )
    error = np.sqrt(squared_norms(y - expectation.expected))
    return np.column_stack([mean_values(y), expected, expected - reach, expected + reach, error])
