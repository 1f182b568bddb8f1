"""What the store knows of each monitor before a run."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

import duckdb
import numpy as np

from flrcore.arrays import Ints
from flrwatch.schemas.monitor import Monitor

CURRENT = "SELECT monitor, version, definition, file, retired_at IS NOT NULL, reached FROM monitors WHERE is_current"
BATCHES = "SELECT monitor, key, quality FROM private.batches"
ANCHORS = "SELECT monitor, segment, anchor FROM segments WHERE anchor IS NOT NULL"
HELD = "SELECT monitor, segment, reached, periods FROM private.held"
HOLIDAYS = "SELECT monitor, first_day, stop_day, days FROM private.holidays"


class Held(NamedTuple):
    """How many periods before `reached` a segment's history had when its results were last written."""

    reached: datetime | None
    periods: int


class Holidays(NamedTuple):
    """The holidays among some days, all counted from 1970."""

    span: range
    days: Ints


@dataclass
class Stored:
    """A monitor's current version, with the columns of `monitors` and `segments` that a run needs."""

    name: str
    version: int
    definition: str
    file: str | None
    retired: bool
    reached: datetime | None
    batches: dict[str, Counter[str]] = field(default_factory=dict)
    """By the key of each batch whose rows the tables hold: the flaws that it counted."""
    anchors: dict[str, datetime] = field(default_factory=dict)
    held: dict[str, Held] = field(default_factory=dict)
    holidays: Holidays | None = None

    @cached_property
    def monitor(self) -> Monitor:
        return Monitor.model_validate_json(self.definition).model_copy(update={"name": self.name})


def current_versions(con: duckdb.DuckDBPyConnection | None) -> dict[str, Stored]:
    if con is None:
        return {}
    found = {row[0]: Stored(*row) for row in con.execute(CURRENT).fetchall()}

    def rows(query: str) -> Iterator[tuple[Any, ...]]:
        return ((found[name], *rest) for name, *rest in con.execute(query).fetchall() if name in found)

    for stored, key, quality in rows(BATCHES):
        stored.batches[key] = Counter(json.loads(quality))
    for stored, segment, anchor in rows(ANCHORS):
        stored.anchors[segment] = anchor
    for stored, segment, *held in rows(HELD):
        stored.held[segment] = Held(*held)
    for stored, first, stop, days in rows(HOLIDAYS):
        stored.holidays = Holidays(range(first, stop), np.array(days, np.int64))
    return found
