"""`flrwatch check`: what a monitor reads, and whether its reference can carry a decision."""

import sys
import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from flrcore.arrays import Bools
from flrcore.inference.design import design_of
from flrwatch.commands.testing import send_tests
from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.flows.monitor import dry_run
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.curves import Curves
from flrwatch.pipeline.estimates import tolerances
from flrwatch.pipeline.intake import Intake
from flrwatch.pipeline.run import Run
from flrwatch.pipeline.stack import Usable
from flrwatch.pipeline.timeline import NO_PERIOD
from flrwatch.schemas.project import load
from flrwatch.schemas.wording import count, number, printable
from flrwatch.store.tables import Columns
from flrwatch.tasks.explain import check_references
from flrwatch.tasks.smooth import smooth
from flrwatch.tasks.validate import validate

POOR_FIT = 0.3
LOW_SHARE = 0.8
HEADER = (
    "segment",
    "usable",
    "in reference",
    "points",
    "components",
    "of X",
    "R^2",
    "spread",
    "tolerance",
    "windows",
)


def check(file: Path, monitors: list[str], notify: bool) -> int:
    project = load(file)
    if notify:
        send_tests(project, project.select(monitors))
    with dry_run(project, project.select(monitors), smooth) as run:
        for intake in run.intakes:
            print("\n".join(_describe(run, intake)))
    for name, why in run.failures.items():
        print(f"error: monitor `{name}` failed: {why}", file=sys.stderr)
    return 1 if run.failures else 0


def _facts(batch: Batch, smoothed: Curves) -> Columns:
    curves, segments = Usable(batch, smoothed), np.arange(len(batch.tuning))
    checked = check_references(curves, segments)
    fit = curves.tuned(segments)
    needed = design_of(batch.monitor.method).curves_needed(fit.components)
    in_reference = np.diff(curves.tuning_rows(segments))[:, 0]
    return {
        "segment": batch.segments.names,
        "usable": np.bincount(curves.stack.clean.segment, minlength=len(segments)),
        "in_reference": in_reference,
        "in_window": curves.usual_window(segments),
        "needed": needed,
        "points": smoothed.profiles["points"],
        "components": fit.components,
        "share": fit.share,
        "reason": fit.reason.astype(object),
        "tolerance": tolerances(batch.monitor, fit.spread, fit.slope_norm),
        "windows": np.bincount(batch.windows.segment, minlength=len(segments)),
        "reference_spread": checked.spread,
        "reference_r_squared": checked.r_squared,
        "reference_change": checked.change,
    }


def _describe(run: Run, intake: Intake) -> Iterator[str]:
    monitor = intake.monitor
    if not intake.batches:
        yield f"{printable(monitor.name)}: no {monitor.unit} with readings is over yet"
        return
    parts = [_facts(batch, run.value(smooth).of(batch)) for batch in intake.batches]
    facts = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    periods = np.concatenate([batch.cells.period for batch in intake.batches])
    yield (
        f"{printable(monitor.name)}: {count(len(facts['segment']), 'segment')}, readings from "
        f"{monitor.name_period(periods.min())} to {monitor.name_period(periods.max())}, "
        f"{count(facts['usable'].sum(), 'usable curve')}"
    )
    yield from (f"  {printable(note)}" for note in intake.notes)
    counts = intake.quality([run.value(validate), run.value(smooth)])
    yield from (f"  {amount:>9,}  {printable(issue)}" for issue, amount in counts.items())
    worst = np.argsort(np.nan_to_num(facts["reference_r_squared"], nan=-1), kind="stable")[:MOST_ROWS]
    yield ""
    yield table(HEADER, [_row(facts, n) for n in worst]).rstrip()
    if len(worst) < len(facts["segment"]):
        yield f"  ... and {len(facts['segment']) - len(worst):,} more, all fitting better"
    yield ""
    for advice in _advice(intake, facts):
        yield textwrap.fill(printable(advice), 110, initial_indent="  - ", subsequent_indent="    ")
    yield ""


def _row(facts: Columns, n: int) -> tuple[str, ...]:
    fitted = not facts["reason"][n]
    return (
        facts["segment"][n],
        f"{facts['usable'][n]:,}",
        f"{facts['in_reference'][n]:,}",
        " / ".join(map(str, facts["points"][n])),
        str(facts["components"][n]) if fitted else "",
        f"{facts['share'][n]:.0%}" if fitted else "",
        f"{facts['reference_r_squared'][n]:.2f}" if fitted else "",
        number(facts["reference_spread"][n]),
        number(facts["tolerance"][n]),
        f"{facts['windows'][n]:,}",
    )


def _advice(intake: Intake, facts: Columns) -> Iterator[str]:
    monitor, fitted = intake.monitor, facts["reason"] == ""
    base = "reference" if monitor.reference.is_period else "first window"
    changed = facts["reference_change"]
    findings: list[tuple[Bools, Callable[[int], str]]] = [
        (~fitted, lambda n: f"The {base} cannot be fitted: {facts['reason'][n]}."),
        (
            fitted & (np.minimum(facts["in_window"], facts["in_reference"]) < facts["needed"]),
            lambda n: (
                f"The {base} has {facts['in_reference'][n]} usable curves and a window about "
                f"{facts['in_window'][n]}, but each needs {facts['needed'][n]}. Lengthen the shorter."
            ),
        ),
        (
            facts["reference_r_squared"] < POOR_FIT,
            lambda n: (
                f"The fit is poor: X explains {facts['reference_r_squared'][n]:.0%} of Y's variance. Decisions stay "
                "valid, but say more about Y's level than about its response to X. If Y bends with X, give `x` as "
                "two curves, such as [greatest(18 - t, 0), greatest(t - 18, 0)]; if days differ in kind, separate "
                "them with `where` or `by`; if Y follows X late, add a `lag`."
            ),
        ),
        (
            facts["share"] < LOW_SHARE,
            lambda n: (
                f"The components hold only {facts['share'][n]:.0%} of X's variance. A change in the rest can prevent "
                "`equivalent` but cannot show as `deviation`; a longer window allows more `components`."
            ),
        ),
        (
            changed != NO_PERIOD,
            lambda n: (
                f"The reference itself changes by more than the tolerance about {monitor.name_period(changed[n])}. "
                "Choose one side of that, or for seasons use whole years or `reference: {lag: 364}`."
            ),
        ),
        (
            facts["windows"] == 0,
            lambda _: "No window is complete yet; wait for readings or shorten `window`.",
        ),
    ]
    for applies, sentence in findings:
        if len(found := np.flatnonzero(applies)):
            others = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
            yield (f"{facts['segment'][found[0]]}{others}: " if monitor.by else "") + sentence(found[0])
    if fitted.any():
        yield "`flrwatch plan` says which change a window can detect, and which tolerance it can confirm."
