"""The default method's finite-sample corrections: from a squared distance and its error to two pivots.

Those to the bounds fade as the sample grows. Their forms come from the moments of a squared normal vector;
their constants were set by simulation, on the tuning scenarios of `benchmarks.calibration`.
"""

from dataclasses import dataclass

import numpy as np

from flrcore.arrays import Floats
from flrcore.inference.design import ROTATED
from flrcore.inference.pivot import Pivot
from flrcore.model.samples import ratio

# Dividing the normaliser's form by this makes it an unbiased estimate of a variance.
_SCALE = ROTATED.spectrum.sum()
_FORM = ROTATED.form / _SCALE
_DEGREES_OF_FREEDOM = _SCALE**2 / np.sum(ROTATED.spectrum**2)

# Rows of three are for slope, prediction and total. The slope's error is led by its weakest component and
# is much more skewed, so it gets the more careful constants.
_LOWER_BEND = np.array([0.6, 0.65, 0.65])
_UPPER_BEND = np.array([0.5, 0.85, 0.85])
_FURTHER_ALONG = np.array([0.0, 1.2, 1.2])
_OVERCOUNT = np.array([0.0, 1.25, 1.25])
_LOWER_LIFT = np.array([0.0, 5.0, 3.0])
_UPPER_LIFT = 8.0
# With the full margin, the noise of many minor components would withhold `equivalent` from steady data.
_SCREEN_MARGIN = 0.7


@dataclass(frozen=True)
class Errors:
    """A squared distance and the moments of its error, each (m, 3)."""

    whole: Floats
    bias: Floats  # the expected squared length of the error in the gap
    variance: Floats
    through_noise: Floats  # the variance from the model's errors alone
    through_x: Floats  # the variance from which curves X the sample happens to hold
    quadratic: Floats  # the trace of the squared covariance of the gap

    @classmethod
    def of(cls, whole: Floats, noise: Floats, x: Floats, gram: Floats) -> "Errors":
        """From the blocks' linear effects by each route, and the inner products of their influences."""

        def variance(effects: Floats) -> Floats:
            squares: Floats = np.einsum("...b,...b->...", effects @ _FORM, effects)
            return np.maximum(squares, 0)

        weighted = gram @ _FORM
        bias = np.einsum("...bb->...", weighted)
        quadratic = np.einsum("...ab,...ba->...", weighted, weighted) - bias**2 / _DEGREES_OF_FREEDOM
        return cls(whole, bias, variance(noise + x), variance(noise), variance(x), np.maximum(quadratic, 0))

    def estimate(self) -> Floats:
        return np.maximum(self.whole - self._bias(1.0), 0)

    def lower(self, hidden: Floats) -> Pivot:
        """`hidden` is the bias that slow drift may have hidden in the fit."""
        # The variance is taken at the measured gap, whose own noise counts the quadratic term twice.
        variance = np.maximum(self.variance - _OVERCOUNT * self.quadratic, self.variance / 2)
        # Where the gap is mostly noise, sparing more than the noise along it would make deviations of it.
        along = 1 + _FURTHER_ALONG * self._signal_share()
        return self._pivot(self._bias(along) + hidden, variance, _LOWER_LIFT, 0.0, _LOWER_BEND)

    def upper(self, leaked: Floats | float) -> Pivot:
        """`leaked` is what the error of the eigenvectors may have moved out of the components."""
        # Only the true gap can have fallen short through X; the rest of the measured one is noise.
        lift = _UPPER_LIFT * self._signal_share() ** 3
        return self._pivot(self._bias(1.0), self.variance, lift, leaked, _UPPER_BEND)

    def screen(self) -> Pivot:
        """An upper bound with part of the margin, for components that the test itself leaves out."""
        return self._pivot(self._bias(1.0), _SCREEN_MARGIN**2 * self.variance, 0.0, 0.0, _UPPER_BEND)

    def _signal_share(self) -> Floats:
        return ratio(self.estimate(), self.whole)

    def _bias(self, along: Floats | float) -> Floats:
        """Noise along the gap makes it longer or shorter alike; only noise across it always adds length."""
        return np.maximum(self.bias - along * ratio(self.through_noise, 4 * self.whole), 0)

    def _pivot(
        self,
        bias: Floats,
        variance: Floats,
        lift: Floats | float,
        leaked: Floats | float,
        bend: Floats,
    ) -> Pivot:
        # A true squared distance is never negative, so a value short of its bias counts as equal to it.
        whole = np.maximum(self.whole, bias)
        relative_error = ratio(np.sqrt(variance * ratio(whole, self.whole)), whole)
        # A mean of squares of X is skewed: most samples fall short of it, and then also look too steady.
        lifted = whole + lift * ratio(self.through_x, whole) + leaked
        return Pivot(lifted, bias, np.sqrt(_SCALE) * relative_error * lifted, bend)
