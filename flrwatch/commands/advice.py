"""What `flrwatch check` finds in one segment's reference, and what to change."""

from collections.abc import Iterator
from dataclasses import dataclass

from flrcore.model.fit import Episode, Model
from flrcore.model.model import Step
from flrcore.model.selection import DAYS_FOR_A_SEASON
from flrwatch.pipeline.rows import NO_PERIOD
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, number
from flrwatch.tasks.segments import SegmentData
from flrwatch.words.phrases import response

POOR_FIT = 0.3
LOW_SHARE = 0.8
PERIODS_NAMED = 3


@dataclass(frozen=True)
class Facts:
    """What `check` knows of one segment. Its reference is its first window, if the monitor has no reference period."""

    model: Model | None
    problem: str
    periods: int
    """See `periods_read`."""
    curves: int
    """The usable ones."""
    needed: int
    """The usable curves that a window must have."""
    r_squared: float
    variance_share: float
    tolerance: float
    change: int
    windows: int
    begins: int | None
    """The period after the reference, if that is still being collected."""
    spikes: int
    """The outlying readings that were taken for gaps."""


def periods_read(data: SegmentData) -> int:
    """Count the reference's periods, usable or not, less those before the first reading and those still to come."""
    tuning, segment = data.timeline.tuning, data.segment
    return min(tuning.stop, segment.last + 1) - max(tuning.start, segment.first)


def findings(monitor: Monitor, facts: Facts) -> Iterator[tuple[str, str]]:
    """Yield each finding's kind and its sentences, the most pressing first."""
    base, model = "reference" if monitor.reference.is_period else "first window", facts.model
    if facts.begins is not None:
        yield (
            "collecting",
            f"The reference is not over yet; watching begins {monitor.name_period(facts.begins)}.",
        )
        return
    if model is None:
        yield "unfitted", f"The {base} cannot be fitted: {facts.problem}."
        return
    if (in_window := facts.curves * monitor.window // facts.periods) < facts.needed:
        longer = -(-facts.needed * facts.periods // facts.curves)
        yield (
            "short",
            (
                f"A window holds about {in_window} usable curves and needs {facts.needed}. Set `window: {longer}`."
            ),
        )
    if not monitor.reference.known:
        yield from _of_reference(monitor, facts, model)
    if facts.r_squared < POOR_FIT:
        yield (
            "poor",
            (
                f"The fit is poor: X and the calendar explain {facts.r_squared:.0%} of Y's variance, so decisions say "
                "more about Y's level than about its response to X. Add what else drives Y to `x`; if Y follows X "
                "late, add a `lag`; if segments are mixed, separate them with `by`."
            ),
        )
    if facts.variance_share < LOW_SHARE:
        yield (
            "share",
            (
                f"A window follows only {facts.variance_share:.0%} of X's variance. A change in the response to the "
                "rest can prevent `equivalent` but cannot show as `deviation`; a longer `window` follows more."
            ),
        )
    if not facts.windows:
        yield "early", "No window is complete yet; wait for readings or shorten `window`."


def _of_reference(monitor: Monitor, facts: Facts, model: Model) -> Iterator[tuple[str, str]]:
    y = response(monitor)
    change = facts.change
    for episode in model.episodes:
        passing = model.periods[0] < episode.periods[0] and episode.periods[-1] < model.periods[-1]
        if episode.left_out or (passing and episode.size > facts.tolerance and monitor.distance == "total"):
            change = NO_PERIOD if change == episode.periods[0] else change
            yield f"incident {episode.periods[0]}", _incident(monitor, episode)
    for step in model.steps:
        if step.size > facts.tolerance:
            change = NO_PERIOD if change == step.period else change
            when = monitor.name_period(step.period)
            text = (
                f"The reference has a step about {when}: from then on, {y} is {_gap(step)} what came before."
            )
            yield (
                f"step {step.period}",
                f"{text} The model expects the later level; if that is a fault, end the reference before it.",
            )
    remedy = "Later ones of Y count as observed; if they are false, set `missing` or `valid`."
    if len(model.outliers):
        named = ", ".join(map(monitor.name_period, model.outliers[:PERIODS_NAMED]))
        yield (
            "wild",
            (
                f"Wild readings of {y} in {count(len(model.outliers), monitor.noun)} of the reference "
                f"({named}{', ...' * (len(model.outliers) > PERIODS_NAMED)}), which the model leaves out. {remedy}"
            ),
        )
    if facts.spikes:
        yield (
            "spikes",
            f"{count(facts.spikes, 'wild reading')} are scattered widely. They and later ones are taken for gaps.",
        )
    if change != NO_PERIOD:
        yield (
            "change",
            (
                f"The reference itself changes by more than the tolerance about {monitor.name_period(change)}. "
                "Choose one side of that, or for seasons use whole years or `reference: {lag: 364}`."
            ),
        )
    if "weekday" in model.terms and not (monitor.holidays or monitor.where):
        yield (
            "holidays",
            (
                f"{y} differs by day of the week, so holidays will look like changes. "
                "Name them, as in `holidays: DE` or `holidays: US-MA`."
            ),
        )
    days = facts.periods * monitor.calendar.length / SECONDS["day"]
    if (
        monitor.timed
        and monitor.reference.is_period
        and monitor.period != "hour"
        and days < DAYS_FOR_A_SEASON
    ):
        yield (
            "season",
            (
                f"The reference spans {count(round(days), 'day')}. If {y} has seasons that X does not explain, "
                "they will look like changes; a year of reference lets the model learn them."
            ),
        )


def _gap(change: Episode | Step) -> str:
    if abs(change.gap) > change.size / 2:
        return f"{number(abs(change.gap))} {'above' if change.gap > 0 else 'below'}"
    return f"{number(change.size)} away from"


def _incident(monitor: Monitor, episode: Episode) -> str:
    first, last = monitor.name_period(episode.periods[0]), monitor.name_period(episode.periods[-1])
    days = [name[:10] if monitor.timed else name.removeprefix("curve ") for name in (first, last)]
    done = "The model was fitted without it. To say so" if episode.left_out else "If that was not normal"
    return (
        f"An incident inside the reference: from {first} to {last}, {response(monitor)} was {_gap(episode)} "
        f"what the rest expects. {done}, add `exclude: [{{from: {days[0]}, to: {days[1]}}}]`."
    )
