"""How much evidence a span needs: `alpha`, shared among the chances of a false alarm."""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.errors import InputError

# Spans of m periods get _CHANCES chances of a false alarm in every m periods. That nets the number of lengths
# against the slack in the bound on E. Each length gets _FEWEST at least, since its spans slide past one another.
_CHANCES, _FEWEST = 0.35, 1.5


@dataclass(frozen=True)
class Risk:
    """A chance `alpha` of a false alarm within `horizon` periods, which `sharing` series share at each row."""

    alpha: float
    horizon: int
    sharing: Ints | None = None

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 0.5 or not self.horizon >= 1:
            raise InputError(
                f"alpha must lie between 0 and 0.5, and horizon be at least 1; got {self.alpha} and {self.horizon}."
            )

    def once(self, ends: Ints) -> Floats:
        """Return the log E that spans ending at these rows need, if there was one occasion for a false alarm."""
        return np.log(
            _FEWEST / self.alpha * (np.ones(len(ends)) if self.sharing is None else self.sharing[ends])
        )

    def repeated(self, lengths: Floats) -> Floats:
        """Return how much more they need if spans of their length are tested throughout the horizon."""
        return np.log(np.maximum(_CHANCES / _FEWEST * self.horizon / lengths, 1))
