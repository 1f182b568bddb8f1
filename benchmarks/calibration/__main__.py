"""Print the tables of docs/calibration.md."""

import argparse

from threadpoolctl import threadpool_limits

from benchmarks.calibration import dates, delays, levels, looks, planning, power, safeguards
from benchmarks.calibration.scenarios import HELD_OUT, TUNING

STUDIES = {
    "levels": levels.report,
    "power": power.report,
    "looks": looks.report,
    "delays": delays.report,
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
    parser.add_argument("--tuning", action="store_true", help="use the scenarios meant for tuning")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.only:
            for title, text in STUDIES[name](TUNING if options.tuning else HELD_OUT, options.effort):
                print(f"### {title}\n\n{text}\n", flush=True)


if __name__ == "__main__":
    main()
