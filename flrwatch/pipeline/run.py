"""A run, as far as it has got. A monitor that fails is noted here, and takes no part in later steps."""

import logging
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Concatenate, ParamSpec, TypeVar

from threadpoolctl import threadpool_limits

from flrwatch.delivery.messages import Alert, gather
from flrwatch.pipeline.alerting.journal import Journal
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.runner import Runner
from flrwatch.pipeline.steps import Steps
from flrwatch.schemas.calendar import wall_clock
from flrwatch.schemas.errors import DamagedFileError, FlrwatchError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import count, printable
from flrwatch.sources import Sources
from flrwatch.store.history import History
from flrwatch.store.names import file_of
from flrwatch.store.versions import Held, Holidays, Stored
from flrwatch.store.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")
SECONDS_BETWEEN_PROGRESS = 5
PROBLEMS_NAMED = 5


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


def exit_if_interrupted(error: Exception) -> None:
    """DuckDB turns Ctrl-C or SIGTERM during a query into an error, which is no failure to announce."""
    if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
        raise SystemExit(130)


def why_failed(error: Exception) -> str:
    is_plain = isinstance(error, FlrwatchError | OSError)
    return str(error) if is_plain else f"unexpected {type(error).__name__}: {error}"


@dataclass(frozen=True)
class IngestResult:
    """What ingest made of one monitor's source.

    Attributes:
        clock: The local time that the run takes as now.
        reached: When the last period that is judged ends.
        problems: The segments whose results stay as they are, and why.
        counts: How often each kind of flaw occurred in the source.
        held: How many periods each segment's results are to rest on.
        revision: What to announce of the last run that rewrote much of the history.
    """

    monitor: Monitor
    clock: datetime
    reached: datetime | None
    batches: list[Batch]
    problems: dict[str, str]
    counts: Counter[str]
    notes: list[str]
    held: dict[str, Held]
    holidays: Holidays | None
    revision: str


