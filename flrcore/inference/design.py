"""A method as a value: which subsets of a sample it compares with the whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.spaces import finite_array
from flrcore.errors import InputError
from flrcore.model.folds import BLOCKS

DISTANCES = ("slope", "prediction", "total")
MOST_FRACTIONS = 100


@dataclass(frozen=True)
class Design:
    """The choices that make a self-normalised test.

    A sample is cut into consecutive blocks at the fractions `cuts`. Without `runs` the subsets are the
    prefixes that end at each cut. With them, they are the runs of that many blocks from every start,
    wrapping round.
    """

    name: str
    cuts: tuple[float, ...]
    runs: tuple[int, ...] = ()

    @cached_property
    def boundaries(self) -> Floats:
        """Where the blocks begin and end, as fractions of the sample."""
        return np.array([0.0, *self.cuts, 1.0])

    @property
    def blocks(self) -> int:
        return len(self.cuts) + 1

    @cached_property
    def members(self) -> Floats:
        """A (subsets, blocks) matrix that is 1 where a subset holds a block."""
        block = np.arange(self.blocks)
        if not self.runs:
            return np.tri(self.blocks - 1, self.blocks)
        return np.array([np.roll(block < run, start) for run in self.runs for start in block], dtype=float)

    @cached_property
    def fractions(self) -> Floats:
        return self.members @ np.diff(self.boundaries)

    @cached_property
    def weights(self) -> Floats:
        return self.fractions**4 / len(self.fractions)

    @cached_property
    def form(self) -> Floats:
        """The squared normaliser of a mean, as a (blocks, blocks) quadratic form in the blocks' shares."""
        departures = self.members / self.fractions[:, None] - 1
        return departures.T @ (self.weights[:, None] * departures)

    @cached_property
    def spectrum(self) -> Floats:
        """The weights of the chi-squares whose sum is the limit of the squared normaliser."""
        root = np.sqrt(np.diff(self.boundaries))
        # The form ignores the mean itself, so its smallest eigenvalue is zero.
        return np.linalg.eigvalsh(root[:, None] * self.form * root)[1:].astype(float)

    def edges(self, curves: Ints) -> Ints:
        """Return the curve at which each block starts, then the number of curves, as (samples, blocks + 1)."""
        exact = np.round(curves[:, None] * self.boundaries, 8)
        return (np.ceil(exact) if self.runs else np.floor(exact)).astype(np.int64)

    def curves_needed(self, components: int) -> int:
        """Return the shortest sample that can be tested on so many components."""
        return max(math.ceil(round((components + 2) / self.fractions.min(), 8)), 2 * BLOCKS, 5 * components)


def paper(fractions: Sequence[float] = (0.2, 0.4, 0.6, 0.8)) -> Design:
    """Return the test of Kutta, Dierickx and Dette (arXiv 2108.07098) on prefixes of the given fractions."""
    cuts = finite_array(fractions, "fractions")
    if cuts.ndim != 1 or not 0 < len(cuts) <= MOST_FRACTIONS or not np.all(np.diff([0, *cuts, 1]) > 0):
        raise InputError(
            f"fractions must be 1 to {MOST_FRACTIONS} increasing numbers strictly between 0 and 1, "
            "such as (0.2, 0.4, 0.6, 0.8)."
        )
    return Design("paper", tuple(cuts.tolist()))


ROTATED = Design("rotated", tuple(i / BLOCKS for i in range(1, BLOCKS)), (9, 10, 11))
PAPER = paper()
METHODS = {"rotated": ROTATED, "paper": PAPER}

Method = str | Design


def design_of(method: Method) -> Design:
    if isinstance(method, Design):
        return method
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}, not {method!r}.")
    return METHODS[method]


def distance_index(distance: str) -> int:
    if distance not in DISTANCES:
        raise InputError(f"distance must be one of {', '.join(DISTANCES)}, not {distance!r}.")
    return DISTANCES.index(distance)
