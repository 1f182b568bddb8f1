"""Choose how many principal components of X a test compares, and describe the fit on them."""

from dataclasses import dataclass
from numbers import Integral

import numpy as np

from flrcore.algebra import ratio, squared_norms
from flrcore.arrays import Floats, Ints, Texts
from flrcore.curves.paired import require, whole
from flrcore.errors import InputError
from flrcore.inference.design import Method, design_of
from flrcore.inference.samples import batches, lengths, samples_of, too_short

VARIANCE_SHARE = 0.95


@dataclass(frozen=True)
class Description:
    """The spectral cut-off fit of each sample. Where `reason` is not empty the floats are NaN."""

    components: Ints  # k; at least 1, also where there is a reason
    share: Floats  # of the variance of X that the k components hold
    spread: Floats  # root of the total variance of Y
    slope_norm: Floats
    r_squared: Floats
    reason: Texts


def describe(
    x: Floats,
    y: Floats,
    ranges: Ints,
    components: int | None = None,
    curves: Ints | None = None,
    method: Method = "rotated",
    role: str = "reference",
) -> Description:
    """Fit each sample, choosing k where `components` is None.

    The choice is the fewest components that hold 95% of the variance of X, at least 2 where the rank
    allows, and at most a tenth of the method's smallest subset. That subset is taken of the sample or,
    if shorter, of a window of `curves` curves. Reasons call the sample by its `role`.
    """
    count = len(ranges)
    k = np.full(count, components or 1)
    shortest = lengths(ranges) if curves is None else np.minimum(lengths(ranges), curves)
    most = (np.round(shortest * design_of(method).fractions.min(), 8) // 10).astype(np.int64)
    figures = np.full((4, count), np.nan)
    reasons = too_short(ranges, k + 1, role)
    for index, _ in batches(ranges, k, reasons == "", max(x.shape[1], y.shape[1])):
        samples = samples_of(x, y, ranges[index])
        total = samples.eigenvalues.sum(axis=1)
        if components is None:
            enough = 1 + (samples.eigenvalues.cumsum(axis=1) < VARIANCE_SHARE * total[:, None]).sum(axis=1)
            k[index] = np.minimum(np.maximum(enough, 2), np.minimum(samples.rank, most[index])).clip(1)
        kept = samples.leading(k[index])
        values = samples.eigenvalues[:, : kept.shape[1]] * kept
        explained = squared_norms(samples.regress(samples.scores(kept), samples.y))[:, 1:]
        figures[:, index] = (
            ratio(values.sum(axis=1), total),
            np.sqrt(samples.variance_y),
            np.sqrt(ratio(explained, values).sum(axis=1)),
            samples.r_squared(k[index]),
        )
        reasons[index] = samples.faults(k[index], role)
    share, spread, slope_norm, r_squared = np.where(reasons == "", figures, np.nan)
    return Description(k, share, spread, slope_norm, r_squared, reasons.astype(np.str_))


def choose_components(
    x: Floats,
    y: Floats,
    k: int | None,
    role: str = "sample",
    curves: int | None = None,
    method: Method = "rotated",
) -> tuple[int, float]:
    """Check or choose k, and give the share of the variance of X that it holds."""
    if k is not None and (isinstance(k, bool) or not isinstance(k, Integral) or k < 1):
        raise InputError(f"k must be a whole number of components, at least 1, or None; got {k!r}.")
    found = describe(x, y, whole(x), k, np.array([curves or len(x)]), method, role)
    require(found.reason[0])
    return int(found.components[0]), float(found.share[0])
