"""A run, as far as it has got."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from flrwatch.schemas.wording import count
from flrwatch.tasks.ingest import Intake


def utc_now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Alert(NamedTuple):
    monitor: str
    segment: str
    kind: str
    message: str


@dataclass
class Run:
    run_id: str
    started_at: datetime = field(default_factory=utc_now)
    with_changes: bool = False
    """Whether the run also searches each history for change points."""
    official: bool = True
    """Whether it raises alerts."""
    intakes: list[Intake] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    """Why each monitor that failed did."""
    windows_computed: int = 0
    """The decisions that were new or changed."""
    alerts: list[Alert] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> str:
        lines = [f"monitor `{name}` failed: {why}" for name, why in self.failures.items()]
        done = [f"Computed {count(self.windows_computed, 'window')}."] if self.intakes else []
        return "\n".join([*lines, *done, *self.warnings])
