"""The manual's snippets run, and its generated parts are current."""

import doctest
import json
import re
import runpy
import shlex
import shutil
from datetime import date
from pathlib import Path

import duckdb
import jsonschema
import pytest
import yaml
from support import ROOT, SHARED, needs_shared, query

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo
from flrwatch.schemas.project import load

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
WORKED = sorted((ROOT / "examples").glob("*/monitors.yaml"))
# The manual names dates in the demo as it was on this day.
DEMO_DAY = date(2027, 1, 2)
SCHEMA = json.loads((ROOT / "docs/monitors.schema.json").read_text())


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{n}")
        for page in PAGES
        for n, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        )
    ]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    file = write_demo(tmp_path_factory.mktemp("demo"), DEMO_DAY)
    assert main(["run", str(file), "--direct", "--as-of", str(DEMO_DAY)]) == 0
    return file.parent


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))


def test_generated_parts_are_current():
    for path, text in runpy.run_path(str(ROOT / "docs/generate.py"))["pages"]().items():
        assert path.read_text("utf-8") == text, "run python docs/generate.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize(("page", "fewest"), [("python", 11), ("statistics/alarm", 6)])
def test_python(page, fewest):
    failed, attempted = doctest.testfile(str(ROOT / f"docs/{page}.md"), module_relative=False)
    assert (failed, attempted >= fewest) == (0, True)


@pytest.mark.parametrize("sql", blocks("sql"))
def test_sql(in_demo, sql):
    with duckdb.connect("results.duckdb", read_only=True) as con:
        assert (rows := con.execute(sql).fetchall())
        tables = "|".join(name for name, *_ in con.execute("SHOW TABLES").fetchall())
    with duckdb.connect() as con:
        con.execute("ATTACH 'results.duckdb' AS results (READ_ONLY)")
        assert len(
            con.execute(re.sub(rf"(?<=FROM |JOIN )({tables})\b", r"results.\1", sql)).fetchall()
        ) == len(rows)


@pytest.mark.parametrize(
    "text",
    [
        *blocks("yaml"),
        *(pytest.param(p.read_text("utf-8"), id=f"{p.parent.name}-{p.stem}") for p in [*EXAMPLES, *WORKED]),
    ],
)
def test_monitor_files_load_and_fit_the_schema(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text, "utf-8")
    assert load(tmp_path / "m.yaml").monitors
    content = json.loads(json.dumps(yaml.safe_load(text), default=str))
    jsonschema.validate(content, SCHEMA)
    content["monitors"][0]["y"] = {"valeu": "load"}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content, SCHEMA)


@pytest.mark.parametrize(
    "script", [block for block in blocks("sh") if block.values[0].startswith("flrwatch")]
)
def test_commands(in_demo, script):
    for line in script.splitlines():
        assert main(shlex.split(line, comments=True)[1:]) == 0


@pytest.fixture
def in_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples", tmp_path / "examples"))
    for path in (SHARED / "data").glob("*.*"):
        Path(path.name).symlink_to(path)


@needs_shared
@pytest.mark.parametrize(
    "example", [p for p in EXAMPLES if p.stem not in ("air-quality", "estate")], ids=lambda path: path.stem
)
def test_examples_reach_decisions(in_examples, capsys, example):
    """The guides' sessions run the other two."""
    assert main(["run", example.name, "--direct"]) == 0
    assert re.search("deviation|equivalent", capsys.readouterr().out)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```console" in p.read_text("utf-8")], ids=lambda p: p.stem
)
def test_sessions_show_real_output(in_examples, capsys, page):
    """A page's commands run in turn, as its reader runs them. A line of three dots stands for any lines."""
    session = "".join(re.findall(r"^```console\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))

    def steady(text):
        return re.sub(r"checked .* UTC|(file:|report is) \S*/", "", text)

    if re.search("quality|estate|cambridge", session, re.I) and not SHARED.is_dir():
        pytest.skip(needs_shared.kwargs["reason"])
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.M):
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(*arguments)
        else:
            assert main(arguments) == 0
        said, flags = steady(capsys.readouterr().out), doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(steady(shown), said, flags), said


@pytest.mark.parametrize("example", ["energy-savings", "solar-yield"])
def test_the_worked_examples_find_the_totals_that_were_planted(in_examples, capsys, example):
    runpy.run_path(f"{example}/simulate.py")
    printed = re.findall(r"([\d,]+) ([kM])Wh", capsys.readouterr().out)
    planted = [-int(size.replace(",", "")) * {"k": 1, "M": 1000}[prefix] for size, prefix in printed]
    assert main(["run", f"{example}/monitors.yaml", "--direct"]) == 0
    found = query(f"{example}/results.duckdb", "FROM incidents ORDER BY segment")
    assert found.gap_total.tolist() == pytest.approx(planted, rel=0.03)


def test_the_readme_opens_with_the_demos_own_sentence(in_demo):
    (alert,) = query("results.duckdb", "FROM alerts WHERE kind = 'opened' AND segment = 'north'").itertuples()
    sentence = f"{alert.segment}: {alert.message.splitlines()[0]}"
    assert sentence in " ".join((ROOT / "README.md").read_text("utf-8").split())
