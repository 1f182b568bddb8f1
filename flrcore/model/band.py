"""Expected against observed, period by period."""

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.model.model import mean_values
from flrcore.model.variance import QUIETEST

COVERAGE = 0.95
"""The coverage of every band and interval."""


def band_width(residuals: Floats, noise_factor: Floats) -> float:
    """Half the width, at a noise factor of 1, of the band that holds 95% of the residuals' means."""
    # Periods at the floor of the noise factor are quieter than it says, and would narrow the band of the others.
    errors = np.sort((np.abs(mean_values(residuals)) / noise_factor)[noise_factor > QUIETEST])
    return float(errors[min(int(COVERAGE * (len(errors) + 1)), len(errors) - 1)])


def period_figures(y: Floats, expected: Floats, reach: Floats) -> Floats:
    """(n, 4): the expected mean of Y, the limits of a band of this `reach`, and the root mean square of the gap."""
    means = mean_values(expected)
    return np.column_stack([means, means - reach, means + reach, np.sqrt(squared_norms(y - expected))])
