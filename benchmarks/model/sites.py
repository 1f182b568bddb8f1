"""Simulated sites with two years of readings, and ordinary things that happen to them.

The reference is 2022. Each function changes a site's (days, points) values, and none lies in the model's basis.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from flrcore.arrays import Floats

DAYS, REFERENCE = 730, 365
START = pd.Timestamp("2022-01-01")
MONITOR = {
    "name": "load",
    "time": "ts",
    "by": "site",
    "x": "temperature",
    "y": "load",
    "reference": {"from": "2022-01-01", "to": "2022-12-31"},
    "window": 90,
    "every": 14,
    "tolerance": "25% of spread",
}
DAY = np.arange(DAYS)[:, None]
WEEKDAY, AFTER = (DAY + START.day_of_week) % 7, DAY >= REFERENCE


@dataclass(frozen=True)
class Site:
    x: Floats
    y: Floats

    @property
    def hour(self) -> Floats:
        return np.arange(self.y.shape[1]) * 24 / self.y.shape[1]

    @property
    def tolerance(self) -> float:
        return float(np.sqrt(self.y[:REFERENCE].var(axis=0).mean()) / 4)


def _wander(random: np.random.Generator, points: int, days: float) -> Floats:
    keep = np.exp(-1 / (days * points))
    shocks = random.normal(size=(DAYS + 30) * points) * np.sqrt(1 - keep**2)
    return np.asarray(lfilter([1], [1, -keep], shocks)[30 * points :].reshape(DAYS, points))


def building(seed: int, points: int = 24) -> Site:
    """Heats, cools, is busy on working days, and has noise that lasts for days beside that of each reading."""
    random, hour = np.random.default_rng(seed), np.arange(points) * 24 / points
    x = 13 - 9 * np.cos(2 * np.pi * (DAY - 15) / 365) - 4 * np.cos(2 * np.pi * (hour - 3) / 24)
    x = x + 4 * _wander(random, points, 2)
    y = 100 + 15 * np.sin(np.pi * hour / 24) ** 2 * (1 + (WEEKDAY < 5))
    y = y + 1.5 * np.maximum(14 - x, 0) + 3 * np.maximum(x - 19, 0)
    return Site(x, y + 2 * _wander(random, points, 1.5) + 3 * random.normal(size=x.shape))


def inverter(seed: int, points: int = 24) -> Site:
    """X is the sunlight. At night it draws a little."""
    random, hour = np.random.default_rng(seed), np.arange(points) * 24 / points
    summer = -np.cos(2 * np.pi * (DAY + 10) / 365)
    clear = np.clip(1 - ((hour - 12) / (6 + 2 * summer)) ** 2, 0, None) * (700 + 250 * summer)
    x = clear * np.clip(0.65 + 0.25 * _wander(random, points, 0.5), 0.1, 1)
    return Site(x, np.where(x > 0, 5 * x * random.normal(1, 0.03, x.shape), -random.uniform(1, 4, x.shape)))


def turbine(seed: int, points: int = 48) -> Site:
    """X is the wind, and Y the power in percent of the rated, which starts at 3 m/s and levels off at 13."""
    random = np.random.default_rng(seed)
    x = (5 + np.cos(2 * np.pi * DAY / 365)) * np.hypot(*(_wander(random, points, 0.8) for _ in range(2)))
    x = np.abs(x + random.normal(0, 0.3, x.shape))
    felt = x * random.normal(1, 0.04, x.shape)
    return Site(x, 100 * np.sin(np.pi / 2 * ((felt - 3) / 10).clip(0, 1) ** 1.4) ** 1.5)


def rain_gauge(seed: int, points: int = 24) -> Site:
    """X is the rain at a gauge nearby. About one reading in twelve is wet, and both gauges tip at 0.2 mm."""
    random = np.random.default_rng(seed)
    front = _wander(random, points, 0.3)
    rate = np.maximum(front - 1.3, 0) * 2 * np.exp(0.7 * _wander(random, points, 0.1))
    x, y = (np.round(5 * rate * random.lognormal(0, 0.3, rate.shape)) / 5 for _ in range(2))
    return Site(x, y)


def rough_x(seed: int, points: int = 96, lags: tuple[int, int] = (0, 0)) -> Site:
    """Y is X, a slow series plus a rough one, so many readings late in the reference and after it."""
    random = np.random.default_rng(seed)
    x = 10 + 2 * _wander(random, points, 2) + random.normal(size=(DAYS, points))
    return Site(x, np.where(AFTER, np.roll(x, lags[1]), np.roll(x, lags[0])) + random.normal(0, 0.3, x.shape))


def independent_points(seed: int, points: int = 6) -> Site:
    random = np.random.default_rng(seed)
    x = random.normal(10, 1, (DAYS, points))
    return Site(x, 2 * x + random.normal(0, 0.11, x.shape))


def step_in_reference(seed: int, points: int = 24) -> Site:
    """The load rises or falls for good by a tenth, on some day from the 60th to the 320th."""
    site = building(seed, points)
    return replace(site, y=site.y + (-1) ** seed * 12 * (step_day(seed) <= DAY))


def step_day(seed: int) -> int:
    return 60 + 97 * seed % 261


def moved_peak(seed: int, points: int = 24) -> Site:
    site = building(seed, points)
    hour = site.hour.astype(int)
    return replace(site, y=site.y + 40 * AFTER * ((hour == 19) * 1.0 - (hour == 18)))


def off_half_the_week(seed: int, points: int = 24) -> Site:
    site = building(seed, points)
    return replace(site, y=np.where(AFTER & (DAY % 2 == 0), 0, site.y))


def dead_inverter(seed: int, points: int = 24) -> Site:
    site = inverter(seed, points)
    return replace(site, y=np.where(AFTER, 0, site.y))


def stuck_at_the_floor(seed: int, points: int = 24) -> Site:
    site = inverter(seed, points)
    return replace(site, y=np.where(AFTER, 0, site.y.clip(0)))


def one_day_rises(seed: int, points: int = 24) -> Site:
    site = building(seed, points)
    return replace(site, y=site.y + 1.9 * np.sqrt(7) * site.tolerance * (AFTER & (seed % 7 == WEEKDAY)))


def wild_reference(seed: int, points: int = 24) -> Site:
    site, random = building(seed, points), np.random.default_rng([seed, 1])
    site.y.flat[random.choice(REFERENCE * points, round(0.003 * REFERENCE * points), replace=False)] = 9999
    return site


def incident_in_reference(seed: int, points: int = 24) -> Site:
    site, first = building(seed, points), incident_start(seed)
    return replace(site, y=site.y + 8 * site.tolerance * ((first <= DAY) & (first + 61 > DAY)))


def incident_start(seed: int) -> int:
    return 10 + 97 * seed % 280


def whole_degrees(seed: int, points: int = 24) -> Site:
    """A mild coast, where the temperature moves by a degree or two in a day."""
    site = building(seed, points)
    daily = site.x.mean(axis=1, keepdims=True)
    return replace(site, x=np.round(daily + (site.x - daily) / 5))


def readings(case: Callable[[int, int], Site], seeds: Iterable[int], points: int = 24) -> pd.DataFrame:
    """The site of each seed, named for both."""
    stamps = pd.date_range(START, periods=DAYS * points, freq=pd.Timedelta(days=1) / points)
    sites = {f"{case.__name__} {seed}": case(seed, points) for seed in seeds}
    frames = (
        pd.DataFrame({"site": name, "ts": stamps, "temperature": site.x.ravel(), "load": site.y.ravel()})
        for name, site in sites.items()
    )
    return pd.concat(frames, ignore_index=True)
