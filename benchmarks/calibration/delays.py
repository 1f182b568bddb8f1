"""The sequential alarm: false alarms, delays beside an oracle and a residual CUSUM, and the life of incidents."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from benchmarks.calibration.tables import ALPHA, percent, table, with_error
from flrcore.arrays import Floats
from flrcore.inference.decide import decide
from flrcore.inference.measure import DISTANCES, Modelled, measure
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrcore.monitoring.alarms import look_law, p_alarm
from flrcore.monitoring.residuals import Directions, Residuals
from flrcore.monitoring.risk import Risk
from flrcore.monitoring.watch import NO_WINDOWS, Incident, Windows, watch_residuals
from flrcore.simulation import autoregress

YEAR, WINDOW, EVERY, COMPONENTS = 365, 90, 7, 3
MONITORS = 300
SIZES = (2, 3.5, 8)
ONSET = 40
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

    def __str__(self) -> str:
        extras = [f"t{self.tails}"] * bool(self.tails) + ["seasonal"] * self.seasonal
        extras += ["scalar"] * (self.points == 1) + ["waves"] * self.apart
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


# No number was set on these, though the seventh showed up an error in a formula.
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
        errors = autoregress(shocks, design.correlation) @ design.root.T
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
        found, last = self.whole, np.arange(WINDOW - 1, YEAR, EVERY)
        values = measure(
            self.drivers.x,
            self.y + np.vstack([0 * self.unit_gap, sizes[:, None] * self.unit_gap]),
            YEAR + np.column_stack([last - WINDOW + 1, last + 1]),
            np.full(len(last), COMPONENTS),
            Modelled(
                found.expected,
                found.allowance,
                np.array([[0, YEAR]]),
                found.features,
                self.model.influence[None],
            ),
            calendar=self.drivers.calendar,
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
            self.model.residuals,
            calendar=self.drivers.calendar[rows, 1:],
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


def _median_delay(alarms: list[list[int]]) -> str:
    """Of the first alarm from the onset on, counting the onset as day 1."""
    median = np.median(
        [min([day - ONSET + 1 for day in days if day >= ONSET], default=np.inf) for days in alarms]
    )
    return f"{median:.0f}" if np.isfinite(median) else "-"


def _limit(statistic: Callable[[Site, Floats], Floats], sites: list[Site]) -> float:
    """The threshold at which `ALPHA` of them alarm at the tolerance."""
    return float(np.quantile([statistic(site, np.ones(YEAR)).max() for site in sites], 1 - ALPHA))


def _delays(sites: list[Site], timed: list[Site], size: float) -> str:
    sizes = size * (DAYS >= ONSET)
    windows = [site.windows(sizes) for site in timed]
    found = [
        [
            [each.opened for each in site.incidents(sizes, own)]
            for site, own in zip(timed, windows, strict=True)
        ],
        [own.last[own.alarm].tolist() for own in windows],
    ]
    for statistic in (lambda site, gaps: site.oracle(gaps, size), Site.cusum):
        limit = _limit(statistic, sites)
        found.append([np.flatnonzero(statistic(site, sizes) > limit).tolist() for site in timed])
    return " / ".join(map(_median_delay, found))


def _two_wild(random: np.random.Generator) -> Floats:
    days = ONSET + np.array([0, random.choice([1, 2, 7])])
    sizes: Floats = random.choice([8, 20, 1e4]) * np.isin(DAYS[: ONSET + 20], days)
    return sizes


def _life(sites: list[Site], limit: float) -> list[str]:
    """`limit` is the oracle's threshold for 8 tolerances."""
    rows, ten_days = [], 8.0 * ((DAYS >= ONSET) & (DAYS < ONSET + 10))
    for site in sites:
        short = site.incidents(ten_days[:120])
        step = site.incidents(3.5 * (DAYS >= ONSET))[:1]
        drift = site.incidents((DAYS[:220] - ONSET + 1).clip(0) / 15)[:1]
        truth = [
            3.5 * site.unit_gap[list(each.rows)].sum(axis=1).mean() / np.sqrt(site.design.points)
            for each in step
        ]
        rows.append(
            [
                [site.oracle(ten_days, 8)[ONSET : ONSET + 20].max() > limit],
                [len(short) == 1],
                [len(short) > 1],
                [(each.resolved or YEAR) < ONSET + 10 + 21 for each in short[:1]],
                [each.resolved is not None for each in step],
                [each.onset.earliest <= ONSET <= each.onset.latest for each in step],
                [each.gap_lower <= gap <= each.gap_upper for each, gap in zip(step, truth, strict=True)],
                [each.onset.gradual for each in step],
                [each.onset.gradual for each in drift],
                [each.onset.earliest <= ONSET <= each.onset.latest for each in drift],
            ]
        )
    return [f"{100 * np.concatenate(column).mean():.0f}" for column in zip(*rows, strict=True)]


def report(_: object, effort: float) -> Iterator[tuple[str, str]]:
    return _tables(HELD_OUT, effort)


def report_tuned(_: object, effort: float) -> Iterator[tuple[str, str]]:
    return _tables(TUNED_ON, effort)


def _tables(designs: tuple[Design, ...], effort: float) -> Iterator[tuple[str, str]]:
    false, delays, lives, pooled = [], [], [], []
    for design in designs:
        random = np.random.default_rng(zlib.crc32(str(design).encode()))
        sites = [Site(design, random) for _ in range(int(effort * MONITORS))]
        timed, raised = sites[: len(sites) // 3], []
        for site in sites:
            edge, calm = site.windows(np.ones(YEAR)), site.windows(np.zeros(YEAR))
            either = bool(site.incidents(np.ones(YEAR), edge))
            others = (
                site.incidents(1.0 * (DAYS // 45 % 2)),
                site.incidents(np.zeros(YEAR), calm),
                site.incidents(np.zeros(2 * ONSET), louder=3),
                site.incidents(_two_wild(random)),
            )
            raised.append([either, edge.alarm.any(), *map(bool, others)])
        pooled += raised
        either, *rest = np.array(raised).T
        false.append([design, with_error(either), *map(percent, rest)])
        varying = (
            site.incidents(7 * random.uniform(0.4, 1.6, 200) * (DAYS[:200] >= ONSET)) for site in timed
        )
        opened = _median_delay([[each.opened for each in found] for found in varying])
        delays.append([design, *(_delays(sites, timed, size) for size in SIZES), opened])
        lives.append([design, *_life(timed, _limit(lambda site, gaps: site.oracle(gaps, 8), sites))])
    either, *rest = np.array(pooled).T
    false.append(["all", with_error(either), *map(percent, rest)])
    yield (
        "Incidents without cause",
        table(
            [
                "Design",
                "At the tolerance",
                "Windows alone",
                "On and off",
                "No change",
                "Noise triples",
                "Two wild days",
            ],
            false,
        ),
    )
    yield (
        "Delays: flrwatch / windows alone / oracle / CUSUM",
        table(["Design", *(f"{size:g} tolerances" for size in SIZES), "7, varying"], delays),
    )
    header = [
        "Design",
        "10 days: oracle alarms",
        "one incident",
        "more",
        "resolved in 21",
        "Step: resolved wrongly",
        "onset covered",
        "gap covered",
        "called gradual",
        "Drift: called gradual",
        "onset covered",
    ]
    yield "The life of incidents", table(header, lives)
