"""The data of the report's charts. Times are period numbers, and arrays are float32 in base64."""

import base64
import re
from datetime import UTC

import numpy as np
from numpy.typing import ArrayLike

from flrwatch.schemas.layout import Variable
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import end_of, larger_units, spelt
from flrwatch.store.incidents import StoredIncident
from flrwatch.store.reading import Row
from flrwatch.words.kinds import FAULTS
from flrwatch.words.phrases import called, label, series_names, stimulus, suspect, unit_of_total


def packed(values: ArrayLike) -> str:
    return base64.b64encode(np.asarray(values, float).clip(-1e38, 1e38).astype("<f4").tobytes()).decode()


def of_monitor(monitor: Monitor, run: Row | None) -> dict[str, object]:
    """Return the calendar and the labels that a monitor's charts share. `run` is its row of `monitors`."""
    calendar, total, y = monitor.calendar, unit_of_total(monitor), label(monitor)
    observed, expected = series_names(monitor)
    plain, versus = observed == "observed", (suspect(monitor), stimulus(monitor))
    return {
        **vars(calendar),
        "cycle": calendar.cycle,
        "timed": monitor.timed,
        "period": monitor.noun,
        "startsAt": monitor.starts_at,
        "xs": [called(x) for x in monitor.x],
        "x": ", ".join(called(x) for x in monitor.x),
        "y": y,
        "observed": observed,
        "expected": expected,
        "compared": f"{y}, observed and expected" if plain else " against ".join(versus),
        "gapIn": f"Gap in {y}" if plain else f"Gap between {' and '.join(versus)}",
        "gap": f"{y}, observed less expected" if plain else f"{observed} less {expected}",
        "xEnds": _ends(monitor, monitor.x[0]),
        "yEnds": _ends(monitor, monitor.y),
        "unit": monitor.y.unit or "",
        "totalUnit": total,
        "largerUnits": larger_units(total),
        "distance": monitor.distance,
        "now": run and calendar.holding(run.clock),
        "checked": run and 1000 * run.checked_at.replace(tzinfo=UTC).timestamp(),
        "freshDays": run and max(2, run.stale_after * calendar.length / 86400),
    }


def _ends(monitor: Monitor, variable: Variable) -> list[float] | None:
    """Return the numbers in the names of a spectrum's first and last columns, such as 850 and 1050."""
    found = [re.search(r"\d+\.?\d*", name) for name in variable.columns or ()]
    ends = [float(number[0]) for number in found if number]
    return ends if len(set(ends)) == 2 and not monitor.timed else None


def of_segment(row: Row) -> dict[str, object]:
    """Return what segment.js takes, from one of `segment_rows`."""
    monitor, state, period = row.monitor, row.state, row.monitor.calendar.holding
    drawn = {
        "first": period(row.first_period),
        "light": not row.in_full,
        "series": packed(row.series if row.in_full else row.series[:, :5]),
        "step": row.step or 1,
        "earlier": row.earlier or "",
        "earlierStep": row.earlier_step or 1,
        "reference": row.reference_start and [period(row.reference_start), period(row.reference_end) + 1],
        "span": row.y_span or [0, 1],
        "weight": row.period_total,
        "tolerance": None if monitor.distance == "slope" else state.tolerance or row.tolerance,
        "silent": state.is_stale,
        "leftOut": [[period(part.first), period(part.last) + 1, part.why] for part in row.left_out],
        "unjudged": [
            [period(part.first) + 1 - monitor.every, period(part.last) + 1] for part in row.unjudged
        ],
        "incidents": [_of_incident(monitor, incident, row.in_full) for incident in state.incidents],
    }
    if row.gap_map and row.map_limit:
        grid = {"start": period(row.map_start), "step": row.map_step, "rows": row.map_rows}
        drawn["map"] = grid | {"limit": row.map_limit, "levels": row.gap_map}
    if row.typical_curves and row.recent_start:
        recent = f"{spelt(monitor, row.recent_start)} to {spelt(monitor, end_of(monitor, row.recent_end))}"
        drawn["typical"] = row.typical_curves
        drawn["titles"] = ["In the reference" if row.reference_start else "At first", recent]
    if row.in_full:
        drawn["windows"] = packed(row.windows)
    return drawn | _of_test(row.explanations[0], row.map_rows == 1) if row.explanations else drawn


def _of_test(explanation: Row, is_scalar: bool) -> dict[str, object]:
    shares = explanation.share_by_y
    kernels = np.array([explanation.reference_kernel, explanation.kernel_change], float)
    if is_scalar:  # A Y of one number is stored as if it were a level curve.
        kernels, shares = kernels.reshape(2, len(shares), -1)[:, 0], shares[:1]
    return {
        "shares": packed(shares),
        "kernels": packed(np.where(np.isnan(kernels), 0, kernels)),
        "kernelRows": len(shares),
        "path": packed(list(zip(explanation.prefix_curves or (), explanation.path or (), strict=False))),
        "pathTolerance": explanation.paper["tolerance"],
    }


def _of_incident(monitor: Monitor, incident: StoredIncident, in_full: bool) -> dict[str, object]:
    start, stop = periods_of(monitor, incident)
    before = f"Before {spelt(monitor, incident.onset)}"
    return {
        "from": start,
        "to": stop,
        "label": FAULTS.get(incident.kind, "incident"),
        "typical": in_full and incident.typical_curves and packed(incident.typical_curves),
        "span": incident.y_span or [0, 1],
        "titles": [before, "During the incident" if incident.resolved else "Since then"],
    }


def periods_of(monitor: Monitor, incident: StoredIncident) -> tuple[int, int | None]:
    """Return an incident's first period and the one after its last, which is None while it goes on."""
    period, end = monitor.calendar.holding, incident.recovered or incident.resolved
    if incident.last_seen:
        return period(incident.onset), period(incident.last_seen) + 1
    return period(incident.onset), period(end) if end else None
