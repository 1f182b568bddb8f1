"""Watch one series of residuals: its incidents, each with its onset and gap, and where its noise grew."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from flrcore.algebra import ratio
from flrcore.arrays import Floats, Ints
from flrcore.model.band import COVERAGE
from flrcore.monitoring.growth import NoisyStretch, noisy_stretches
from flrcore.monitoring.incidents import Chronicle, Course, Windows
from flrcore.monitoring.noise import WEEK, Noise, coarsened
from flrcore.monitoring.onset import Onset
from flrcore.monitoring.pattern import Pattern
from flrcore.monitoring.residuals import Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.scan import QUIET, UNJUDGED, Scan
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import third_largest

# Without a reference's errors, the noise is learnt from this many first periods, anew at each count.
WARM_UPS = (28, 84, 252)
_LARGEST = 1e20
_NO_ROWS, _NEVER = np.zeros(0, np.int64), np.zeros(0, bool)
NO_WINDOWS = Windows(_NO_ROWS, _NO_ROWS, _NEVER, _NEVER, _NEVER)


@dataclass(frozen=True)
class Incident:
    """From an alarm to the evidence that its fault is over. All times are numbers of periods.

    Attributes:
        opened: The period after which the alarm was raised.
        resolved: The one after which the fault was shown to be over; None while the incident is open.
        onset: When the fault began, with an interval, and whether gradually.
        recovered: The likeliest first period after the fault; None while the incident is open.
        rows: The rows of the fault, from its onset until it was over or to the last row.
        size: The distance of the gap that was fitted on those rows.
        gap: The mean of observed less expected there. `gap_lower` to `gap_upper` is a 95% interval.
        window: Which of the given windows raised the alarm, if one did.
    """

    opened: int
    resolved: int | None
    onset: Onset
    recovered: int | None
    rows: slice
    size: float
    gap: float
    gap_lower: float
    gap_upper: float
    window: int | None = None


@dataclass(frozen=True)
class Progress:
    """How far watching has come. `since` may be cut short, to the rows that are still the same.

    Attributes:
        since: As `Scan` has it.
        noise: That of the reference's errors, if there are any.
        courses: Those of the incidents so far.
    """

    since: Ints
    noise: Noise | None = None
    courses: tuple[Course, ...] = ()


NO_PROGRESS = Progress(_NO_ROWS)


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
) -> Watch:
    """Judge each period by itself and those before it, and follow the alarms through to incidents.

    Args:
        tolerance: One number, or one for each period.
        windows: Decisions that may open and resolve incidents too.
        cycle: The periods in which a fault may come and go, such as a week's.
        earlier: The `progress` of an earlier call on the first of these rows, with all else the same.
        averaging: The vector whose product with a curve is its mean. By default all points weigh alike.
    """
    periods, (n, q) = residuals.periods, residuals.values.shape
    since, done = np.full(n, UNJUDGED), len(earlier.since)
    since[:done] = earlier.since
    if residuals.errors is None:
        since[: WARM_UPS[0] - 1] = QUIET
    if n < (WARM_UPS[0] if residuals.errors is None else 1):
        return Watch((), (), Progress(since))
    units = np.broadcast_to(tolerance, n) * residuals.scale
    values, scores = _bounded(coarsened(residuals.values) / units[:, None]), _bounded(residuals.scores)
    calendar = np.zeros((n, 0)) if residuals.calendar is None else residuals.calendar
    inflation = np.ones(n) if residuals.noise_factor is None else _bounded(residuals.noise_factor) ** 2
    allowance = np.zeros(n) if residuals.allowance is None else _bounded(residuals.allowance / units)

    def under(noise: Noise, stop: int) -> ScaledResiduals:
        rows = values[:stop] @ noise.axes, scores[:stop], calendar[:stop], inflation[:stop], allowance[:stop]
        return ScaledResiduals(*rows, noise, residuals.with_level)

    fixed = None
    if residuals.errors is not None:
        noise = fixed = earlier.noise or Noise.of(coarsened(residuals.errors) / units[0], residuals.estimated)
    else:
        noise = _first_noise(values[: WARM_UPS[0]], scores)
        for count in (count for count in WARM_UPS[1:] if count <= n):
            # What is learnt after an alarm would take the fault for noise.
            by_span = Scan(under(noise, count - 1), risk, since).first_alarm(range(count - 1), 0)
            if by_span is not None or (windows.alarm & (windows.last < periods[count - 1])).any():
                break
            noise = _first_noise(values[:count], scores)

    series = under(noise, n)
    mean = np.full(q, q**-0.5) if averaging is None else averaging
    found = tuple(
        Chronicle(Scan(series, risk, since), periods, windows, cycle, earlier.courses, done).courses()
    )
    incidents = tuple(_described(course, series, residuals, units, mean) for course in found)
    noisy = noisy_stretches(series, periods, [each.rows for each in incidents])
    return Watch(incidents, noisy, Progress(since, fixed, found))


def _bounded(values: Floats) -> Floats:
    """Keeps the squares of absurd readings finite."""
    return np.fmax(np.fmin(values, _LARGEST), -_LARGEST)


def _first_noise(values: Floats, scores: Floats) -> Noise:
    """About a slope that is fitted on steps, since a plain fit of so few periods would absorb their slow part."""
    scores = scores[: len(values)]
    return Noise.of(
        values - scores @ np.linalg.lstsq(np.diff(scores, axis=0), np.diff(values, axis=0))[0], False
    )


def _described(
    course: Course, series: ScaledResiduals, residuals: Residuals, units: Floats, mean: Floats
) -> Incident:
    periods, onset, noise = residuals.periods, course.onset, series.noise
    rows = slice(onset.period, course.stop)
    gaps, axis = residuals.values[rows] @ mean, coarsened(mean[None])[0] @ noise.axes
    pattern = Pattern.fit(series, rows.start, rows.stop)
    factor = series.inflation[rows].mean()
    if len(gaps) > WEEK:
        left = series.residuals[rows] - series.regressors[rows] @ pattern.coefficients
        steps = np.diff(left @ axis) ** 2
        factor = max(factor, ratio(np.minimum(steps, third_largest(steps)).mean(), axis**2 @ noise.of_step))
    error = np.sqrt(factor * axis**2 @ noise.of_level(len(gaps)))
    margin = ndtri((1 + COVERAGE) / 2) * error + series.allowance[rows].mean() * np.linalg.norm(mean)
    unit = float(units[rows].mean())
    period, earliest, latest = periods[[onset.period, onset.earliest, onset.latest]].tolist()
    return Incident(
        course.opened,
        course.resolved,
        replace(onset, period=period, earliest=earliest, latest=latest),
        None if course.resolved is None else int(periods[min(course.stop, len(periods) - 1)]),
        rows,
        unit / residuals.scale * pattern.size,
        float(gaps.mean()),
        float(gaps.mean() - unit * margin),
        float(gaps.mean() + unit * margin),
        course.window,
    )
