"""Rewrite the parts of the manual that follow from the code: `python docs/generate.py`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import duckdb
from pydantic import BaseModel

from flrwatch.schemas.layout import Layout, SeriesColumns, Source, Variable
from flrwatch.schemas.monitor import Monitor, Reference, Response
from flrwatch.schemas.operations import Operations, Schedule
from flrwatch.schemas.project import Project
from flrwatch.schemas.tables import TABLES
from flrwatch.store.migrations import migrate

DOCS = Path(__file__).parent
MARK = "<!-- docs/generate.py writes the rest of this page. -->\n"
RELATIONS = """
SELECT table_name, any_value(about), list((column_name, data_type, comment) ORDER BY column_index)
FROM duckdb_columns() JOIN (
    SELECT table_oid, comment AS about FROM duckdb_tables() UNION SELECT view_oid, comment FROM duckdb_views()
) USING (table_oid) WHERE NOT internal GROUP BY ALL
"""


def _keys(title: str, model: type[BaseModel], *without: type[BaseModel]) -> Iterator[str]:
    model.model_rebuild()
    yield f"\n### {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    for name, field in model.model_fields.items():
        if not any(name in other.model_fields for other in without):
            value = field.get_default(call_default_factory=True)
            shown = "" if value in (None, (), {}, (None, None)) else f"`{value}`"
            default = "required" if field.is_required() else shown.replace("False", "false")
            yield f"| `{field.alias or name}` | {default} | {field.description} |"


def keys() -> Iterator[str]:
    yield from _keys("The file", Project)
    yield from _keys("A monitor: its readings", Layout)
    yield from _keys("A monitor: its question", Monitor, Layout, Operations)
    yield from _keys("A monitor: running it", Operations)
    for title, model in (("source", Source), ("x` and `y", Variable), ("series", SeriesColumns)):
        yield from _keys(f"`{title}`", model)
    yield from _keys("`y` alone", Response, Variable)
    yield from _keys("`reference`", Reference)
    yield from _keys("`schedule`", Schedule)


def dictionary() -> Iterator[str]:
    """Describe each column once: a later table that has the same one only names it."""
    with duckdb.connect() as con:
        migrate(con, 0)
        relations = {name: rest for name, *rest in con.execute(RELATIONS).fetchall()}
    home: dict[tuple[str, str], str] = {}
    for table in (*TABLES, "worklist", "health", "freshness", "latest_decisions"):
        about, columns = relations[table]
        rows, shared = [], defaultdict(list)
        for name, kind, meaning in columns:
            if (first := home.setdefault((name, meaning), table)) == table:
                rows.append(f"| `{name}` | {kind} | {meaning} |")
            else:
                shared[first].append(f"`{name}`")
        yield f"\n### `{table}`\n\n{about}"
        yield from (f"As in `{first}`: {', '.join(names)}." for first, names in shared.items())
        if rows:
            yield "\n".join(["\n| Column | Type | Meaning |\n|---|---|---|", *rows])


def glossary() -> Iterator[str]:
    yield "\n| Word | Meaning |\n|---|---|"
    page = (DOCS.parent / "flrwatch/report/glossary.html").read_text("utf-8")
    for word, meaning in re.findall("<dt>(.*)<dd>(.*)", page):
        yield f"| {word} | {re.sub('</?code>', '`', meaning)} |"


def pages() -> dict[Path, str]:
    """What each generated file should hold."""
    texts = {DOCS / "monitors.schema.json": json.dumps(Project.model_json_schema(), indent=1) + "\n"}
    for name, lines in (
        ("monitor-file.md", keys()),
        ("results.md", dictionary()),
        ("glossary.md", glossary()),
    ):
        written = (DOCS / name).read_text(encoding="utf-8").partition(MARK)[0]
        texts[DOCS / name] = written + MARK + "\n".join(lines) + "\n"
    return texts


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
