"""Hold each window's measurements against the tolerance: decisions, and their alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from flrcore.arrays import Bools, Floats, Ints
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.design import DISTANCES
from flrcore.monitoring.alarms import LookLaw, look_law, p_alarm
from flrwatch.digests import digest
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.rows import BOUNDS, Results, of_windows, repeated
from flrwatch.pipeline.steps import step
from flrwatch.schemas.monitor import Monitor
from flrwatch.store import state
from flrwatch.store.arrays import Strings
from flrwatch.tasks.estimate import Estimates, WindowTable, watermarks
from flrwatch.tasks.fit import NO_SCALE, tolerances
from flrwatch.tasks.screen import Screened
from flrwatch.tasks.segments import SegmentData

REJECTED = "periods were left out because Y was infinite or outside `valid`, and a change may lie in them"
DEAD = "Y read zero or was stuck in some periods, which count as observed"
OUTLIERS = "Y has wild readings, which count as observed; if they are false, set `valid` or `missing`"

_simulated_law = cache(look_law)


@dataclass(frozen=True, eq=False)
class Decisions(WindowTable):
    """The fields after `bounds` are columns of the table `decisions`."""

    components: Ints
    bounds: Floats
    """(windows, DISTANCES, BOUNDS)."""
    n_curves: Ints
    variance_share: Floats
    statistic: Floats
    p_deviation: Floats
    p_equivalence: Floats
    tolerance: Floats
    decision: Strings
    reason: Strings
    alarm: Bools
    p_alarm: Floats

    def own_bounds(self, monitor: Monitor) -> Floats:
        """Return (BOUNDS, windows) on the monitor's distance."""
        bounds: Floats = self.bounds[:, DISTANCES.index(monitor.distance)].T
        return bounds

    def evaluated(self, segments: int) -> list["Decisions"]:
        """Return each segment's windows that were evaluated."""
        rows = self[self.decision != "not_evaluated"]
        edges = rows.segment.searchsorted(np.arange(segments + 1)).tolist()
        return [rows[start:stop] for start, stop in pairwise(edges)]


@step(
    {"distance", "tolerance", "alpha", "horizon", "alarm_scope"},
    lambda batch: (batch.fleet if batch.monitor.alarm_scope == "fleet" else None,),
)
def test(
    batch: Batch,
    before: Decisions | None,
    segments: Sequence[SegmentData],
    estimates: Estimates,
    screened: Sequence[Screened],
) -> Decisions:
    """Decide the windows that are new or changed."""
    monitor, since = batch.monitor, watermarks(segments, before)
    new = estimates[estimates.end >= since[estimates.segment]]
    tolerance = tolerances(monitor, new.sizes)
    edges = pairwise(new.segment.searchsorted(np.arange(len(segments) + 1)).tolist())
    ends = (new.end[start:stop] for start, stop in edges)
    dead = np.concatenate(
        [
            own.count_in(end + 1 - monitor.window, end, dead=True)
            for own, end in zip(screened, ends, strict=True)
        ]
    )
    every = _qualified(decide(new.values.swapaxes(0, 1), tolerance, monitor.alpha, monitor.method), new, dead)
    own = Verdicts(*(field[DISTANCES.index(monitor.distance)] for field in every))
    reason = np.where(new.reason != "", new.reason, own.reason.astype(object))
    reason[(reason == "") & np.isnan(tolerance)] = NO_SCALE
    p_segment = p_alarm(_look_law(batch), own.p_deviation)
    sharing = batch.fleet_size(new.end) if monitor.alarm_scope == "fleet" else 1
    return Decisions(
        new.segment,
        new.end,
        new.components,
        bounds=np.array([every.estimate, every.lower, every.upper]).T,
        n_curves=new.n_curves,
        variance_share=new.variance_share,
        statistic=own.statistic,
        p_deviation=own.p_deviation,
        p_equivalence=own.p_equivalence,
        tolerance=tolerance,
        decision=own.decision.astype(object),
        reason=reason,
        alarm=(own.decision == "deviation") & (p_segment * sharing < monitor.alpha),
        p_alarm=p_segment,
    ).after(before, since)


def _qualified(found: Verdicts, estimates: Estimates, dead: Ints) -> Verdicts:
    """Withhold `equivalent` from a window that lost evidence or holds `dead` periods, and say what clouds one."""
    withheld = (found.decision == "equivalent") & (estimates.rejected + dead > 0)
    clouded = (found.decision == "inconclusive") & (estimates.outliers > 0)
    left = (found.decision == "inconclusive") & (estimates.outside != "")
    return found._replace(
        decision=np.where(withheld, "inconclusive", found.decision),
        upper=np.where(withheld, np.inf, found.upper),
        p_equivalence=np.where(withheld, 1, found.p_equivalence),
        reason=np.select(
            [(dead > 0) & (found.reason == ""), withheld, left, clouded],
            [DEAD, REJECTED, estimates.outside.astype(str), OUTLIERS],
            found.reason,
        ),
    )


def _look_law(batch: Batch) -> LookLaw:
    """Return the law of repeated looks, which is simulated once for all batches, monitors and runs that share it."""
    monitor = batch.monitor
    looks = monitor.window, monitor.every, monitor.horizon, monitor.method
    path = batch.folder.with_name(f"looks-{digest(looks)}") / "law"
    if saved := state.load(path):
        law: LookLaw = saved.value
        return law
    state.save(path, law := _simulated_law(*looks))
    return law


def add_decisions(results: Results, batch: Batch, decisions: Decisions) -> None:
    monitor, new = batch.monitor, decisions[decisions.end >= results.since[decisions.segment]]
    evaluated, count = new.decision != "not_evaluated", len(new.end)
    results.extend(
        "decisions",
        {
            **{name: column for name, column in new.columns().items() if name not in ("end", "bounds")},
            **of_windows(monitor, new.segment, new.end),
            **dict(zip(BOUNDS, np.where(evaluated, new.own_bounds(monitor), np.nan), strict=True)),
            "components": np.where(evaluated, new.components, np.nan),
            "p_alarm_fleet": np.minimum(new.p_alarm * batch.fleet_size(new.end), 1),
            "distance": repeated(monitor.distance, count),
            "method": repeated(monitor.method, count),
        },
    )
    new = new[evaluated]
    results.extend(
        "distances",
        {
            **of_windows(monitor, *np.tile([new.segment, new.end], len(DISTANCES))),
            **dict(zip(BOUNDS, new.bounds.T.reshape(len(BOUNDS), -1), strict=True)),
            "distance": np.repeat(np.array(DISTANCES, object), len(new.end)),
        },
    )
