"""Which of an unknown table's series are likely to be X and Y."""

import re
from collections import Counter
from typing import Any

from flrwatch.sources.guessing import Guess
from flrwatch.sources.table import folded

# The likeliest first. Each is sought at the start of a word.
DRIVERS = (r"x\b", "ref|trusted", "irrad|ghi|poa", r"outdoor|outside|ambient|oat\b", r"temp|t\b", "wind")
RESPONSES = (
    r"y\b",
    "load|demand|power|energy|consum|usage|[km]?wh?\\b",
    "count|cnt|volume|flow|output|yield|sales",
)
FEWEST_METERS = 3


def roles(found: Guess) -> dict[str, dict[str, Any]]:
    """Return the keys to draft for `x` and for `y`. They are empty where there is nothing to choose."""
    names = found.series_names or found.numbers
    if found.along_rows:
        return {"x": {"columns": list(found.along_rows)}, "y": _value(_named(names, RESPONSES) or names[:1])}
    drivers = _named(names, DRIVERS)
    others = [name for name in names if name not in drivers[:1]]
    if meters := [] if found.series else _meters(others):
        return {"x": _value(drivers) or {"peers": "median"}, "y": {"each": [meters[0], meters[-1]]}}
    y = (_named(others, RESPONSES) or others[-1:] or names)[:1]
    x = [name for name in (*drivers, *names) if name not in y]
    return {"x": _value(x) or ({"peers": "median"} if found.by else {}), "y": _value(y)}


def _value(names: list[str]) -> dict[str, Any]:
    return {"value": names[0]} if names else {}


def _named(names: list[str], patterns: tuple[str, ...]) -> list[str]:
    return [name for pattern in patterns for name in names if re.search(rf"\b({pattern})", folded(name))]


def _meters(names: list[str]) -> list[str]:
    """List the adjacent columns whose names differ only in a number, if they are most of the columns."""
    shapes = [re.sub(r"\d+", "0", name) for name in names]
    shape, size = Counter(shapes).most_common(1)[0] if names else ("", 0)
    if size < max(FEWEST_METERS, len(names) / 2) or shape == "column0":
        return []
    start = shapes.index(shape)
    return names[start : start + size] if set(shapes[start : start + size]) == {shape} else []
