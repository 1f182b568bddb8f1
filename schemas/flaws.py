"""Why a period is left out, in words."""

from flrcore.curves.screening import Flaw
from flrwatch.schemas.monitor import Monitor

REASONS = {
    Flaw.STILL: "stuck sensor: {name} has kept the same value since the period before",
    Flaw.OUTLIER: "wild reading: {name} is far outside its usual range",
    Flaw.STUCK: "stuck sensor: {name} keeps the same value",
    Flaw.GAP: "long gap: {name} is missing for over a quarter of the curve",
    Flaw.EDGE: "gap at an edge: {name} is missing for over an eighth of the curve, at its start or end",
    Flaw.SPARSE: "low coverage: {name} has under {coverage:.0%} of its usual readings",
    Flaw.ABSENT: "missing: no readings of {name}",
    Flaw.REJECTED: "rejected readings: too much of {name} is infinite or outside `valid`",
    Flaw.RESIZED: "unstated kind: {name} changes size with its interval; "
    "give it `kind: amount` if it is a total per interval, or else `kind: mean`",
    Flaw.RISING: "unstated kind: {name} only rises; "
    "give it `kind: counter` if it is a running total, or else `kind: mean`",
    Flaw.UNTUNED: "no readings of {name} in the reference to set a grid by",
    Flaw.REPEATED: "repeated times: {name} has different values at the same time; add the column that tells "
    "those rows apart to `by`, `where` or `time`, or set `average_duplicates: true`",
    Flaw.HALF_DAY: "repeated times: {name} has two values at each time and none after 12:59, as on a 12-hour clock "
    "without AM or PM; export a 24-hour clock, or join the AM/PM column to it, as in `time: ts || ' ' || ampm`",
    Flaw.EXCLUDED: "excluded by the monitor's `exclude`",
    Flaw.EMPTY: "no readings{where}",
}
OF_THE_FIT = (
    "wild reading: {name} is far from what the rest of the reference expects",
    "incident in the reference: {name} stood apart for a while, so the model was fitted without it",
)


def describe_flaw(monitor: Monitor, flaw: int, variable: int) -> str:
    where = " that pass `where`" if monitor.where else ""
    name = "this segment's column" if monitor.variables[variable].each else monitor.variables[variable].label
    return REASONS[Flaw(flaw)].format(name=name, coverage=monitor.coverage, where=where)
