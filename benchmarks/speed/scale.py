"""Many segments, long curves, many monitors and many past runs."""

from datetime import datetime

import duckdb

from benchmarks.speed.bench import Bench, cleared, day, define, median, run
from flrwatch.flows.monitor import run_monitors
from flrwatch.schemas.project import load

PAST_RUNS = 100


def segments(bench: Bench) -> None:
    costs = []
    for sites in (1000, 10_000):
        file = bench.fleet(sites, 365, 24, reference={"from": day(0), "to": day(149)}, window=120)
        costs.append(run(file, "--as-of", day(360)))
        kept = file.parent / "results.duckdb.flrwatch"
        sizes = {
            "history": sum(path.stat().st_size for path in kept.glob("history/**/*")),
            "cache": sum(path.stat().st_size for path in kept.glob("cache/**/*")),
            "store and results": 2 * (kept / "store.duckdb").stat().st_size,
        }
        disk = ", ".join(f"{name} {size / sites / 1e3:.0f} kB" for name, size in sizes.items())
        print(f"{sites:,} segments by a year, hourly: {costs[-1]}; a site-year takes {disk}", flush=True)
    print(f"ten times the segments take {costs[1].seconds / costs[0].seconds:.1f} times as long")


def long_curves(bench: Bench) -> None:
    file = bench.fleet(1, 1000, 1440, every=1)
    print(f"one monitor, 1,440 points a day, 1,000 days, a window a day: {run(file)}")
    file = bench.fleet(1, 3650, 1440, every=1)
    with duckdb.connect(file.parent / "readings.duckdb") as con:
        con.execute("UPDATE readings SET ts = ts - INTERVAL 3653 DAYS")  # The future would not be evaluated.
    define(file.parent, {"every": 1, "reference": {"from": day(-3653), "to": day(-3474)}})
    print(f"the same for ten years: {run(file)}; nothing new: {run(file)}", flush=True)


def monitors(bench: Bench, count: int = 500) -> None:
    file = bench.fleet(count, 730, 24)
    one = run(file)
    define(
        cleared(file).parent,
        *({"name": f"m{n}", "by": [], "where": f"site = 's{n:05}'"} for n in range(count)),
    )
    many = run(file)
    print(f"one monitor of {count} segments: {one}")
    print(f"{count} monitors: {many}, {many.seconds / one.seconds:.1f} times as long")
    print(f"  nothing new: {run(file)}")


def ages(bench: Bench, sites: int = 1000) -> None:
    """Both days end a window."""
    for days in (361, 1089):
        file = bench.fleet(sites, days, 24)
        first = run(file, "--as-of", day(days - 2))
        new, same = (run(file, "--as-of", day(days - 1)) for _ in range(2))
        print(f"{sites:,} sites by {days:,} days: all history {first}; a new day {new}; nothing new {same}")


def past_runs(bench: Bench) -> None:
    file = bench.fleet(10, 70 + PAST_RUNS, 24, every=1, reference={"from": day(0), "to": day(29)}, window=30)
    project = load(file)
    for today in range(60, 60 + PAST_RUNS):
        run_monitors(project, project.monitors, datetime.fromisoformat(day(today)))

    def daily() -> str:
        cost = median(lambda n: run(file, "--as-of", day(60 + PAST_RUNS + n)), 5)
        return f"{cost}; results {(file.parent / 'results.duckdb').stat().st_size / 1e6:.1f} MB"

    print(f"a daily run of 10 sites after {PAST_RUNS:,} earlier ones: {daily()}")
    run(cleared(file), "--as-of", day(59 + PAST_RUNS))
    print(f"the same run after a single earlier one: {daily()}")
