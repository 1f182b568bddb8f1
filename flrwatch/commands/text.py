"""Tables for a terminal."""

from collections.abc import Sequence

from flrwatch.schemas.wording import printable

MOST_ROWS = 20


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Aligned and indented lines, without the columns that are empty throughout."""
    columns = [
        [name, *map(printable, cells)] for name, *cells in zip(header, *rows, strict=True) if any(cells)
    ]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    return "".join(f"  {'  '.join(line)}".rstrip() + "\n" for line in zip(*padded, strict=True))
