"""Finding the table in a text file: its separator, its header and its decimal mark."""

import csv
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Source
from flrwatch.sources.numbers import COMMA_STYLE, POINT_STYLE
from flrwatch.sources.table import BLANKS, as_number, folded

SEPARATORS = "\t;|, "
LINES_SAMPLED = 1200
CHARACTERS_SAMPLED = 4_000_000
FEWEST_ALONG_A_ROW = 12
CHARACTERS_IN_A_HEADER = 100_000
TIME_NAMES = (
    r".*\b(time(?! ?zone)|timestamp|date|datetime|day|ts|epoch|stamp|hhmm"
    r"|datum|zeit|zeitstempel|horodate|fecha)\b.*"
)
_LETTER = re.compile("[A-DF-Za-df-z]")
_FIGURE = re.compile(r"[-+\u2212(]?[.,]?\d|[A-Za-z]{3,9}[ ,.]+\d.*\d")


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str]
    """The names in the header, none empty and no two alike."""
    unnamed: int
    """How many more fields the usual row has than the header."""
    lines_above: int
    """The lines before the first row of data, the header's included."""
    header_row: int
    """Counted from 1; 0 if there is none."""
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
        widths = Counter(len(row) for row in rows if any(map(_FIGURE.match, row)))
        widths = widths or Counter(len(row) for row in rows if any(row))
        width = max(widths, key=lambda width: (widths[width], width), default=0)
        if width < 2 or (source.header_row or 0) > len(rows):
            continue
        row, named = _header(rows, width) if source.header_row is None else (source.header_row - 1, True)
        if source.header_row == 0:
            row, named = next(n for n, cells in enumerate(rows) if len(cells) >= width), False
        # Decimal commas split the data but not the header, and a mark inside names splits only the header.
        below = [len(cells) for cells in rows[row + 1 :] if any(cells)]
        if len(rows[row]) > width / 2 and (len(below) < 2 or max(below) > 1):
            names, above = _names(rows[row] if named else [""] * width), row + named
            lines_above = read[above - 1][1] if above else 0
            unnamed = max(width - len(names), 0)
            return Dialect(separator, names, unnamed, lines_above, above * named, _marks(rows[above:]))
    raise SourceError(f"found no table in {label}; export it as CSV, or set `separator` and `header_row`")


def split_tables(text: str, dialect: Dialect) -> dict[tuple[str, ...], str]:
    """Return the rows below the header, grouped by the later headers that some exports have, as InfluxDB's do.

    A later header shares most of its names with the first, but may add, drop or reorder columns.
    """
    body = "".join(text.split("\n", dialect.lines_above)[dialect.lines_above :])
    known = {*map(folded, dialect.names)}
    # A name that is common among the first cells, such as a unit, is no sign of a header.
    sample = body[:CHARACTERS_IN_A_HEADER]
    words = [n for n in dialect.names if not _FIGURE.match(n) and 2 * sample.count(n) < sample.count("\n")]
    # Searching for two of the names is far quicker than splitting every line.
    sought = sorted(words, key=lambda name: (bool(re.match(TIME_NAMES, folded(name))), len(name)))[-2:]
    ending = f'(?=[ "\n{re.escape(dialect.separator)}])'
    hits = [found.start() for name in sought for found in re.finditer(re.escape(name) + ending, body)]
    tables, names, start = dict[tuple[str, ...], list[str]](), tuple(dialect.names), 0
    for first in sorted({body.rfind("\n", 0, hit) + 1 for hit in hits} if dialect.header_row else ()):
        stop = body.find("\n", first) + 1 or len(body)
        line = body[first:stop][:CHARACTERS_IN_A_HEADER]
        (row,) = csv.reader([line], delimiter=dialect.separator, skipinitialspace=True)
        cells = {folded(cell) for cell in row} - {""}
        if len(cells & known) > max(len(cells) / 2, 1):
            # The annotations above a header belong to no table.
            while (above := body.rfind("\n", start, max(first - 1, 0)) + 1) > start and body[above] in "#\n":
                first = above
            tables.setdefault(names, []).append(body[start:first])
            names, start = tuple(_names(row)), stop
    tables.setdefault(names, []).append(body[start:])
    return {names: "".join(parts) for names, parts in tables.items()}


def _header(rows: list[list[str]], width: int) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row names the columns.

    The header lies above the data, and has most different words over the columns that hold figures further down.
    """
    full = [row for row in rows if len(row) >= width and any(row)]
    body = full[len(full) // 2 :][:50]
    numeric = [n for n in range(width) if sum(bool(_FIGURE.match(row[n])) for row in body) > len(body) / 4]
    used = max((n + 1 for row in body for n, cell in enumerate(row) if cell), default=width)

    lettered = {n for n in numeric if any(_FIGURE.match(row[n]) and _LETTER.search(row[n]) for row in body)}

    def figures(row: list[str]) -> list[int]:
        """List the row's columns with figures like those below. `2m temp` is a name, unless readings have letters."""
        found = (n for n in numeric if n < len(row) and _FIGURE.match(row[n]))
        return [n for n in found if n in lettered or not _LETTER.search(row[n])]

    def words(row: list[str]) -> set[str]:
        others = set(numeric) - set(figures(row))
        return {row[n] for n in others if n < len(row) and row[n].lower() not in BLANKS}

    def is_data(row: list[str]) -> bool:
        found, named = figures(row), words(row)
        mostly = found[:1] == numeric[:1] and len(named) <= len(found)
        return len(row) > width / 2 and bool(found) and (mostly or not named)

    start = next((n for n, pair in enumerate(pairwise([*rows, rows[-1]])) if all(map(is_data, pair))), None)
    if start is not None and _counts_up([rows[start][n] for n in figures(rows[start])]):
        return start, True
    # Of two rows that are otherwise alike, that in the later block of text is nearer to the data.
    blocks = accumulate(not any(row) or is_data(row) for row in rows)
    merits = [
        (len(row) > width / 2, len(words(row)), not any(row[used + 1 :]), len(set(row[:used]) - {""}),
         any(re.match(TIME_NAMES, folded(cell)) for cell in words(row)), block)
        for row, block in zip(rows[: 100 if start is None else start], blocks, strict=False)
    ]  # fmt: skip
    if merits and all(max(merits)[:2]):
        # Two such rows are names and their units. More are a list of facts about the meter, and then the names.
        best = [n for n, merit in enumerate(merits) if merit == max(merits)]
        return best[0 if len(best) <= 2 else -1], True
    if start is not None:
        return start, False
    return rows.index(full[0]), True


def _counts_up(cells: list[str]) -> bool:
    """Say whether a row of figures is a header of hours, wavelengths or the like, as `id,1,2,3` is."""
    numbers = [as_number(cell.replace(":", "")) for cell in cells]
    steps = [b - a for a, b in pairwise(numbers) if a is not None and b is not None]
    if len(steps) >= FEWEST_ALONG_A_ROW - 1:
        # Hours may end at midnight.
        return max(sum(step > 0 for step in steps), sum(step < 0 for step in steps)) >= len(steps) - 1
    return len(steps) == len(cells) - 1 >= 2 and 0 < min(steps) > 0.99 * max(steps)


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
    """Return the decimal marks of the numbers that can be read in only one way."""
    cells = set(islice((cell for row in rows for cell in row if "." in cell or "," in cell), 5000))
    points, commas = ({c for c in cells if re.fullmatch(style, c)} for style in (POINT_STYLE, COMMA_STYLE))
    return frozenset("." if cell in points else "," for cell in points ^ commas)
