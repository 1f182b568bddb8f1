"""Hold each window's measurements against the tolerance: decisions, alarms and incidents."""

import threading
from dataclasses import asdict
from pathlib import Path

import numpy as np

from flrcore.arrays import Floats
from flrcore.inference.decide import Verdicts, decide
from flrcore.inference.measure import DISTANCES
from flrcore.monitoring.alarms import LookLaw, look_law, p_alarm, track
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.cache import Columns, Entry
from flrwatch.tasks.batch import Batch

NO_SCALE = "the reference's slope is 0, so a percentage of it is too; give `tolerance` as a plain number"
WILD = "over a tenth of the curves hold wild readings, so they were used; if false, set `valid` or `missing`"
_simulating = threading.Lock()


def tolerances(monitor: Monitor, spread: Floats, slope_norm: Floats) -> Floats:
    """The tolerance in the distance's unit, for references of these sizes. NaN where there is none."""
    if isinstance(monitor.tolerance, float):
        return np.full(len(spread), monitor.tolerance)
    size = slope_norm if monitor.distance == "slope" else spread
    return np.where(size > 0, size * float(monitor.tolerance.removesuffix("%")) / 100, np.nan)


def verdicts(monitor: Monitor, values: Floats, tolerance: Floats, distance: str | None = None) -> Verdicts:
    """Decide measurements on one distance, by default the monitor's."""
    which = DISTANCES.index(distance or monitor.distance)
    return decide(values[:, which], tolerance, monitor.alpha, monitor.method)


def test(batch: Batch) -> Columns:
    """One row per window, but for `opened` and `resolved`, which give each incident's windows."""
    monitor, measured = batch.monitor, batch.estimates.read()
    tolerance = tolerances(monitor, measured["spread"], measured["slope_norm"])
    every = {distance: verdicts(monitor, measured["values"], tolerance, distance) for distance in DISTANCES}
    own = every[monitor.distance]
    reason = np.where(measured["reason"] != "", measured["reason"], own.reason.astype(object))
    reason[(reason == "") & np.isnan(tolerance)] = NO_SCALE
    reason[(reason == "") & measured["holds_wild"]] = WILD

    p_segment = p_alarm(_look_law(monitor, batch.decisions.cache), own.p_deviation)
    p_fleet = np.minimum(p_segment * batch.fleet_sizes, 1)
    alarm = (own.decision == "deviation") & (
        (p_fleet if monitor.alarm_scope == "fleet" else p_segment) < monitor.alpha
    )
    incidents = track(batch.windows.segment, alarm, own.decision, own.estimate, tolerance)
    return {
        **{name: measured[name] for name in ("id", "n_curves", "components", "variance_share")},
        **{name: getattr(own, name) for name in ("statistic", "p_deviation", "p_equivalence")},
        "bounds": np.array([(v.estimate, v.lower, v.upper) for v in every.values()]),
        "tolerance": tolerance,
        "decision": own.decision.astype(object),
        "reason": reason,
        "alarm": alarm,
        "p_alarm": p_segment,
        "p_alarm_fleet": p_fleet,
        "opened": incidents.opened,
        "resolved": incidents.resolved,
    }


def _look_law(monitor: Monitor, cache: Path) -> LookLaw:
    """Simulated once, and shared by all batches, monitors and runs with the same looks."""
    looks = monitor.window, monitor.every, monitor.horizon, monitor.method
    with _simulating:
        entry = Entry(cache, "looks", looks, "law")
        if not entry.ready:
            entry.write(asdict(look_law(*looks)))
    return LookLaw(**entry.read())
