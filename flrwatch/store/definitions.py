"""The monitors that results were computed under. The monitor file may have moved on since."""

from collections.abc import Sequence

import duckdb

from flrwatch.schemas.layout import WORDING, Variable
from flrwatch.schemas.monitor import Interval, Monitor


class Definitions:
    """The stored monitors by name and version. Keys that make no version, such as units, come from the file."""

    def __init__(self, con: duckdb.DuckDBPyConnection, in_file: Sequence[Monitor]) -> None:
        rows = con.execute("SELECT monitor, version, definition FROM monitors ORDER BY is_current").fetchall()
        self._stored: dict[tuple[str, int | None], str] = {}
        for name, version, definition in rows:
            self._stored[name, version] = self._stored[name, None] = definition
        self._in_file = {monitor.name: monitor for monitor in in_file}
        self._made: dict[tuple[str, int | None], Monitor] = {}

    def of(self, name: str, version: int | None = None) -> Monitor:
        """Return a version of a monitor, by default the current one. For one that has not run, return the file's."""
        if (name, version) not in self._stored:
            return self._in_file[name] if version is None else self.of(name)
        if (name, version) not in self._made:
            self._made[name, version] = self._read(name, self._stored[name, version])
        return self._made[name, version]

    def _read(self, name: str, definition: str) -> Monitor:
        if (in_file := self._in_file.get(name)) and in_file.definition() == definition:
            return in_file
        stored = Monitor.model_validate_json(definition)
        in_file = in_file or stored
        *x, y = (_worded(variable, in_file.variables) for variable in stored.variables)
        y = y.model_copy(update={"worse": in_file.y.worse, "price": in_file.y.price})
        return stored.model_copy(update={"name": name, "x": tuple(x), "y": y})

    def __contains__(self, name: str) -> bool:
        return (name, None) in self._stored or name in self._in_file

    def is_edited(self, name: str) -> bool:
        return name in self._in_file and self.of(name) is not self._in_file[name]

    def newly_adopted(self, name: str) -> dict[str, Interval]:
        """Return the segments' own references that the monitor file has gained since the last run."""
        stored = self.of(name)
        own = self._in_file.get(name, stored).reference.segments
        return {key: own[key] for key in own if stored.reference.segments.get(key) != own[key]}


def _worded(variable: Variable, known: Sequence[Variable]) -> Variable:
    identity = {"value", "columns", "each", "peers", "kind", "reduce", "lag"}
    for other in reversed(known):
        if other.model_dump(include=identity) == variable.model_dump(include=identity):
            return variable.model_copy(update=other.model_dump(include=set(WORDING)))
    return variable
