"""Numbers written as text."""

from dataclasses import dataclass

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.quoting import identifier, literals
from flrwatch.sources.table import Table, is_blank, is_numeric
from flrwatch.sources.units import WITH_UNIT, find_units

POINT_STYLE = r"[-+]?(\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})?(\.\d*)?([eE][-+]?\d+)?"
COMMA_STYLE = r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)?(,\d*)?([eE][-+]?\d+)?"
EITHER_WAY = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
_STAMP_OR_NAME = r"\d[-/:T]\d|\d[.h]\d\d?\.\d\d(\d\d)?(\D|$)|^\s*[^\W\d_]{2}|[^\W\d_]{2}.*\d\d"
_FULL_WIDTH = "".join(map(chr, [*range(0xFF10, 0xFF1A), 0xFF0E, 0xFF0C, 0xFF0D, 0x2212, 0x2013]))
# Grouping by spaces or apostrophes, a unit sign, and the two ways in which accountants write a minus.
_TIDY = rf"""
regexp_replace(regexp_replace(regexp_replace(
    translate(trim({{0}}), '{_FULL_WIDTH}', '0123456789.,---'),
    '[\pZ''\x{{{{2019}}}}](\d\d\d)|[\pZ\t]*[%\p{{{{Sc}}}}\t][\pZ\t]*', '\1', 'g'),
    '^\((.+)\)$', '-\1'), '^(.*\d)-$', '-\1')
"""
_PROFILE = r"""
SELECT avg((point OR comma)::INT), count(*) FILTER (point AND NOT comma), count(*) FILTER (comma AND NOT point),
       min(text) FILTER (regexp_full_match(text, '{either}')), count(*) FILTER (regexp_full_match(text, '[1-9]\d\d')),
       bool_and(regexp_full_match(text, '[-+]?\d{{1,15}}')) FILTER (point OR comma)
FROM (
    SELECT {tidy} AS text, regexp_full_match(text, '{point}') AS point, regexp_full_match(text, '{comma}') AS comma
    FROM ({cells})
)
"""
_LAST_FIGURES = r"""
SELECT trim({column})[-1], count(*), count(DISTINCT {column}), min({column}) FROM {table}
WHERE regexp_full_match(trim({column}), '[-+]?\d+,\d') GROUP BY 1 ORDER BY 2 DESC, 1
"""
# DuckDB alone would read 12_1 as 121.
_CASTS = {
    ".": "CASE WHEN NOT contains({0}, '_') THEN TRY_CAST({0} AS DOUBLE) END",
    ",": "CASE WHEN NOT (contains({0}, '.') OR contains({0}, '_')) THEN TRY_CAST(replace({0}, ',', '.') AS DOUBLE) END",
}


@dataclass(frozen=True)
class Numbers:
    """How to read a column of text as numbers."""

    sql: str
    readable: float = 1.0
    """The share of its different values, blanks aside, that are numbers."""
    whole: bool = False
    plain: bool = False
    """Whether every cell is a number or blank."""
    unit: str | None = None
    """What the cells are converted to, if they carry a unit."""


def read_numbers(table: Table, name: str) -> Numbers:
    return _plain(table, name) or _with_units(table, name) or _as_people_write(table, name, identifier(name))


def number_in(table: Table, name: str) -> str | None:
    """Return SQL that reads a column as numbers, or None if it holds something else."""
    if table.types[name] != "VARCHAR":
        return identifier(name) if is_numeric(table.types[name]) else None
    # Parsing a whole column of stamps or names as numbers, only to find that they are none, would be slow.
    if table.share(name, _STAMP_OR_NAME) > 0.9:
        return None
    numbers = read_numbers(table, name)
    return numbers.sql if numbers.readable >= 0.5 else None


