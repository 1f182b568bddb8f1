"""The paper's method: the distance on growing prefixes of a window, each fitted afresh."""

import numpy as np

from flrcore.algebra import squared_norms
from flrcore.arrays import Floats, Ints, Reasons
from flrcore.inference.components import SpectralFit, spectral_fit
from flrcore.inference.decide import Evidence, Pivot
from flrcore.inference.design import Design
from flrcore.inference.windows import Windows


def sequential_distances(windows: Windows, components: Ints, design: Design) -> tuple[Floats, Reasons]:
    """Return the (m, 3, prefixes) squared distances, the whole window's last, and why a window has none.

    An estimated reference is refitted too: each prefix is compared with the same prefix of the reference.
    A frozen one is its whole fit on the same number of components.
    """
    counts, k = design.edges(windows.curves)[:, 1:], int(components.max())
    members = (windows.present.cumsum(axis=1)[:, None] <= counts[..., None]) & (windows.present[:, None] > 0)
    references = [each.prefixes for _, each in windows.parts if each.prefixes]
    # With a known slope the residual stands in for Y, and is compared with a slope of 0.
    y = windows.take(lambda each: each.y if references else each.residuals)
    ours, covariance = spectral_fit(windows.take(lambda each: each.drivers.x), y, k, members)
    used = np.arange(k) < components[:, None, None, None]
    directions, level, fits = ours.directions * used, ours.mean_y, [ours]
    gap = directions @ ours.images
    if references:
        theirs = SpectralFit(*(np.array(field)[windows.owner] for field in zip(*references, strict=True)))
        slope, fits = (theirs.directions[..., :k] * used) @ theirs.images[..., :k, :], [ours, theirs]
        level = level - theirs.mean_y - np.vecmat(ours.mean_x - theirs.mean_x, slope)
        # A frozen slope is compared on the window's components alone.
        gap -= directions @ (directions.mT @ slope) if slope.shape[1] == 1 else slope
    prediction = np.maximum(np.einsum("mspq,mspq->ms", covariance @ gap, gap), 0)
    squared = np.stack(
        [squared_norms(gap).sum(axis=2), prediction, prediction + squared_norms(level)], axis=1
    )
    ranks = np.min([np.count_nonzero(fit.eigenvalues, axis=2).min(axis=1) for fit in fits], axis=0)
    reasons = np.full(len(ranks), "", object)
    for n in np.flatnonzero(ranks < components):
        reasons[n] = (
            f"X varies in fewer than {components[n]} directions in one of the subsets that method paper fits; "
            "use fewer components or method rotated"
        )
    return squared, reasons


def self_normalise(squared: Floats, floor: Floats, design: Design) -> Evidence:
    """Normalise each window's squared distance by its departures from those of its prefixes."""
    whole = squared[..., -1]
    normaliser = np.sqrt((squared[..., :-1] - whole[..., None]) ** 2 @ design.weights)
    pivot = Pivot(whole, np.zeros_like(whole), normaliser, 1.0).above(floor)
    return Evidence(np.sqrt(whole), 0.0, pivot, pivot)
