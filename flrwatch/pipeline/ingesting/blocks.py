"""Telling, from two sums for each block of periods, that a source's older cells are as they were last seen.

Every reading is still hashed, but a run need not list millions of cells to find that none of them has changed.
"""

from dataclasses import replace

import numpy as np

from flrwatch.pipeline.timeline import Cells
from flrwatch.schemas.limits import FAR_PERIOD
from flrwatch.store.arrays import Ids
from flrwatch.store.history import Ledger, on_common_names

BLOCK = 32
"""Periods. Blocks start at its multiples, so it is a power of two."""
# Late readings are usual for this many periods, and a block that differs costs another scan.
RECENT = 7
_BITS = 2**56 - 1
WEIGHED = f"(sum((hash & {_BITS})::BIGINT * (period & {BLOCK - 1})) & {_BITS})::UBIGINT"
"""SQL for the second sum. It changes when readings move from one period of a block to another."""


def first_recent(known: Ledger, until: int) -> int:
    """The period from which cells are looked at one by one."""
    periods = known.cells.period
    return (min(int(periods.max()), until) - RECENT) & -BLOCK if len(periods) else -FAR_PERIOD


def differing(blocks: Ledger, weighed: Ids, known: Ledger) -> Cells:
    """The first cell of each block whose sums are not those of the `known` cells in it."""
    cells = known.cells
    keys = cells.keys & -BLOCK
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    weights = np.subtract(cells.keys, keys, out=keys).view(np.uint64)
    weights *= cells.seen
    sums, weighed_sums = (
        np.add.reduceat(cells.seen, starts),
        np.add.reduceat(weights, starts) & np.uint64(_BITS),
    )
    firsts = Ledger(known.names, replace(cells[starts], period=cells.period[starts] & -BLOCK))
    old, new = on_common_names(firsts, blocks)
    places = old.cells.places_of(new.cells)
    same = (places >= 0) & (sums[places] == blocks.cells.seen) & (weighed_sums[places] == weighed)
    return Cells(blocks.cells.segment, blocks.cells.period)[~same]
