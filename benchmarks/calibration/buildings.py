"""Hourly loads of buildings that heat and cool, and changes that no basis of the method was built round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.simulation import autoregress

REFERENCE, WINDOW = 365, 90
_HOURS = np.arange(24)
_WEEKDAY = np.arange(REFERENCE + WINDOW)[:, None] % 7


@dataclass(frozen=True)
class Buildings:
    """Each is (sites, days, 24). A year's reference comes first, and starts in any season on a Monday."""

    temperature: Floats
    mean_load: Floats
    noise: Floats

    @classmethod
    def draw(cls, sites: int, correlation: float, random: np.random.Generator) -> "Buildings":
        days = REFERENCE + WINDOW

        def wander(deviation: float, persistence: float) -> Floats:
            hourly = autoregress(random.standard_normal((sites, 24 * days, 1)), persistence ** (1 / 24))
            return deviation * hourly.reshape(sites, days, 24)

        def daily(deviation: float, persistence: float) -> Floats:
            return deviation * autoregress(random.standard_normal((sites, days, 1)), persistence)

        season = np.cos(2 * np.pi * (np.arange(days)[:, None] / 365 + random.random((sites, 1, 1))))
        swing = (4 + daily(1.5, 0.4)) * np.cos(2 * np.pi * (_HOURS - 15) / 24)
        temperature = 14 + 9 * season + swing + wander(3.5, 0.65)
        occupied = np.exp(-(((_HOURS - 13) / 5) ** 4)) * np.where(_WEEKDAY < 5, 30, 10)
        load = 80 + occupied + 2 * np.maximum(14 - temperature, 0) + 3 * np.maximum(temperature - 20, 0)
        noise = daily(3, correlation) + wander(2, 0.01) + 3 * random.standard_normal(load.shape)
        return cls(temperature, load, noise)

    def load(self, change: str, size: float) -> Floats:
        """With a change whose root mean square over each site's window is exactly `size`."""
        gap = np.broadcast_to(CHANGES[change](self), self.noise.shape).astype(float)
        gap[:, :REFERENCE] = 0
        scale = size / np.sqrt(np.mean(gap[:, REFERENCE:] ** 2, axis=(1, 2), keepdims=True))
        return self.mean_load + self.noise + scale * gap

    @property
    def warmth(self) -> Floats:
        """The temperature, from its mean in the window."""
        return self.temperature - self.temperature[:, REFERENCE:].mean(axis=(1, 2), keepdims=True)


CHANGES: dict[str, Callable[[Buildings], Floats]] = {
    "the level rises": lambda sites: np.ones(1),
    "all load grows in proportion": lambda sites: sites.mean_load,
    "load moves from 18:00 to 19:00": lambda sites: np.eye(24)[19] - np.eye(24)[18],
    "Sundays rise": lambda sites: 1.0 * (_WEEKDAY == 6),
    "the slope on temperature grows": lambda sites: sites.warmth,
    "only the warmer hours respond more": lambda sites: np.maximum(sites.warmth, 0),
}
