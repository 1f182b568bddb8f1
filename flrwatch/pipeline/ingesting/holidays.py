"""The holidays that a monitor's results rest on. A new release of the calendars must not rewrite old decisions."""

from collections.abc import Mapping

import numpy as np

from flrwatch.pipeline.batch import Segment
from flrwatch.schemas.monitor import Monitor
from flrwatch.store.versions import Holidays, Stored

# A model may look this far ahead for a holiday.
DAYS_AHEAD = 14


def holidays_of(
    monitor: Monitor, segments: Mapping[str, Segment], last: int, stored: Stored | None
) -> Holidays | None:
    """Return the holidays round the segments' periods: as an earlier run of this version had them, or else as now."""
    if not (monitor.holidays and segments):
        return None
    first = min(segment.periods[0] for segment in segments.values())
    start, stop = monitor.calendar.starts([first, last + 1]).astype("M8[D]")
    start, stop = start - DAYS_AHEAD, stop + DAYS_AHEAD
    years = range(max(start.item().year, stop.item().year - 600), stop.item().year + 1)
    span, days = range(start.astype(int), stop.astype(int)), set(monitor.holidays_in(years))
    if stored and (known := stored.holidays) and stored.definition == monitor.definition():
        days = {day for day in days if day not in known.span} | set(known.days.tolist())
    return Holidays(span, np.array(sorted(day for day in days if day in span), np.int64))
