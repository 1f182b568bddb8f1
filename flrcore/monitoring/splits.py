"""Where one sample may be cut into separate relations. The cost of a cut is the least-squares error on its sides."""

import numpy as np

from flrcore.algebra import ROUNDING, ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.components import spectral_fit
from flrcore.monitoring.moments import Regression, means, running, whitened
from flrcore.monitoring.onset import median_and_interval

# On k components alone a mere turn of X reads as a change, so the pooled fit has one for so many curves.
_CURVES_PER_FITTED = 6
_MOST_DIRECTIONS = 32
_STRONGEST_CORRELATION = 0.8
# Whitening adds this share of the mean variance, so that a direction with next to no noise cannot dominate.
_SHRINKAGE = 0.1
_PLACES_PER_MARGIN = 6
# A candidate's size averages the X of both sides, while the test takes the later one, so a smaller one may pass it.
_SLACK = 0.7
# The test itself asks for about four.
_STANDARD_ERRORS = 2.5


class Splits:
    """The residuals of one fit on a whole sample. A cut leaves `margin` curves on either side.

    A change of level counts only for the total distance.
    """

    def __init__(self, x: Floats, y: Floats, components: int, distance: str, margin: int) -> None:
        self.components, self.with_level, self.margin, n = components, distance == "total", margin, len(x)
        fit, _ = spectral_fit(x, y, max(components, n // _CURVES_PER_FITTED))
        scores, variances = (x - fit.mean_x) @ fit.directions[0], fit.eigenvalues[0, : fit.images.shape[1]]
        residuals = y - fit.mean_y - scores @ fit.images[0]
        if y.shape[1] > _MOST_DIRECTIONS:
            # One step of the power method, from slow waves in time, keeps lasting changes and the loudest noise.
            waves = np.cos(np.pi * np.outer(np.arange(n) + 0.5, 1 + np.arange(_MOST_DIRECTIONS)) / n)
            residuals = residuals @ np.linalg.qr(residuals.T @ (residuals @ (residuals.T @ waves)))[0]
        self._scores, self._residuals, self._spread = ratio(scores, np.sqrt(variances)), residuals, y.std()
        self._regression = Regression(self._scores[:, :components], residuals)
        # A slope moves the predictions least if it changes along the weakest component.
        self._unit = np.sqrt(variances[components - 1]) if distance == "slope" else 1

    def best(self) -> list[int]:
        """Return the row of the first curve after the likeliest change, and a 95% interval for it."""
        n, k, residuals = len(self._scores), self.components, self._residuals
        cuts = np.arange(self.margin, n - self.margin + 1)
        # In the pooled residuals a large change passes for large, slow noise, which blurs its own date. So the
        # noise is judged after a first, unweighted cut.
        early = (
            np.arange(n) < cuts[_gains(self._regression, 0 * cuts, cuts, 0 * cuts + n).sum(axis=0).argmax()]
        )
        design = np.column_stack([np.ones(n), self._scores, self._regression.design * early[:, None]])
        coefficients = np.linalg.lstsq(design, residuals)[0]
        noise = residuals - design @ coefficients
        if not self.with_level:
            residuals = residuals - np.outer(early, coefficients[-1 - k])
        ridge, q = _SHRINKAGE * noise.var() + ROUNDING * self._spread**2, noise.shape[1]
        whitener = np.linalg.inv(np.linalg.cholesky(noise.T @ noise / n + (ridge or 1) * np.eye(q))).T
        noise = noise @ whitener
        rho = np.clip(ratio(np.vdot(noise[1:], noise[:-1]), np.vdot(noise, noise)), 0, _STRONGEST_CORRELATION)

        white = Regression(whitened(self._scores[:, :k], rho), whitened(residuals @ whitener, rho))
        level, slope = _gains(white, 0 * cuts, cuts, 0 * cuts + n)
        evidence = self.with_level * _beyond_chance(level, q) + _beyond_chance(slope, q * k)
        return median_and_interval(evidence[None], self.margin)[0]

    def candidates(self, tolerance: float) -> Ints:
        """Return the edges between which the relation may differ by more than the tolerance, from 0 to the end.

        The sample is cut again and again whatever the sizes, since a change that is later undone hides from
        any single cut. Then the smallest cuts go, until all that are left are about the tolerance or more.
        """
        n, step = len(self._scores), max(self.margin // _PLACES_PER_MARGIN, 1)
        places, edges = np.arange(0, n, step), np.array([0, n])
        while True:
            after = edges.searchsorted(places, "right")
            free = np.minimum(places - edges[after - 1], edges[after] - places) >= self.margin
            if not free.any():
                break
            cuts, after = places[free], after[free]
            order = np.argsort(-self._counted(edges[after - 1], cuts, edges[after]))
            edges = np.union1d(edges, cuts[order][np.unique(after[order], return_index=True)[1]])

        # Differences of neighbouring sums show dependent noise, and hardly any lasting change.
        sums = self._regression.sums[places, :, 1 + self.components :].reshape(len(places), -1)
        differences = np.diff(sums, 2, axis=0, prepend=sums[:1], append=sums[-1:]) / np.sqrt(2 * step)
        overlaps = np.vecdot(differences, np.roll(differences, 2, axis=0)) ** 2
        noises = running(np.column_stack([squared_norms(differences), overlaps]))
        while len(edges) > 2:
            starts, cuts, stops = edges[:-2], edges[1:-1], edges[2:]
            noise, overlap = means(noises, starts // step, stops // step).T
            # The noise along one direction, which is all of it for a scalar and little of it for a rough curve.
            margin = _STANDARD_ERRORS * np.sqrt(ratio(overlap, noise))
            sizes = np.sqrt(np.maximum(self._counted(starts, cuts, stops) - noise, 0)) - margin
            sizes *= np.sqrt(1 / (cuts - starts) + 1 / (stops - cuts))
            if len(kept := without_weakest(edges, -sizes, -_SLACK * tolerance * self._unit)) == len(edges):
                break
            edges = kept
        return edges

    def _counted(self, starts: Ints, cuts: Ints, stops: Ints) -> Floats:
        level, slope = _gains(self._regression, starts, cuts, stops)
        return np.asarray(self.with_level * level + slope)


def without_weakest(edges: Ints, weakness: Floats, limit: float) -> Ints:
    """Drop each inner edge whose weakness reaches the limit and exceeds its neighbours'."""
    padded = np.pad(weakness, 1, constant_values=-np.inf)
    weakest = (weakness >= limit) & (weakness >= padded[:-2]) & (weakness > padded[2:])
    return np.delete(edges, 1 + np.flatnonzero(weakest))


def _gains(regression: Regression, starts: Ints, cuts: Ints, stops: Ints) -> Floats:
    """Return (2, cuts): how much more the two sides of each cut explain than their whole, by level and by slope."""
    firsts, lasts = np.concatenate([starts, cuts, starts]), np.concatenate([cuts, stops, stops])
    squares = squared_norms(regression.fit(firsts, lasts)[1]).T * (lasts - firsts)
    gains = np.array([1, 1, -1]) @ squares.reshape(len(squares), 3, -1)
    return np.array([gains[0], gains[1:].sum(axis=0)])


def _beyond_chance(gain: Floats, coefficients: int) -> Floats:
    """Return twice the log Bayes factor for a normal change of the likeliest size. Mere noise gets about 0."""
    excess = np.maximum(gain / coefficients, 1)
    return np.asarray(coefficients * (excess - 1 - np.log(excess)))
