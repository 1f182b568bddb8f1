"""Residuals with known gaps, in tolerances, for the tests of the alarm."""

from dataclasses import replace

import numpy as np

from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import watch_residuals
from flrcore.simulation import autoregress

RISK, DAYS = Risk(0.05, 365), np.arange(240)


def steady(seed, points=24, noise=1.5, correlation=0.4):
    """Residuals with no gap, in tolerances: a shared level, and as much noise again of each point's own."""
    random = np.random.default_rng(seed)
    errors = autoregress(random.normal(size=(365 + len(DAYS), points + 1)), correlation)
    errors = noise * (errors[:, :1] + errors[:, 1:]) / np.sqrt(2 * points)
    scores = autoregress(random.normal(size=(len(DAYS), 3)), 0.4)
    return Residuals(DAYS, errors[365:], scores, 1.0, errors[:365], weekday=DAYS % 7)


def shifted(residuals, gaps):
    """Add a gap, one for each day, at every point."""
    return replace(residuals, values=residuals.values + gaps[:, None] / np.sqrt(residuals.values.shape[1]))


def during(start, stop=None):
    return 1.0 * np.isin(DAYS, DAYS[start:stop])


def incidents(residuals, **options):
    return watch_residuals(residuals, 1.0, RISK, **options).incidents
