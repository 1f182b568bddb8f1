"""One monitor: which readings, against which reference, with what tolerance."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    ConfigDict,
    Field,
    StrictInt,
    WithJsonSchema,
    WrapValidator,
    field_validator,
    model_validator,
)

from flrwatch.schemas.calendar import Calendar
from flrwatch.schemas.layout import WORDING, Layout, Variable
from flrwatch.schemas.limits import FAR_PERIOD, MAX_GRID, MAX_PERIODS
from flrwatch.schemas.operations import Operations
from flrwatch.schemas.regions import known_region, public_holidays
from flrwatch.schemas.strict import OneOrMore, Strict, listed

Distance = Literal["slope", "prediction", "total"]
Term = Literal["weekday", "holidays", "bend", "season", "memory", "pointwise"]
TERMS: tuple[Term, ...] = get_args(Term)
Tolerance = Annotated[float | str, WithJsonSchema({"type": ["number", "string"]})]


def _day(given: Any, validate: Callable[[Any], date | int]) -> date | int:
    """Read a date, a local time or a curve's number. Only text with a time of day is a time."""
    try:
        day = validate(datetime.fromisoformat(given) if isinstance(given, str) and ":" in given else given)
    except ValueError:
        raise ValueError(
            f"`{given}` is not a date such as 2024-01-31, a time such as 2024-01-31T14:00, nor a curve's number"
        ) from None
    if isinstance(day, datetime) and day.tzinfo:
        raise ValueError(f"`{given}` has an offset; give the time on the monitor's own clock")
    return day


Day = Annotated[StrictInt | date | Annotated[datetime, Field(strict=True)], WrapValidator(_day)]


class Interval(Strict):
    """Days, times or curve numbers, with both ends included."""

    shorthand: ClassVar = {"type": ["string", "integer"]}

    first: Day = Field(alias="from")
    last: Day = Field(alias="to")

    @model_validator(mode="before")
    @classmethod
    def _from_one_day(cls, data: Any) -> Any:
        return {"from": data, "to": data} if isinstance(data, date | int | str) else data

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        _check_order(self.first, self.last)
        return self


def _check_order(first: Any, last: Any) -> None:
    if isinstance(first, int) != isinstance(last, int):
        raise ValueError("`from` and `to` must both be dates (2024-01-31) or both be curve numbers")
    start, end = (
        datetime.combine(day, edge) if type(day) is date else day
        for day, edge in ((first, time.min), (last, time.max))
    )
    if end < start:
        raise ValueError(f"`to` ({last}) is before `from` ({first})")