@dataclass(eq=False)
class Run:
    project: Project
    monitors: Sequence[Monitor]
    workspace: Workspace
    as_of: datetime | None = None
    runner: Runner = field(default_factory=Runner)
    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    official: bool = True
    """Whether it raises alerts and keeps what it reads. Other runs read the official history all the same."""
    frame: Any = None
    """A DataFrame that stands in for the source and the history."""
    with_changes: bool = False
    """Whether it also searches each history for change points."""
    is_stand_in: bool = False
    """Whether it only records the failure of a run that never got to its steps."""
    full: bool = False
    """Whether it reads the whole source, whatever `lookback` says."""
    keep_history: bool = False
    """Whether it accepts an edit that reads the source differently, and keeps older readings as they were read."""

    started_at: datetime = field(default_factory=utc_now)
    stored: Mapping[str, Stored] = field(default_factory=dict)
    ingest_results: list[IngestResult] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each monitor that failed did."""
    errors: list[Exception] = field(default_factory=list)
    damaged: set[str] = field(default_factory=set)
    """The monitors in whose history a step met a damaged file."""
    windows_computed: int = 0
    """The decisions that were new or changed."""
    alerts: list[Alert] = field(default_factory=list)
    undelivered: list[str] = field(default_factory=list)
    """A line for each destination that alerts did not get through to."""
    unpublished: str = ""
    """Why the results did not reach the database that `publish` names."""
    changes_found: int = 0
    warnings: list[str] = field(default_factory=list)
    about_report: str = ""
    """Where the report is, or why it could not be written."""

    def each_monitor(self, step: "Callable[[Sources, Monitor, Run], IngestResult]") -> None:
        """Read for every monitor before any is computed, so that the source is held only briefly."""
        self.ingest_results = []
        with self.open_sources() as sources:
            for monitor in self._counted([m for m in self.monitors if m.name not in self.failures], "Read"):
                with self._failing(monitor), sources.explained():
                    self.ingest_results.append(self.runner.call(step, sources, monitor, self))

    def each_fleet(self, step: Callable[[list[Batch]], None], wanted: Callable[[Monitor], bool]) -> None:
        """Give a step all of a monitor's batches at once."""
        for ingested in self.ingest_results:
            if ingested.batches and wanted(ingested.monitor):
                with self._failing(ingested.monitor):
                    self.runner.call(step, ingested.batches)

    def each_batch(self, work: Callable[[Steps], T], batches: Sequence[Batch]) -> dict[Batch, T]:
        """Take batches through their steps, side by side, and return what each gave."""
        waiting: dict[Batch, Callable[[], T]] = {}
        found: dict[Batch, T] = {}
        # The matrices are small, so cores are better spent on batches than within the linear algebra.
        with threadpool_limits(1, "blas"), ExitStack() as resources:
            with self._failing(*(ingested.monitor for ingested in self.ingest_results)):
                start = resources.enter_context(self.runner.workers(batches))
                waiting = {batch: start(work, batch) for batch in batches}
            # No batch may be at work when a damaged file makes the run start again.
            for wait in self._counted(list(waiting.values()), "Batches: done with"):
                with suppress(Exception):
                    wait()
            for batch, wait in waiting.items():
                with self._failing(batch.monitor):
                    found[batch] = wait()
        return found

    def once(self, step: "Callable[Concatenate[Run, P], None]", *args: P.args, **kwargs: P.kwargs) -> None:
        self.runner.call(step, self, *args, **kwargs)

    @property
    def batches(self) -> list[Batch]:
        return [batch for ingested in self.ingest_results for batch in ingested.batches]

    @property
    def outdated(self) -> list[Batch]:
        """The batches whose rows the result tables do not yet hold."""
        return [batch for batch in self.batches if batch.key(batch.version) not in batch.written]

    @property
    def succeeded(self) -> bool:
        return not (self.failures or self.undelivered)

    @property
    def journal(self) -> Journal:
        assert self.project.file is not None
        return Journal.of(self.workspace, self.project.file)

    @property
    def file(self) -> str:
        return file_of(self.workspace, self.journal.file)

    def open_sources(self) -> Sources:
        project, workspace = self.project, self.workspace
        return Sources(project.folder, project.database, workspace.scratch, self.frame, workspace.cache)

    def history(self, sources: Sources, monitor: Monitor) -> History:
        official = Workspace(self.project.results_path) if self.frame is None else self.workspace
        return History.of(sources.connection, official.histories, self.workspace.scratch, monitor)

    def clock(self, monitor: Monitor) -> datetime:
        """Return the monitor's wall-clock time at `as_of`, which is local if it has no offset, but never after now."""
        now, as_of = wall_clock(datetime.now(UTC), monitor.timezone), self.as_of
        return (
            now if as_of is None else min(now, wall_clock(as_of, monitor.timezone) if as_of.tzinfo else as_of)
        )

    def summary(self) -> str:
        lines = [f"monitor `{name}` failed: {why}" for name, why in self.failures.items()]
        done = [f"Computed {count(self.windows_computed, 'window')}."] if self.windows_computed else []
        if self.with_changes and self.ingest_results:
            done = [f"Found {count(self.changes_found, 'change')} above the tolerance."]
        news = [message.headline for message in gather(a for a in self.alerts if a.kind != "failed")]
        problems = [
            f"{printable(f'{ingested.monitor.name} {segment}'.strip())}: {why}."
            for ingested in self.ingest_results
            for segment, why in ingested.problems.items()
        ]
        lines += [*self.undelivered, *news, *done, *problems[:PROBLEMS_NAMED], *self.warnings]
        return "\n".join(filter(None, [*lines, self.about_report]))

    @contextmanager
    def _failing(self, *monitors: Monitor) -> Iterator[None]:
        """Take an error for a failure of these monitors alone. The caller repairs a first damaged file."""
        try:
            yield
        except Exception as error:
            exit_if_interrupted(error)
            names = {monitor.name for monitor in monitors}
            if isinstance(error, DamagedFileError) and not names <= self.damaged:
                self.damaged |= names
                raise
            self.errors.append(error)
            self.ingest_results = [each for each in self.ingest_results if each.monitor.name not in names]
            self.failures |= {monitor.name: why_failed(error) for monitor in monitors}
            if not isinstance(error, FlrwatchError | OSError):
                logging.getLogger("flrwatch").exception("Unexpected error; please report it.")

    def _counted(self, items: Sequence[T], doing: str) -> Iterator[T]:
        """Yield the items, and report progress every few seconds."""
        spoke = time.monotonic()
        for done, item in enumerate(items):
            if time.monotonic() - spoke > SECONDS_BETWEEN_PROGRESS:
                self.runner.say(f"{doing} {done:,} of {len(items):,}.")
                spoke = time.monotonic()
            yield item
