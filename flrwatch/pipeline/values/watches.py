"""The value of `watch`: the incidents, and the stretches in which only the noise grew."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from flrcore.arrays import Bools, Floats, Ints
from flrcore.monitoring.growth import NoisyStretch
from flrcore.monitoring.incidents import Course
from flrcore.monitoring.noise import Noise
from flrcore.monitoring.onset import Onset
from flrcore.monitoring.watch import Incident, Progress
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import Rows
from flrwatch.pipeline.rows import BOUNDS, Value, repeated, stamps
from flrwatch.pipeline.segment.watching import Stream
from flrwatch.pipeline.timeline import NO_PERIOD
from flrwatch.store.arrays import Arrays, Ids, Ragged, Words
from flrwatch.store.tables import Columns

DATES = ("change_date", "change_earliest", "change_latest")
GAPS = [f"{name}{end}" for name in ("gap", "gap_percent", "gap_total") for end in ("", "_lower", "_upper")]


@dataclass(frozen=True, eq=False)
class Judged(Rows):
    """One row per period that was judged, named by all the readings up to it."""

    since: Ints


@dataclass(frozen=True, eq=False)
class Carried(Rows):
    """One row per segment that was watched, named like the first period that was judged."""

    noise: Ragged
    courses: Words
    """As JSON."""

    @classmethod
    def of(cls, ids: Ids, reached: list[Progress]) -> Self:
        noises = [each.noise.packed() if each.noise else np.empty(0) for each in reached]
        courses = [json.dumps([asdict(course) for course in each.courses]) for each in reached]
        return cls(ids, Ragged.of(noises), np.array(courses, object))

    def progress(self, row: int, since: Ints) -> Progress:
        noise = self.noise.row(row)
        courses = tuple(
            Course(**each | {"onset": Onset(**each["onset"])}) for each in json.loads(self.courses[row])
        )
        return Progress(since, Noise.unpacked(noise) if len(noise) else None, courses)


@dataclass(frozen=True)
class Finding:
    """An incident with all that its row is made from."""

    segment: int
    incident: Incident
    stream: Stream
    window_bounds: Floats
    """(BOUNDS, windows)."""
    period_total: float

    @property
    def bounds(self) -> Floats:
        window = self.incident.window
        return (
            np.array([self.incident.size, np.nan, np.nan])
            if window is None
            else self.window_bounds[:, window]
        )

    @property
    def gaps(self) -> Floats:
        """The mean gap and its interval: as it is, in percent of what was expected, and added up over time."""
        found, expected = self.incident, self.stream.expected[self.incident.rows]
        scales = [1, 100 / (abs(expected.mean()) or np.nan), self.period_total * len(expected)]
        return np.outer(scales, [found.gap, found.gap_lower, found.gap_upper]).ravel()

    @property
    def by_position(self) -> Floats:
        gaps: Floats = self.stream.residuals.values[self.incident.rows].mean(axis=0)
        return gaps * float(np.sqrt(len(gaps)))


def _period(period: int | None) -> int:
    return int(NO_PERIOD) if period is None else period


@dataclass(frozen=True, eq=False)
class Incidents(Arrays):
    """One row per incident. Times are periods, and NO_PERIOD where there is none."""

    segment: Ints
    opened: Ints
    resolved: Ints
    recovered: Ints
    dates: Ints
    """(incidents, DATES)."""
    gradual: Bools
    by_window: Bools
    n_periods: Ints
    tolerance: Floats
    bounds: Floats
    """(incidents, BOUNDS)."""
    gaps: Floats
    """(incidents, GAPS)."""
    by_position: Ragged

    @classmethod
    def of(cls, found: list[Finding]) -> Self:
        def column(value: Callable[[Finding], object], kind: type, *shape: int) -> NDArray[Any]:
            return np.array([value(each) for each in found], kind).reshape(len(found), *shape)

        return cls(
            segment=column(lambda f: f.segment, int),
            opened=column(lambda f: f.incident.opened, int),
            resolved=column(lambda f: _period(f.incident.resolved), int),
            recovered=column(lambda f: _period(f.incident.recovered), int),
            dates=column(lambda f: (f.incident.onset.period, *f.incident.onset.interval), int, len(DATES)),
            gradual=column(lambda f: f.incident.onset.gradual, bool),
            by_window=column(lambda f: f.incident.window is not None, bool),
            n_periods=column(lambda f: f.incident.rows.stop - f.incident.rows.start, int),
            tolerance=column(lambda f: f.stream.tolerance[f.incident.rows.start], float),
            bounds=column(lambda f: f.bounds, float, len(BOUNDS)),
            gaps=column(lambda f: f.gaps, float, len(GAPS)),
            by_position=Ragged.of([each.by_position for each in found]),
        )

    @property
    def onset(self) -> Ints:
        return self.dates[:, 0]


@dataclass(frozen=True, eq=False)
class Noisy(Arrays):
    segment: Ints
    periods: Ints
    """(stretches, 2): since and until."""
    factor: Floats

    @classmethod
    def of(cls, found: list[tuple[int, NoisyStretch]]) -> Self:
        rows = np.array([(n, each.since, _period(each.until)) for n, each in found], int).reshape(-1, 3)
        return cls(rows[:, 0], rows[:, 1:], np.array([each.factor for _, each in found], float))


@dataclass(frozen=True, eq=False)
class Watches(Value):
    segment_id: Ids
    """For each segment, a name for all that its incidents depend on."""
    judged: Judged
    carried: Carried
    incidents: Incidents
    noisy: Noisy

    def tables(self, batch: Batch) -> dict[str, Columns]:
        monitor, found, noisy = batch.monitor, self.incidents, self.noisy
        count = len(found.segment)
        curves = (found.by_position.row(n).clip(-1e38, 1e38).astype(np.float32) for n in range(count))
        incidents = {
            "segment": found.segment,
            **{name: stamps(monitor, getattr(found, name)) for name in ("opened", "resolved", "recovered")},
            **dict(zip(DATES, stamps(monitor, found.dates.T), strict=True)),
            **dict(zip(BOUNDS, found.bounds.T, strict=True)),
            **dict(zip(GAPS, found.gaps.T, strict=True)),
            "distance": repeated(monitor.distance, count),
            "tolerance": found.tolerance,
            "opened_by": np.where(found.by_window, "window", "alarm").astype(object),
            "gradual": found.gradual,
            "n_periods": found.n_periods,
            "gap_by_position": np.fromiter(curves, object, count),
        }
        stretches = dict(zip(("since", "until"), stamps(monitor, noisy.periods.T), strict=True))
        return {
            "incidents": incidents,
            "noisy_stretches": {"segment": noisy.segment, **stretches, "factor": noisy.factor},
        }
