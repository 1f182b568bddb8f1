"""`flrwatch plan`: how soon a monitor alarms, and what its windows can detect and confirm."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flrcore import plan as planning
from flrcore.errors import InputError
from flrcore.monitoring.risk import Risk
from flrwatch.commands.advice import periods_read
from flrwatch.flows.monitor import fitting, segments_of
from flrwatch.pipeline.run import IngestResult
from flrwatch.pipeline.series import gap_calendar
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count, number, printable
from flrwatch.tasks.fit import NO_SCALE, fitted_on, percentage_of, tolerances
from flrwatch.tasks.segments import SegmentData

MULTIPLES = (1.25, 1.5, 2, 3)
ALARM_MULTIPLES = (2, 4, 8)
SEGMENTS_SHOWN = 3
MEASURED = {
    "total": "",
    "prediction": ", on the part of the gap that varies with X",
    "slope": ", on the slope",
}


def plan(file: Path, monitors: list[str], segment: str | None) -> int:
    project = load(file)
    planned = False
    with fitting(project, project.select(monitors)) as run:
        for ingested in run.ingest_results:
            for data in _chosen(ingested, segment):
                title = printable(f"{ingested.monitor.name} {data.name}".strip())
                try:
                    print(f"{title}:\n  " + "\n  ".join(_sentences(data)) + "\n")
                    planned = True
                except InputError as error:
                    print(f"{title}: {error}", file=sys.stderr)
    for name, why in run.failures.items():
        print(f"error: monitor `{name}` failed: {why}", file=sys.stderr)
    return 0 if planned and not run.failures else 1


def _chosen(ingested: IngestResult, wanted: str | None) -> list[SegmentData]:
    """The segment asked for, or else the worst, the median and the best by the fit of their references."""
    segments = [data for own in segments_of(ingested) for data in own]
    if wanted is not None:
        if not (found := [data for data in segments if data.name == wanted]):
            raise MonitorFileError(
                f"monitor `{ingested.monitor.name}` has no segment `{wanted}`; see `flrwatch check`"
            )
        return found
    if len(segments) <= SEGMENTS_SHOWN:
        return segments
    fits = np.array([data.fit.model.r_squared if data.fit.model else np.nan for data in segments])
    ranked = np.argsort(fits)[: max(1, np.isfinite(fits).sum())]
    print(
        f"Of {len(segments):,} segments, those with the worst, median and best fit; --segment picks another.\n"
    )
    return [segments[n] for n in dict.fromkeys(ranked[[0, len(ranked) // 2, -1]])]


def _sentences(data: SegmentData) -> Iterator[str]:
    monitor, tuned = data.monitor, data.fit
    tolerance = float(tolerances(monitor, tuned.sizes))
    if tuned.model is None or np.isnan(tolerance):
        raise InputError(f"Cannot plan: {tuned.problem or NO_SCALE}.")
    reference = fitted_on(data.series, tuned.model)
    window = len(reference) * monitor.window // periods_read(data)
    kind = "known" if monitor.reference.known else "frozen" if monitor.reference.frozen else "estimated"
    calendar = gap_calendar(monitor, reference)
    rehearsal = planning.Rehearsal(reference.drivers, tuned.model, monitor.distance, kind, calendar)
    found = planning.plan(rehearsal, window, tolerance, monitor.alpha, monitor.method)
    scale = tuned.sizes[percentage_of(monitor)]

    def size(value: float) -> str:
        return number(value) + ("" if monitor.reference.known else f" ({value / scale:.0%})")

    yield (
        f"A window of {count(monitor.window, monitor.noun)} holds about {window:,} usable curves. "
        f"The tolerance is {size(tolerance)}{MEASURED[monitor.distance]}."
    )
    sharing = len(data.batch.fleet) if monitor.alarm_scope == "fleet" else 1
    risk, pace = Risk(monitor.alpha / sharing, monitor.horizon), monitor.window / window

    def wait(multiple: float) -> str:
        curves = planning.alarm_delay(rehearsal, tolerance, multiple * tolerance, risk)
        periods = count(round(min(curves, planning.LONGEST_DELAY) * pace), monitor.noun)
        return f"{'over ' * math.isinf(curves)}{periods} at {multiple}x"

    change = "shift of level" if monitor.distance == "total" else "steeper response"
    yield f"Alarm:   a sudden {change} typically takes {', '.join(map(wait, ALARM_MULTIPLES))} the tolerance."
    often = f"{planning.POWER:.0%} of windows"
    if math.isinf(found.detectable):
        yield f"Detect:  no change, however large, gives `deviation` in {often}."
    else:
        yield f"Detect:  a true change of {size(found.detectable)} or more gives `deviation` in {often}."
    chances = ", ".join(f"{found.power(m * tolerance):.0%} at {m:g}x" for m in MULTIPLES)
    yield f"         The chance is {chances} the tolerance. The change tried is a steeper response to X."
    yield f"Confirm: with no change, a tolerance of {size(found.confirmable)} or more gives `equivalent` in {often}."
    yield f"         At your tolerance the chance is {found.confirmation_power:.0%}."
    if found.window_needed is None:
        yield "Length:  no window can confirm your tolerance with this reference; lengthen it or raise the tolerance."
    else:
        periods = math.ceil(found.window_needed * monitor.window / window)
        yield f"Length:  to confirm your tolerance that often, a window needs about {count(periods, monitor.noun)}."
