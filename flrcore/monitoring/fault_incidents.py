"""Group faulty periods into incidents on the readings, and hand a spike that lasts over to the relation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Floats, Ints
from flrcore.monitoring.faults import SOUND, SPIKE, STUCK, Faults


@dataclass(frozen=True)
class FaultIncident:
    """Faulty periods that follow one another closely.

    Attributes:
        kind: Its place in `faults.KINDS`.
        rows: The rows that show this kind of fault. Spikes beside zeros or a standstill are not among them.
        opened: The first faulty row.
        recovered: The row after the last faulty one; None while the incident is open.
        resolved: The row after which it was over; None while it is open.
        ended_by: `recovery`, or `change` if another kind of fault took over.
    """

    kind: int
    rows: tuple[int, ...]
    opened: int
    recovered: int | None = None
    resolved: int | None = None
    ended_by: str | None = None

    def reading(self, observed: Floats, expected: Floats) -> float:
        """Return the spike's peak, or the value of the latest standstill, given the curves of its `rows`."""
        peak = observed.flat[np.abs(observed - expected).argmax()]
        value = peak if self.kind == SPIKE else np.median(observed[-1]) * (self.kind == STUCK)
        return float(value * np.sqrt(observed.shape[1]))


def fault_incidents(
    faults: Faults, clean: int, changes: Sequence[range] = ()
) -> tuple[list[FaultIncident], list[int | None]]:
    """Return the incidents on the readings, and for each of `changes` the row at which it opened as a spike, if it did.

    Args:
        clean: An incident is resolved by this many sound rows in a row.
        changes: For each incident on the relation, the rows from its onset up to the one that opened it.
    """
    kinds = faults.kinds * (faults.kinds >= SPIKE)
    began: list[int | None] = [None] * len(changes)
    spikes = np.flatnonzero(kinds == SPIKE)
    proofs = spikes + faults.lasting[spikes].clip(0)
    for proof in np.unique(proofs).tolist():
        own = spikes[proofs == proof]
        for n, change in enumerate(changes):
            # The alarm dates a change after the periods that it never saw, and it needs some time to be sure.
            is_part = change.start - 1 <= proof and (faults.lasting[own[0]] >= 0 or proof < change.start)
            if is_part and own[0] < change.stop <= proof + clean:
                if began[n] is None and not kinds[max(own[0] - clean, 0) : own[0]].any():
                    began[n] = int(own[0])
                kinds[own] = SOUND
                break
    return _grouped(np.flatnonzero(kinds), kinds, clean), began


def _grouped(rows: Ints, kinds: NDArray[np.int8], clean: int) -> list[FaultIncident]:
    found: list[FaultIncident] = []
    for group in np.split(rows, np.flatnonzero(np.diff(rows) > clean) + 1) if len(rows) else ():
        kind, opened = int(kinds[group[0]]), int(group[0])
        own: list[int] = []
        for row, shown in zip(group.tolist(), kinds[group].tolist(), strict=True):
            if shown not in (kind, SPIKE):
                # A meter that fails in the middle of a period may show as a spike in that one.
                if kind != SPIKE or opened < row - 1:
                    found.append(FaultIncident(kind, tuple(own), opened, own[-1] + 1, row, "change"))
                    opened = row
                kind, own = shown, []
            if shown == kind:
                own.append(row)
        incident, last = FaultIncident(kind, tuple(own), opened), int(group[-1])
        if last + clean < len(kinds):
            incident = replace(incident, recovered=last + 1, resolved=last + clean, ended_by="recovery")
        found.append(incident)
    return found
