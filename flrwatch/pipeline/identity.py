"""Names for rows, made from their inputs, so that a step computes only the rows that it has not seen."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flrcore.arrays import Ints
from flrwatch.store.arrays import Arrays, Ids


@dataclass(frozen=True, eq=False)
class Rows(Arrays):
    """Every field has a row for each id."""

    id: Ids


R = TypeVar("R", bound=Rows)


def mix(*parts: ArrayLike) -> Ids:
    """Hash whole numbers, row by row, with the finaliser of SplitMix64."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            state = (state ^ (state >> np.uint64(shift))) * np.uint64(factor)
        state ^= state >> np.uint64(31)
    return state


def hashed(names: Iterable[str]) -> Ids:
    return np.frombuffer(b"".join(hashlib.sha256(name.encode()).digest()[:8] for name in names), "<u8")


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


def reuse(ids: Ids, before: R | None, compute: Callable[[Ints], R]) -> R:
    """One row per id: taken from `before` if it is there, else from `compute(the missing rows)`."""
    places = find(ids, before.id if before else None)
    missing = np.flatnonzero(places < 0)
    if before is None or len(missing) == len(ids):
        return compute(missing)
    if not len(missing):
        return before[places]
    # Rows that follow one another, in either part, are copied as one run.
    parts, is_new = (before, compute(missing)), places < 0
    places[missing] = np.arange(len(missing))
    starts = np.flatnonzero(np.r_[True, (np.diff(places) != 1) | np.diff(is_new)])
    runs = zip(is_new[starts].tolist(), places[starts], np.diff(starts, append=len(ids)), strict=True)
    return before.join([parts[new][start : start + length] for new, start, length in runs])
