"""Unpivoting a table with a column per meter, so that the columns' names become segments."""

from collections.abc import Sequence

from flrwatch.schemas.errors import SourceError
from flrwatch.schemas.layout import Variable
from flrwatch.schemas.quoting import identifier
from flrwatch.sources.table import Table, is_numeric

EACH = "each"


def segment_names(table: Table, variables: Sequence[Variable]) -> list[str]:
    """List the columns of the last variable with `each`, which is Y if Y has it."""
    ranges = [variable.each for variable in variables if variable.each]
    return table.between(*ranges[-1], "each") if ranges else []


def turned(table: Table, variables: Sequence[Variable], names: list[str]) -> Table:
    """Return the table unpivoted: a row for each of `names` in the column `each`, and a column per variable.

    Another range of columns is matched by name if it has the same ones, and else in order.
    """
    lists = {}
    for variable in variables:
        if variable.each:
            own = table.between(*variable.each, "each")
            if len(own) != len(names):
                raise SourceError(
                    f"`each`: {variable.label} are {len(own)} columns, for {len(names)} segments"
                )
            kind = "DOUBLE" if all(is_numeric(table.types[name]) for name in own) else "VARCHAR"
            cells = (f"{identifier(name)}::{kind}" for name in (names if set(own) == set(names) else own))
            lists[variable.label] = f"unnest([{', '.join(cells)}])"
    return table.extended(lists | {EACH: f"unnest({table.bound(names)})"}) if lists else table
