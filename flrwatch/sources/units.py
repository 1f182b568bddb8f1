"""Cells that carry their unit, as dashboards export them."""

import re
from collections import Counter
from dataclasses import dataclass

from flrwatch.schemas.quoting import identifier
from flrwatch.sources.table import Table, folded

WITH_UNIT = r"^\s*([-+\x{2212}]?[\d.,][\d.,\pZ]*?)\pZ*([\pL\x{b0}][\pL\x{b0}\x{b2}\x{b3}/]*\d?)\s*$"
# Those that dashboards scale by themselves. Any other unit must be the same in every cell.
_SCALED = {
    unit.lower(): unit for unit in ("W", "Wh", "Wp", "VA", "VAh", "var", "varh", "J", "V", "A", "Hz", "B")
}
_PREFIXES = {"": 0, "\u00b5": -6, "\u03bc": -6, "m": -3, "k": 3, "K": 3, "M": 6, "G": 9, "T": 12}
MOST_CELLS = 0.9


@dataclass(frozen=True)
class Units:
    name: str
    """The unit that the cells are converted to. It has no prefix, so that every file of a source has the same."""
    powers: dict[str, int]
    """The power of ten that each spelling stands for."""


def _split(unit: str) -> tuple[str, int]:
    for prefix, power in _PREFIXES.items():
        if unit.startswith(prefix) and (base := _SCALED.get(unit[len(prefix) :].lower())):
            return base, power
    return unit, 0


def find_units(table: Table, name: str) -> Units | None:
    """The unit that nearly every cell has. A letter after some cells, or one of several, is a flag."""
    column = identifier(name)
    spellings = table.learn(
        f"SELECT regexp_extract({column}, '{WITH_UNIT}', 2), count(*) FROM {table.sql} "
        f"WHERE regexp_matches({column}, '[1-9]') GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20"
    )
    bases = Counter[str]()
    for unit, cells in spellings:
        bases[_split(unit)[0]] += cells
    base, cells = bases.most_common(1)[0] if bases else ("", 0)
    if not base or cells < MOST_CELLS * bases.total() or re.fullmatch(r"[eE]\d?|[aApP][mM]", base):
        return None
    return Units(base, {unit: _split(unit)[1] for unit, _ in spellings if _split(unit)[0] == base})


def unit_columns(table: Table) -> list[str]:
    """List the columns of text whose names suggest that they hold the unit of another."""
    named = r"(.* )?(units?|uom|unit of measure(ment)?|einheit|unit\u00e9|unidad)"
    return [
        name for name, kind in table.types.items() if kind == "VARCHAR" and re.fullmatch(named, folded(name))
    ]
