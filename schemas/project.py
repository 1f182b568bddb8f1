"""The monitor file as a whole."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, PrivateAttr, ValidationError, model_validator
from ruamel.yaml.error import YAMLError

from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.layout import is_url, local
from flrwatch.schemas.limits import MAX_FILE_BYTES, MAX_FILE_NODES, MAX_MONITORS, MAX_NESTING
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.operations import Destinations, PostgresUrl, Schedule, WebAddress
from flrwatch.schemas.strict import Strict
from flrwatch.schemas.syntax import read, without_lookalikes

M = TypeVar("M", bound=BaseModel)


def _file_or_url(given: Any) -> Any:
    return None if given is None else str(given if is_url(str(given)) else local(given))


class Project(Strict):
    """A monitor file. Its paths are relative to the file."""

    database: Annotated[str | None, BeforeValidator(_file_or_url)] = Field(default=None, repr=False)
    """What `table` and `query` sources read: a DuckDB file, or a server's URL with secrets as in `notify`."""
    publish: PostgresUrl | None = Field(default=None, repr=False)
    """A Postgres URL. After each run the results are copied to its schema `flrwatch`."""
    results: Path = Path("results.duckdb")
    """Where decisions are published. All else that a run writes lies beside it."""
    cache_mb: int = Field(default=4096, ge=0)
    """The most that cached steps may take on disk between runs."""
    dask: str | None = None
    """`local`, or a Dask scheduler's address, to run the batches there."""
    notify: Destinations = Field(default=(), repr=False)
    """Where every monitor's alerts go: URLs, with secrets as `${NAME}` or `${block:NAME}`."""
    heartbeat: WebAddress | None = Field(default=None, repr=False)
    """A web address that is called after every run, with its outcome, so that a dead scheduler is noticed."""
    monitors: tuple[Monitor, ...] = Field(min_length=1, max_length=MAX_MONITORS)
    """The relations to watch."""

    _file: Path | None = PrivateAttr(default=None)
    _text: bytes = PrivateAttr(default=b"")
    _options: tuple[str, ...] = PrivateAttr(default=())

    @model_validator(mode="after")
    def _complete(self) -> Self:
        name, count = Counter(monitor.name for monitor in self.monitors).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} monitors are named `{name}`; give each its own `name`")
        for monitor in self.monitors:
            if monitor.source is None:
                raise ValueError(f"monitor `{monitor.name}` needs a `source`")
            if self.database is None and (monitor.reference.table or any(s.table for s in monitor.sources)):
                raise ValueError(f"monitor `{monitor.name}` reads a table, so the file needs `database`")
        for schedule, names in self.schedules().items():
            if re.fullmatch(r"GMT[-+]\d+:\d+", schedule.timezone or ""):
                raise ValueError(
                    f"monitor `{names[0]}`: Prefect cannot schedule in {schedule.timezone}; "
                    "give `schedule` a `timezone` by name, such as UTC"
                )
        return self

    @property
    def folder(self) -> Path:
        return self._file.parent if self._file else Path.cwd()

    @property
    def file(self) -> Path | None:
        return self._file

    @property
    def text(self) -> bytes:
        """What the file held when it was read."""
        return self._text

    @property
    def options(self) -> tuple[str, ...]:
        """What a command needs beside the file to reach the same results."""
        return self._options

    @property
    def database_path(self) -> Path | None:
        """Where `database` lies if it is a file."""
        name = os.path.expandvars(self.database or "")
        return self.folder / Path(name).expanduser() if name and not is_url(name) else None

    @property
    def results_path(self) -> Path:
        return self.folder / self.results.expanduser()

    def destinations(self, monitor: Monitor) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.notify, *monitor.notify)))

    def all_destinations(self) -> list[str]:
        return list(dict.fromkeys(setting for one in self.monitors for setting in self.destinations(one)))

    def name_destination(self, setting: str) -> str:
        """Name a destination by its place, since the address itself may be a secret."""
        settings = self.all_destinations()
        return (
            f"`notify` number {settings.index(setting) + 1}" if setting in settings else "a former `notify`"
        )

    def schedules(self) -> dict[Schedule, list[str]]:
        """Return each schedule, with its zone filled in, and the names of the monitors that share it."""
        groups: dict[Schedule, list[str]] = {}
        for one in self.monitors:
            if one.schedule is not None:
                zoned = one.schedule.model_copy(update={"timezone": one.schedule.timezone or one.timezone})
                groups.setdefault(zoned, []).append(one.name)
        return groups

    def aside(self, purpose: str) -> Self:
        """Return the project with a results file of its own, for runs that must not touch the official one."""
        results = self.results.with_name(f"{self.results.stem}.{purpose}{self.results.suffix}")
        return self.model_copy(update={"results": results})

    def select(self, names: Sequence[str] = ()) -> tuple[Monitor, ...]:
        """Return the monitors with these names, or all of them."""
        known = {monitor.name: monitor for monitor in self.monitors}
        for name in names:
            if name not in known:
                raise MonitorFileError(f"no monitor is named `{name}`; the file has {', '.join(known)}")
        return tuple(known[name] for name in dict.fromkeys(names or known))


