"""The spectral cut-off fit, and the choice of how many principal components of X it has."""

from numbers import Integral
from typing import NamedTuple

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Bools, Floats
from flrcore.curves.paired import require
from flrcore.errors import InputError
from flrcore.inference.design import Method, design_of

VARIANCE_SHARE = 0.95
LARGEST_VALUE = 1e60


class SpectralFit(NamedTuple):
    """The regression of Y on X's k leading components, in s subsets of a sample. Its slope is `directions @ images`.

    Several samples may be stacked along further leading axes.
    """

    mean_x: Floats  # (s, p)
    mean_y: Floats  # (s, q)
    eigenvalues: Floats  # (s, p), exactly 0 beyond the rank
    directions: Floats  # (s, p, k)
    images: Floats  # (s, k, q), 0 beyond the rank


def spectral_fit(
    x: Floats, y: Floats, components: int, members: Bools | None = None
) -> tuple[SpectralFit, Floats]:
    """Fit the subsets whose curves `members`, (s, curves), marks, and give the covariance of their X too.

    The last subset, and by default the only one, is the whole sample.
    """
    members = np.ones((1, len(x)), bool) if members is None else members
    weights = members / members.sum(axis=-1, keepdims=True)
    mean_x, mean_y = weights @ x, weights @ y
    # One subset is centred at a time, since there may be a hundred.
    centred = (
        (x - mean_x[..., [s], :]) * np.sqrt(weights[..., s, :, None]) for s in range(weights.shape[-2])
    )
    covariance = np.stack([rows.mT @ rows for rows in centred], axis=-3)
    values, vectors = leading_eigenpairs(covariance)
    values *= values > rounding_variance(values[..., -1:, 0], mean_x)[..., None]
    directions = vectors[..., :components]
    scores = (x - mean_x[..., -1:, :])[..., None, :, :] @ directions
    scores -= weights[..., None, :] @ scores
    cross = (scores.mT * weights[..., None, :]) @ (y - mean_y[..., -1:, :])[..., None, :, :]
    images = ratio(cross, values[..., :components, None])
    return SpectralFit(mean_x, mean_y, values, directions, images), covariance


def rounding_variance(largest: Floats, mean: Floats) -> Floats:
    """Return the variance that is mere rounding error in an X with this `largest` eigenvalue and this mean."""
    return np.maximum(ROUNDING * largest, ROUNDING**2 * squared_norms(mean))


class Description(NamedTuple):
    """The spectral cut-off fit of one sample, in figures. Where there is a `reason` the floats are NaN."""

    components: int
    reason: str
    share: float = np.nan  # of the variance of X that the components hold
    spread: float = np.nan  # the root of the total variance of Y
    slope_norm: float = np.nan


def describe(
    x: Floats,
    y: Floats,
    components: int | None = None,
    curves: int | None = None,
    method: Method = "rotated",
    role: str = "reference",
) -> Description:
    """Fit a sample, choosing k where `components` is None. A reason calls the sample by its `role`.

    The choice is the fewest components that hold 95% of the variance of X, at least 2 where the rank
    allows, and at most a tenth of the method's smallest subset. That subset is taken of the sample or,
    if shorter, of a window of so many `curves`.
    """
    k = components or 1
    if reason := too_short(len(x), k + 1, role) or too_large(float(np.vdot(x, x) + np.vdot(y, y)), role):
        return Description(k, reason)
    shortest = len(x) if curves is None else min(len(x), curves)
    most = int(round(shortest * design_of(method).fractions.min(), 8) // 10)
    fit, _ = spectral_fit(x, y, max(k, most) if components is None else k)
    values, spread = fit.eigenvalues[0], np.linalg.norm(y - fit.mean_y) / np.sqrt(len(y))
    rank = int(np.count_nonzero(values))
    if components is None:
        enough = 1 + int(np.sum(values.cumsum() < VARIANCE_SHARE * values.sum()))
        k = max(min(max(enough, 2), rank, most), 1)
    if rank and spread <= ROUNDING * np.linalg.norm(fit.mean_y):
        return Description(
            k, f"Y is stuck: every curve in the {role} is the same; Y must vary between curves"
        )
    if reason := too_flat(rank, k, role):
        return Description(k, reason)
    share, slope_norm = values[:k].sum() / values.sum(), np.linalg.norm(fit.images[0, :k])
    return Description(k, "", float(share), float(spread), float(slope_norm))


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
    found = describe(x, y, k, curves, method, role)
    require(found.reason)
    return int(found.components), found.share


def too_short(curves: int, needed: int, role: str) -> str:
    """Return the reason why a sample has too few curves, or else the empty string."""
    return f"too few curves: the {role} has {curves} and needs at least {needed}" if curves < needed else ""


def too_large(sum_of_squares: float, role: str) -> str:
    """Return the reason why a sample's values could overflow, or else the empty string."""
    fits = sum_of_squares < LARGEST_VALUE**2
    return "" if fits else f"the {role} holds values beyond {LARGEST_VALUE:g}; mark them as missing"


def too_flat(rank: int, components: int, role: str) -> str:
    """Return the reason why an X of this rank lacks so many components, or else the empty string."""
    if rank >= components:
        return ""
    if not rank:
        return f"X is flat: every curve in the {role} is the same; X must vary between curves"
    return f"X varies in only {rank} of the {components} directions needed in the {role}; use at most {rank} components"
