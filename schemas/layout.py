"""The part of a monitor that says where the readings are and how they are laid out."""

from typing import Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from flrwatch.schemas.calendar import Calendar, Period
from flrwatch.schemas.strict import OneOrMore, Strict


class Source(Strict):
    """A table, a query or files."""

    table: str | None = None
    """A table or view in `database`."""
    query: str | None = None
    """One SELECT statement."""
    file: str | None = None
    """A CSV, Parquet or xlsx file, or a glob."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.table, self.query, self.file)) != 1:
            raise ValueError("give exactly one of `table`, `query` and `file`")
        return self


class Variable(Strict):
    """One X or Y."""

    value: str
    """A column's name, or else a SQL expression."""
    reduce: Literal["sum", "mean", "min", "max"] | None = None
    """Turns each curve into one number."""
    lag: int = Field(default=0, ge=0, le=10_000)
    """Use the curve of this many periods earlier."""
    valid: tuple[float | None, float | None] = (None, None)
    """The lowest and highest believable reading; others count as missing."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, data: Any) -> Any:
        return {"value": data} if isinstance(data, str) else data

    @property
    def label(self) -> str:
        """How messages and results name this variable."""
        return f"{self.value} (lag {self.lag})" if self.lag else self.value


class Layout(Strict):
    """Everything needed to turn a source into readings."""

    source: Source | None = None
    """Where the readings are. `flrwatch.evaluate` takes them from its DataFrame."""
    time: OneOrMore[str] = ()
    """The time column, or the columns that together give the time."""
    timezone: str = "UTC"
    """Where periods begin. Stamps with no offset are local to it."""
    period: Period = "day"
    """The stretch of time that makes one curve. Weeks begin on Monday."""
    starts_at: int = Field(default=0, ge=0, le=23)
    """The hour at which a day or week begins."""
    by: OneOrMore[str] = ()
    """Columns whose values each make a segment."""
    where: str | None = None
    """A SQL condition that rows must meet."""
    missing: OneOrMore[float] = ()
    """Numbers that mean "no reading"."""
    x: OneOrMore[Variable] = Field(min_length=1, max_length=10)
    """The curve, or curves, that drive Y."""
    y: Variable
    """The response."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"`{name}` is not a time zone; use a name such as Europe/Berlin") from None
        return name

    @property
    def variables(self) -> tuple[Variable, ...]:
        """Every X, then Y."""
        return (*self.x, self.y)

    @property
    def timed(self) -> bool:
        """Whether curves are periods of time, and not numbered spectra or batches."""
        return bool(self.time)

    @property
    def calendar(self) -> Calendar:
        return Calendar.of(self.period, self.starts_at) if self.timed else Calendar()
