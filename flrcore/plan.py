"""What a monitor can be expected to detect and to confirm, simulated from its own reference curves."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.errors import InputError, InsufficientDataError
from flrcore.inference.decide import decide
from flrcore.inference.design import Method, design_of, distance_index
from flrcore.inference.measure import Fitted, Known, Reference, measure
from flrcore.model.samples import describe, gather, ratio, squared_norms
from flrcore.series import autoregress

POWER = 0.8
REFERENCES = ("estimated", "frozen", "known")
_SEED = 20210817
_REPLICATES = 240
_FEWEST_REPLICATES = 60
_SIMULATED_CELLS = 2_500_000
_CURVES_PER_COMPONENT = 6
_STRONGEST_CORRELATION = 0.95
# The changes that are simulated, beyond the tolerance, in units of about a window's uncertainty.
_STEPS = np.array([0, 0.25, 0.5, 0.9, 1.6, 4])


@dataclass(frozen=True)
class Plan:
    """What a window of the planned length can do. Distances are in the unit of the tolerance.

    Attributes:
        detectable: The true distance that comes out as `deviation` in 80% of windows; inf if none does.
        confirmable: The smallest tolerance that comes out as `equivalent` in 80% of unchanged windows.
        window_needed: The curves a window needs to confirm the given tolerance that often, or None where
            the reference is too short for any window to do so.
        confirmation_power: The share of unchanged windows that are `equivalent` at the given tolerance.
        thresholds: For each simulated window, the true distance beyond which it is a `deviation`.
    """

    components: int
    detectable: float
    confirmable: float
    window_needed: int | None
    confirmation_power: float
    thresholds: Floats

    def power(self, change: float) -> float:
        """The chance of `deviation` in a window whose true distance from the reference is `change`."""
        return float(np.mean(self.thresholds < change))


@dataclass(frozen=True)
class _Process:
    """The reference as a process to draw from, in the coordinates of its own principal components."""

    x: Floats
    errors: Floats
    operator: Floats

    @classmethod
    def fit(cls, x: Floats, y: Floats, components: int) -> "_Process":
        samples = gather(x, y, np.array([[0, len(x)]]))
        kept = samples.leading(max(components, len(x) // _CURVES_PER_COMPONENT))
        scores, directions = samples.scores(kept)[0], samples.eigenvectors[0, :, : samples.rank[0]]
        coefficients = _generalised_fit(scores, samples.y[0])
        errors = samples.y[0] - scores @ coefficients
        errors = (errors - errors.mean(axis=0)) * np.sqrt(len(x) / (len(x) - kept.sum() - 1))
        axes = np.linalg.svd(errors, full_matrices=len(x) < y.shape[1])[2].T
        operator = directions.T @ samples.whitener(kept)[0] @ coefficients[1:] @ axes
        return cls(samples.x[0] @ directions, errors @ axes, operator)

    def draw(self, replicates: int, curves: int, random: np.random.Generator) -> tuple[Floats, Floats]:
        x, errors = (_resample(series, replicates, curves, random) for series in (self.x, self.errors))
        return x, x @ self.operator + errors

    def unit_change(self, components: int, distance: str) -> Floats:
        """The operator's leading part, scaled to a distance of 1."""
        change = self.operator.copy()
        change[components:] = 0
        if not change.any():
            change[0, 0] = 1
        weights = 1.0 if distance == "slope" else self.x.var(axis=0)
        return change / float(np.sqrt(np.sum(weights * squared_norms(change))))


def _generalised_fit(scores: Floats, y: Floats) -> Floats:
    """Least squares under AR(1) errors. A plain fit would absorb their slow part and flatter the plan."""
    errors = y - scores @ np.linalg.lstsq(scores, y)[0]
    correlation = ratio(np.tensordot(errors[1:], errors[:-1]), np.tensordot(errors, errors))
    z, response = (series[1:] - correlation * series[:-1] for series in (scores, y))
    return np.linalg.lstsq(z, response)[0].astype(float)


def _resample(series: Floats, replicates: int, curves: int, random: np.random.Generator) -> Floats:
    """Stacked series that keep each column's variance and lag-1 correlation, driven by its own shocks."""
    raw = ratio((series[1:] * series[:-1]).sum(axis=0), squared_norms(series.T))
    correlation = np.clip(raw + (1 + 3 * raw) / len(series), -_STRONGEST_CORRELATION, _STRONGEST_CORRELATION)
    shocks = series[1:] - correlation * series[:-1]
    shocks = (shocks - shocks.mean(axis=0)) * ratio(series.std(axis=0), shocks.std(axis=0))
    drawn = shocks[random.integers(len(shocks), size=(replicates, curves))]
    return autoregress(drawn, correlation).reshape(replicates * curves, -1)