class Reference(Strict):
    """What each window is compared with."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    shorthand: ClassVar = {"enum": ["zero", "identity"]}

    start: Day | None = Field(default=None, alias="from")
    """The first day, time or curve number of a reference period."""
    end: Day | None = Field(default=None, alias="to")
    """Its last day or curve number, or a time in its last period."""
    first: StrictInt | None = Field(default=None, ge=2, le=MAX_PERIODS)
    """In place of `from` and `to`: each segment's own first periods, this many."""
    segments: dict[str, Interval] = Field(default_factory=dict)
    """Segments with a reference period of their own, as `flrwatch adopt` sets them."""
    frozen: bool = False
    """Ask whether the model fitted on that period still holds, ignoring its sampling error."""
    lag: int | None = Field(default=None, ge=1, le=MAX_PERIODS)
    """Compare with the same window this many periods earlier."""
    table: str | None = None
    """A table in `database` that holds a kernel: `y_position`, `x_position` (0 to 1) and `value`."""
    operator: Literal["zero", "identity"] | None = None
    """A known slope. `reference: identity` is short for this."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"operator": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.start is None) != (self.end is None):
            raise ValueError("a reference period needs both `from` and `to`")
        if (
            sum(kind is not None for kind in (self.start, self.first, self.lag, self.table, self.operator))
            != 1
        ):
            raise ValueError("give one of `from` and `to`, `first`, `lag`, `table`, `zero` or `identity`")
        if self.start is not None:
            _check_order(self.start, self.end)
        if self.segments and not self.is_period:
            raise ValueError("`segments` goes with a reference period: `from` and `to`, or `first`")
        if self.frozen and self.known:
            raise ValueError("`frozen` goes with a fitted reference: `from` and `to`, `first` or `lag`")
        return self

    @property
    def is_period(self) -> bool:
        return self.start is not None or self.first is not None

    @property
    def known(self) -> bool:
        """Whether the slope is given, and not fitted to readings."""
        return self.table is not None or self.operator is not None


class Response(Variable):
    """Y, with what its gap means to the user. No decision depends on these keys, so every dump leaves them out."""

    worse: Literal["above", "below", "either"] = Field(default="either", exclude=True)
    """The direction that does harm. An incident in the other is told as information. No new version."""
    price: Annotated[str | None, WithJsonSchema({"type": ["string", "number"]})] = Field(
        default=None, exclude=True
    )
    """The price of one unit of `gap_total`, such as `0.28 GBP`. No new version."""

    @field_validator("price")
    @classmethod
    def _amount_and_currency(cls, given: str | None) -> str | None:
        if given is None:
            return None
        match = re.fullmatch(
            r"([^\d\s.,+-]{0,10})\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*([^\d\s.,/+-]{0,10})", given.strip()
        )
        if not match or (match[1] and match[3]) or not 0 < float(match[2]) < 1e100:
            raise ValueError(
                f"`{given}` is not a price; give a positive number and a currency, such as `0.28 GBP`"
            )
        return f"{float(match[2]):.12g} {match[1] or match[3]}".strip()

    @property
    def unit_price(self) -> float | None:
        return None if self.price is None else float(self.price.partition(" ")[0])

    @property
    def currency(self) -> str | None:
        return (self.price or "").partition(" ")[2] or None


class Monitor(Operations, Layout):
    """A relation to watch."""

    y: Response
    """The response."""
    name: str = Field(default="monitor", min_length=1, max_length=200)
    """Names the monitor in results, alerts and `--monitor`."""
    reference: Reference
    """`{from, to}`, `{first}`, `{lag}`, `{table}`, `zero` or `identity`."""
    window: int = Field(ge=2, le=MAX_PERIODS)
    """Periods of the calendar in each window, usable or not."""
    every: int = Field(default=1, ge=1, le=MAX_PERIODS)
    """Periods between the ends of two windows."""
    distance: Distance = "total"
    """What is measured: the whole prediction, its part that varies with X, or the slope itself."""
    tolerance: Tolerance
    """The largest change that does not matter: `5% of mean`, `25% of spread`, or a number in Y's unit."""
    alpha: float = Field(default=0.05, ge=1e-4, le=0.25)
    """The accepted risk of a false decision, and of a false alarm within `horizon`."""
    horizon: int = Field(default=365, ge=1, le=MAX_PERIODS)
    """The periods over which alarms hold `alpha`."""
    alarm_scope: Literal["segment", "fleet"] = "segment"
    """`fleet` holds `alpha` over all the monitor's segments together."""
    method: Literal["rotated", "paper"] = "rotated"
    """The test."""
    components: int | None = Field(default=None, ge=1, le=50)
    """How many components of X are compared. Chosen on the reference by default."""
    grid: int | None = Field(default=None, ge=2, le=MAX_GRID)
    """Points per curve. By default, the spacing of the readings decides."""
    coverage: float = Field(default=0.75, gt=0, le=1)
    """The share of its usual readings that a curve needs."""
    average_duplicates: bool = False
    """Average different readings at the same time even where that is the rule, as with stamps cut to the minute."""
    exclude: OneOrMore[Interval] = ()
    """Days, or `{from, to}` intervals, to leave out."""
    terms: Literal["auto", "none"] | OneOrMore[Term] = "auto"
    """What the model may use beside a straight response: weekday, holidays, bend, season, memory, pointwise."""
    holidays: OneOrMore[Interval | str] = ()
    """A country such as `DE` or `AU-VIC`, days, or `{from, to}` intervals."""

    @field_validator("terms", mode="before")
    @classmethod
    def _known_terms(cls, given: Any) -> Any:
        if given in ("auto", "none"):
            return given
        if unknown := [term for term in listed(given) if term not in TERMS]:
            raise ValueError(f"`{unknown[0]}` is no term; give auto, none, or a list of {', '.join(TERMS)}")
        return tuple(term for term in TERMS if term in listed(given)) or "none"

    @field_validator("holidays", mode="before")
    @classmethod
    def _regions_or_days(cls, given: Any) -> Any:
        return [
            known_region(item)
            if isinstance(item, str) and item[:1].isalpha()
            else Interval.model_validate(item)
            for item in listed(given)
        ]

    @field_validator("tolerance", mode="before")
    @classmethod
    def _number_or_percentage(cls, given: Any) -> float | str:
        number = r"\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*"
        match = re.fullmatch(number + r"(%(?:\s*of\s+(?:the\s+)?(mean|spread))?)?\s*", str(given).lower())
        if not match or not 0 < float(match[1]) < 1e100:
            raise ValueError(
                f"`{given}` is not a tolerance; give a positive number, `5% of mean` or `25% of spread`"
            )
        return f"{float(match[1]):.12g}%{' of mean' * (match[3] == 'mean')}" if match[2] else float(match[1])

    @model_validator(mode="after")
    def _terms_can_serve(self) -> Self:
        named = () if isinstance(self.terms, str) else self.terms
        if named and self.fitted_terms == ():
            raise ValueError(
                "`terms` need a fitted reference, and go with neither `slope` nor `method: paper`"
            )
        if "holidays" in named and not self.holidays:
            raise ValueError("the term `holidays` needs the key `holidays`, such as `holidays: DE`")
        if not self.timed and (self.holidays or {"weekday", "season"} & {*named}):
            raise ValueError(
                "`holidays`, `weekday` and `season` need `time`; numbered curves have no calendar"
            )
        if self.distance == "slope" and str(self.tolerance).endswith("mean"):
            raise ValueError(
                "a slope is not in Y's unit, so give its `tolerance` as a plain percentage or number"
            )
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        reference = self.reference
        if reference.known and isinstance(self.tolerance, str):
            raise ValueError(
                "a percentage `tolerance` needs a reference period to be a percentage of; give a plain number"
            )
        if reference.lag is not None and reference.lag < self.window:
            raise ValueError(f"`lag` must be at least `window` ({self.window}), or the two would overlap")
        if reference.operator == "identity" and (len(self.x) > 1 or self.x[0].reduce != self.y.reduce):
            raise ValueError("`reference: identity` needs one X of the same kind as Y")
        if any(x.peers and x.lag for x in self.x):
            raise ValueError("`peers` are compared at the same time, so they take no `lag`")
        if reference.table is not None and len(self.x) > 1:
            raise ValueError("a kernel `table` needs a single X")
        intervals = (*self.exclude, *reference.segments.values(), *self.holidays)
        for day in (reference.start, *(s.first for s in intervals if isinstance(s, Interval))):
            if day is not None and isinstance(day, date) != self.timed:
                kind = "dates such as 2024-01-31" if self.timed else "curve numbers, counted from 1"
                raise ValueError(f"`reference`, `exclude` and `holidays` take {kind}, not `{day}`")
        if not all(
            0 < len(periods) <= MAX_PERIODS for periods in self.references_of([*reference.segments, None])
        ):
            raise ValueError(f"`reference` must hold between 1 and {MAX_PERIODS:,} periods")
        return self

    def references_of(self, segments: Iterable[str | None], anchor: int = -FAR_PERIOD) -> list[range]:
        """Return each segment's reference period, or none for other references. `{first: N}` counts from `anchor`."""
        reference, calendar = self.reference, self.calendar
        if reference.start is not None and reference.end is not None:
            usual = calendar.between(reference.start, reference.end)
        elif reference.first:
            usual = range(anchor, anchor + reference.first)
        else:
            return []
        own = (None if name is None else reference.segments.get(name) for name in segments)
        return [calendar.between(each.first, each.last) if each else usual for each in own]

    @property
    def fitted_terms(self) -> tuple[Term, ...] | None:
        """The terms of the reference's model; None where cross-validation chooses them."""
        if self.terms == "none" or self.reference.known or self.distance == "slope" or self.method == "paper":
            return ()
        return None if self.terms == "auto" else self.terms

    def holidays_in(self, years: Sequence[int]) -> list[int]:
        """Return each holiday of these years, in days since 1970."""
        days = Calendar.of("day", 0)
        spans = [days.between(item.first, item.last) for item in self.holidays if isinstance(item, Interval)]
        regions = [item for item in self.holidays if isinstance(item, str)]
        spans += [
            days.between(day, day) for r in regions for year in years for day in public_holidays(r, year)
        ]
        return [day for span in spans for day in span]

    @property
    def noun(self) -> str:
        """What one curve is called."""
        return self.period if self.timed else "curve"

    def name_period(self, period: int) -> str:
        """Write a period as a message shows it."""
        if not self.timed:
            return f"curve {period}"
        start = str(self.calendar.starts(period).astype("datetime64[m]")).replace("T", " ")
        return start.removesuffix(" 00:00") if self.period != "hour" else start

    def definition(self) -> str:
        """Return the settings that results depend on, as JSON. Changing one makes a new version of the monitor."""
        left_out: dict[str, Any] = dict.fromkeys(("name", *Operations.model_fields), True)
        left_out |= {"x": {"__all__": set(WORDING)}, "y": set(WORDING)}
        return self.model_dump_json(exclude=left_out, exclude_defaults=True)
