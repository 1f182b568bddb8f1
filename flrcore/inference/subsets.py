"""The spectral cut-off fit, made afresh on each subset of a sample from its blocks' moments."""

from typing import NamedTuple

import numpy as np

from flrcore.algebra import ROUNDING, leading_eigenpairs, ratio, squared_norms
from flrcore.arrays import Bools, Floats
from flrcore.curves.paired import whole
from flrcore.inference.design import Design
from flrcore.inference.samples import Samples, samples_of


class SubsetFits(NamedTuple):
    """Fits on (m, 1 + S) subsets, the whole sample first. The slope of each is `directions.mT @ images`."""

    mean_x: Floats
    mean_y: Floats
    directions: Floats  # (m, 1 + S, k, p): the eigenvectors, and 0 beyond the subset's rank
    images: Floats  # (m, 1 + S, k, q)

    @property
    def deficient(self) -> Bools:
        """(m,): whether some subset's X has a rank below k."""
        return np.asarray((squared_norms(self.directions) == 0).any(axis=(1, 2)))

    def pack(self) -> Floats:
        """(m, 1 + S, 1 + k, p + q): the means, then each component."""
        return np.block([[self.mean_x[:, :, None], self.mean_y[:, :, None]], [self.directions, self.images]])

    @classmethod
    def unpack(cls, packed: Floats, p: int, k: int) -> "SubsetFits":
        """Read the first k components of what `pack` gave for an X of p coordinates."""
        return cls(
            packed[..., 0, :p], packed[..., 0, p:], packed[..., 1 : 1 + k, :p], packed[..., 1 : 1 + k, p:]
        )


def fit_subsets(samples: Samples, components: int, design: Design) -> tuple[SubsetFits, Floats]:
    """Fit Y on the leading components of each subset's own X, and give the covariance of that X too."""
    p = samples.x.shape[2]
    regressors = samples.by_block(np.concatenate([samples.present[..., None], samples.x], axis=2))
    moments = regressors.mT @ np.concatenate([regressors, samples.by_block(samples.y)], axis=3)
    members = np.vstack([np.ones(design.blocks), design.members])
    sums = (members @ moments.reshape(*moments.shape[:2], -1)).reshape(len(moments), -1, *moments.shape[2:])
    means = sums / sums[..., :1, :1]
    mean = means[..., 0, 1:]
    centred = means[..., 1:, 1:] - mean[..., :p, None] * mean[..., None, :]
    values, vectors = leading_eigenpairs(centred[..., :p])
    values = values[..., :components, None]
    directions = vectors[..., :components].mT * (values > ROUNDING * samples.eigenvalues[:, None, :1, None])
    mean_x, mean_y = samples.mean_x[:, None] + mean[..., :p], samples.mean_y[:, None] + mean[..., p:]
    return SubsetFits(mean_x, mean_y, directions, ratio(directions @ centred[..., p:], values)), centred[
        ..., :p
    ]


def reference_subsets(x: Floats, y: Floats, components: int, design: Design, frozen: bool) -> Floats:
    """The packed fits on each subset of one reference, or only on the whole of a `frozen` one."""
    fits, _ = fit_subsets(samples_of(x, y, whole(x), design), components, design)
    return np.ascontiguousarray(fits.pack()[:, : 1 if frozen else None])