def refuse_flags(table: Table, name: str) -> None:
    """Refuse a column of values with flags: weather archives write +0123,1 for 123 with the quality code 1.

    Real decimals are not padded, take many last figures unless they are halves, and are all written alike.
    """
    column = identifier(name)
    if table.decimal or not table.has(f"contains({column}, ',')"):
        return
    padded = rf"regexp_full_match(trim({column}), '[-+]?0\d+,\d+')"
    suspects = table.rows(f"SELECT {column} FROM {table.sql} WHERE {padded} LIMIT 1")
    if not suspects and not table.has(rf"regexp_matches({column}, ',\d\d')"):
        found = table.rows(_LAST_FIGURES.format(column=column, table=table.sql))
        cells, kinds = {figure: n for figure, n, _, _ in found}, sum(row[2] for row in found)
        few = len(cells) <= 3 and not cells.keys() <= {"0", "5"}
        one = any(n > 0.7 * sum(cells.values()) for figure, n in cells.items() if figure != "0")
        suspects = found[:1] if table.both_marks or (kinds >= 20 and (few or one)) else []
    for *_, example in suspects:
        raise SourceError(
            f"in {table.label}, column `{name}`, `{example}` may be a value and a flag; for the value alone write "
            f"`split_part({column}, ',', 1)::DOUBLE`, and for a decimal set `decimal: ','` beside `file`"
        )


def _with_units(table: Table, name: str) -> Numbers | None:
    """Return SQL for cells such as `1.2 kW`, if the column has those."""
    unit, powers = find_units(table, name)
    if not powers:
        return None
    column = identifier(name)
    figure, spelling = (f"regexp_extract({column}, '{WITH_UNIT}', {group})" for group in (1, 2))
    figures = _as_people_write(table, name, figure, scaled=len(set(powers.values())) > 1)
    sql = f"{figures.sql} * 10 ** {list(powers.values())}[list_position({literals(powers)}, {spelling})]"
    return Numbers(f"CASE WHEN TRY_CAST({column} AS DOUBLE) = 0 THEN 0 ELSE {sql} END", unit=unit)


def _plain(table: Table, name: str) -> Numbers | None:
    """Return a plain cast, if that reads every cell and the mark cannot be a thousands separator."""
    column, mark = identifier(name), table.decimal or ("," if table.marks == {","} else ".")
    number, marked = _CASTS[mark].format(column), f"contains({column}, '{mark}')"
    if table.has(f"{number} IS NULL AND NOT {is_blank(column)}"):
        return None
    sure = f"{marked} AND {number} IS NOT NULL AND NOT regexp_full_match(trim({column}), '{EITHER_WAY}')"
    if not table.has(sure) and table.has(marked):
        return None
    fractions = table.has(rf"{number} IS NOT NULL AND NOT regexp_full_match({column}, '-?\d{{1,15}}')")
    return Numbers(number, whole=not fractions, plain=True)


def _as_people_write(table: Table, name: str, column: str, scaled: bool = False) -> Numbers:
    """Parse numbers in any usual format. If `scaled`, units differ, so 950 beside 1.234 is no evidence."""
    cells = f"SELECT DISTINCT {column} AS cell FROM {table.sql} WHERE NOT {is_blank(column)}"
    profile = _PROFILE.format(
        cells=cells, tidy=_TIDY.format("cell"), point=POINT_STYLE, comma=COMMA_STYLE, either=EITHER_WAY
    )
    ((readable, points, commas, unclear, hundreds, whole),) = table.rows(profile)
    mark = table.decimal or _decimal_mark(table, name, points, commas, unclear, 0 if scaled else hundreds)
    point = f"WHEN regexp_full_match(text, '{POINT_STYLE}') THEN replace(text, ',', '')"
    comma = f"WHEN regexp_full_match(text, '{COMMA_STYLE}') THEN replace(replace(text, '.', ''), ',', '.')"
    cases = f"{point} {comma}" if mark == "." else f"{comma} {point}"
    cast = f"TRY_CAST(CASE {cases} WHEN NOT contains(text, '_') THEN text END AS DOUBLE)"
    slow = f"list_transform([{_TIDY.format(column)}], lambda text: {cast})[1]"
    return Numbers(f"coalesce({_CASTS[mark].format(column)}, {slow})", readable or 0.0, bool(whole))


def _decimal_mark(
    table: Table, name: str, points: int, commas: int, unclear: str | None, hundreds: int
) -> str:
    """Return the decimal mark that the column shows, or else the file. It matters for values such as 1,234."""
    if points or commas or unclear is None:
        return "," if commas > points else "."
    own, other = (".", ",") if "." in unclear else (",", ".")
    if hundreds > 3:
        return other  # Three decimals throughout would not leave 987 bare.
    if len(table.marks) == 1:
        return next(iter(table.marks))
    if own == "." and not table.marks:
        return own
    raise SourceError(
        f"in {table.label}, column `{name}`, `{unclear}` may have a decimal mark or a thousands mark; "
        "set `decimal: '.'` or `decimal: ','` beside `file`"
    )
