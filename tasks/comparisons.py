"""A batch's windows beside their references, as `estimate` and `explain` take them."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from flrcore.arrays import Ints
from flrcore.inference.comparison import Comparison
from flrcore.inference.windows import Windows, batches
from flrwatch.pipeline.series import gap_calendar
from flrwatch.tasks.fit import Fit, expectation, fit_reference
from flrwatch.tasks.segments import SegmentData

# One comparison alone is mostly the fixed cost of numpy's calls, and under a lag all of them would not fit in memory.
COMPARISONS_AT_ONCE = 64


def window_batches(
    segments: Sequence[SegmentData], segment: Ints, end: Ints
) -> Iterator[tuple[Ints, Windows, list[Fit]]]:
    """Yield the windows with these rising `segment` numbers and last periods, a batch at a time.

    Beside each batch are its windows' places among them all, and the fit of each one's reference.
    """
    numbers, starts = np.unique(segment, return_index=True)
    ends, done = zip(numbers, np.split(end, starts[1:]), strict=False), 0
    pairs = (pair for number, own in ends for pair in _comparisons(segments[number], own + 1))
    while some := list(islice(pairs, COMPARISONS_AT_ONCE)):
        fits = [fit for comparison, fit in some for _ in range(len(comparison.windows))]
        for windows in batches([comparison for comparison, _ in some], single=True):
            yield done + windows.index, windows, [fits[n] for n in windows.index]
        done += len(fits)


def _comparisons(data: SegmentData, stops: Ints) -> Iterator[tuple[Comparison, Fit]]:
    """Yield one comparison for the windows that end before the periods `stops`, or under a lag one for each."""
    monitor, lag = data.monitor, data.monitor.reference.lag
    for own in stops[:, None] if lag else [stops]:
        rows, fit = data.series.rows(own - monitor.window, own), data.fit
        if lag:
            reference = data.series.between(own[0] - lag - monitor.window, own[0] - lag)
            fit = fit_reference(monitor, reference, monitor.window, fit.components)
            start, series = rows[0, 0], data.series[slice(*rows[0])]
            seen = expectation(series, fit.model)
        else:
            start, series, seen = data.models.expectation_from(rows[0, 0])
        problem = "" if monitor.reference.known and series.scales.all() else fit.problem
        of_reference = fit.components, seen, fit.model, fit.prefixes, gap_calendar(monitor, series), problem
        yield Comparison(series.drivers, series.y, rows - start, *of_reference), fit
