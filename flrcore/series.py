"""Dependent series for simulations."""

import numpy as np

from flrcore.arrays import Floats


def autoregress(shocks: Floats, correlation: Floats | float) -> Floats:
    """Turn (..., time, columns) independent shocks into stationary AR(1) series of the same variance."""
    series: Floats = shocks * np.sqrt(1 - np.square(correlation))
    series[..., 0, :] = shocks[..., 0, :]
    for time in range(1, series.shape[-2]):
        series[..., time, :] += correlation * series[..., time - 1, :]
    return series
