"""`flrwatch plan`: what a monitor can be expected to detect and to confirm."""

import math
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flrcore import plan as planning
from flrcore.errors import InputError
from flrwatch.flows.monitor import dry_run
from flrwatch.pipeline.estimates import NO_SCALE, tolerances
from flrwatch.pipeline.intake import Intake
from flrwatch.pipeline.stack import Usable
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count, number, printable
from flrwatch.tasks.smooth import smooth

MULTIPLES = (1.25, 1.5, 2, 3)
SEGMENTS_SHOWN = 3


def plan(file: Path, monitors: list[str], segment: str | None) -> int:
    project = load(file)
    planned = False
    with dry_run(project, project.select(monitors), smooth) as run:
        for intake in run.intakes:
            usable = [Usable(batch, run.value(smooth).of(batch)) for batch in intake.batches]
            for curves, number_in_batch in _chosen(intake, usable, segment):
                title = printable(
                    f"{intake.monitor.name} {curves.batch.segments.names[number_in_batch]}".strip()
                )
                try:
                    print(f"{title}:\n  " + "\n  ".join(_sentences(curves, number_in_batch)) + "\n")
                    planned = True
                except InputError as error:
                    print(f"{title}: {error}", file=sys.stderr)
    for name, why in run.failures.items():
        print(f"error: monitor `{name}` failed: {why}", file=sys.stderr)
    return 0 if planned and not run.failures else 1


def _chosen(intake: Intake, usable: list[Usable], wanted: str | None) -> list[tuple[Usable, int]]:
    """The segment asked for, or else the worst, the median and the best by the fit of their references."""
    segments = [(curves, n) for curves in usable for n in range(len(curves.batch.tuning))]
    if wanted is not None:
        if not (found := [(curves, n) for curves, n in segments if curves.batch.segments.names[n] == wanted]):
            raise MonitorFileError(
                f"monitor `{intake.monitor.name}` has no segment `{wanted}`; see `flrwatch check`"
            )
        return found
    if len(segments) <= SEGMENTS_SHOWN:
        return segments
    fits = np.concatenate([c.tuned(np.arange(len(c.batch.tuning))).r_squared for c in usable])
    ranked = np.argsort(fits)[: max(1, np.isfinite(fits).sum())]
    print(
        f"Of {len(segments):,} segments, those with the worst, median and best fit; --segment picks another.\n"
    )
    return [segments[n] for n in dict.fromkeys(ranked[[0, len(ranked) // 2, -1]])]


def _sentences(curves: Usable, segment: int) -> Iterator[str]:
    monitor, only = curves.batch.monitor, np.array([segment])
    fit, rows = curves.tuned(only), slice(*curves.tuning_rows(only)[0])
    (tolerance,), (window,) = tolerances(monitor, fit.spread, fit.slope_norm), curves.usual_window(only)
    if fit.reason[0] or np.isnan(tolerance):
        raise InputError(f"Cannot plan: {fit.reason[0] or NO_SCALE}.")
    kind = "known" if monitor.reference.known else "frozen" if monitor.reference.frozen else "estimated"
    x, y, k = curves.stack.x[rows], curves.stack.y[rows], int(fit.components[0])
    found = planning.plan(
        x, y, int(window), tolerance, monitor.distance, k, monitor.alpha, kind, monitor.method
    )
    (scale,) = fit.slope_norm if monitor.distance == "slope" else fit.spread

    def size(value: float) -> str:
        return number(value) + ("" if monitor.reference.known else f" ({value / scale:.0%})")

    yield (
        f"A window of {count(monitor.window, monitor.unit)} holds about {window:,} usable curves. "
        f"The tolerance is {size(tolerance)} on the {monitor.distance} distance."
    )
    often = f"{planning.POWER:.0%} of windows"
    if math.isinf(found.detectable):
        yield f"Detect:  no change, however large, gives `deviation` in {often}."
    else:
        yield f"Detect:  a true change of {size(found.detectable)} or more gives `deviation` in {often}."
    chances = ", ".join(f"{found.power(m * tolerance):.0%} at {m:g}x" for m in MULTIPLES)
    yield f"         The chance is {chances} the tolerance. An alarm needs more."
    yield f"Confirm: with no change, a tolerance of {size(found.confirmable)} or more gives `equivalent` in {often}."
    yield f"         At your tolerance the chance is {found.confirmation_power:.0%}."
    if found.window_needed is None:
        yield "Length:  no window can confirm your tolerance with this reference; lengthen it or raise the tolerance."
    else:
        periods = math.ceil(found.window_needed * monitor.window / window)
        yield f"Length:  to confirm your tolerance that often, a window needs about {count(periods, monitor.unit)}."
