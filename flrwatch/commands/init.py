"""`flrwatch init`: a monitor file that runs as it is, with its guesses marked."""

import os
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

from flrwatch.commands.hints import Hint, find_hints
from flrwatch.delivery.secrets import SECRET
from flrwatch.schemas.errors import MonitorFileError, SourceError
from flrwatch.schemas.layout import Layout, Source, is_url
from flrwatch.schemas.project import parse
from flrwatch.schemas.syntax import inline
from flrwatch.schemas.wording import printable
from flrwatch.sources import Sources
from flrwatch.sources.files import DATABASES
from flrwatch.sources.guessing import Guess, guess, roles
from flrwatch.sources.table import choices

NAMES_LISTED = 60
PASSWORDS = (
    r"(?i)([?&]\w*(?:password|passwd|pwd|token|secret|odbc_connect)=)([^&]*)",
    r"(://[^:/]*:)([^?]*)(?=@)",
)
VARIABLE = "${DATABASE_PASSWORD}"


def init(source: str, table: str | None, output: Path | None) -> int:
    if output is not None and output.exists():
        raise MonitorFileError(f"{output} exists and was left as it is; name a new file")
    is_server = is_url(source) or source.startswith("${")
    is_database = is_server or Path(source).suffix.lower() in DATABASES
    with (
        tempfile.TemporaryDirectory(prefix="flrwatch-") as scratch,
        Sources(Path.cwd(), source if is_database else None, Path(scratch)) as sources,
        sources.explained(),
    ):
        if is_database and not table:
            if len(names := list(sources.database.tables())) != 1:
                raise MonitorFileError(f"choose a table of the database with --table; {choices('', names)}")
            (table,) = names
        sheet = {"sheet": table} if table else {}
        opened = parse(Source, {"table": table} if is_database else {"file": source} | sheet, "SOURCE")
        found = guess(sources.open(opened))
        variables = roles(found)
        hints, problem = _try(sources, opened, found, variables)
    # A draft on the screen may be saved anywhere, so only a whole path is sure to hold.
    path = os.path.relpath(source, output.parent) if output else str(Path(source).absolute())
    place = {"table": table} if is_database else {"file": path} | sheet
    name = re.sub(r"\W+", "_", opened.table or Path(source).stem).strip("_").lower() or "monitor"
    settings = (*_layout(found), *_variables(found, variables, hints), *_question(found))
    lines = [
        "# Look over the lines marked `guess`, then try it with `flrwatch check`.",
        *(_comment(f"It does not run yet: {problem}") if problem else []),
        *([_server(source)] if is_server else [f"database: {inline(path)}"] if is_database else []),
        "monitors:",
        f"  - name: {inline(name)}",
        *(f"    {line}" for line in (f"source: {inline(place)}", *settings)),
    ]
    if output is None:
        print("\n".join(lines))
        return 0
    try:
        output.write_text("\n".join(lines) + "\n", encoding="utf-8")
    except OSError as error:
        raise MonitorFileError(f"cannot write {output}: {error.strerror}") from None
    print(f"Wrote {output}. Look over its guesses, then: flrwatch check {output}", file=sys.stderr)
    return 0


def _server(url: str) -> str:
    """Return the draft's line for a server, with an environment variable in the place of any password."""
    safe = url
    for pattern in PASSWORDS:
        safe = re.sub(pattern, lambda m: m[0] if SECRET.fullmatch(m[2]) else m[1] + VARIABLE, safe)
    return f"database: {inline(safe)}" + "  # set that environment variable to the password" * (safe != url)


def _try(sources: Sources, source: Source, found: Guess, variables: dict[str, Any]) -> tuple[list[Hint], str]:
    """Read the source as the draft would, and return its hints, or else why that fails."""
    if found.problem or not (found.time or found.along_rows):
        return [], found.problem or "no time was found"
    if not all(variables.values()):
        elsewhere = "{value: NAME, source: {file: PATH}}"
        return [], f"it takes two series of numbers, and X may lie in another file: {elsewhere}"
    keys = {"time": found.time, "series": found.series, "by": found.by, "missing": found.sentinels}
    try:
        return find_hints(sources, parse(Layout, {"source": source} | keys | variables, "the draft")), ""
    except (SourceError, MonitorFileError) as error:
        return [], str(error)


def _comment(text: str) -> list[str]:
    return textwrap.TextWrapper(106, "# ", "#   ", break_on_hyphens=False).wrap(printable(text))


def _layout(found: Guess) -> Iterator[str]:
    if found.time:
        span = "  # {:%Y-%m-%d} to {:%Y-%m-%d}".format(*found.span) if found.span else ""
        yield f"time: {inline(list(found.time) if len(found.time) > 1 else found.time[0])}{span}"
        yield from ["date_order:"] if found.problem else ()
        yield "timezone: UTC  # guess: where days begin; stamps with no offset are taken as they stand"
    elif not found.along_rows:
        yield "time:  # name its column, or give `curve` and `position` in its place"
    if found.series:
        yield f"series: {inline(found.series.model_dump())}"
    if found.by:
        yield f"by: {inline(found.by)}  # guess: one segment per value"
    if found.sentinels:
        yield f"missing: {inline(found.sentinels)}  # guess: these look like codes for a missing reading"
    else:
        yield "# missing: [-999]  # codes for a missing reading"


def _variables(found: Guess, variables: dict[str, Any], hints: list[Hint]) -> Iterator[str]:
    names = found.series_names or found.numbers
    more = ", ..." if len(names) > NAMES_LISTED else ""
    yield from _comment(f"To choose from: {', '.join(names[:NAMES_LISTED])}{more}")
    meanings = {
        "x": "what drives: a name from above, a SQL expression, or a list of them",
        "y": "what responds",
    }
    for n, (key, keys) in enumerate(variables.items()):
        for hint in (hint for hint in hints if hint.variable == n):
            yield from _comment(f"`{key}` {hint.sign}.{'' if hint.keys else ' ' + hint.remedy}")
            keys = keys | hint.keys
        short = keys["value"] if list(keys) == ["value"] else keys
        yield f"{key}: {inline(short)}  # guess: {meanings[key]}" if keys else f"{key}:  # {meanings[key]}"


def _question(found: Guess) -> Iterator[str]:
    noun, periods = "curves", found.rows
    if found.span:
        noun, periods = "days", (found.span[1].date() - found.span[0].date()).days + 1
    length = max(min(365, periods // 2), 1)
    first, last = (found.span[0].date() + timedelta(n) if found.span else n + 1 for n in (0, length - 1))
    if found.span or found.along_rows:
        yield f"reference: {{from: {first}, to: {last}}}  # guess: when the relation was as it should be"
    else:
        yield "reference:  # when the relation was as it should be, such as {from: 2024-01-01, to: 2024-12-31}"
    if found.time:
        yield "terms: auto  # weekdays, a bending response, seasons and memory, where the reference shows them"
        yield "# holidays: US-CA  # a country, with its subdivision if need be"
    yield "tolerance: 25% of spread  # guess: the largest change that does not matter; `flrwatch plan` helps"
    yield f"window: {max(2, min(90, periods - length))}  # guess: {noun} that are judged together"
    yield f"every: 7  # {noun} between two decisions"
