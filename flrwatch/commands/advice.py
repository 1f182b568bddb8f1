"""What `flrwatch check` finds in one segment's reference, and what to change."""

from flrcore.inference.design import design_of
from flrcore.model.model import Episode, Model, Step
from flrcore.model.selection import DAYS_FOR_A_SEASON
from flrwatch.pipeline.rows import NO_PERIOD
from flrwatch.schemas.calendar import SECONDS
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import count, number
from flrwatch.tasks.fit import tolerances
from flrwatch.tasks.references import lasting_change
from flrwatch.tasks.segments import SegmentData
from flrwatch.tasks.smooth import COUNTED, SPIKES
from flrwatch.words.phrases import response

POOR_FIT, LOW_SHARE, PERIODS_NAMED = 0.3, 0.8, 3


def periods_read(data: SegmentData) -> int:
    """Count the reference's periods, usable or not, less those before the first reading and those still to come."""
    tuning, segment = data.timeline.tuning, data.segment
    return min(tuning.stop, segment.last + 1) - max(tuning.start, segment.first)


def findings(data: SegmentData) -> dict[str, str]:
    """Return the sentences of each kind of finding, the most pressing first."""
    monitor, fit, tuning, found = data.monitor, data.fit, data.timeline.tuning, {}
    if monitor.reference.is_period and tuning.stop > data.segment.last + 1:
        begins = monitor.name_period(tuning.stop)
        return {"collecting": f"The reference is not over yet; watching begins {begins}."}
    if fit.model is None:
        fitted = "reference" if monitor.reference.is_period else "first window"
        return {"unfitted": f"The {fitted} cannot be fitted: {fit.problem}."}
    curves, periods = len(data.series.between(tuning.start, tuning.stop)), periods_read(data)
    needed = design_of(monitor.method).curves_needed(fit.components)
    if (held := curves * monitor.window // periods) < needed:
        remedy = f"Set `window: {-(-needed * periods // curves)}`."
        found["short"] = f"A window holds about {held} usable curves and needs {needed}. {remedy}"
    if not monitor.reference.known:
        found |= _changes(data, fit.model) | _outliers_and_calendar(data, fit.model)
    if fit.model.r_squared < POOR_FIT:
        found["poor"] = (
            f"The fit is poor: X and the calendar explain {fit.model.r_squared:.0%} of Y's variance, so decisions say "
            "more about Y's level than about its response to X. Add what else drives Y to `x`; if Y follows X "
            "late, add a `lag`; if segments are mixed, separate them with `by`."
        )
    if fit.variance_share < LOW_SHARE:
        found["share"] = (
            f"A window follows only {fit.variance_share:.0%} of X's variance. A change in the response to the "
            "rest can prevent `equivalent` but cannot show as `deviation`; a longer `window` follows more."
        )
    if not len(data.timeline.windows):
        found["early"] = "No window is complete yet; wait for readings or shorten `window`."
    return found


def _changes(data: SegmentData, model: Model) -> dict[str, str]:
    """Describe the incidents and steps inside the reference, by the period at which each begins."""
    monitor, found = data.monitor, {}
    tolerance = float(tolerances(monitor, data.fit.sizes))
    for episode in model.episodes:
        passing = model.periods[0] < episode.periods[0] and episode.periods[-1] < model.periods[-1]
        if episode.left_out or (passing and episode.size > tolerance and monitor.distance == "total"):
            found[f"incident {episode.periods[0]}"] = _incident(monitor, episode)
    for step in model.steps:
        if step.size > tolerance:
            found[f"step {step.period}"] = (
                f"The reference has a step about {monitor.name_period(step.period)}: from then on, "
                f"{response(monitor)} is {_gap(step)} what came before. The model expects the later level; "
                "if that is a fault, end the reference before it."
            )
    change = lasting_change(data)
    if change != NO_PERIOD and not found.keys() & {f"incident {change}", f"step {change}"}:
        found["change"] = (
            f"The reference itself changes by more than the tolerance about {monitor.name_period(change)}. "
            "Choose one side of that, or for seasons use whole years or `reference: {lag: 364}`."
        )
    return found


def _outliers_and_calendar(data: SegmentData, model: Model) -> dict[str, str]:
    monitor, y, found = data.monitor, response(data.monitor), {}
    if outliers := len(model.outliers):
        named = ", ".join(map(monitor.name_period, model.outliers[:PERIODS_NAMED]))
        found["outliers"] = (
            f"Outlying readings of {y} in {count(outliers, monitor.noun)} of the reference "
            f"({named}{', ...' * (outliers > PERIODS_NAMED)}), which the model leaves out. "
            "Later ones of Y count as observed; if they are false, set `missing` or `valid`."
        )
    if spikes := int(data.curves.rows.counts[:, COUNTED.index(SPIKES)].sum()):
        found["spikes"] = (
            f"{count(spikes, 'outlying reading')} are scattered widely. They and later ones are taken for gaps."
        )
    if "weekday" in model.terms and not (monitor.holidays or monitor.where):
        found["holidays"] = (
            f"{y} differs by day of the week, so holidays will look like changes. "
            "Name them, as in `holidays: DE` or `holidays: US-MA`."
        )
    days = periods_read(data) * monitor.calendar.length / SECONDS["day"]
    if (
        monitor.timed
        and monitor.reference.is_period
        and monitor.period != "hour"
        and days < DAYS_FOR_A_SEASON
    ):
        found["season"] = (
            f"The reference spans {count(round(days), 'day')}. If {y} has seasons that X does not explain, "
            "they will look like changes; a year of reference lets the model learn them."
        )
    return found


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
