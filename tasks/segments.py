"""A segment as the steps after `fit` see it, and its rows in `segments`, `periods` and `excluded_curves`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from flrcore.arrays import Floats, Ints
from flrcore.curves.screening import Flaw
from flrcore.model.band import period_figures
from flrwatch.pipeline.batch import BEGINNING, FEWEST_TO_TUNE, Batch, Segment
from flrwatch.pipeline.rows import NO_PERIOD, Results, stamps
from flrwatch.pipeline.series import Series
from flrwatch.pipeline.steps import Steps
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.flaws import OF_THE_FIT, describe_flaw
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.readings import REJECTED
from flrwatch.tasks.fit import SPREAD, Fit, Models, fit, references
from flrwatch.tasks.peers import peers
from flrwatch.tasks.smooth import COUNTED, Curves, smooth
from flrwatch.tasks.validate import Timeline, validate

FIGURES = ("observed", "expected", "lower", "upper", "error")
# A reason for leaving a period out is a flaw times this, plus the variable that has it; or below 0, one OF_THE_FIT.
PER_FLAW = 256


@dataclass(frozen=True)
class SegmentData:
    """All that is known of one segment. The rows of `series` are those of `models.predictions`."""

    batch: Batch
    segment: Segment
    timeline: Timeline
    curves: Curves
    series: Series
    models: Models

    @property
    def monitor(self) -> Monitor:
        return self.batch.monitor

    @property
    def name(self) -> str:
        return self.segment.name

    @property
    def since(self) -> int:
        """The watermark: whatever a step computed of earlier periods still holds."""
        return self.curves.since

    @property
    def fit(self) -> Fit:
        """The fit of the tuning periods."""
        return self.models.fits[0]

    def watched(self, since: int = BEGINNING) -> Iterator[tuple[slice, Fit]]:
        """Yield the rows that each fit watches, from a period on: all in one, or under a lag those of each `window`."""
        rows = self.models.predictions
        start = int(rows.period.searchsorted(since))
        numbers = rows.fit[start:]
        edges = [0, *(np.flatnonzero(numbers[1:] != numbers[:-1]) + 1).tolist(), len(numbers)]
        for first, stop in pairwise(edges):
            if first < stop and numbers[first] >= 0:
                yield slice(start + first, start + stop), self.models.fits[numbers[first]]

    @property
    def problem(self) -> str:
        """Why the latest period has no model to be compared with; empty if it has."""
        if self.monitor.reference.known:
            return ""
        begin = references(self.monitor, self.segment, self.timeline.tuning)[-1][1].start
        if self.segment.last + 1 < begin:
            return (
                f"the reference is still being collected; watching begins {self.monitor.name_period(begin)}"
            )
        return self.models.fits[-1].problem

    @property
    def period_total(self) -> float:
        """What a gap of 1 adds up to in a period: over its readings for an amount, and else over its hours."""
        monitor, grid = self.monitor, self.curves.grids[-1]
        if monitor.y.reduce in ("min", "max"):
            return np.nan
        if monitor.y.reduce == "sum" or not monitor.timed:
            return 1
        if monitor.y.kind in ("amount", "counter"):
            return float(grid.readings)
        return float(min(grid.points * grid.step, monitor.calendar.length)) / SECONDS["hour"]

    @cached_property
    def left_out(self) -> tuple[Ints, Ints]:
        """Each period that is unusable or that the reference's model does without, and the number of its reason."""
        segment, rows, model = self.segment, self.curves.rows, self.fit.model
        if segment.is_overlong:
            return rows.period[:0], rows.period[:0]
        flawed = np.flatnonzero(~self.curves.usable)
        periods = [rows.period[flawed]]
        reasons = [self.curves.flaw[flawed].astype(np.int64) * PER_FLAW + rows.flaws[flawed].argmax(axis=1)]
        if len(rows.period) <= segment.last - segment.first:
            span = np.arange(segment.first, segment.last + 1)
            periods.append(np.setdiff1d(span, rows.period, assume_unique=True))
            reasons.append(np.where(self.batch.excluded(periods[-1]), Flaw.EXCLUDED, Flaw.EMPTY) * PER_FLAW)
        if model and self.monitor.reference.is_period:
            episodes = [episode.periods for episode in model.episodes if episode.left_out]
            apart = [self.series.between(each.start, each.stop).periods for each in episodes]
            periods += [model.outliers, *apart]
            reasons += [np.full(len(model.outliers), -1), *(np.full(len(each), -2) for each in apart)]
        return np.concatenate(periods), np.concatenate(reasons)