def plan(
    x: Floats,
    y: Floats,
    window: int,
    tolerance: float,
    distance: str = "total",
    components: int | None = None,
    alpha: float = 0.05,
    reference: str = "estimated",
    method: Method = "rotated",
) -> Plan:
    """Simulate windows of `window` curves that resemble the reference curves `x` and `y`, in coordinates.

    `reference` is "estimated", "frozen" or "known". The simulated change scales the whole slope up.

    Raises:
        InsufficientDataError: The reference or the window is too short, or the curves do not vary.
    """
    which = distance_index(distance)
    if reference not in REFERENCES:
        raise InputError(f"reference must be one of {', '.join(REFERENCES)}, not {reference!r}.")
    if not 0 < tolerance < np.inf:
        raise InputError(f"tolerance must be a positive number, not {tolerance}.")
    found = describe(x, y, np.array([[0, len(x)]]), components, np.array([window]), method)
    k = int(found.components[0])
    needed = int(design_of(method).curves_needed(found.components)[0])
    if found.reason[0] or min(window, len(x)) < needed:
        short = f"the window has {window} curves and the reference {len(x)}, and each needs at least {needed}"
        raise InsufficientDataError(f"Cannot plan: {found.reason[0] or short}.")

    process, random = _Process.fit(x, y, k), np.random.default_rng(_SEED)
    cells = (window + len(x)) * max(process.operator.shape)
    replicates = int(np.clip(_SIMULATED_CELLS // cells, _FEWEST_REPLICATES, _REPLICATES))
    past_x, past_y = process.draw(replicates, len(x), random)
    next_x, next_y = process.draw(replicates, window, random)
    step = np.arange(replicates)[:, None] + np.array([0, 1])
    against: Reference = Fitted(step * len(x), frozen=reference == "frozen")
    if reference == "known":
        against = Known(process.operator.T)
    stacked_x, effect = np.vstack([past_x, next_x]), next_x @ process.unit_change(k, distance)

    def bounds(change: float, compared_with: Reference) -> tuple[Floats, Floats]:
        stacked_y = np.vstack([past_y, next_y + change * effect])
        windows, each = len(past_x) + step * window, np.full(replicates, k)
        values = measure(
            stacked_x, stacked_y, windows, each, compared_with, method, further=change == 0
        ).values
        verdicts = decide(values[:, which], tolerance, alpha, method)
        return np.nan_to_num(verdicts.lower), np.nan_to_num(verdicts.upper, nan=np.inf)

    lower, upper = bounds(0, against)
    confirmable = _quantile(upper)
    if np.isinf(confirmable):
        raise InsufficientDataError("Cannot plan: X varies too rarely for most windows to be evaluated.")
    changes = np.r_[0, tolerance + (tolerance / 4 + confirmable) * _STEPS]
    lowers = np.array([lower, *(bounds(change, against)[0] for change in changes[1:])])
    thresholds = _crossings(changes, lowers, tolerance)

    own = confirmable if reference == "known" else _quantile(bounds(0, Known(process.operator.T))[1])
    # The window's part of the squared bound falls like 1 / curves; the reference's part stays.
    room = tolerance**2 - max(confirmable**2 - own**2, 0)
    length = max(needed, int(np.ceil(window * min(own, confirmable) ** 2 / room))) if room > 0 else None
    return Plan(k, _quantile(thresholds), confirmable, length, float(np.mean(upper < tolerance)), thresholds)


def _quantile(values: Floats) -> float:
    return float(np.quantile(values, POWER, method="higher"))


def _crossings(changes: Floats, lowers: Floats, tolerance: float) -> Floats:
    """Where each column of `lowers`, joined by straight lines and extended, last rises past the tolerance."""
    below = lowers <= tolerance
    last = np.minimum(len(changes) - 1 - below[::-1].argmax(axis=0), len(changes) - 2)
    column = np.arange(lowers.shape[1])
    start, rise = lowers[last, column], lowers[last + 1, column] - lowers[last, column]
    crossing = changes[last] + np.diff(changes)[last] * ratio(tolerance - start, rise)
    return np.where(below.any(axis=0), np.where(rise > 0, crossing, np.inf), 0.0)
