"""Print the figures of docs/performance.md. It takes about 20 minutes and 10 GB of disk."""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

from benchmarks.speed import features, fleet, interfaces, scale, servers, smoothing
from benchmarks.speed.bench import Bench

PARTS = {
    "history": fleet.history,
    "daily": fleet.daily,
    "orchestration": fleet.orchestration,
    "smoothing": smoothing.compare,
    "segments": scale.segments,
    "monitors": scale.monitors,
    "long": scale.long_curves,
    "ages": scale.ages,
    "past-runs": scale.past_runs,
    "postgres": servers.postgres,
    "features": features.every_feature,
    "interfaces": interfaces.every_interface,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
parser.add_argument("--seed", type=int, default=2027)
parser.add_argument("--rscript", default="Rscript", help="an Rscript that has the package refund")
options = parser.parse_args()
for part in options.only:
    print(f"\n## {part}", flush=True)
    with tempfile.TemporaryDirectory(prefix="flrwatch-speed-") as folder:
        PARTS[part](Bench(Path(folder), options.seed, options.rscript))