def fitted_segments(step: Steps) -> list[SegmentData]:
    """Take a batch from its readings as far as its models."""
    batch = step.batch
    timelines = step(validate)
    curves = step(smooth, timelines)
    curves = step(peers, curves) if batch.peers else curves
    series = [each.series(batch) for each in curves]
    models = map(Models, step(fit, curves, series), batch.segments, curves, series)
    parts = zip(batch.segments, timelines, curves, series, models, strict=True)
    return [SegmentData(batch, *own) for own in parts]


def describe_reason(monitor: Monitor, reason: int) -> str:
    if reason < 0:
        return OF_THE_FIT[-reason - 1].format(name=monitor.y.label)
    return describe_flaw(monitor, *divmod(reason, PER_FLAW))


def flaws_of(segments: Sequence[SegmentData]) -> Counter[str]:
    """Count each kind of flaw in all the periods of these segments."""
    rejected = np.concatenate([data.timeline.rows.rejected for data in segments]).sum(axis=0).tolist()
    counted = np.concatenate([data.curves.rows.counts for data in segments]).sum(axis=0).tolist()
    counts = Counter(dict(zip((*REJECTED, *COUNTED), (*rejected, *counted), strict=True)))
    for reason, count in Counter(np.concatenate([data.left_out[1] for data in segments]).tolist()).items():
        counts[f"periods left out, {describe_reason(segments[0].monitor, reason)}"] += count
    return +counts


def add_segments(results: Results, segments: Sequence[SegmentData]) -> None:
    """Add the rows that follow from the readings, curves and models, and count their flaws."""
    monitor, everyone = segments[0].monitor, np.arange(len(segments))
    periods, reasons = map(np.concatenate, zip(*(data.left_out for data in segments), strict=True))
    owner = everyone.repeat([len(data.left_out[0]) for data in segments])
    codes, which = np.unique(reasons, return_inverse=True)
    texts = np.array([describe_reason(monitor, code) for code in codes.tolist()], object)
    new = periods >= results.since[owner]
    rows = {"segment": owner[new], "period_start": stamps(monitor, periods[new]), "reason": texts[which[new]]}
    results.extend("excluded_curves", rows)

    results.quality = flaws_of(segments)

    parts = [(n, *part) for n, data in enumerate(segments) for part in _figures(data, results.since[n])]
    _, starts, figures = map(list, zip((0, everyone[:0], np.empty((0, len(FIGURES)))), *parts, strict=True))
    results.extend(
        "periods",
        {
            "segment": np.repeat([n for n, _, _ in parts], [len(each) for each in starts[1:]]),
            "period_start": stamps(monitor, np.concatenate(starts)),
            **dict(zip(FIGURES, np.concatenate(figures).T, strict=True)),
        },
    )

    dates, facts = zip(*map(_facts, segments), strict=True)
    results.replace(
        "segments", {"segment": everyone} | {name: np.array([f[name] for f in facts]) for name in facts[0]}
    )
    results.replace("segments", {name: stamps(monitor, [d[name] for d in dates]) for name in dates[0]})


def _figures(data: SegmentData, since: int) -> Iterator[tuple[Ints, Floats]]:
    for rows, own in data.watched(since):
        seen, model = data.models.predictions[rows], None if data.monitor.reference.known else own.model
        series = data.series[rows]
        reach = (model.band if model else np.nan) * seen.noise_factor + seen.allowance
        figures = period_figures(series.y, seen.expected.astype(float), reach)
        yield seen.period, np.column_stack([data.curves.rows.y_mean[series.chosen], figures])


def _facts(data: SegmentData) -> tuple[dict[str, int], dict[str, object]]:
    """Return a segment's columns of `segments`: those that are periods, and the rest."""
    segment, curves, windows, model = data.segment, data.curves, data.timeline.windows, data.fit.model
    fitted = None if data.monitor.reference.known else model
    # A segment that began after its reference cannot be judged, but its readings are not stale.
    untuned = (curves.flaw == Flaw.UNTUNED) & data.timeline.rows.complete
    arriving = curves.rows.period[curves.usable | (curves.flaw == Flaw.OUTLIER) | untuned]
    return {
        "first_period": segment.first,
        "anchor": segment.anchor if windows and segment.periods_held >= FEWEST_TO_TUNE else NO_PERIOD,
        "last_curve": arriving[-1] if len(arriving) else NO_PERIOD,
        "last_window_end": windows[-1] if windows else NO_PERIOD,
    }, {
        "periods_held": segment.periods_held,
        "usable_curves": len(data.series),
        "excluded_curves": len(data.left_out[0]),
        "reference_spread": data.fit.sizes[SPREAD],
        "reference_r_squared": model.r_squared if model else np.nan,
        "reference_error": fitted.error if fitted else np.nan,
        "reference_problem": data.problem,
        "terms": (", ".join(fitted.terms) or "none") if fitted else "",
    }
