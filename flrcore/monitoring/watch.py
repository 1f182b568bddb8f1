"""Watch one series of residuals: its incidents, each with its onset and gap, and where its noise grew."""

from dataclasses import dataclass, field

import numpy as np

from flrcore.arrays import Floats
from flrcore.monitoring.growth import NoisyStretch, noisy_stretches
from flrcore.monitoring.incidents import Describer, Incident
from flrcore.monitoring.noise import WEEK, Noise, coarsened
from flrcore.monitoring.regimes import NO_WINDOWS, Tracker, Transition, Windows
from flrcore.monitoring.residuals import Source
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.series import ScaledResiduals, bounded

__all__ = ["NO_WINDOWS", "WARM_UPS", "Incident", "Watch", "Windows", "watch_residuals"]

# Without a reference's errors, the noise is learnt from this many first periods, anew at each count.
WARM_UPS = (28, 84, 252)


@dataclass(frozen=True)
class Watch:
    """What watching found. The other fields let a later call read and judge only the new periods.

    The noise of `series` was learnt from its first `warm_up` rows, if from any.
    """

    incidents: tuple[Incident, ...] = ()
    noisy: tuple[NoisyStretch, ...] = ()
    series: ScaledResiduals | None = field(default=None, repr=False, compare=False)
    warm_up: int = field(default=0, repr=False)
    transitions: tuple[Transition, ...] = field(default=(), repr=False)


def watch_residuals(
    source: Source,
    tolerance: Floats | float,
    risk: Risk,
    windows: Windows = NO_WINDOWS,
    cycle: int = WEEK,
    earlier: Watch | None = None,
    averaging: Floats | None = None,
    unchanged: int | None = None,
) -> Watch:
    """Judge each period by itself and those before it, and follow the alarms through to incidents.

    Args:
        tolerance: One number, or one for each period.
        windows: Decisions that may open and resolve incidents too.
        cycle: The periods in which a fault may come and go, such as a week's.
        earlier: The result of an earlier call, with the same reference and settings.
        averaging: The vector whose product with a curve is its mean. By default all points weigh alike.
        unchanged: How many leading rows are as they were in that call. By default all of its rows are.
    """
    periods, n, earlier = source.periods, len(source.periods), earlier or Watch()
    same = min(len(earlier.series or ()), n - 1, n if unchanged is None else unchanged)
    same, warm_up = (same, earlier.warm_up) if same >= max(earlier.warm_up, 1) else (0, 0)
    new = source[same:]
    if n < (WARM_UPS[0] if new.errors is None else 1):
        return Watch()
    units = np.broadcast_to(tolerance, n) * new.scale
    if same and earlier.series:
        series = earlier.series.until(same, ScaledResiduals.of(new, units[same:], earlier.series.noise))
    elif new.errors is not None:
        series = ScaledResiduals.of(new, units, Noise.of(coarsened(new.errors) / units[0], new.estimated))
    else:
        series = _warmed_up(source, units, warm_up := WARM_UPS[0])

    known = tuple(each for each in earlier.transitions if same and each.period <= periods[same - 1])
    found = Tracker(series, periods, risk, windows, cycle).follow(known, max(same, warm_up - 1))
    for count in WARM_UPS:
        # What is learnt after an alarm would take the fault for noise.
        if 0 < warm_up < count <= (found[0].row + 1 if found else n):
            series, warm_up, same = _warmed_up(source, units, count), count, 0
            found = Tracker(series, periods, risk, windows, cycle).follow((), count - 1)

    if averaging is None:
        averaging = np.full(points := new.values.shape[1], points**-0.5)
    incidents = Describer(series, source, units, averaging, cycle).incidents(found, earlier.incidents, same)
    noisy = noisy_stretches(series, periods, [each.rows for each in incidents])
    return Watch(incidents, noisy, series, warm_up, found)


def _warmed_up(source: Source, units: Floats, count: int) -> ScaledResiduals:
    """Learn the noise about a slope that is fitted on differences. A plain fit would absorb the slow part of so few."""
    whole = source[:]
    values, scores = (
        bounded(coarsened(whole.values[:count]) / units[:count, None]),
        bounded(whole.scores[:count]),
    )
    slope = np.linalg.lstsq(np.diff(scores, axis=0), np.diff(values, axis=0))[0]
    return ScaledResiduals.of(whole, units, Noise.of(values - scores @ slope, estimated=False))
