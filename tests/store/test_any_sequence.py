"""After any appends, corrections, edits and kills, every table is as a run from nothing gives it.

FLRWATCH_SEEDS sets how many sequences are tried for each kind of reference.
"""

import os
import random
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import Folder, assert_same_tables, day, site

pytestmark = pytest.mark.usefixtures("without_report")

KINDS = {
    "period": {"reference": {"from": "2023-01-01", "to": "2023-03-01"}},
    "frozen": {
        "reference": {"from": "2023-01-01", "to": "2023-03-01", "frozen": True},
        "alarm_scope": "fleet",
    },
    "first": {"reference": {"first": 60}, "y": {"value": "total", "kind": "counter"}},
    "lag": {"reference": {"lag": 60}},
    "zero": {"reference": "zero", "tolerance": 0.5},
    "identity": {"reference": "identity", "tolerance": 0.9},
    "table": {"reference": {"table": "kernel"}, "tolerance": 0.5},
    "peers": {"reference": {"first": 60}, "x": {"peers": "median"}},
}
EDITS = [
    {"window": 50},
    {"alpha": 0.1},
    {"exclude": ["2023-02-03", "2023-07-25"]},
    {"coverage": 0.9},
    {"every": 9},
]
KERNEL = pd.DataFrame({"y_position": [0, 0, 1, 1.0], "x_position": [0, 1, 0, 1.0], "value": [1, 0, 0, 1.0]})


class Killed(BaseException):
    pass


def killed(folder, today, moves, monkeypatch):
    """Stop a run for good just before it moves a file into place for the so-manyth time."""
    move = Path.replace

    def counted(path, target):
        nonlocal moves
        if (moves := moves - 1) < 0:
            raise Killed
        return move(path, target)

    with monkeypatch.context() as patch, suppress(Killed):
        patch.setattr(Path, "replace", counted)
        folder.run(today)


@pytest.mark.parametrize("seed", range(int(os.environ.get("FLRWATCH_SEEDS", "1"))))
@pytest.mark.parametrize("kind", KINDS)
def test_any_sequence_ends_as_a_run_from_nothing(tmp_path, monkeypatch, kind, seed):
    draw = random.Random(f"{kind} {seed}")
    sites = [site(name, 3.0 * (name == "a"), 330, 8, draw.randrange(999), until=260) for name in "abc"]
    truth = pd.concat(sites, ignore_index=True).assign(flag="ok")
    truth["total"] = (truth.y + 20).groupby(truth.site).cumsum()
    late = (truth.site == "c") & truth.ts.between(day(150), day(154)) | (np.arange(len(truth)) % 41 == 0)
    settings, today = (
        KINDS[kind] | {"window": 45, "every": 7, "where": "flag = 'ok'"},
        draw.randrange(170, 205),
    )
    folder = Folder(tmp_path / "kept", truth[:1], **settings)
    folder.store(KERNEL, "kernel")
    events = ["append", "append", "append", "correct", "correct", "flag", "backfill", "edit", "kill", "kill"]
    for event in ["append", *draw.sample(events, len(events)), "append"]:
        when = today - draw.choice([1, 2, 9, draw.randrange(1, today)])
        rows = (truth.site == draw.choice("abc")) & truth.ts.between(
            day(when), day(when + draw.uniform(0, 2))
        )
        if event in ("append", "kill"):
            today += draw.choice([1, 1, 3, 20])
        if event in ("correct", "kill"):
            truth.loc[rows, [draw.choice("xy"), "total"]] += 1
        elif event == "flag":
            truth.loc[rows, "flag"] = "bad"
        elif event == "backfill":
            late[:] = False
        elif event == "edit":
            folder.define(**(settings := settings | draw.choice(EDITS)))
        now = day(today) + pd.Timedelta(hours=7)
        folder.store(truth[~late & (truth.ts < now)])
        killed(folder, now, draw.randrange(22), monkeypatch) if event == "kill" else folder.run(now)
    fresh = Folder(tmp_path / "fresh", truth[:1], **settings)
    shutil.copy(folder.database, fresh.database)
    fresh.run(now)
    found, expected = folder.tables(), fresh.tables()
    # An incident that an edit ended stays on record, which a run from nothing cannot know.
    found["incidents"] = found["incidents"].query("ended_by != 'edit'").reset_index(drop=True)
    assert len(expected["decisions"]) > 20
    assert_same_tables(found, expected)
    drawn = "SELECT * EXCLUDE (run_id, version, earlier, gap_map, typical_curves) FROM sketches ORDER BY ALL"
    pd.testing.assert_frame_equal(folder.sql(drawn), fresh.sql(drawn), rtol=1e-5)
