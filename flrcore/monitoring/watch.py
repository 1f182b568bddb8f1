"""Watch one series of residuals: its incidents, each with its onset and gap, and where its noise grew."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats
from flrcore.monitoring.growth import NoisyStretch, noisy_stretches
from flrcore.monitoring.incidents import Beginning, Describer, Incident
from flrcore.monitoring.noise import WEEK, Noise, coarsened
from flrcore.monitoring.regimes import Tracker, Transition, Windows
from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.series import ScaledResiduals

__all__ = [
    "NO_PROGRESS",
    "NO_WINDOWS",
    "WARM_UPS",
    "Incident",
    "Progress",
    "Watch",
    "Windows",
    "watch_residuals",
]

# Without a reference's errors, the noise is learnt from this many first periods, anew at each count.
WARM_UPS = (28, 84, 252)
# Residuals are cut to this many tolerances, or an absurd reading would swamp the digits of later running sums.
_LARGEST = 1e6
_NO_ROWS, _NEVER = np.zeros(0, np.int64), np.zeros(0, bool)
NO_WINDOWS = Windows(_NO_ROWS, _NO_ROWS, _NEVER, _NEVER, _NEVER)


@dataclass(frozen=True)
class Progress:
    """What was found in the first `rows` rows. The `noise` was learnt from the first `warm_up` of them, if from any."""

    rows: int = 0
    noise: Noise | None = None
    warm_up: int = 0
    transitions: tuple[Transition, ...] = ()
    beginnings: tuple[Beginning, ...] = ()
    incidents: tuple[Incident, ...] = ()


NO_PROGRESS = Progress()


@dataclass(frozen=True)
class Watch:
    """What watching found. `progress` spares a later call the same work."""

    incidents: tuple[Incident, ...]
    noisy: tuple[NoisyStretch, ...]
    progress: Progress


def watch_residuals(
    residuals: Residuals,
    tolerance: Floats | float,
    risk: Risk,
    windows: Windows = NO_WINDOWS,
    cycle: int = WEEK,
    earlier: Progress = NO_PROGRESS,
    averaging: Floats | None = None,
    unchanged: int | None = None,
) -> Watch:
    """Judge each period by itself and those before it, and follow the alarms through to incidents.

    Args:
        tolerance: One number, or one for each period.
        windows: Decisions that may open and resolve incidents too.
        cycle: The periods in which a fault may come and go, such as a week's.
        earlier: The `progress` of an earlier call, with the same reference and settings.
        averaging: The vector whose product with a curve is its mean. By default all points weigh alike.
        unchanged: How many leading rows are as they were in that call. By default all of its rows are.
    """
    periods, (n, q), errors = residuals.periods, residuals.values.shape, residuals.errors
    if n < (WARM_UPS[0] if errors is None else 1):
        return Watch((), (), NO_PROGRESS)
    same = min(earlier.rows, n, n if unchanged is None else unchanged)
    units = np.broadcast_to(tolerance, n) * residuals.scale
    values, scores = _bounded(coarsened(residuals.values) / units[:, None]), _bounded(residuals.scores)
    inflation = (
        np.ones(n) if residuals.noise_factor is None else np.fmin(residuals.noise_factor, _LARGEST) ** 2
    )
    allowance = np.zeros(n) if residuals.allowance is None else np.fmin(residuals.allowance / units, _LARGEST)
    weekday = residuals.weekday

    found = tuple(each for each in earlier.transitions if same and each.period <= periods[same - 1])
    row, stop = same if errors is not None else max(same, WARM_UPS[0] - 1), 0
    while stop < n:
        # What is learnt after an alarm would take the fault for noise.
        seen = min(found[0].row if found else row, n - 1) + 1
        warm_up = (
            0 if errors is not None else max(count for count in WARM_UPS if count <= max(seen, WARM_UPS[0]))
        )
        stop = min((count - 1 for count in WARM_UPS if 0 < warm_up < count <= n and not found), default=n)
        if earlier.noise and warm_up == earlier.warm_up and same >= max(warm_up, 1):
            noise = earlier.noise
        else:
            same = 0
            noise = (
                _first_noise(values[:warm_up], scores[:warm_up])
                if errors is None
                else Noise.of(coarsened(errors) / units[0], residuals.estimated)
            )
        rows = values[:stop] @ noise.axes, scores[:stop], None if weekday is None else weekday[:stop]
        series = ScaledResiduals(*rows, inflation[:stop], allowance[:stop], noise, residuals.with_level)
        found, row = Tracker(series, periods, risk, windows, cycle).follow(found, row), stop

    describer = Describer(
        series, residuals, units, np.full(q, q**-0.5) if averaging is None else averaging, cycle
    )
    beginnings, incidents = describer.incidents(found, earlier.beginnings, earlier.incidents, same)
    noisy = noisy_stretches(series, periods, [each.rows for each in incidents])
    return Watch(incidents, noisy, Progress(n, noise, warm_up, found, beginnings, incidents))


def _bounded(rows: Floats) -> Floats:
    """Shorten rows to `_LARGEST`, and keep their directions."""
    if np.abs(rows).max(initial=0) <= _LARGEST / 10:
        return rows
    rows = np.nan_to_num(rows).clip(-1e100, 1e100)
    lengths = np.sqrt(squared_norms(rows))
    return rows * ratio(np.minimum(lengths, _LARGEST), lengths)[:, None]


def _first_noise(values: Floats, scores: Floats) -> Noise:
    """Learn the noise about a slope that is fitted on differences. A plain fit would absorb the slow part of so few."""
    return Noise.of(
        values - scores @ np.linalg.lstsq(np.diff(scores, axis=0), np.diff(values, axis=0))[0], False
    )
