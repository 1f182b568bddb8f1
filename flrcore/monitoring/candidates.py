"""A quick search for the places at which a relation may have changed by more than a tolerance."""

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints
from flrcore.inference.samples import Samples
from flrcore.monitoring.splits import RIDGE, pooled_fit

_PLACES_PER_STRETCH = 6
# The size here averages the X of both sides, while the test takes the later one, so a smaller one may pass it.
_SLACK = 0.7
# The test itself asks for about four.
_STANDARD_ERRORS = 2.5


def candidate_edges(sample: Samples, tolerance: float, components: int, distance: str, margin: int) -> Ints:
    """The edges of stretches of at least `margin` curves, from 0 to the end of one sample.

    The series is split again and again whatever the sizes, since a change that is later undone hides from
    any single split. Then the smallest cuts go, until all that are left are about the tolerance or more.
    """
    sums = _Sums(sample, components, max(margin // _PLACES_PER_STRETCH, 1), distance == "total")
    places = sums.places
    edges = np.array([0, len(places) - 1])
    while True:
        after = np.searchsorted(edges, np.arange(len(places))).clip(1)
        start, stop = edges[after - 1], edges[after]
        cuts = np.flatnonzero(np.minimum(places - places[start], places[stop] - places) >= margin)
        if not len(cuts):
            break
        cuts = cuts[np.argsort(-sums.explained(start[cuts], cuts) - sums.explained(cuts, stop[cuts]))]
        edges = np.union1d(edges, cuts[np.unique(start[cuts], return_index=True)[1]])

    # A slope moves the predictions least if it changes along the weakest component.
    least = (
        _SLACK * tolerance * (np.sqrt(sample.eigenvalues[0, components - 1]) if distance == "slope" else 1)
    )
    while len(edges) > 2:
        kept = without_weakest(edges, -sums.least_sizes(edges), -least)
        if len(kept) == len(edges):
            break
        edges = kept
    return np.asarray(places[edges])


def without_weakest(edges: Ints, weakness: Floats, limit: float) -> Ints:
    """Drop each inner edge whose weakness reaches the limit and exceeds its neighbours'."""
    padded = np.pad(weakness, 1, constant_values=-np.inf)
    weakest = (weakness >= limit) & (weakness >= padded[:-2]) & (weakness > padded[2:])
    return np.delete(edges, 1 + np.flatnonzero(weakest))


class _Sums:
    """Running moments of the pooled fit's residuals, from which any stretch is refitted without its curves."""

    def __init__(self, sample: Samples, components: int, step: int, with_level: bool) -> None:
        scores, residuals = pooled_fit(sample, components)
        z, e, curves = scores[0, :, : components + 1], residuals[0], int(sample.curves[0])
        self.places, self._with_level = np.r_[0:curves:step, curves], with_level
        z, e = (
            np.pad(rows, ((step, -curves % step), (0, 0))).reshape(-1, step, rows.shape[1]) for rows in (z, e)
        )
        products = z.mT @ e
        self._gram, self._cross = (z.mT @ z).cumsum(axis=0), products.cumsum(axis=0)
        # Differences of neighbouring sums show dependent noise, and hardly any lasting change.
        steps = np.diff(products.reshape(len(products), -1), axis=0, prepend=0) / np.sqrt(2 * step)
        self._noise = squared_norms(steps).cumsum()
        self._overlap = (np.vecdot(steps, np.roll(steps, 2, axis=0)) ** 2).cumsum()

    def explained(self, start: Ints, stop: Ints) -> Floats:
        """The sum of squares that each stretch's own fit explains, as far as it counts in the distance."""
        gram, cross = self._gram[stop] - self._gram[start], self._cross[stop] - self._cross[start]
        solved = np.linalg.solve(gram + RIDGE * np.eye(gram.shape[1]), cross @ cross.mT)
        level = 0 if self._with_level else squared_norms(cross[:, 0]) / gram[:, 0, 0]
        explained: Floats = np.trace(solved, axis1=1, axis2=2) - level
        return explained

    def least_sizes(self, edges: Ints) -> Floats:
        """A rough lower bound on the change across each inner edge."""
        start, stop, curves = edges[:-2], edges[2:], np.diff(self.places[edges])
        apart, scale = self.explained(edges[:-1], edges[1:]), 1 / curves[:-1] + 1 / curves[1:]
        noise, overlap = (
            (sums[stop] - sums[start]) / (stop - start) for sums in (self._noise, self._overlap)
        )
        squared = np.maximum(apart[:-1] + apart[1:] - self.explained(start, stop) - noise, 0)
        # The noise along one direction, which is all of it for a scalar and little of it for a rough curve.
        margin = _STANDARD_ERRORS * np.sqrt(ratio(overlap, noise))
        sizes: Floats = np.sqrt(scale) * (np.sqrt(squared) - margin)
        return sizes
