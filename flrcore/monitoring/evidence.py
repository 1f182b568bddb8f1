"""The alarm's one test: the evidence that a noisy gap is longer than a radius.

Let the h_j be independent and normal, with variances v_j and a mean of length at most r. For any s > 0,

    2 log E = sum_j [h_j^2 / (v_j + 1 / s) - log(1 + s v_j)] - s r^2

gives E a mean of at most 1, whichever way the gap points. So E exceeds 1 / p with a chance of at most p, in
any dimension. The weights 1 / (v_j + 1 / s) favour quiet directions, as far as the radius lets them matter.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flrcore.arrays import Floats, Ints

# The values of s that are tried, for a radius near 1. A finer or wider grid gains next to nothing.
_SHARPEST, _BLUNTEST, _GRID = 100.0, 0.3, np.linspace(0, 1, 8)


@dataclass(frozen=True)
class Gaps:
    """A gap estimated on each of several spans.

    Attributes:
        values: (spans, rows, q). A gap of level has one row, and a gap of slope has one for each score.
        variances: (spans, q), of each row.
        radii: (spans,).
        most: The log E that each span can give at most.
    """

    values: Floats
    variances: Floats
    radii: Floats
    most: Floats | float = np.inf

    def evidence(self) -> Floats:
        """Return (2, spans): the log E of a gap beyond the radius at the best s, and of any gap at all at that s."""
        sharpness, by_row = self._best
        any_gap = np.maximum(by_row, 0).sum(axis=1) / 2
        return np.minimum([any_gap - sharpness * self.radii**2 / 2, any_gap], self.most)

    def upper_bound(self) -> Floats:
        """Return cheap bounds on `evidence`: by the distance to the radius along the gap, and by an s for each j."""
        squares = np.square(self.values, dtype=np.float32)
        beyond = np.maximum(1 - self.radii / np.sqrt(np.einsum("lrq->l", squares) + 1e-30), 0)
        squares /= self.variances[:, None].astype(np.float32)
        distances = np.einsum("lrq->l", squares) * beyond**2
        np.maximum(squares, 1, out=squares)
        squares -= np.log(squares) + 1
        any_gap = np.einsum("lrq->l", squares)
        return np.array([np.minimum(distances, any_gap) / 2, any_gap / 2])

    def lead(self) -> tuple[Ints, Floats]:
        """Return the row of each gap that holds most evidence, and the unit vector along which the test weighs it."""
        sharpness, by_row = self._best
        row = by_row.argmax(axis=1)
        probe = self.values[np.arange(len(row)), row] / (self.variances + 1 / sharpness[:, None]) + 1e-30
        return row, probe / np.linalg.norm(probe, axis=1)[:, None]

    @cached_property
    def _best(self) -> tuple[Floats, Floats]:
        """The best s, and what each row adds to 2 log E there. The i-th pays log i, so that mere noise adds nothing."""
        count, rows, _ = self.values.shape
        bluntest = _BLUNTEST / self.variances.max(axis=1, initial=1, keepdims=True)
        sharpness = _SHARPEST * (bluntest / _SHARPEST) ** _GRID
        scaled = 1 + sharpness[..., None] * self.variances[:, None]
        by_row = (sharpness[..., None] / scaled) @ (self.values**2).mT
        by_row -= np.log(scaled, dtype=np.float32) @ np.ones((scaled.shape[2], 1), np.float32) + 2 * np.log(
            np.arange(1, rows + 1)
        )
        best = (np.maximum(by_row, 0).sum(axis=2) - sharpness * self.radii[:, None] ** 2).argmax(axis=1)
        return sharpness[np.arange(count), best], by_row[np.arange(count), best]
