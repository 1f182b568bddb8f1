"""The manual's snippets run, and its generated parts are current."""

import doctest
import json
import re
import runpy
import shlex
import shutil

import duckdb
import jsonschema
import pytest
import yaml
from support import ROOT, SHARED, needs_shared

from flrwatch.cli import main
from flrwatch.commands.demo import write_demo
from flrwatch.schemas.project import load

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = sorted((ROOT / "examples").glob("*.yaml"))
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
    file = write_demo(tmp_path_factory.mktemp("demo"))
    with duckdb.connect(file.with_name("readings.duckdb")) as con:
        con.execute("DELETE FROM readings WHERE ts::DATE = current_date - 30")
    assert main(["run", str(file), "--direct"]) == 0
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


def test_python():
    failed, attempted = doctest.testfile(str(ROOT / "docs/python.md"), module_relative=False)
    assert (failed, attempted > 10) == (0, True)


@pytest.mark.parametrize("sql", blocks("sql"))
def test_sql(in_demo, sql):
    with duckdb.connect("results.duckdb", read_only=True) as con:
        assert con.execute(sql).fetchall()


@pytest.mark.parametrize(
    "text", [*blocks("yaml"), *(pytest.param(p.read_text(), id=p.stem) for p in EXAMPLES)]
)
def test_monitor_files_load_and_fit_the_schema(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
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
    for path in (SHARED / "data").glob("*.csv"):
        shutil.copy(path, ".")


@needs_shared
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples_reach_decisions(in_examples, capsys, example):
    assert main(["run", example.name, "--direct"]) == 0
    assert re.search("deviation|equivalent", capsys.readouterr().out)


@needs_shared
@pytest.mark.parametrize("session", blocks("console"))
def test_the_walkthrough_shows_real_output(in_examples, capsys, session):
    def steady(text):
        return re.sub(r"checked .* UTC|file: \S*/", "", text).split()

    command, _, shown = session.removeprefix("$ flrwatch ").partition("\n")
    assert main(shlex.split(command)) == 0
    assert steady(capsys.readouterr().out) == steady(shown)
