"""The demo's readings: six buildings' hourly load and temperature, with the faults that are planted in them."""

from datetime import date
from typing import NamedTuple

import numpy as np
import pandas as pd

from flrcore.arrays import Bools, Floats
from flrcore.simulation import autoregress

DAYS, REFERENCE_DAYS = 730, 365
CHANGE_DAY = 550
FAULT_DAYS = range(455, 467)
WEEKENDS_DAY, SECOND_DAY = 500, 680
SILENT_DAYS, ZERO_DAYS = 40, 3
HOURS = np.arange(24) + 0.5


class Site(NamedTuple):
    """Loads are in kW, and heating and cooling in kW a degree."""

    name: str
    base: float
    when_open: float
    opens: float
    closes: float
    weekend: float
    """The share of `when_open` that is left on Saturday and Sunday."""
    heating: float
    cooling: float


SITES = (
    Site("north", 72, 55, 7, 19, 0.55, 3.6, 3.0),
    Site("south", 60, 60, 8, 18, 0.3, 2.8, 4.5),
    Site("harbour", 130, 70, 5, 16, 0.7, 2.5, 6.0),
    Site("mill", 95, 110, 6, 22, 0.2, 3.0, 2.0),
    Site("library", 28, 32, 9, 20, 0.8, 1.7, 1.5),
    Site("school", 22, 48, 7, 16, 0.05, 2.0, 0.8),
)


def readings(first: date) -> pd.DataFrame:
    """Return the columns site, ts, temperature and load, for DAYS days from `first`, with a few rows missing."""
    random, days = np.random.default_rng(0), pd.date_range(first, periods=DAYS)
    season = -np.cos(2 * np.pi * (days.day_of_year.to_numpy()[:, None] - 18) / 365.25)
    weather = 11 + 9 * season - (3.5 + season) * np.cos(2 * np.pi * (HOURS - 3) / 24) + 2.4 * _wander(random)
    weekend, frames = days.day_of_week.to_numpy() >= 5, []
    for site in SITES:
        temperature = weather + 0.5 * _wander(random)
        load = _load(site, weekend, temperature)
        load += load.mean() * (0.012 * _wander(random) + random.normal(0, 0.015, load.shape))
        temperature += random.normal(0, 0.15, load.shape)
        if site.name == "north":
            vans = random.uniform(0.9, 1.1, (DAYS - CHANGE_DAY, 1))
            load[CHANGE_DAY:] += vans * (27 + 64 * _between(17, 20))
        if site.name == "harbour":
            load[FAULT_DAYS] += 75 * (1 - _between(site.opens, site.closes))
        if site.name == "school":
            load[WEEKENDS_DAY:] += np.outer(weekend[WEEKENDS_DAY:], 46 * _between(site.opens, site.closes))
            load[SECOND_DAY:] += 30 * (1 - _between(6, 21))
        if site.name == "library":
            load[-ZERO_DAYS:] = 0
        if site.name == "mill":
            temperature[-SILENT_DAYS:] = np.nan
        frame = pd.DataFrame({"site": site.name, "ts": pd.date_range(first, periods=load.size, freq="h")})
        frame["temperature"], frame["load"] = temperature.ravel().round(1), load.ravel().round(1)
        frames.append(frame[random.random(len(frame)) > 0.005])
    return pd.concat(frames)


def _load(site: Site, weekend: Bools, temperature: Floats) -> Floats:
    """A building follows the temperature of the last three hours, and more so while it is open."""
    felt = np.mean([temperature[:, (np.arange(24) - delay).clip(0)] for delay in range(3)], axis=0)
    in_use = _between(site.opens, site.closes) * np.where(weekend, site.weekend, 1)[:, None]
    for_weather = site.heating * (15 - felt).clip(0) + site.cooling * (felt - 20).clip(0)
    return np.asarray(site.base + site.when_open * in_use + (0.9 + 0.15 * in_use) * for_weather)


def _between(start: float, stop: float) -> Floats:
    """Return a curve that is near 1 in these hours, and near 0 in the others."""
    return np.asarray((np.tanh(3 * (HOURS - start)) - np.tanh(3 * (HOURS - stop))) / 2)


def _wander(random: np.random.Generator) -> Floats:
    """Return a smooth random curve for each day, which resembles that of the day before."""
    shapes = np.cos(np.pi * np.outer(np.arange(5), HOURS) / 24)
    sizes = autoregress(random.standard_normal((DAYS, 5)), np.full(5, 0.6)) / np.arange(1, 6) ** 1.5
    return np.asarray(sizes @ shapes)
