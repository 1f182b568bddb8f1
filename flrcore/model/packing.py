"""A model as one row of numbers, so that it is fitted once and stored."""

import math
from dataclasses import astuple

import numpy as np

from flrcore.arrays import Floats
from flrcore.model.fit import Episode, Model
from flrcore.model.terms import GROUPS, Regressors

_ARRAYS = ("coefficients", "influence", "residuals", "unfitted", "periods", "outliers")
_NUMBERS = ("spread", "mean_size", "reach", "gain", "components")


def pack(model: Model) -> Floats:
    """Each array follows its number of dimensions and its shape."""
    arrays = [
        np.array([getattr(model, name) for name in _NUMBERS]),
        np.array([astuple(episode) for episode in model.episodes]),
        np.array([GROUPS.index(name) for name in model.mappings]),
        *(getattr(model, name) for name in _ARRAYS),
        *vars(model.regressors).values(),
        *model.mappings.values(),
    ]
    return np.concatenate([part for a in arrays for part in ((a.ndim, *a.shape), a.ravel())], dtype=float)


def unpack(row: Floats) -> Model:
    arrays = []
    while len(row):
        shape = row[1 : 1 + int(row[0])].astype(int).tolist()
        stop = 1 + len(shape) + math.prod(shape)
        arrays.append(row[1 + len(shape) : stop].reshape(shape))
        row = row[stop:]
    numbers, episodes, groups, coefficients, influence, residuals, unfitted, periods, wild, *rest = arrays
    spread, mean_size, reach, gain, components = numbers.tolist()
    return Model(
        Regressors(*rest[: -len(groups)]),
        {GROUPS[int(group)]: mapping for group, mapping in zip(groups, rest[-len(groups) :], strict=True)},
        coefficients,
        influence,
        periods.astype(np.int64),
        residuals,
        spread,
        mean_size,
        int(components),
        unfitted,
        reach,
        gain,
        wild.astype(np.int64),
        tuple(Episode(int(a), int(b), size, gap, bool(out)) for a, b, size, gap, out in episodes.tolist()),
    )
