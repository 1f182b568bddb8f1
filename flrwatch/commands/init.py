"""`flrwatch init`: a monitor file that lacks only what the data cannot say."""

import json
import os
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import yaml

from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.layout import Source
from flrwatch.schemas.wording import printable
from flrwatch.sources import Sources
from flrwatch.sources.files import DATABASES
from flrwatch.sources.guessing import Guess, guess
from flrwatch.sources.table import choices


def init(source: Path, table: str | None, output: Path | None) -> int:
    if output is not None and output.exists():
        raise MonitorFileError(f"{output} exists and was left as it is; name a new file")
    is_database = source.suffix.lower() in DATABASES
    # A draft on the screen may be saved anywhere, so only a whole path is sure to hold.
    path = os.path.relpath(source, output.parent) if output else str(source.absolute())
    with (
        tempfile.TemporaryDirectory(prefix="flrwatch-") as scratch,
        Sources(Path.cwd(), source if is_database else None, Path(scratch)) as sources,
    ):
        if is_database:
            table = table or _only_table(source, list(sources.database.tables()))
            opened = sources.open(Source(table=table))
        else:
            opened = sources.open(Source(file=str(source), sheet=table))
        with sources.explained():
            found = guess(opened)
    place = {"table": table} if is_database else {"file": path} | ({"sheet": table} if table else {})
    name = re.sub(r"\W+", "_", str(table if is_database else source.stem)).strip("_").lower() or "monitor"
    head = [
        "# Fill in x, y, reference and tolerance, then try it with `flrwatch check`.",
        *([f"database: {_yaml(path)}"] if is_database else []),
        "monitors:",
        f"  - name: {_yaml(name)}",
    ]
    draft = "\n".join([*head, *(f"    {line}" for line in (f"source: {_yaml(place)}", *_settings(found)))])
    if output is None:
        print(draft)
        return 0
    try:
        output.write_text(draft + "\n", encoding="utf-8")
    except OSError as error:
        raise MonitorFileError(f"cannot write {output}: {error.strerror}") from None
    print(
        f"Wrote {output}. Fill in x, y, reference and tolerance, then: flrwatch check {output}",
        file=sys.stderr,
    )
    return 0


def _only_table(database: Path, names: list[str]) -> str:
    if len(names) != 1:
        raise MonitorFileError(f"choose a table of {database} with --table; {choices('', names)}")
    return names[0]


def _yaml(value: object) -> str:
    """One line, however the value is spelt."""
    text = yaml.safe_dump([value], default_flow_style=True, allow_unicode=True, width=10**9).strip()[1:-1]
    return json.dumps(value) if "\n" in text else text


def _comment(text: str) -> list[str]:
    return textwrap.wrap(printable(text), 106, initial_indent="# ", subsequent_indent="#   ")


def _settings(found: Guess) -> Iterator[str]:
    days = (found.span[1] - found.span[0]).days + 1 if found.span else 730
    if found.time:
        span = "  # {:%Y-%m-%d} to {:%Y-%m-%d}".format(*found.span) if found.span else ""
        yield f"time: {_yaml(list(found.time) if len(found.time) > 1 else found.time[0])}{span}"
        yield from [*_comment(found.problem), "date_order:"] if found.problem else ()
        yield "timezone: UTC  # where days begin; stamps with no offset are taken as they stand"
    elif not found.along_rows:
        yield "time:  # no time was found: name its column, or give `curve` and `position` in its place"
    if found.series:
        yield f"series: {_yaml(found.series.model_dump())}"
    if found.by:
        yield f"by: {_yaml(found.by)}  # one segment per value"
    if found.sentinels:
        yield f"missing: {_yaml(found.sentinels)}  # these look like codes for a missing reading"
    else:
        yield "# missing: [-999]  # codes for a missing reading"
    yield from _comment(f"To choose from: {', '.join(found.series_names or found.numbers)}")
    if found.along_rows:
        yield f"x: {_yaml({'columns': list(found.along_rows)})}  # one curve along each row"
    else:
        yield "x:  # what drives: a name from above, a SQL expression, or a list of them"
    yield "y:  # what responds"
    example = "{from: 1, to: 100}" if not found.time else "{from: 2024-01-01, to: 2024-12-31}"
    if found.span:
        first = found.span[0].date()
        example = f"{{from: {first}, to: {first + timedelta(min(365, days // 2 + 1) - 1)}}}"
    yield f"reference:  # when the relation was as it should be, such as {example}"
    yield "tolerance:  # the largest change that does not matter, such as 25%; `flrwatch plan` helps"
    if found.time:
        yield f"window: {min(180, max(30, days // 120 * 30))}  # days that are judged together"
        yield "every: 7  # days between two decisions"
    else:
        yield "window: 60  # curves that are judged together"
        yield "every: 10  # curves between two decisions"
