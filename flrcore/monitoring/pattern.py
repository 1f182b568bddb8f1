"""The pattern of one fault: the gap that it makes in any period, and how much of that each period shows."""

from dataclasses import dataclass

import numpy as np

from flrcore.algebra import ratio
from flrcore.arrays import Floats
from flrcore.monitoring.constants import WILD
from flrcore.monitoring.series import ScaledResiduals
from flrcore.monitoring.spans import FOR_CALENDAR, capping, orthonormal, third_largest

# A regressor joins the pattern if what it explains is this many standard deviations above chance.
_CLEAR = 4.0


@dataclass(frozen=True)
class Pattern:
    """A gap of `regressors @ coefficients`, whose distance is `size`. `weights` discount noisy directions."""

    series: ScaledResiduals
    coefficients: Floats
    uncertainty: Floats  # the coefficients' covariance, for innovations of variance 1
    weights: Floats
    size: float
    periods: int

    @classmethod
    def fit(cls, series: ScaledResiduals, start: int, stop: int, plain: bool = False) -> "Pattern":
        """Regress these rows' residuals on the level, and unless `plain` on each regressor that clearly matters."""
        series, m = series.levelled, stop - start
        noise, sizes, first = series.noise, series.sizes[start:stop], int(series.with_level)
        # However quiet a direction is, a gap within the tolerance may lie along it with no fault.
        weights = 1 / (noise.of_level(m) + 1)
        residuals = series.residuals[start:stop]
        if m >= 3:
            residuals = residuals * capping(sizes, WILD * third_largest(sizes))[:, None]
        regressors = series.regressors[start:stop]
        offered = regressors.shape[1] if m >= FOR_CALENDAR else first + min(series.scores.shape[1], m // 2)

        design, innovations = noise.whitened(regressors[:, :offered]), noise.whitened(residuals)
        level = noise.whitened(np.ones(m))
        basis = orthonormal((design[:, first:] / level[:, None])[None], level[None])[0][0, 1:]
        chance = noise.innovation * weights
        explained = ((basis @ innovations) ** 2 @ weights - chance.sum()) / np.sqrt(2 * chance @ chance)
        kept = np.r_[np.ones(first, bool), (explained > _CLEAR) & (not plain)]
        # Calendar columns stand for one another, so they come together or not at all.
        days = first + series.scores.shape[1]
        kept[days:] = kept[days:].any()
        used = np.flatnonzero(kept)
        fitting = np.zeros((regressors.shape[1], m))
        fitting[used] = np.linalg.pinv(design[:, used], rcond=1e-6)
        coefficients, uncertainty = fitting @ innovations, fitting @ fitting.T
        metric = regressors.T @ regressors / m if series.with_level else np.eye(len(fitting))
        square = (
            np.vdot(coefficients, metric @ coefficients)
            - np.vdot(uncertainty, metric) * noise.innovation.sum()
        )
        return cls(series, coefficients, uncertainty, weights, float(np.sqrt(max(square, 0))), m)

    @property
    def strength(self) -> float:
        """Grows while the fault lasts, and falls as periods after it dilute the fit."""
        return self.size**2 * self.periods

    def spurious(self, start: int, stop: int) -> Floats:
        """How much of each period's `full` is the fit's own error, which new periods will not show."""
        regressors = self.series.regressors[start:stop]
        leverages: Floats = np.vecdot(regressors @ self.uncertainty, regressors)
        return leverages * float(self.series.noise.innovation @ self.weights)

    def trace(self, start: int, stop: int) -> "Projection":
        gaps = self.series.regressors[start:stop] @ self.coefficients
        probes = gaps * self.weights
        return Projection(
            probes, np.vecdot(probes, self.series.residuals[start:stop]), np.vecdot(probes, gaps)
        )

    def tame_trace(self, start: int, stop: int) -> "Projection":
        """Without any period far wilder than the fault's own, since it would draw every date to itself."""
        sizes = self.series.sizes[start:stop]
        kept = sizes <= WILD * third_largest(sizes) if len(sizes) >= 3 else np.ones(len(sizes), bool)
        trace = self.trace(start, stop)
        return Projection(trace.probes * kept[:, None], trace.seen * kept, trace.full * kept)


@dataclass(frozen=True)
class Projection:
    """Each period's residual along its probe: `seen` is about `full` during the fault, and about 0 outside."""

    probes: Floats
    seen: Floats
    full: Floats

    @property
    def scaled(self) -> tuple[Floats, Floats]:
        """`seen` and `full`, scaled so that the noise is alike in all periods."""
        root = np.sqrt(self.full)
        return ratio(self.seen, root), root

    def best_end(self) -> int:
        """After how many of the periods the fault most likely stopped."""
        seen, full = np.cumsum(self.seen), np.cumsum(self.full)
        fit = ratio(np.maximum(seen, 0) ** 2, full)
        return 1 + int(fit.argmax())
