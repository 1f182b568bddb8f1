"""Print the tables of docs/statistics/calibration.md."""

import argparse
import time

from threadpoolctl import threadpool_limits

from benchmarks.calibration import (
    corrections,
    dates,
    delays,
    levels,
    looks,
    pipeline,
    planning,
    power,
    safeguards,
)
from benchmarks.calibration.scenarios import SCENARIOS

STUDIES = {
    "levels": levels.report,
    "power": power.report,
    "pipeline": pipeline.report,
    "corrections": corrections.report,
    "looks": looks.report,
    "delays": delays.report,
    "delays-tuned": delays.report_tuned,
    "safeguards": safeguards.report,
    "dates": dates.report,
    "planning": planning.report,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calibration", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", choices=STUDIES, default=list(STUDIES), help="the studies to run"
    )
    parser.add_argument(
        "--effort", type=float, default=1.0, help="scales the replicates; 0.1 is a quick look"
    )
    parser.add_argument("--scenario", choices=SCENARIOS, default="main", help="what the studies vary")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.only:
            start = time.process_time()
            for title, text in STUDIES[name](SCENARIOS[options.scenario], options.effort):
                print(f"### {title}\n\n{text}\n", flush=True)
            print(f"({name}: {time.process_time() - start:.0f} s of CPU)\n")


if __name__ == "__main__":
    main()
