"""Simulated monitors with known truth, stacked so that one batch call tests all replicates."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import toeplitz

from flrcore.arrays import Floats, Ints
from flrcore.inference.comparison import Comparison
from flrcore.inference.components import describe
from flrcore.inference.decide import UNMEASURED, Evidence
from flrcore.inference.design import design_of
from flrcore.inference.measure import measure
from flrcore.simulation import autoregress

SEASON = 365
_CURVES_AT_ONCE = 100_000


@dataclass(frozen=True)
class Scenario:
    """Y = S X + e on `scores` coordinates. S is diagonal, with gain 1 / i on the i-th score.

    The window's slope differs from the reference's by `change` in the prediction distance, spread over the
    scores in proportion to `shape`, and its level by `level` times that.
    """

    curves: int = 180
    correlation: float = 0.0
    components: int | None = 4
    scores: int = 12
    spectrum: str = "square"
    noise: float = 0.7
    noise_decay: float = 1.0
    change: float = 0.05**0.5
    shape: tuple[float, ...] = (1.0, 1.0, 1.0)
    level: float = 0.0
    tails: float | None = None  # degrees of freedom of Student's t
    white: float = 0.0  # the share of each series' variance that is independent noise on top of the AR(1)
    independent: str = ""  # "X" or "errors": that series has no dependence, whatever the correlation
    memory: float = 0.0  # the errors are fractionally integrated of this order, in place of the AR(1)
    heteroscedastic: bool = False
    scalar: bool = False
    seasonal: bool = False
    reference_curves: int | None = None

    @property
    def past(self) -> int:
        return self.reference_curves or self.curves

    @property
    def order(self) -> Floats:
        return np.arange(1.0, self.scores + 1)

    @property
    def eigenvalues(self) -> Floats:
        i, k = self.order, self.components or 4
        spectra: dict[str, Floats] = {
            "slow": 1 / i,
            "moderate": i**-1.7,
            "square": i**-2,
            "fast": 0.35 ** (i - 1),
            "tied": np.where((i >= k - 1) & (i <= k + 2), float(k), i) ** -1.7,
        }
        return spectra[self.spectrum]

    @property
    def gap(self) -> Floats:
        """The change in each score's gain."""
        shape: Floats = np.pad(self.shape, (0, self.scores - len(self.shape)))
        return shape * self.change / float(np.sqrt(shape**2 @ self.eigenvalues))

    def random(self, purpose: str) -> np.random.Generator:
        """A generator whose seed follows from the scenario, so that no seed is ever chosen.

        Changes of all sizes share their draws, which steadies comparisons between them.
        """
        return np.random.default_rng(zlib.crc32(f"{purpose} {replace(self, change=0.0)}".encode()))

    def series(self, random: np.random.Generator, replicates: int, curves: int) -> tuple[Floats, Floats]:
        """The scores of X and of e, each (replicates, curves, scores)."""
        shocks = random.standard_normal((2, replicates, curves, self.scores))
        if self.tails:
            shocks *= np.sqrt((self.tails - 2) / random.chisquare(self.tails, (2, replicates, curves, 1)))
        x, errors = autoregress(shocks, self.correlation)
        if self.white:
            x, errors = np.sqrt(1 - self.white) * np.array([x, errors]) + np.sqrt(
                self.white
            ) * random.standard_normal(shocks.shape)
        if self.independent:
            x, errors = (shocks[0], errors) if self.independent == "X" else (x, shocks[1])
        if self.memory:
            lags = np.arange(1, curves)
            correlations = np.r_[1, np.cumprod((lags - 1 + self.memory) / (lags - self.memory))]
            errors = np.linalg.cholesky(toeplitz(correlations)) @ shocks[1]
        if self.heteroscedastic:
            errors = errors * np.sqrt((1 + x[..., :1] ** 2) / 2)
        return x * np.sqrt(self.eigenvalues), errors * self.noise / self.order**self.noise_decay

    def respond(self, signal: Floats, errors: Floats) -> Floats:
        """Y from the scores of S X and of e. A scalar Y sums the former and takes the first of the latter."""
        return signal.sum(axis=-1, keepdims=True) + errors[..., :1] if self.scalar else signal + errors


