"""A small fleet whose readings a test feeds day by day, with a webhook that hears of it."""

import numpy as np
import pandas as pd
from support import Folder, day

from flrwatch.cli import main

POINTS, REFERENCE = 6, 70
SETTINGS = {
    "reference": {"from": str(day(0).date()), "to": str(day(REFERENCE - 1).date())},
    "window": 40,
    "every": 5,
    "tolerance": 1.0,
    "terms": "none",
    "components": 1,
}


def readings(name, first, stop, fault=0.0):
    """The days from `first` up to `stop`. Y is twice X, with a little noise, plus the fault."""
    rng = np.random.default_rng([first, *name.encode()])
    x = np.repeat(rng.normal(size=stop - first), POINTS) + 0.1 * rng.normal(size=(stop - first) * POINTS)
    stamps = pd.date_range(day(first), periods=len(x), freq=pd.Timedelta(days=1) / POINTS)
    return pd.DataFrame(
        {"site": name, "ts": stamps, "x": x, "y": 2 * x + fault + 0.3 * rng.normal(size=len(x))}
    )


class Fleet(Folder):
    def __init__(self, path, hook, names=("north", "south"), days=120):
        self.hook, self.names, self.today, self.top = hook, list(names), days, {"notify": hook.url}
        self.frame = pd.concat([readings(name, 0, days) for name in names])
        super().__init__(path, self.frame)

    def define(self, top=None, others=(), **changes):
        super().define(self.top | (top or {}), [SETTINGS | other for other in others], **SETTINGS | changes)

    def advance(self, days, silent=(), **faults):
        stop = self.today + days
        new = [readings(n, self.today, stop, faults.get(n, 0.0)) for n in self.names if n not in silent]
        self.frame, self.today = pd.concat([self.frame, *new]), stop
        self.store(self.frame)
        return self

    def arguments(self, *options):
        return ["run", str(self.file), "--direct", "--as-of", str(day(self.today).date()), *options]

    def go(self, *options):
        """Run as from the command line, and give the exit status."""
        return main(self.arguments(*options))

    def adopt(self, first, last, *options):
        days = [str(day(n).date()) if isinstance(n, int) else n for n in (first, last)]
        return main(["adopt", str(self.file), "--from", days[0], "--to", days[1], *options])

    def health(self):
        return dict(self.sql("SELECT segment, state FROM health").to_numpy())

    def heard(self, path="/hook"):
        """Each alert that has come to this path since the last call: its segment, kind and type."""
        ours = [message for message in self.hook.messages if message["path"].startswith(path)]
        self.hook.messages[:] = [message for message in self.hook.messages if message not in ours]
        self.text = "\n".join(message["message"] for message in ours)
        return [(a["segment"], a["kind"], message["type"]) for message in ours for a in message["alerts"]]
