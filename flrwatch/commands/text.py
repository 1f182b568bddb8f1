"""Tables for a terminal."""

from collections.abc import Sequence
from statistics import median_low

from flrwatch.schemas.wording import printable

MOST_ROWS = 20
MOST_PADDING = 48


def table(rows: Sequence[dict[str, str]]) -> str:
    """Return aligned and indented lines, without the columns that are empty throughout."""
    cells = {name: [printable(row[name]) for row in rows] for first in rows[:1] for name in first}
    columns = [[name, *column] for name, column in cells.items() if any(column)]
    widths = [_width([len(cell) for cell in column]) for column in columns]
    padded = [[cell.ljust(width) for cell in column] for column, width in zip(columns, widths, strict=True)]
    return "".join(f"  {'  '.join(line)}".rstrip() + "\n" for line in zip(*padded, strict=True))


def _width(lengths: list[int]) -> int:
    """Return a column's width, ignoring any cell that is far longer than the rest."""
    widest = median_low(lengths) + MOST_PADDING
    return max(length for length in lengths if length <= widest)