@dataclass(frozen=True)
class Replicates:
    x: Floats
    y: Floats
    windows: Ints
    references: Ints
    operator: Floats
    truth: Floats  # (replicates, 3), in the order of DISTANCES

    def values(self, components: int | None, estimated: bool, method: str, further: bool = True) -> Floats:
        comparisons = []
        for window, reference in zip(self.windows, self.references, strict=True):
            (x, y), past = ((self.x[slice(*rows)], self.y[slice(*rows)]) for rows in (window, reference))
            k = components or describe(*past, None, len(x), method).components
            comparisons.append(
                Comparison.fitted((x, y), past, k, design_of(method))
                if estimated
                else Comparison.known(x, y, x @ self.operator.T, k)
            )
        return measure(comparisons, method, further).values


def draw(scenario: Scenario, replicates: int, purpose: str = "") -> Iterator[Replicates]:
    """Yield the replicates in parts: each is a reference followed by one changed window."""
    random, length = scenario.random(purpose), scenario.past + scenario.curves
    at_once = max(1, _CURVES_AT_ONCE // length)
    for done in range(0, replicates, at_once):
        yield _draw(scenario, min(at_once, replicates - done), random)


def _draw(scenario: Scenario, count: int, random: np.random.Generator) -> Replicates:
    past, gap = scenario.past, scenario.gap
    length = past + scenario.curves
    x, errors = scenario.series(random, count, length)
    season = np.zeros((count, length))
    if scenario.seasonal:
        season = 1.5 * np.sin(2 * np.pi * (np.arange(length) / SEASON + random.random((count, 1))))
    x[..., 0] += season
    after = (np.arange(length) >= past)[:, None]
    level = scenario.level * scenario.change
    y = scenario.respond(x * (1 / scenario.order + after * gap), errors)
    y[:, past:, 0] += level

    prediction = scenario.change**2 + gap[0] ** 2 * season[:, past:].var(axis=1)
    total = prediction + (level + gap[0] * season[:, past:].mean(axis=1)) ** 2
    truth = np.sqrt(np.column_stack([np.full(count, gap @ gap), prediction, total]))
    operator = 1 / scenario.order[None] if scenario.scalar else np.diag(1 / scenario.order)
    x, y = x.reshape(count * length, -1), y.reshape(count * length, -1)
    starts = length * np.arange(count)[:, None]
    return Replicates(x, y, starts + np.array([past, length]), starts + np.array([0, past]), operator, truth)


def simulate_values(
    scenario: Scenario, replicates: int, estimated: bool, method: str = "rotated", further: bool = True
) -> tuple[Floats, Floats]:
    """The measurements (replicates, 3, fields) and the true distances (replicates, 3)."""
    parts = [
        (part.values(scenario.components, estimated, method, further), part.truth)
        for part in draw(scenario, replicates)
    ]
    return np.concatenate([values for values, _ in parts]), np.concatenate([truth for _, truth in parts])


def unchecked(values: Floats) -> Floats:
    """The measurements as they would be without the check of further components."""
    return Evidence.unpack(values)._replace(screen=UNMEASURED).pack()


# The default's numbers were set on variations of `tuning`, and its corrections revised after runs on `main` and
# `second`. Nothing was changed after `fresh` was run.
SCENARIOS = {
    "tuning": Scenario(),
    "main": Scenario(
        components=5, scores=14, spectrum="moderate", noise=0.6, noise_decay=0.9, change=0.27,
        shape=(1.0, 0.8, -1.2, 0.0, 0.6), level=0.4,
    ),
    "second": Scenario(
        components=3, scores=18, spectrum="square", noise=0.5, noise_decay=0.7, change=0.3,
        shape=(-0.6, 1.0, 1.1), level=0.7,
    ),
    "fresh": Scenario(
        components=4, scores=16, spectrum="moderate", noise=0.8, noise_decay=1.2, change=0.35,
        shape=(0.7, -1.0, 0.5, 0.9), level=0.5,
    ),
}  # fmt: skip
