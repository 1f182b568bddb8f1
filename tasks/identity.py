"""Names for rows, made from their inputs, so that a step computes only the rows that it has not seen."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flrcore.arrays import Ints
from flrwatch.store.cache import Columns

Ids = NDArray[np.uint64]


def mix(*parts: ArrayLike) -> Ids:
    """Hash whole numbers, row by row, with the finaliser of SplitMix64."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def range_sums(values: NDArray[np.generic], ranges: Ints) -> Ids:
    """The sum of `values` over each half-open range of rows, modulo 2^64."""
    running = np.cumulative_sum(values, dtype=np.uint64, include_initial=True)
    return running[ranges[:, 1]] - running[ranges[:, 0]]


def find(ids: Ids, among: Ids | None) -> Ints:
    """Where each id is in `among`, or -1."""
    if among is None or not len(among):
        return np.full(len(ids), -1)
    order = np.argsort(among)
    places = order[np.searchsorted(among[order], ids).clip(max=len(among) - 1)]
    return np.where(among[places] == ids, places, -1)


def reuse(ids: Ids, previous: Columns, compute: Callable[[Ints], Columns]) -> Columns:
    """One row per id: taken from `previous` if it is there, else from `compute(the missing rows)`."""
    places = find(ids, previous.get("id"))
    missing = np.flatnonzero(places < 0)
    fresh = compute(missing)
    if len(missing) == len(ids):
        return fresh | {"id": ids}
    merged: Columns = {"id": ids}
    for name, values in fresh.items():
        merged[name] = previous[name].take(places, axis=0)
        merged[name][missing] = values
    return merged
