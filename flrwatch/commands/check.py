"""`flrwatch check`: what a monitor reads, and whether its reference can carry a decision."""

import re
import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from flrwatch.commands.advice import findings
from flrwatch.commands.hints import find_hints
from flrwatch.commands.text import MOST_ROWS, table
from flrwatch.flows.home import set_home_for_blocks
from flrwatch.flows.monitor import fitting, segments_of
from flrwatch.pipeline.run import IngestResult
from flrwatch.schemas.errors import DeliveryError
from flrwatch.schemas.project import Project, load
from flrwatch.schemas.wording import count, number, printable
from flrwatch.servers.publishing import try_publishing
from flrwatch.tasks.fit import MEAN_SIZE, SPREAD, tolerances
from flrwatch.tasks.segments import SegmentData, flaws_of

MOST_FINDINGS = 12
_BULLET = textwrap.TextWrapper(110, "  - ", "    ", break_on_hyphens=False, break_long_words=False)


def check(file: Path, monitors: list[str], notify: bool) -> int:
    project = load(file)
    if notify:
        _send_tests(project, monitors, file)
    with fitting(project, project.select(monitors)) as run:
        with run.open_sources() as sources:
            hints = [find_hints(sources, ingested.monitor) for ingested in run.ingest_results]
        for ingested, own in zip(run.ingest_results, hints, strict=True):
            print("\n".join(_describe(ingested, [hint.advice(ingested.monitor) for hint in own])))
    for name, why in run.failures.items():
        print(f"error: monitor `{name}` failed: {why}", file=sys.stderr)
    try_publishing(project)
    if run.failures:
        return 1
    plan = f"`flrwatch plan {file}` says which change can be detected"
    print(f"Next, {plan}, and `flrwatch run {file}` starts.")
    return 0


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


def _describe(ingested: IngestResult, advice: list[str]) -> Iterator[str]:
    monitor = ingested.monitor
    if not ingested.batches:
        yield f"{printable(monitor.name)}: no {monitor.noun} with readings is over yet"
        return
    rows, usable, found, counts = [], 0, defaultdict(list), ingested.counts.copy()
    for segments in segments_of(ingested):
        counts += flaws_of(segments)
        for data in segments:
            r_squared = data.fit.model.r_squared if data.fit.model else np.nan
            rows.append((np.nan_to_num(r_squared, nan=-1), data.name, _row(data)))
            usable += len(data.series)
            for kind, sentences in findings(data).items():
                found[kind].append((data.name, sentences))
    periods = np.concatenate([segment.periods for batch in ingested.batches for segment in batch.segments])
    yield (
        f"{printable(monitor.name)}: {count(len(rows), 'segment')}, readings from "
        f"{monitor.name_period(periods.min())} to {monitor.name_period(periods.max())}, "
        f"{count(usable, 'usable curve')}"
    )
    yield from (f"  {printable(note)}" for note in ingested.notes)
    yield from (f"  {amount:>9,}  {printable(issue)}" for issue, amount in counts.items())
    worst = [row for *_, row in sorted(rows)[:MOST_ROWS]]
    yield "\n" + table(worst).rstrip()
    if len(rows) > MOST_ROWS:
        yield f"  ... and {len(rows) - MOST_ROWS:,} more, all fitting better"
    yield "  `error` is what the model misses by on periods that it was not fitted on.\n"
    yield from map(_bullet, advice)
    for (name, sentences), *others in list(found.values())[:MOST_FINDINGS]:
        whose = f"{name}{f' and {len(others):,} more' * bool(others)}: " * monitor.segmented
        yield _bullet(whose + sentences)
    if (more := len(found) - MOST_FINDINGS) > 0:
        yield _bullet(f"... and {more:,} more; a run lists what it left out in `excluded_curves`.")
    yield ""


def _bullet(text: str) -> str:
    """Return a wrapped bullet point. A setting in backticks is never broken, so that it can be copied."""
    glued = re.sub("`[^`]*`", lambda setting: setting[0].replace(" ", "\0"), printable(text))
    return _BULLET.fill(glued).replace("\0", " ")


def _row(data: SegmentData) -> dict[str, str]:
    """Return a segment's row of the table."""
    fit, tuning = data.fit, data.timeline.tuning
    model = None if data.monitor.reference.known else fit.model
    return {
        "segment": data.name,
        "usable": f"{len(data.series):,}",
        "in reference": f"{len(data.series.between(tuning.start, tuning.stop)):,}",
        "points": " / ".join(str(len(each.curve)) for each in data.curves.preprocessing),
        "terms": (", ".join(model.terms) or "none") if model else "",
        "error": f"{number(model.error)} ({model.error / fit.sizes[MEAN_SIZE]:.1%} of mean)" if model else "",
        "R^2": f"{fit.model.r_squared:.2f}" if fit.model else "",
        "spread": number(fit.sizes[SPREAD]),
        "tolerance": number(float(tolerances(data.monitor, fit.sizes))),
        "windows": f"{len(data.timeline.windows):,}",
    }
