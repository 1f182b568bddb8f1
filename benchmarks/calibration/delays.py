"""The sequential alarm: false alarms, delays beside an oracle and a residual CUSUM, and the life of incidents."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import cholesky, toeplitz

from benchmarks.calibration.tables import ALPHA, percent, table, with_error
from flrcore.arrays import Floats
from flrcore.inference.comparison import Comparison
from flrcore.inference.decide import decide
from flrcore.inference.design import DISTANCES
from flrcore.inference.measure import measure
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.monitoring.alarms import look_law, p_alarm
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import NO_WINDOWS, Incident, Windows, watch_residuals
from flrcore.simulation import autoregress

YEAR, WINDOW, EVERY, COMPONENTS = 365, 90, 7, 3
MONITORS = 100
SIZES = (2, 3.5, 8)
ONSET, SECOND = 40, 130
DAYS = np.arange(YEAR)
_look_law = cache(look_law)


@dataclass(frozen=True)
class Design:
    """A year of reference and a year to watch, in tolerances."""

    change: str
    noise: float
    correlation: float
    tails: int | None = None
    seasonal: bool = False
    points: int = 24
    apart: bool = False
    """Whether the errors are waves with shocks of their own. Otherwise one shock widens a whole day."""
    long_memory: bool = False
    """Whether the errors are fractional Gaussian noise, with this lag-1 `correlation`."""

    def __str__(self) -> str:
        extras = [f"t{self.tails}"] * bool(self.tails) + ["seasonal"] * self.seasonal
        extras += (
            ["scalar"] * (self.points == 1) + ["waves"] * self.apart + ["long memory"] * self.long_memory
        )
        return ", ".join([self.change, f"noise {self.noise:g}", f"AR {self.correlation:g}", *extras])

    @property
    def root(self) -> Floats:
        """Of the errors' covariance.

        The i-th wave has 1 / i of the first's size. Without waves, hours six apart correlate by about a third,
        and each has some noise of its own.
        """
        hours = np.arange(self.points)
        if self.apart:
            waves = np.cos(np.pi * np.outer(hours + 0.5, hours) / self.points)
            root = waves / np.linalg.norm(waves, axis=0) / (1 + hours)
        else:
            root = np.linalg.cholesky(
                0.8 * np.exp(-np.abs(hours[:, None] - hours) / 6) + 0.2 * np.eye(self.points)
            )
        return np.asarray(root * self.noise / np.linalg.norm(root))


# No number was set on these.
HELD_OUT = (
    Design("level", 1.3, 0.7, tails=4, apart=True),
    Design("level", 2.2, 0.3, seasonal=True, apart=True),
    Design("level", 3.2, 0.6),
    Design("level", 4, 0.1, tails=6, apart=True),
    Design("level", 2, 0.2, tails=5, points=1),
    Design("slope", 1.5, 0.5, tails=5, seasonal=True),
    Design("slope", 2.5, 0.8, apart=True),
    Design("slope", 3.5, 0.2, tails=4, apart=True),
    Design("slope", 1.8, 0, points=1),
    Design("shape", 1, 0.8, apart=True),
    Design("shape", 2, 0.5, tails=5, seasonal=True, apart=True),
    Design("shape", 3.5, 0.3),
    Design("level", 1.5, 0.5, long_memory=True),
)
TUNED_ON = (
    Design("level", 1, 0.2, tails=5),
    Design("level", 2, 0, seasonal=True),
    Design("level", 2.5, 0.8),
    Design("level", 4, 0.4, tails=4),
    Design("level", 1.5, 0.5, points=1),
    Design("slope", 1, 0.8),
    Design("slope", 2, 0.3, tails=5),
    Design("slope", 3, 0.1, seasonal=True),
    Design("slope", 4, 0.6, tails=6),
    Design("shape", 1.2, 0.1, tails=4, seasonal=True),
    Design("shape", 2.5, 0.4),
    Design("shape", 4, 0.7, tails=5),
)


@cache
def _fractional(correlation: float) -> Floats:
    """Return the root of the covariance of two years of fractional Gaussian noise."""
    powers = np.abs(np.arange(-1, 2 * YEAR + 1)) ** np.log2(2 + 2 * correlation)
    return np.asarray(cholesky(toeplitz(np.diff(powers, 2) / 2), lower=True))


class Site:
    """One simulated segment, with the default model fitted on its first year."""

    def __init__(self, design: Design, random: np.random.Generator) -> None:
        days, hours, q = np.arange(2 * YEAR), (np.arange(24) + 0.5) / 24, design.points
        weather = autoregress(random.normal(size=(len(days), 6)), 0.6)
        if design.seasonal:
            season = np.sin(2 * np.pi * (days / YEAR + random.random()))
            weather[:, 0] = 0.6 * weather[:, 0] + 0.8 * np.sqrt(2) * season
        spreads, shapes = 0.45 ** np.arange(6), np.cos(np.pi * np.outer(range(6), hours))
        x = weather * spreads @ (shapes / np.linalg.norm(shapes, axis=1, keepdims=True))
        shocks = random.normal(size=(len(days), q))
        if design.tails:
            shocks *= np.sqrt(
                (design.tails - 2) / random.chisquare(design.tails, (len(days), q if design.apart else 1))
            )
        persistent = (
            _fractional(design.correlation) @ shocks
            if design.long_memory
            else autoregress(shocks, design.correlation)
        )
        errors = persistent @ design.root.T
        response = x if q > 1 else x.sum(axis=1, keepdims=True) / np.sqrt(24)
        evening = np.exp(-(((hours - 0.77) / 0.08) ** 2))
        gaps = {
            "level": np.full((YEAR, q), q**-0.5),
            "slope": response[YEAR:] / np.linalg.norm(spreads),
            "shape": np.tile(evening / np.linalg.norm(evening), (YEAR, 1)),
        }
        self.design, self.unit_gap, self.errors = design, gaps[design.change], errors[YEAR:]
        y, drivers = 10 * response + errors, Drivers.of(x, origin=0)
        self.model = fit_model(drivers[:YEAR], y[:YEAR], None, COMPONENTS)
        self.drivers, self.y, self.whole = drivers, y, self.model.expect(drivers)
        self.scores = Directions.of(x[:YEAR], "total").scores(x[YEAR:])

    def residuals(self, sizes: Floats) -> Floats:
        """For as many days as there are `sizes` of the gap."""
        n = len(sizes)
        return (self.y - self.whole.expected)[YEAR : YEAR + n] + sizes[:, None] * self.unit_gap[:n]

    def windows(self, sizes: Floats) -> Windows:
        last = np.arange(WINDOW - 1, YEAR, EVERY)
        y = self.y + np.vstack([0 * self.unit_gap, sizes[:, None] * self.unit_gap])
        rows, calendar = YEAR + np.column_stack([last - WINDOW + 1, last + 1]), self.drivers.calendar
        values = measure(
            [Comparison(self.drivers, y, rows, COMPONENTS, self.whole, self.model, calendar=calendar)]
        ).values
        verdicts = decide(values[:, DISTANCES.index("total")], 1.0, ALPHA)
        adjusted = p_alarm(_look_law(WINDOW, EVERY, YEAR), verdicts.p_deviation)
        alarm = (verdicts.decision == "deviation") & (adjusted < ALPHA)
        return Windows(
            last - WINDOW + 1, last, alarm, verdicts.estimate <= 1, verdicts.decision == "equivalent"
        )

    def incidents(
        self, sizes: Floats, windows: Windows = NO_WINDOWS, louder: float = 1
    ) -> tuple[Incident, ...]:
        n, found, rows = len(sizes), self.whole, slice(YEAR, YEAR + len(sizes))
        residuals = Residuals(
            DAYS[:n],
            self.residuals(sizes) + (louder - 1) * (DAYS[:n, None] >= ONSET) * self.errors[:n],
            self.scores[:n],
            1.0,
            self.model.residuals / self.model.noise_factor[:, None],
            weekday=self.drivers.calendar[rows].argmax(axis=1),
            noise_factor=found.noise_factor[rows],
            allowance=found.allowance[rows],
        )
        return watch_residuals(residuals, 1.0, Risk(ALPHA, YEAR), windows).incidents

    def oracle(self, sizes: Floats, sought: float) -> Floats:
        """Page's CUSUM that knows the true model, the errors' covariance and persistence, and the change."""
        rho = self.design.correlation
        seen, gap = (
            (rows - rho * np.vstack([rows[:1], rows[:-1]])) / np.sqrt(1 - rho**2)
            for rows in (self.errors + sizes[:, None] * self.unit_gap, self.unit_gap)
        )
        return _page(
            np.vecdot(
                gap @ np.linalg.inv(self.design.root @ self.design.root.T), seen - (sought + 1) / 2 * gap
            )
        )

    def cusum(self, sizes: Floats) -> Floats:
        """The two-sided CUSUM of the daily mean residual, with a slack of the tolerance and half a deviation."""
        means, usual = (
            rows.sum(axis=1) / np.sqrt(rows.shape[1])
            for rows in (self.residuals(sizes), self.model.residuals)
        )
        return np.maximum(*(_page((sign * means - 1) / usual.std() - 0.5) for sign in (1, -1)))


def _page(steps: Floats) -> Floats:
    sums = np.cumsum(steps)
    return sums - np.minimum.accumulate(np.minimum(sums, 0))


def _median_delay(alarms: list[list[int]], onset: int = ONSET) -> str:
    """Of the first alarm from the onset on, counting the onset as day 1."""
    median = np.median(
        [min([day - onset + 1 for day in days if day >= onset], default=np.inf) for days in alarms]
    )
    return f"{median:.0f}" if np.isfinite(median) else "-"


def _limit(statistic: Callable[[Site, Floats], Floats], sites: list[Site]) -> float:
    """The threshold at which `ALPHA` of them alarm at the tolerance."""
    return float(np.quantile([statistic(site, np.ones(YEAR)).max() for site in sites], 1 - ALPHA))


def _delays(sites: list[Site], timed: list[Site], size: float) -> str:
    sizes = size * (DAYS >= ONSET)[: YEAR if size < 3 else 150]
    found = [[[each.opened for each in site.incidents(sizes)] for site in timed]]
    for statistic in (lambda site, gaps: site.oracle(gaps, size), Site.cusum):
        limit = _limit(statistic, sites)
        found.append(
            [np.flatnonzero(statistic(site, size * (DAYS >= ONSET)) > limit).tolist() for site in timed]
        )
    return " / ".join(map(_median_delay, found))


def _second(timed: list[Site], before: float, step: float) -> str:
    """Return the median delay of a `step` that comes on top of a gap `before`."""
    sizes = (before * (DAYS >= ONSET) + step * (DAYS >= SECOND))[: SECOND + 70]
    return _median_delay([[each.opened for each in site.incidents(sizes)] for site in timed], SECOND)


def _two_outliers(random: np.random.Generator) -> Floats:
    days = ONSET + np.array([0, random.choice([1, 2, 7])])
    sizes: Floats = random.choice([8, 20, 1e4]) * np.isin(DAYS[: ONSET + 20], days)
    return sizes


LIFE: dict[str, Callable[[dict[str, tuple[Incident, ...]]], list[bool]]] = {
    "10 days: one incident": lambda found: [len(found["short"]) == 1],
    "resolved in 21": lambda found: [(each.resolved or YEAR) < ONSET + 31 for each in found["short"][:1]],
    "Step: splits": lambda found: [len(found["step"]) > 1],
    "onset covered": lambda found: [_is_covered(each) for each in found["step"][:1]],
    "called gradual": lambda found: [each.onset.gradual for each in found["step"][:1]],
    "Drift: called gradual": lambda found: [each.onset.gradual for each in found["drift"][:1]],
    "over 3 incidents": lambda found: [len(found["drift"]) > 3],
    "Partial repair: recovers": lambda found: [any(each.ended_by == "recovery" for each in found["repair"])],
}


def _is_covered(incident: Incident) -> bool:
    return incident.onset.earliest <= ONSET <= incident.onset.latest


def _lives(site: Site) -> dict[str, tuple[Incident, ...]]:
    age = DAYS - ONSET
    faults = {
        "short": (8.0 * (age >= 0) * (age < 10))[:120],
        "step": 3.5 * (age >= 0),
        "drift": (age[:220] + 1).clip(0) / 15,
        "repair": (20 * (age >= 0) - 17.5 * (age >= 40))[:200],
    }
    return {name: site.incidents(sizes) for name, sizes in faults.items()}


def report(_: object, effort: float) -> Iterator[tuple[str, str]]:
    return _tables(HELD_OUT, effort)


def report_tuned(_: object, effort: float) -> Iterator[tuple[str, str]]:
    return _tables(TUNED_ON, effort)


def _tables(designs: tuple[Design, ...], effort: float) -> Iterator[tuple[str, str]]:
    raised: dict[str, list[list[bool]]] = {}
    delays, lives = [], []
    for design in designs:
        random = np.random.default_rng(zlib.crc32(str(design).encode()))
        sites = [Site(design, random) for _ in range(int(effort * MONITORS))]
        timed = sites[: len(sites) // 5]
        raised[str(design)] = [
            [
                bool(site.incidents(np.ones(YEAR), site.windows(np.ones(YEAR)))),
                bool(site.incidents(np.zeros(YEAR))),
                bool(site.incidents(np.zeros(2 * ONSET), louder=3)),
                bool(site.incidents(_two_outliers(random))),
            ]
            for site in sites
        ]
        seconds = " / ".join(_second(timed, *each) for each in ((0, 4), (4, 4), (8, -4)))
        delays.append([design, *(_delays(sites, timed, size) for size in SIZES), seconds])
        lives += [_lives(site) for site in timed]
    raised["all"] = [row for rows in raised.values() for row in rows]
    false = [
        [name, with_error(np.array(rows)[:, 0]), *map(percent, np.array(rows).T[1:])]
        for name, rows in raised.items()
    ]
    header = ["Design", "At the tolerance", "No change", "Noise triples", "Two outliers"]
    yield "Incidents without cause", table(header, false)
    header = ["Design", *(f"{size:g} tolerances" for size in SIZES), "4: first / second / down"]
    yield "Delays: flrwatch / oracle / CUSUM", table(header, delays)
    shares = [percent(np.concatenate([score(found) for found in lives]) > 0) for score in LIFE.values()]
    yield "The life of incidents", table(list(LIFE), [shares])
