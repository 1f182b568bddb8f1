"""Names for rows, made from their inputs, so that a step computes only the rows that it has not seen."""

import hashlib
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flrcore.arrays import Ints
from flrwatch.store.arrays import Ids
from flrwatch.store.splicing import Rows as Rows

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
    # Ids are evenly spread, so their low bits can serve as a hash table. It misses those that share a slot.
    mask = np.uint64(2 ** (2 * len(among)).bit_length() - 1)
    table, slots = np.zeros(int(mask) + 1, np.int32), (among & mask).view(np.int64)
    table[slots] = rows = np.arange(len(among), dtype=np.int32)
    places = table.take((ids & mask).view(np.int64)).astype(np.int64)
    missed, hidden = np.flatnonzero(among.take(places) != ids), np.flatnonzero(table.take(slots) != rows)
    places[missed] = -1
    if len(missed) and len(hidden):
        hidden, missed = hidden[np.argsort(among[hidden])], missed[np.argsort(ids[missed])]
        nearest = hidden[np.searchsorted(among[hidden], ids[missed]).clip(max=len(hidden) - 1)]
        places[missed] = np.where(among[nearest] == ids[missed], nearest, -1)
    return places


def reuse(ids: Ids, before: R | None, compute: Callable[[Ints], R]) -> R:
    """One row per id: taken from `before` if it is there, else from `compute(the missing rows)`."""
    places = find(ids, before.id if before else None)
    missing = np.flatnonzero(places < 0)
    if before is None or len(missing) == len(ids):
        return compute(missing)
    places[missing] = len(before.id) + np.arange(len(missing))
    return before.spliced(places, compute(missing) if len(missing) else None)
