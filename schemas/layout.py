"""The part of a monitor that says where the readings are and how they are laid out."""

import codecs
import re
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from flrwatch.schemas.calendar import Calendar, Period, Zone
from flrwatch.schemas.limits import MAX_PERIODS
from flrwatch.schemas.strict import OneOrMore, Strict

ColumnName = Annotated[str, WithJsonSchema({"type": ["string", "number"]})]
DateOrder = Literal["dmy", "mdy", "ymd"]
Stamps = Literal["start", "end", "instant"]
WORDING = frozenset({"unit", "name", "trusted"})
"""The keys of a variable that only sentences and charts depend on."""
APPLIED_AFTER_READING = WORDING | {"kind", "absent", "valid", "reduce"}
"""The keys of a variable that stored readings do not depend on."""
_ADDRESS = r"(?i)\s*(\w[\w+]+:/|jdbc:|md:)|.*\b(password|pwd|host|server) ?=[^/]*$"


def is_url(text: str) -> bool:
    return bool(re.match(r"\w[\w+]+://", text))


def local(path: Any) -> Any:
    """Refuse the address of a server. The message never repeats it, since it may hold a password."""
    if re.match(_ADDRESS, str(path)):
        raise ValueError(
            "this is not a file on this machine; a server is named in `database`, "
            "by a URL such as postgresql://user:${PASSWORD}@host/name"
        )
    return path


