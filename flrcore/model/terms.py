"""The regressors of each term. All stay within a linear model of Y on further curves and scalars."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Literal, Self, get_args

import numpy as np
from scipy.linalg import block_diag

from flrcore.arrays import Floats, Ints
from flrcore.curves.splines import basis, midpoints
from flrcore.model.drivers import SATURDAY, Drivers

Term = Literal["weekday", "holidays", "bend", "season", "memory", "pointwise"]
TERMS: tuple[Term, ...] = get_args(Term)
GROUPS: dict[str, Term | None] = {
    "level": None,
    "x": None,
    "step": None,
    "weekday": "weekday",
    "holidays": "holidays",
    # X's minor components come after the calendar, whose noise would hide them.
    "x again": None,
    "bend": "bend",
    "weekday response": "weekday",
    "step response": None,
    "year end": "holidays",
    "beside holidays": "holidays",
    "memory": "memory",
    "season": "season",
}
"""The groups of regressors in the order in which they are tried, each with the term that allows it."""
DAYS_A_YEAR = 365.2425
# A hinge is averaged over this many parts of the curve, and over fewer where it differs by kind of day.
_PARTS, _COARSE_PARTS = 12, 3
_NEVER = np.iinfo(np.int64).min
_HARMONICS = np.array([1, 2])


@cache
def to_values(widths: tuple[int, ...]) -> Floats:
    """Return the matrix that turns the coordinates of several X into as many evenly spaced values of each."""
    blocks = [np.eye(width) if width < 4 else basis(width).at(midpoints(width)).T for width in widths]
    return np.asarray(block_diag(*blocks))


@cache
def _averages(widths: tuple[int, ...], parts: int) -> Floats:
    """Return the matrix that averages the values of each X over up to so many consecutive parts."""
    members = [np.eye(min(parts, w))[np.arange(w) * min(parts, w) // w] for w in widths]
    return np.asarray(block_diag(*(member / member.sum(axis=0) for member in members)))


def _side_by_side(hinges: Floats, widths: tuple[int, ...], parts: int) -> Floats:
    return np.hstack(list(hinges @ _averages(widths, parts)))


@dataclass(frozen=True)
class Regressors:
    """What the regressors take from the reference.

    Attributes:
        centre: (p,): the mean of X.
        quartiles: (5, p): for each value of an X, that X's lowest value, quartiles and highest value.
        activity: (7,): the leading contrast of Y between the days of the week, such as work against rest.
        steps: The first period after each lasting change.
    """

    centre: Floats
    quartiles: Floats
    activity: Floats
    steps: Ints

    @classmethod
    def learn(cls, reference: Drivers, y: Floats, steps: Ints) -> Self:
        """Learn them from a reference whose `y` is centred."""
        centre = reference.x.mean(axis=0)
        if not reference.widths:
            return cls(centre, np.zeros((5, 0)), np.zeros(0), steps)
        each = np.split(reference.x @ to_values(reference.widths), np.cumsum(reference.widths)[:-1], axis=1)
        quartiles = [np.sort(v, axis=None)[np.arange(5) * (v.size - 1) // 4] for v in each]
        calendar = reference.calendar
        means = calendar.T @ y / calendar.sum(axis=0).clip(1)[:, None]
        activity = np.linalg.eigh(means @ means.T)[1][:, -1:].ravel()
        activity -= calendar.mean(axis=0) @ activity
        return cls(centre, np.repeat(quartiles, reference.widths, axis=0).T, activity, steps)

    def of(self, drivers: Drivers, groups: Iterable[str]) -> dict[str, Floats]:
        """Return the columns of each of these groups."""
        n, widths = len(drivers), drivers.widths
        hinges, centred = cache(lambda: self._hinges(drivers.x, widths)), drivers.x - self.centre

        def on_working_days(share: Floats) -> Floats:
            weekday = drivers.weekday
            return (share * (1 if weekday is None else weekday < SATURDAY))[:, None]

        def by_activity(marks: Floats) -> Floats:
            return np.hstack([marks, marks * (drivers.calendar @ self.activity)[:, None]])

        def beside_holidays() -> Floats:
            beside = np.maximum(drivers.holiday_share(-1), drivers.holiday_share(1))
            return on_working_days(beside * (1 - drivers.holiday_share()))

        def season() -> Floats:
            years = (
                np.zeros((n, 0)) if drivers.days is None else drivers.days[:, None] / DAYS_A_YEAR * _HARMONICS
            )
            return np.hstack([np.cos(2 * np.pi * years), np.sin(2 * np.pi * years)])

        makers: dict[str, Callable[[], Floats]] = {
            "level": lambda: np.ones((n, 1)),
            "x": lambda: centred,
            "weekday": lambda: drivers.calendar,
            "holidays": lambda: on_working_days(drivers.holiday_share()),
            "year end": lambda: by_activity(drivers.year_end_share()[:, None]),
            "beside holidays": beside_holidays,
            "step": lambda: by_activity((drivers.periods[:, None] < self.steps).astype(float)),
            "step response": lambda: (drivers.periods < self.steps.max(initial=_NEVER))[:, None] * centred,
            "x again": lambda: centred,
            "bend": lambda: _side_by_side(hinges()[1:], widths, _PARTS),
            "weekday response": lambda: (
                (drivers.calendar @ self.activity)[:, None] * _side_by_side(hinges(), widths, _COARSE_PARTS)
            ),
            "memory": lambda: _side_by_side(self._hinges(drivers.before, widths), widths, 1),
            "season": season,
        }
        return {name: makers[name]() for name in groups}

    def _hinges(self, x: Floats, widths: tuple[int, ...]) -> Floats:
        """Return X's values from its lowest, then how far they exceed each quartile, as (4, n, p)."""
        hinges = x @ to_values(widths) - self.quartiles[:4, None]
        np.maximum(hinges[1:], 0, out=hinges[1:])
        return hinges
