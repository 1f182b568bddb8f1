"""What a monitor says of its readings' meaning, in the terms of `flrcore`."""

from flrcore.curves.gridding import Gridding
from flrcore.curves.intervals import Meaning
from flrwatch.schemas.layout import Layout, Variable
from flrwatch.schemas.monitor import Monitor


def meaning_of(layout: Layout, variable: Variable) -> Meaning:
    logger = [other.source for other in layout.variables].index(variable.source)
    return Meaning(variable.kind, variable.absent, variable.stamps or layout.stamps, logger)


def gridding_of(monitor: Monitor) -> Gridding:
    return Gridding(
        [meaning_of(monitor, variable) for variable in monitor.variables],
        monitor.calendar.length if monitor.timed else None,
        monitor.grid,
        matched=monitor.reference.operator == "identity" and not monitor.y.reduce and not monitor.x[0].peers,
    )
