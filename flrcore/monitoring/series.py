"""What the alarm reads: one segment's residuals, and what a gap in them may depend on."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats
from flrcore.monitoring.noise import Noise


@dataclass(frozen=True)
class ScaledResiduals:
    """Usable periods in time order. Sizes are in tolerances, so the tolerance is 1.

    Attributes:
        residuals: (n, q): observed less expected, along the axes of `noise`.
        scores: (n, z): scaled so that the norm of a gap's coefficients on them is its distance.
        calendar: (n, c): known regressors that repeat within a week or so.
        inflation: (n,): a factor on the noise's variance, where X is outside the reference.
        allowance: (n,): what the model may be off by there, on top of the tolerance.
        with_level: Whether a gap that does not depend on X counts, as it does for the total distance.
    """

    residuals: Floats
    scores: Floats
    calendar: Floats
    inflation: Floats
    allowance: Floats
    noise: Noise
    with_level: bool

    def __len__(self) -> int:
        return len(self.residuals)

    @cached_property
    def sizes(self) -> Floats:
        """Lengths in standard deviations, beyond what noise in so many directions gives, and at least its spread."""
        q, squares = self.residuals.shape[1], squared_norms(self.residuals / np.sqrt(self.noise.variance))
        sizes: Floats = np.sqrt(np.maximum(squares - q, 0) + np.sqrt(2 * q))
        return sizes

    @cached_property
    def steps(self) -> Floats:
        return np.diff(self.residuals, axis=0, prepend=self.residuals[:1])

    @cached_property
    def innovations(self) -> Floats:
        return self.noise.whitened(self.residuals)

    @cached_property
    def paired_sizes(self) -> Floats:
        """The larger size of the two periods that make each innovation."""
        return np.maximum(self.sizes, np.r_[0, self.sizes[:-1]])

    @cached_property
    def whitened_scores(self) -> Floats:
        return self.noise.whitened(self.scores)

    @cached_property
    def regressors(self) -> Floats:
        """(n, k): all that a gap that counts may depend on, the level first."""
        if not self.with_level:
            return self.scores
        return np.column_stack([np.ones(len(self)), self.scores, self.calendar])

    @cached_property
    def levelled(self) -> "ScaledResiduals":
        """The series itself if the level counts, and else its steps, in which any level cancels."""
        if self.with_level:
            return self
        scores = np.diff(self.scores, axis=0, prepend=self.scores[:1])
        # Consecutive steps share an error, which can add half as much again to the variance of a sum.
        none = np.zeros_like(self.noise.variance)
        noise = replace(self.noise, variance=1.5 * self.noise.of_step, correlation=none, weekly_variance=none)
        return replace(self, residuals=self.steps, scores=scores, noise=noise)
