"""What kind of change began at an onset: of the level, of some hours, of some days, or of the response to X."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.monitoring.noise import coarsening
from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.series import DAYS, OF_X, GapFit, ScaledResiduals

# The days, or X, name a change if they make up this share of its mean square.
_NAMING = 0.2
# It is one of level if its mean makes up this share, and a shift in time if a shifted profile does.
_FLAT, _SHIFTED = 0.6, 0.7


@dataclass(frozen=True)
class Pattern:
    """What changed at an onset, against the periods just before it.

    Attributes:
        step: The mean change in Y's unit, within the hours and days that it applies to.
        hours: Its start and end as fractions of a period. An end before the start lies in the next period.
        days: From 0 for Monday.
        shift: The fraction of a period by which the profile of Y moved, negative if to earlier; or 0.
        response: The change of Y per unit of the mean of X, if the kind is "response" and that mean was given.
        gain: The same as a share of the expected response, or None.
    """

    kind: Literal["level", "hours", "days", "response"]
    step: float
    hours: tuple[float, float] | None = None
    days: tuple[int, ...] = ()
    shift: float = 0.0
    response: float = 0.0
    gain: float | None = None


def pattern_of(
    series: ScaledResiduals, residuals: Residuals, rows: range, change: GapFit, unit: float
) -> Pattern:
    """Describe the `change` that was fitted on these rows, whose own `residuals` are given too.

    `unit` is the tolerance in Y's unit.
    """
    part, q = slice(rows.start, rows.stop), residuals.values.shape[1]
    regressors, gaps = series.regressors[part], series.gaps(change, rows)
    curves = gaps @ series.noise.axes.T @ coarsening(q).T * unit * np.sqrt(q)
    by_days, by_x = (
        (regressors[:, group] @ change.coefficients[group]).var(axis=0).sum() for group in (DAYS, OF_X)
    )
    named = _NAMING * squared_norms(gaps).mean()
    if not series.with_level or by_x > max(named, by_days):
        return _response(residuals, curves.mean(axis=1))
    if series.weekday is not None and by_days > named:
        sizes, weekday = np.sqrt(squared_norms(curves)), series.weekday[part]
        by_day = np.bincount(weekday, sizes) / np.maximum(np.bincount(weekday), 1)
        days = np.flatnonzero(by_day > (by_day.max() + by_day[weekday].min()) / 2)
        return Pattern("days", float(curves[np.isin(weekday, days)].mean()), days=tuple(days.tolist()))
    curve = curves.mean(axis=0)
    if curve.mean() ** 2 >= _FLAT * np.mean(curve**2):
        return Pattern("level", float(curve.mean()))
    start, stop = _run(curve * np.sign(curve[np.abs(curve).argmax()]))
    shift = 0.0 if residuals.expected is None else _shift(residuals.expected.mean(axis=0) * q**0.5, curve)
    step = float(np.tile(curve, 2)[start:stop].mean())
    return Pattern("hours", step, (start / q, ((stop - 1) % q + 1) / q), shift=shift)


def _response(residuals: Residuals, gaps: Floats) -> Pattern:
    if residuals.x_mean is None or residuals.expected is None or not np.ptp(residuals.x_mean):
        return Pattern("response", float(gaps.mean()))
    x, expected = residuals.x_mean - residuals.x_mean.mean(), residuals.expected
    response, usual = x @ np.column_stack([gaps, expected.sum(axis=1) / expected.shape[1] ** 0.5]) / (x @ x)
    gain = float(response / usual) if abs(usual) > abs(response) / 10 else None
    return Pattern("response", float(gaps.mean()), response=float(response), gain=gain)


def _run(curve: Floats) -> tuple[int, int]:
    """Return the run of points, which may wrap round, that lies most above half the curve's peak."""
    q = len(curve)
    sums = np.cumulative_sum(np.tile(curve - curve.max() / 2, 2), include_initial=True)
    gains = np.lib.stride_tricks.sliding_window_view(sums[:-1], q + 1)[:, 1:] - sums[:q, None]
    start, last = divmod(int(gains.argmax()), q)
    return start, start + last + 1


def _shift(profile: Floats, curve: Floats) -> float:
    """Return the fraction of a period by which `profile` must move to change by `curve`, or 0 if no move does that."""
    q = len(profile)
    moves = np.unique(np.linspace(-q / 4, q / 4, 49).round().astype(int))
    left = squared_norms(profile[(np.arange(q) - moves[:, None]) % q] - profile - curve)
    return float(moves[left.argmin()] / q) if left.min() < (1 - _SHIFTED) * curve @ curve else 0.0
