"""What a monitor can be expected to detect and to confirm, rehearsed on its own reference."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats, Ints
from flrcore.errors import InsufficientDataError
from flrcore.inference.comparison import Comparison, reference_fits
from flrcore.inference.decide import decide
from flrcore.inference.design import PAPER, Method, design_of, distance_index
from flrcore.inference.measure import measure
from flrcore.model.drivers import Drivers
from flrcore.model.folds import block_influence
from flrcore.model.model import Expectation, Model
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import watch_residuals

POWER = 0.8
LONGEST_DELAY = 365
_SEED = 20210817
_WINDOWS, _FEWEST_WINDOWS, _REHEARSED_CELLS = 240, 36, 2_500_000
_ALARMS, _LEAD_IN = 25, 28
# The changes that are rehearsed, beyond the tolerance, in units of about a window's uncertainty.
_STEPS = np.array([0, 0.25, 0.5, 0.9, 1.6, 4])


@dataclass(frozen=True)
class Rehearsal:
    """A reference's own periods, read round and round with their out-of-fold errors, as if they were new.

    So a plan meets the real noise, with its seasons, slow wander and outliers.

    Attributes:
        drivers: Of the periods that `model` was fitted on.
        reference: "estimated", "frozen" or "known".
        calendar: The regressors along which a gap counts, if any do.
    """

    drivers: Drivers
    model: Model
    distance: str = "total"
    reference: str = "estimated"
    calendar: Floats | None = None

    @cached_property
    def features(self) -> Floats:
        return self.model.features(self.drivers)

    @cached_property
    def expected(self) -> Floats:
        return self.features @ self.model.coefficients

    @cached_property
    def steeper(self) -> Floats:
        """(n, q): the gap of a distance of 1 that scales the response to X's leading components up."""
        directions = Directions.of(self.drivers.x, self.distance, self.model.components)
        scores = directions.scores(self.drivers.x)
        slope = np.linalg.lstsq(scores, self.expected - self.expected.mean(axis=0))[0]
        slope[0, 0] += not slope.any()
        gap: Floats = scores @ slope * directions.scale / np.linalg.norm(slope)
        return gap

    def intervals(self, count: int, length: int) -> tuple[Ints, Floats]:
        """The rows of evenly spaced intervals, and their (count, length, q) errors."""
        n, influence = len(self.drivers), block_influence(self.features, self.model.residuals)
        rows = (np.arange(count)[:, None] * n // count + np.arange(length)) % n
        # A reference's errors add up to about 0. New ones do not, and they meet the model's error as well.
        draws = np.random.default_rng(_SEED).normal(size=(count, len(influence)))
        draws *= 1 if self.reference == "known" else np.sqrt(2)
        return rows, self.model.residuals[rows] + self.features[rows] @ np.tensordot(draws, influence, 1)

    def comparison(self, count: int, window: int) -> Comparison:
        """So many unchanged windows, one after another."""
        (intervals, errors), k = self.intervals(count, window), self.model.components
        rows, windows = intervals.ravel(), window * (np.arange(count)[:, None] + np.arange(2))
        seen = Expectation.exact(self.expected[rows])
        seen = replace(seen, features=self.features[rows], noise_factor=self.model.noise_factor[rows])
        model, prefixes = self.model if self.reference == "estimated" else self.model.frozen(), None
        if self.reference != "known":
            y = self.expected + model.residuals
            prefixes = reference_fits(self.drivers.x, y, k, PAPER, self.reference == "frozen")
        y = seen.expected + np.vstack([*errors])
        calendar = None if self.calendar is None else self.calendar[rows]
        return Comparison(self.drivers[rows], y, windows, k, seen, model, prefixes, calendar)


@dataclass(frozen=True)
class Plan:
    """What a window of the planned length can do. Distances are in the unit of the tolerance.

    Attributes:
        detectable: The true distance that comes out as `deviation` in 80% of windows; inf if none does.
        confirmable: The smallest tolerance that comes out as `equivalent` in 80% of unchanged windows.
        window_needed: The curves a window needs to confirm the given tolerance that often, or None where
            the reference is too short for any window to do so.
        confirmation_power: The share of unchanged windows that are `equivalent` at the given tolerance.
        thresholds: For each rehearsed window, the true distance beyond which it is a `deviation`.
    """

    detectable: float
    confirmable: float
    window_needed: int | None
    confirmation_power: float
    thresholds: Floats

    def power(self, change: float) -> float:
        """The chance of `deviation` in a window whose true distance from the reference is `change`."""
        return float(np.mean(self.thresholds < change))


def plan(
    rehearsal: Rehearsal, window: int, tolerance: float, alpha: float = 0.05, method: Method = "rotated"
) -> Plan:
    """Test windows of `window` curves, as they are and with a steeper response.

    Raises:
        InsufficientDataError: The window is too short, or X varies too rarely.
    """
    model, which = rehearsal.model, distance_index(rehearsal.distance)
    needed = design_of(method).curves_needed(model.components)
    if window < needed:
        raise InsufficientDataError(
            f"Cannot plan: the window has {window} curves and needs at least {needed}."
        )
    count = int(np.clip(_REHEARSED_CELLS // (window * model.residuals.shape[1]), _FEWEST_WINDOWS, _WINDOWS))

    unchanged = rehearsal.comparison(count, window)
    steeper = rehearsal.steeper[rehearsal.drivers.periods.searchsorted(unchanged.drivers.periods)]

    def bounds(comparison: Comparison, change: float = 0) -> tuple[Floats, Floats]:
        values = measure([replace(comparison, y=comparison.y + change * steeper)], method, not change).values
        verdicts = decide(values[:, which], tolerance, alpha, method)
        return np.nan_to_num(verdicts.lower), np.nan_to_num(verdicts.upper, nan=np.inf)

    lower, upper = bounds(unchanged)
    confirmable = _quantile(upper)
    if np.isinf(confirmable):
        raise InsufficientDataError("Cannot plan: X varies too rarely for most windows to be evaluated.")
    changes = np.r_[0, tolerance + (tolerance / 4 + confirmable) * _STEPS]
    lowers = np.array([lower, *(bounds(unchanged, change)[0] for change in changes[1:])])
    thresholds = _crossings(changes, lowers, tolerance)

    own = _quantile(bounds(replace(rehearsal, reference="known").comparison(count, window))[1])
    # The window's part of the squared bound falls like 1 / curves; the reference's part stays.
    room = tolerance**2 - max(confirmable**2 - own**2, 0)
    length = max(needed, int(np.ceil(window * min(own, confirmable) ** 2 / room))) if room > 0 else None
    return Plan(_quantile(thresholds), confirmable, length, float(np.mean(upper < tolerance)), thresholds)


def alarm_delay(rehearsal: Rehearsal, tolerance: float, change: float, risk: Risk) -> float:
    """The median number of periods from a sudden change to its sequential alarm; inf beyond LONGEST_DELAY.

    The change is one of level, up and down in turn, where the level counts; else a steeper response.
    """
    model, total = rehearsal.model, rehearsal.distance == "total"
    directions = Directions.of(rehearsal.drivers.x, rehearsal.distance, None if total else model.components)
    scores, delays = directions.scores(rehearsal.drivers.x), np.full(_ALARMS, np.inf)
    for number, (rows, errors) in enumerate(
        zip(*rehearsal.intervals(_ALARMS, _LEAD_IN + LONGEST_DELAY), strict=True)
    ):
        gap = (-1) ** number / np.sqrt(errors.shape[1]) if total else rehearsal.steeper[rows[_LEAD_IN:]]
        errors[_LEAD_IN:] += change * gap
        residuals = Residuals(
            np.arange(len(rows)),
            errors,
            scores[rows],
            directions.scale,
            model.residuals / model.noise_factor[:, None],
            rehearsal.reference == "estimated",
            total,
            noise_factor=model.noise_factor[rows],
        )
        found = None
        # Most alarms come early, which spares judging the whole year.
        for stop in (2 * _LEAD_IN, len(rows)):
            found = watch_residuals(residuals[:stop], tolerance, risk, earlier=found)
            if raised := [each.opened for each in found.incidents if each.opened >= _LEAD_IN]:
                delays[number] = raised[0] + 1 - _LEAD_IN
                break
    return float(np.median(delays))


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
