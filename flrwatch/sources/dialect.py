"""Finding the table in a text file: its separator, its header and its decimal mark."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.sources.numbers import BLANKS, COMMA_STYLE, POINT_STYLE

SEPARATORS = "\t;|, "
LINES_SAMPLED = 1200
CHARACTERS_SAMPLED = 4_000_000
_FIGURE = re.compile(r"[-+\u2212(]?[.,]?\d|[A-Za-z]{3,9}[ ,.]+\d.*\d")


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    """The header's, none empty and no two alike."""
    width: int
    """The fields in the header or in the usual row, whichever has more."""
    lines_above: int
    """The lines before the first row of data, the header's included."""
    header_row: int
    marks: frozenset[str]


def find_dialect(text: str, source: Source, label: str) -> Dialect:
    lines = text[:CHARACTERS_SAMPLED].split("\n", LINES_SAMPLED)[:LINES_SAMPLED]
    for separator in source.separator or SEPARATORS:
        reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        try:
            read = [([cell.strip() for cell in row], reader.line_num) for row in reader]
        except csv.Error:
            continue
        rows = [row for row, _ in read]
        widths = Counter(len(row) for row in rows if any(row))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        header = _header(rows, width) if source.header_row is None else source.header_row - 1
        # Decimal commas split the data but not the header, so they do not pass for the separator.
        if width > 1 and header < len(rows) and len(rows[header]) > width / 2:
            names = _names(rows[header])
            return Dialect(
                separator,
                names,
                max(width, len(names)),
                read[header][1],
                header + 1,
                _marks(rows[header + 1 :]),
            )
    raise SourceError(
        f"found no table with a header in {label}; export it as CSV, or set `separator` and `header_row`"
    )


def _header(rows: list[list[str]], width: int) -> int:
    """The row with most different words over the columns that hold figures further down."""
    body = [row for row in rows[len(rows) // 2 :] if len(row) >= width and any(row)][:50]
    numeric = [n for n in range(width) if sum(bool(_FIGURE.match(row[n])) for row in body) > len(body) / 4]

    def merit(row: list[str]) -> tuple[bool, int, int]:
        cells = {row[n] for n in numeric if n < len(row)}
        words = [cell for cell in cells if not _FIGURE.match(cell) and cell.lower() not in BLANKS]
        return len(row) > width / 2, len(words), len(set(row) - {""})

    merits = [merit(row) for row in islice(rows, 100)]
    best = merits.index(max(merits))
    # With no word to go by, as under the header `id,1,2,3`, it is the first full row.
    return best if merits[best][1] else [full for full, *_ in merits].index(merits[best][0])


def _names(header: list[str]) -> list[str]:
    names, seen = [], set()
    for number, cell in enumerate(header, 1):
        name = " ".join(unicodedata.normalize("NFC", cell).split()) or f"column{number}"
        while name.lower() in seen:
            name = f"{name}_{number}"
        seen.add(name.lower())
        names.append(name)
    return names


def _marks(rows: list[list[str]]) -> frozenset[str]:
    cells = set(islice((cell for row in rows for cell in row if "." in cell or "," in cell), 5000))
    styles = {
        (bool(re.fullmatch(POINT_STYLE, cell)), bool(re.fullmatch(COMMA_STYLE, cell))) for cell in cells
    }
    return frozenset("." if point else "," for point, comma in styles if point != comma)
