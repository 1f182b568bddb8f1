"""One YAML for reading and for `adopt`, and schedules as Prefect will run them."""

import random
from datetime import date, datetime

import pytest

from flrwatch.schemas.editing import with_settings
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.operations import Schedule
from flrwatch.schemas.project import load, parse
from flrwatch.schemas.syntax import inline, read

HEAD = """# Ours
---
monitors:
-   name: NO   # Norway
    source: { file: 'f.csv' }
    time: t
    x: x
    y: y
    by: 12:30
    window: 30
    tolerance: 5%
"""
NEW = {"from": date(2021, 1, 1), "to": date(2021, 12, 31)}
OLD = {"from": date(2020, 1, 1), "to": date(2020, 12, 31)}


def test_words_times_and_keys_are_read_as_they_are_spelt(tmp_path):
    own = "".join(f"        {name}: 2020-03-01\n" for name in ("NO", "12:30", "007", "1e3", "true"))
    file = tmp_path / "m.yaml"
    file.write_text(
        f"{HEAD}    reference:\n      from: 2020-01-01\n      to: 2020-12-31\n      frozen: yes\n"
        f"      segments:\n{own}"
    )
    (monitor,) = load(file).monitors
    assert (monitor.name, monitor.by, monitor.reference.frozen) == ("NO", ("12:30",), True)
    assert list(monitor.reference.segments) == ["NO", "12:30", "007", "1e3", "true"]


@pytest.mark.parametrize(
    "text", ["NO", "12:30", "007", "1e3", "a: b", "Store #1", "Zürich", "", "null", "a\nb"]
)
def test_what_is_written_reads_back(text):
    assert read(inline({text: [text]}).encode(), "text") == {text: [text]}


@pytest.mark.parametrize(
    "text", ["notify: a://u:hunter2@h\nnotify: a://u:hunter2@h\n", "notify: 'a://u:hunter2@h\n", "a: !!int x"]
)
def test_bad_yaml_is_refused_without_quoting_a_password(tmp_path, text):
    (tmp_path / "m.yaml").write_text(text)
    with pytest.raises(MonitorFileError, match="not valid YAML") as refusal:
        load(tmp_path / "m.yaml")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        (" { from: 2020-01-01, to: 2020-12-31 } # a\n", NEW, " { from: 2021-01-01, to: 2021-12-31 } # a\n"),
        (
            " # a\n      from: 2020-01-01 # b\n      # c\n      to: 2020-12-31 # d\n    # e\n",
            NEW,
            " # a\n      from: 2021-01-01 # b\n      # c\n      to: 2021-12-31 # d\n    # e\n",
        ),
        (
            "\n      from: 2020-01-01\n      to: 2020-12-31 # a\n",
            OLD | {"segments": {"NO": NEW}},
            "\n      from: 2020-01-01\n      to: 2020-12-31 # a\n"
            "      segments: {NO: {from: 2021-01-01, to: 2021-12-31}}\n",
        ),
        (
            " {from: 2020-01-01, to: 2020-12-31}",
            OLD | {"segments": {"007": NEW}},
            " {from: 2020-01-01, to: 2020-12-31, segments: {'007': {from: 2021-01-01, to: 2021-12-31}}}",
        ),
        (
            "\n      lag: 364 # a\n      frozen: false # b\n",
            NEW,
            "\n      # a\n      {from: 2021-01-01, to: 2021-12-31} # b\n",
        ),
        (" &r {lag: 364}\n", NEW, " &r {from: 2021-01-01, to: 2021-12-31}\n"),
    ],
)
def test_an_edit_changes_only_its_own_characters(before, value, after, newline):
    before, after = (f"\ufeff{HEAD}    reference:{text}".replace("\n", newline) for text in (before, after))
    assert with_settings(before, "reference", {0: value}) == after
    assert read(after.encode(), "after")["monitors"][0]["reference"]["to"] == str(value["to"])


@pytest.mark.parametrize(
    "cron",
    [
        *("0 6 LW * *", "0 6 15W * *", "0 6 * * 5L", "0 6 31 2 *", "0 6-6 * * *", "@reboot"),
        *("0 23/2 * * *", "0 6 30 2 1", "59/7 6 * * *", "0 6 * dec/2 *", "0 6 1-31 * */7", "0 6 L * L0"),
    ],
)
def test_a_schedule_that_prefect_would_refuse_or_misread_is_refused(cron):
    with pytest.raises(MonitorFileError, match="not a cron schedule"):
        parse(Schedule, {"cron": cron}, "schedule")


def test_every_schedule_that_passes_runs_in_prefect_as_it_reads():
    import flrwatch.flows  # noqa: F401, I001
    from croniter import croniter
    from prefect._vendor.croniter import croniter as prefects
    from prefect.schedules import Cron

    words = ["*"] * 6 + ["1", "5", "7", "0", "12", "*/2", "5/10", "1-5", "5-1", "2,4", "1-7/2"]
    words += [
        "L",
        "LW",
        "3W",
        "5L",
        "L5",
        "5#2",
        "?",
        "H",
        "R",
        "MON",
        "WED",
        "SAT-SUN",
        "jan",
        "23/2",
        "6/3",
        "30",
    ]
    rng, start = random.Random(0), datetime(2027, 1, 1)
    passed = []
    for cron in ["@daily", "0 6 * * SAT-SUN", *(" ".join(rng.choices(words, k=5)) for _ in range(600))]:
        try:
            passed.append(Schedule(cron=cron).cron)
        except ValueError:
            continue
        Cron(cron)
        theirs, usual = prefects(cron, start), croniter(cron, start)
        assert [theirs.get_next() for _ in range(3)] == [usual.get_next() for _ in range(3)], cron
    assert passed[:2] == ["@daily", "0 6 * * SAT-SUN"]
    assert len(passed) > 50


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("    window:\u00a030", "line 10, column 12 has a no-break space"),
        ("\u00a0\u00a0\u00a0\u00a0window: 30", "line 10, column 1 has a no-break space"),
        ("    win\u200bdow: 30", "line 10, column 8 has a zero width space: delete it"),
        ("    window: \u201c30\u201d", "line 10, column 13 has a left double quotation mark"),
        ("    windo: 30  # a\u00a0month", "unknown key `windo`"),
    ],
)
def test_a_character_that_only_looks_right_is_named_with_its_line(tmp_path, typed, words):
    text = HEAD.replace("    window: 30", typed) + "    reference: {first: 60}\n"
    (tmp_path / "monitors.yaml").write_text(text, "utf-8")
    with pytest.raises(MonitorFileError, match=words):
        load(tmp_path / "monitors.yaml")