def load(path: Path | str, results: Path | str | None = None) -> Project:
    """Read a monitor file. `results`, relative to the working folder, replaces the file's own."""
    path = Path(path).expanduser().absolute()
    try:
        with path.open("rb") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise MonitorFileError(f"cannot read {path}: {error.strerror}; `flrwatch init` drafts one") from None
    if len(text) > MAX_FILE_BYTES:
        raise MonitorFileError(f"{path} is over {MAX_FILE_BYTES:,} bytes; is it the monitor file?")
    return load_text(text, path, results)


def load_text(text: bytes, path: Path, results: Path | str | None = None) -> Project:
    """Return the project that the monitor file at `path` would be if it held this text."""
    try:
        return _load_text(text, path, results)
    except MonitorFileError as error:
        plain, lookalikes = without_lookalikes(text)
        try:
            _load_text(plain, path, results)
        except MonitorFileError as other:
            if str(other) == str(error):
                raise error from None
        raise MonitorFileError(f"{path.name}: {'; '.join(lookalikes[:5])}") from None


def _load_text(text: bytes, path: Path, results: Path | str | None) -> Project:
    try:
        content = read(text, path.name)
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        raise MonitorFileError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise MonitorFileError(f"{path} must hold keys such as `monitors:`; `flrwatch init` drafts one")
    _check_size(content, path)
    project = parse(Project, content, path.name)
    project._file, project._text = path, text
    if results and (given := Path(results).expanduser().absolute()) != project.results_path:
        project = project.model_copy(update={"results": given})
        project._options = ("--results", str(given))
    return project


def parse(model: type[M], content: Mapping[str, Any], origin: str) -> M:
    """Validate settings, naming each bad key by its place."""
    try:
        return model.model_validate(content)
    except ValidationError as error:
        # A list whose only item is bad is also reported as too short, which would mislead.
        problems = [p for p in error.errors() if p["type"] != "too_short"] or error.errors()
        lines = [_place(p["loc"], content) + _in_yaml_terms(p["msg"]) for p in problems[:10]]
        raise MonitorFileError(f"{origin}: " + "\n  ".join(lines)) from None


def _in_yaml_terms(message: str) -> str:
    message = re.sub("^Value error, | after validation", "", message)
    return re.sub("^Tuple", "The list", message).replace("a valid tuple", "a list")


def _place(location: tuple[int | str, ...], content: Any) -> str:
    prefix = ""
    if len(location) > 1 and location[0] == "monitors" and isinstance(location[1], int):
        entry = content["monitors"][location[1]]
        name = entry.get("name") if isinstance(entry, dict) else None
        prefix, location = f"monitor `{name or location[1] + 1}`: ", location[2:]
    return prefix + (f"`{'.'.join(map(str, location))}`: " if location else "")


def _check_size(content: Any, path: Path) -> None:
    """Refuse a huge or endless file, which aliases let a small one stand for."""
    level, nodes = [content], 0
    for _ in range(MAX_NESTING):
        nodes += sum(len(node) for node in level)
        if nodes > MAX_FILE_NODES:
            break
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return
    raise MonitorFileError(f"{path} nests over {MAX_NESTING} deep or holds over {MAX_FILE_NODES:,} values")
