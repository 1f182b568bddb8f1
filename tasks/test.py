"""Hold each window's measurements against the tolerance: decisions, and their alarms."""

import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.inference.measure import DISTANCES
from flrcore.monitoring.alarms import LookLaw, look_law, p_alarm
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import mix, reuse
from flrwatch.pipeline.segment.fitting import NO_SCALE, tolerances
from flrwatch.pipeline.steps import Kept, cached
from flrwatch.pipeline.values.decisions import Decisions, Tested
from flrwatch.pipeline.values.estimates import Estimates, verdicts
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.arrays import Arrays, Ids
from flrwatch.store.cache import Entry

_simulating = threading.Lock()


@cached(
    {"distance", "tolerance", "alpha", "horizon", "alarm_scope"},
    lambda batch: (batch.fleet_size(batch.windows.period),),
)
def test(batch: Batch, before: Decisions | None, estimates: Kept[Estimates]) -> Decisions:
    """Decide the windows that are new or changed."""
    measured, fleet = estimates.of(batch), batch.fleet_size(batch.windows.period)
    ids = mix(measured.id, fleet)
    return reuse(ids, before, lambda rows: _decide(batch, ids[rows], measured[rows], fleet[rows]))


def _decide(batch: Batch, ids: Ids, measured: Estimates, fleet: Ints) -> Decisions:
    monitor = batch.monitor
    tolerance = tolerances(monitor, measured.sizes)
    every = {
        distance: measured.qualify(verdicts(monitor, measured.values, tolerance, distance))
        for distance in DISTANCES
    }
    own = every[monitor.distance]
    reason = np.where(measured.reason != "", measured.reason, own.reason.astype(object))
    reason[(reason == "") & np.isnan(tolerance)] = NO_SCALE

    p_segment = p_alarm(_look_law(monitor, batch.cache), own.p_deviation)
    p_fleet = np.minimum(p_segment * fleet, 1)
    alarm = (own.decision == "deviation") & (
        (p_fleet if monitor.alarm_scope == "fleet" else p_segment) < monitor.alpha
    )
    windows = Tested(
        n_curves=measured.n_curves,
        variance_share=measured.variance_share,
        statistic=own.statistic,
        p_deviation=own.p_deviation,
        p_equivalence=own.p_equivalence,
        tolerance=tolerance,
        decision=own.decision.astype(object),
        reason=reason,
        alarm=alarm,
        p_alarm=p_segment,
        p_alarm_fleet=p_fleet,
    )
    bounds = np.array([(v.estimate, v.lower, v.upper) for v in every.values()]).transpose(2, 0, 1)
    return Decisions(ids, measured.id, measured.components, bounds, windows)


@dataclass(frozen=True, eq=False)
class _StoredLaw(Arrays):
    one_look: Floats
    any_look: Floats


def _look_law(monitor: Monitor, cache: Path) -> LookLaw:
    """Simulated once, and shared by all batches, monitors and runs with the same looks."""
    looks = monitor.window, monitor.every, monitor.horizon, monitor.method
    entry = Entry.of(cache, "looks", looks, "law")
    with _simulating:
        if not entry.path.exists():
            entry.write(_StoredLaw(**vars(look_law(*looks))))
    return LookLaw(**_StoredLaw.open(entry.path).fields())
