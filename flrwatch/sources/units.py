"""Units: in the cells, as dashboards export them; in a header; or in a column of their own."""

import re
from collections import Counter

from flrwatch.schemas.quoting import identifier, literal
from flrwatch.sources.table import Table, folded

WITH_UNIT = r"^\s*([-+\x{2212}]?[\d.,][\d.,\pZ]*?)\pZ*([\pL\x{b0}][\pL\x{b0}\x{b2}\x{b3}/]*\d?)\s*$"
# Those that dashboards scale by themselves. Any other unit must be the same in every cell.
_SCALED = {u.lower(): u for u in ("W", "Wh", "Wp", "VA", "VAh", "var", "varh", "J", "V", "A", "Hz", "B")}
_PREFIXES = {"": 0, "\u00b5": -6, "\u03bc": -6, "m": -3, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
MOST_CELLS = 0.9
KNOWN_UNIT = (
    r"(?i)[kmgt\u00b5\u03bc]?(wh?|wp|vah?|varh?|j|v|a|hz|pa|bar|g|l|m|btu)[23\u00b2\u00b3]?(/\w+)?"
    r"|\u00b0 ?[cf]|deg ?[cf]|[cfk%]|therms?|ccf|gal|pp[mb]"
)


def _split(unit: str) -> tuple[str, int]:
    """Return a unit without its prefix, and the prefix's power of ten."""
    for prefix, power in _PREFIXES.items():
        if unit.startswith(prefix) and (base := _SCALED.get(unit[len(prefix) :].lower())):
            return base, power
    return unit, 0


def find_units(table: Table, name: str) -> tuple[str, dict[str, int]]:
    """Return the unit that nearly every cell has, if any, and the power of ten that each spelling of it stands for.

    The unit has no prefix, so that every file of a source has the same. A letter after only some cells is a flag.
    """
    column = identifier(name)
    spellings = table.rows(
        f"SELECT regexp_extract({column}, '{WITH_UNIT}', 2), count(*) FROM {table.sql} "
        f"WHERE regexp_matches({column}, '[1-9]') GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20"
    )
    bases = Counter[str]()
    for unit, cells in spellings:
        bases[_split(unit)[0]] += cells
    base, cells = bases.most_common(1)[0] if bases else ("", 0)
    if not base or cells < MOST_CELLS * bases.total() or re.fullmatch(r"[eE]\d?|[aApP][mM]", base):
        return "", {}
    return base, {unit: _split(unit)[1] for unit, _ in spellings if _split(unit)[0] == base}


def unit_columns(table: Table) -> list[str]:
    """List the columns of text whose names suggest that they hold the unit of another."""
    named = r"(.* )?(units?|uom|unit of measure(ment)?|einheit|unit\u00e9|unidad)"
    return [
        name for name, kind in table.types.items() if kind == "VARCHAR" and re.fullmatch(named, folded(name))
    ]


def header_unit(name: str) -> str | None:
    """Return the unit at the end of a column's name, as in `load [kWh]`, `load (kWh)` or `load_kwh`."""
    if bracketed := re.search(r"\[([^][\d][^][]{0,19})\]$", name):
        return bracketed[1].strip()
    ending = re.search(r"\(([^()]+)\)$|(?:^|[ _])([km]wh?|wh|m3)$", name, re.IGNORECASE)
    if ending and ending[2]:
        # A lower-case m is mega here: names lose their capitals, and nobody meters milliwatt-hours.
        return ending[2].lower().replace("mw", "Mw").replace("w", "W").replace("3", "\u00b3")
    return ending[1] if ending and re.fullmatch(KNOWN_UNIT, ending[1]) else None


def conversion(column: str, unit_column: str, spellings: list[str]) -> str:
    """Return SQL that converts a column to the last of its units, with `?` for factors that are not known."""
    base, power = _split(spellings[-1])
    factors = {
        unit: f"{10.0 ** (own[1] - power):g}" if (own := _split(unit))[0] == base else "?"
        for unit in spellings
    }
    cases = " ".join(f"WHEN {literal(unit)} THEN {factor}" for unit, factor in factors.items())
    return f"{identifier(column)} * CASE {identifier(unit_column)} {cases} END"
