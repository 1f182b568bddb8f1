"""Random sequences of all that can befall a monitor. After each step, what was said agrees with `health`."""

import os
import random
import subprocess
import sys
import time

import pytest
from fleet import Fleet
from support import day

from flrwatch.delivery.messages import KINDS

pytestmark = pytest.mark.usefixtures("without_report")

SEEDS = int(os.environ.get("FLRWATCH_SEQUENCES", 2))
FAULT = 8
EVENTS = [
    "readings",
    "fault",
    "fault",
    "outage",
    "source",
    "file",
    "edit",
    "adopt",
    "delivery",
    "address",
    "kill",
]


class Play:
    def __init__(self, fleet, rng):
        self.fleet, self.rng = fleet, rng
        self.levels = dict.fromkeys(fleet.names, 0)
        self.normal, self.steady_since = dict(self.levels), dict(self.levels)
        self.history = {name: [0] * fleet.today for name in fleet.names}
        self.path, self.settings, self.adopted, self.checked = "/hook", {}, {}, 0
        fleet.go()

    def step(self, event):
        """The event, a run during it, and a run after it."""
        fleet, name = self.fleet, self.rng.choice(self.fleet.names)
        if event in ("fault", "delivery", "kill"):
            self.levels[name], self.steady_since[name] = FAULT - self.levels[name], fleet.today
        self.feed(self.rng.choice([7, 50, 60]), [name] * (event == "outage"))
        if event in ("source", "file"):
            fleet.database.unlink() if event == "source" else fleet.file.write_text("monitors: [")
            assert fleet.go() in (1, 2)
            self.check(failed=True)
            fleet.store(fleet.frame)
        elif event == "edit":
            self.settings = {"tolerance": self.rng.choice([1.0, 1.5, 20]), "every": self.rng.choice([4, 5])}
        elif event == "adopt" and fleet.today - self.steady_since[name] >= 50:
            if fleet.adopt(fleet.today - 50, fleet.today - 1, "--segment", name) == 0:
                self.adopted[name] = {"from": day(fleet.today - 50).date(), "to": day(fleet.today - 1).date()}
                self.normal[name] = self.levels[name]
        elif event == "delivery":
            fleet.hook.failures = 10**6
            fleet.go()
            fleet.hook.failures = 0
        elif event == "address":
            self.path = self.rng.choice(["/hook", "/second", "/third"])
        elif event == "kill":
            self.kill()
        reference = {"from": day(0).date(), "to": day(69).date(), "segments": self.adopted}
        fleet.define(top={"notify": fleet.hook.address + self.path}, reference=reference, **self.settings)
        assert fleet.go() == 0
        self.check()

    def feed(self, days, silent):
        self.fleet.advance(days, silent, **self.levels)
        for name, levels in self.history.items():
            levels += [None if name in silent else self.levels[name]] * days

    def kill(self):
        """At any moment, or just as a message arrives, before the run can note that it did."""
        messages, deadline = (
            len(self.fleet.hook.messages),
            time.monotonic() + self.rng.choice([1.5, 2.5, 60, 60]),
        )
        with subprocess.Popen([sys.executable, "-m", "flrwatch", *self.fleet.arguments()]) as run:
            while (
                run.poll() is None
                and len(self.fleet.hook.messages) == messages
                and time.monotonic() < deadline
            ):
                time.sleep(0.002)
            run.kill()

    def check(self, failed=False):
        fleet = self.fleet
        heard = [
            (a, m["type"])
            for m in fleet.hook.messages
            if m["path"].startswith(self.path)
            for a in m["alerts"]
        ]
        for segment, state in fleet.health().items():
            assert (state == "failed") == failed
            about = [(alert, tone) for alert, tone in heard if alert["segment"] in (segment, "")]
            believed = {KINDS[alert["kind"]].topic: KINDS[alert["kind"]].begins for alert, _ in about}
            assert state == next((t for t in ("failed", "incident", "blind") if believed.get(t)), "ok")
            if about:
                last, tone = about[-1]
                assert tone != "success" or state == "ok"
                assert last["state"] == state or not last["segment"]
        recoveries = fleet.sql(f"FROM alerts WHERE kind = 'resolved' AND alert_id > {self.checked}")
        for alert in recoveries.itertuples():
            # The evidence: on the day that resolved it, the site really read as its reference does.
            (on,) = fleet.sql(
                f"SELECT max(resolved) AS on FROM incidents WHERE segment = '{alert.segment}' AND ended_by = 'recovery'"
            )["on"]
            read = [
                level for level in self.history[alert.segment][: (on - day(0)).days + 1] if level is not None
            ]
            assert read[-1] == self.normal[alert.segment]
            self.checked = max(self.checked, alert.alert_id)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_last_message_agrees_with_health_and_no_recovery_lacks_evidence(tmp_path, hook, seed):
    rng = random.Random(seed)
    play = Play(Fleet(tmp_path, hook), rng)
    for event in rng.sample(EVENTS, len(EVENTS)):
        print(event)
        play.step(event)
    assert {"opened", "failed", "recovered"} <= set(play.fleet.sql("FROM alerts").kind)