class Source(Strict):
    """A table, a query or files."""

    table: str | None = None
    """A table or view in `database`."""
    query: str | None = None
    """One SELECT statement."""
    file: Annotated[str | None, BeforeValidator(local)] = None
    """A CSV, Parquet or xlsx file, or a glob."""
    sheet: str | None = None
    """The sheet of a workbook. By default, the visible one with most cells."""
    header_row: int | None = Field(default=None, ge=0, le=1000)
    """The row that names the columns, counted from 1; 0 if none does."""
    separator: str | None = Field(default=None, min_length=1, max_length=1)
    """The character between fields."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    encoding: str | None = None
    """The code page of a file that is not Unicode or Western European, such as cp1251."""
    lookback: int | None = Field(default=None, ge=1, le=MAX_PERIODS, exclude=True)
    """After the first run, read only this many recent periods: by default 35 on a server, else all. No new version."""

    def __eq__(self, other: object) -> bool:
        """Sources that differ only in `lookback` hold the same readings, and so are equal."""
        return isinstance(other, Source) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.table, self.query, self.file))

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"`{name}` is not an encoding; use a name such as cp1251") from None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.table, self.query, self.file)) != 1:
            raise ValueError("give exactly one of `table`, `query` and `file`")
        return self


class SeriesColumns(Strict):
    """The two columns of a source whose rows are (series, time, value)."""

    name: str
    """The column that says which series a row belongs to. `x` and `y` then name series."""
    value: str
    """The column with the reading."""


class Variable(Strict):
    """One X or Y."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    shorthand: ClassVar = {"type": ["string", "integer"]}

    value: str | None = None
    """A column's name, or else a SQL expression."""
    columns: tuple[ColumnName, ColumnName] | None = None
    """The first and last column of a curve that lies along its row."""
    each: tuple[ColumnName, ColumnName] | None = None
    """The first and last of a range of columns that each make a segment."""
    peers: Literal["median"] | None = None
    """For an X: the median Y of the other segments at the same time."""
    kind: Literal["mean", "amount", "counter"] | None = None
    """`mean` (the default), an `amount` per interval, or a `counter`, which is a running total."""
    absent: Literal["gap", "zero", "previous"] = "gap"
    """What it means when there is no reading."""
    timezone: Zone | None = None
    """The zone of this variable's stamps that have no offset. By default the monitor's."""
    stamps: Stamps | None = None
    """What this variable's stamps mark. By default as the monitor's."""
    unit: str | None = Field(default=None, max_length=40)
    """For sentences and charts, such as kWh. Changing it makes no new version."""
    name: str | None = Field(default=None, min_length=1, max_length=80)
    """What sentences and charts call it, in place of its column or expression. No new version either."""
    trusted: bool = False
    """Marks the true reading beside a sensor, so that sentences blame the sensor. No new version either."""
    reduce: Literal["sum", "mean", "min", "max"] | None = None
    """Turns each curve into one number."""
    lag: int = Field(default=0, ge=0, le=10_000)
    """Use the curve of this many periods earlier."""
    valid: tuple[float | None, float | None] = (None, None)
    """The lowest and highest believable reading; others count as missing."""
    source: Source | None = None
    """Where this variable is, if not in the monitor's `source`."""
    time: OneOrMore[str] = ()
    """The time in that source, if it is not named as in the monitor's."""
    where: str | None = None
    """A SQL condition on the rows of this variable alone."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, str | int) else data

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(way is not None for way in (self.value, self.columns, self.each, self.peers)) != 1:
            raise ValueError("give one of `value`, `columns`, `each` and `peers`")
        if self.peers and (self.source or self.where or self.kind or self.timezone or self.stamps):
            raise ValueError("`peers` takes its readings from Y, so say on `y` how they are read")
        if self.kind == "amount" and self.absent == "previous":
            raise ValueError("an `amount` does not last until the next row; use `absent: zero`")
        if self.time and self.source is None:
            raise ValueError("a variable's own `time` goes with its own `source`")
        low, high = self.valid
        if low is not None and high is not None and low >= high:
            raise ValueError("`valid` is [lowest, highest]")
        return self

    @property
    def label(self) -> str:
        """How messages and results name this variable."""
        name = self.value or " to ".join(self.columns or self.each or ()) or f"{self.peers} of its peers"
        return f"{name} (lag {self.lag})" if self.lag else name


class Layout(Strict):
    """Everything needed to turn a source into readings."""

    source: Source | None = None
    """Where the readings are. `flrwatch.evaluate` takes them from its DataFrame."""
    time: OneOrMore[str] = Field(default=(), max_length=6)
    """The time column, or the columns that together give the time."""
    timezone: Zone = "UTC"
    """Where periods begin: a name, or an offset such as `-05:00`. Stamps with no offset are local to it."""
    date_order: DateOrder | None = None
    """The order of day, month and year, where the dates alone do not settle it."""
    stamps: Stamps | None = None
    """What a stamp marks: the `start` of its interval (unless hours run up to 24), its `end`, or an `instant`."""
    period: Period = "day"
    """The interval of time that makes one curve. Weeks begin on Monday."""
    starts_at: int = Field(default=0, ge=0, le=23)
    """The hour at which a day or week begins."""
    curve: str | None = None
    """In place of `time`: the column that says which curve a row belongs to."""
    position: str | None = None
    """With `curve`: the column that says where on its curve a reading lies."""
    series: SeriesColumns | None = None
    """`{name, value}`: the columns of a source whose rows are (series, time, value)."""
    by: OneOrMore[str] = ()
    """Columns whose values each make a segment."""
    where: str | None = None
    """A SQL condition that rows of `source` must meet."""
    missing: OneOrMore[float | str] = ()
    """Numbers or words that mean "no reading"."""
    x: OneOrMore[Variable] = Field(min_length=1, max_length=10)
    """The curve, or curves, that drive Y."""
    y: Variable
    """The response."""

    @model_validator(mode="after")
    def _one_layout(self) -> Self:
        along_rows = any(variable.columns for variable in self.variables)
        if self.time and (self.curve or self.position):
            raise ValueError("give either `time`, or `curve` and `position`")
        if not (self.time or along_rows or (self.curve and self.position)):
            raise ValueError("give `time`; or `curve` and `position`; or `x: {columns: [first, last]}`")
        if not self.time:
            if any(variable.source for variable in self.variables):
                raise ValueError("a variable's own `source` needs `time`, by which the two are matched")
            if any(v.kind or v.absent != "gap" or v.timezone or v.stamps for v in self.variables):
                raise ValueError("a variable's `kind`, `absent`, `timezone` and `stamps` need `time`")
            if any(source.lookback for source in self.sources):
                raise ValueError("`lookback` needs `time`; numbered curves are always read whole")
        if (each := [v for v in self.variables if v.each]) and (self.series or all(v.source for v in each)):
            raise ValueError(
                "`each` names columns of the monitor's own `source`, and does not go with `series`"
            )
        if self.y.peers or (any(x.peers for x in self.x) and not self.segmented):
            raise ValueError("`peers` is for an X, in a monitor with segments from `by` or `each`")
        return self

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Every X, then Y."""
        return (*self.x, self.y)

    @property
    def sources(self) -> list[Source]:
        """The monitor's source, and its variables' own."""
        return [source for source in (self.source, *(v.source for v in self.variables)) if source is not None]

    @property
    def segmented(self) -> bool:
        """Whether there may be several segments."""
        return bool(self.by) or any(variable.each for variable in self.variables)

    @property
    def timed(self) -> bool:
        """Whether curves are periods of time, and not numbered spectra or batches."""
        return bool(self.time)

    @property
    def calendar(self) -> Calendar:
        return Calendar.of(self.period, self.starts_at) if self.timed else Calendar()
