"""`flrwatch check`: what a monitor reads, and whether its reference can carry a decision."""

import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flrcore.inference.design import design_of
from flrwatch.commands.advice import Facts, findings, periods_read
from flrwatch.commands.hints import find_hints
from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.flows.home import set_home_for_blocks
from flrwatch.flows.monitor import fitting, segments_of
from flrwatch.pipeline.run import IngestResult, Run
from flrwatch.schemas.errors import DeliveryError
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, number, printable
from flrwatch.tasks.fit import MEAN_SIZE, SPREAD, tolerances
from flrwatch.tasks.references import lasting_change
from flrwatch.tasks.segments import SegmentData, flaws_of
from flrwatch.tasks.smooth import COUNTED, SPIKES

HEADER = (
    "segment",
    "usable",
    "in reference",
    "points",
    "terms",
    "error",
    "R^2",
    "spread",
    "tolerance",
    "windows",
)
MOST_FINDINGS = 12


def check(file: Path, monitors: list[str], notify: bool) -> int:
    project = load(file)
    if notify:
        _send_tests(project, monitors, file)
    with fitting(project, project.select(monitors)) as run:
        advice = _hints(run)
        for ingested in run.ingest_results:
            print("\n".join(_describe(ingested, advice[ingested.monitor.name])))
    for name, why in run.failures.items():
        print(f"error: monitor `{name}` failed: {why}", file=sys.stderr)
    if not run.failures:
        print(
            f"Next, `flrwatch plan {file}` says which change can be detected, and `flrwatch run {file}` starts."
        )
    return 1 if run.failures else 0


def _send_tests(project: Project, names: list[str], file: Path) -> None:
    from flrwatch.delivery.destinations import send_test  # Apprise is slow to load, and seldom needed.

    set_home_for_blocks(project)
    settings, problems = dict.fromkeys(d for m in project.select(names) for d in project.destinations(m)), []
    for setting in settings:
        try:
            send_test(setting, f"Alerts for {file.name} will come here.")
        except DeliveryError as error:
            problems.append(f"{project.name_destination(setting)}: {error}")
    print(f"Sent a test message to {count(len(settings) - len(problems), 'destination')}.")
    if problems:
        raise DeliveryError("\n".join(problems))


def _hints(run: Run) -> dict[str, list[str]]:
    """Return, by monitor, what its readings seem to mean where that is not what it says."""
    with run.open_sources() as sources:
        return {
            ingested.monitor.name: [
                hint.advice(ingested.monitor) for hint in find_hints(sources, ingested.monitor)
            ]
            for ingested in run.ingest_results
        }


def _describe(ingested: IngestResult, hints: list[str]) -> Iterator[str]:
    monitor = ingested.monitor
    if not ingested.batches:
        yield f"{printable(monitor.name)}: no {monitor.noun} with readings is over yet"
        return
    rows, usable, found, counts = [], 0, defaultdict(list), ingested.counts.copy()
    for segments in segments_of(ingested):
        counts += flaws_of(segments)
        for name, curves, row, facts in map(_segment, segments):
            rows.append((np.nan_to_num(facts.r_squared, nan=-1), row))
            usable += curves
            for kind, sentences in findings(monitor, facts):
                found[kind].append((name, sentences))
    periods = np.concatenate([segment.periods for batch in ingested.batches for segment in batch.segments])
    yield (
        f"{printable(monitor.name)}: {count(len(rows), 'segment')}, readings from "
        f"{monitor.name_period(periods.min())} to {monitor.name_period(periods.max())}, "
        f"{count(usable, 'usable curve')}"
    )
    yield from (f"  {printable(note)}" for note in ingested.notes)
    yield from (f"  {amount:>9,}  {printable(issue)}" for issue, amount in counts.items())
    yield ""
    yield table(HEADER, [row for _, row in sorted(rows)[:MOST_ROWS]]).rstrip()
    if len(rows) > MOST_ROWS:
        yield f"  ... and {len(rows) - MOST_ROWS:,} more, all fitting better"
    yield "  `error` is what the model misses by on periods that it was not fitted on.\n"
    yield from (_bullet(printable(hint)) for hint in hints)
    for (name, sentences), *others in list(found.values())[:MOST_FINDINGS]:
        whose = f"{name}{f' and {len(others):,} more' * bool(others)}: " * monitor.segmented
        yield _bullet(printable(whose + sentences))
    if len(found) > MOST_FINDINGS:
        yield _bullet(
            f"... and {len(found) - MOST_FINDINGS:,} more; a run lists what it left out in `excluded_curves`."
        )
    yield ""


def _bullet(text: str) -> str:
    """Return a wrapped bullet point. A setting in backticks is never broken, so that it can be copied."""
    glued = re.sub("`[^`]*`", lambda setting: setting[0].replace(" ", "\0"), text)
    lines = textwrap.fill(
        glued,
        110,
        initial_indent="  - ",
        subsequent_indent="    ",
        break_on_hyphens=False,
        break_long_words=False,
    )
    return lines.replace("\0", " ")


def _segment(data: SegmentData) -> tuple[str, int, tuple[str, ...], Facts]:
    """Return a segment's name, usable curves, row of the table, and facts."""
    monitor, series, tuned, tuning = data.monitor, data.series, data.fit, data.timeline.tuning
    facts = Facts(
        tuned.model,
        tuned.problem,
        periods=periods_read(data),
        curves=len(series.between(tuning.start, tuning.stop)),
        needed=int(design_of(monitor.method).curves_needed(np.array([tuned.components]))[0]),
        r_squared=tuned.model.r_squared if tuned.model else np.nan,
        variance_share=tuned.variance_share,
        tolerance=float(tolerances(monitor, tuned.sizes)),
        change=lasting_change(data),
        windows=len(data.timeline.windows),
        begins=tuning.stop if monitor.reference.is_period and tuning.stop > data.segment.last + 1 else None,
        spikes=int(data.curves.rows.counts[:, COUNTED.index(SPIKES)].sum()),
    )
    model = None if monitor.reference.known else tuned.model
    row = (
        data.name,
        f"{len(series):,}",
        f"{facts.curves:,}",
        " / ".join(str(len(each.curve)) for each in data.curves.preprocessing),
        (", ".join(model.terms) or "none") if model else "",
        f"{number(model.error)} ({model.error / tuned.sizes[MEAN_SIZE]:.1%} of mean)" if model else "",
        f"{facts.r_squared:.2f}" if tuned.model else "",
        number(tuned.sizes[SPREAD]),
        number(facts.tolerance),
        f"{facts.windows:,}",
    )
    return data.name, len(series), row, facts
