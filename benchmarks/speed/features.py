"""Each kind of monitor through Python, the command and the flow, on a small fleet and a large one."""

import time

import duckdb

import flrwatch
from benchmarks.speed.bench import FLRWATCH, Bench, cleared, day, define, process, run
from benchmarks.speed.fleet import served
from flrwatch.schemas.project import load

DAYS = 500
FEATURES = {
    "the defaults": {},
    "`terms: none`": {"terms": "none"},
    "`pointwise`": {"terms": ["pointwise"]},
    "a `counter`": {"y": {"value": "total", "kind": "counter"}},
    "`absent`": {"y": {"value": "y", "absent": "previous"}},
    "`holidays`": {"holidays": "DE"},
    "`lag`": {"reference": {"lag": 180}, "tolerance": 0.5},
    "`identity`": {"reference": "identity", "tolerance": 0.5},
    "`peers`": {"x": {"peers": "median"}},
    "a scalar Y": {"y": {"value": "y", "reduce": "mean"}},
    "`method: paper`": {"method": "paper"},
}


def every_feature(bench: Bench) -> None:
    with served(bench) as api:
        for sites in (5, 200):
            folder = bench.fleet(sites, DAYS, 24).parent
            with duckdb.connect(folder / "readings.duckdb") as con:
                total = "sum(y + 10) OVER (PARTITION BY site ORDER BY ts)"
                con.execute(f"CREATE OR REPLACE TABLE readings AS SELECT *, {total} AS total FROM readings")
                frame = con.execute("FROM readings").df()
            print(f"{sites} sites by {DAYS} days, hourly: evaluate | command | its next day | flow")
            for name, settings in FEATURES.items():
                file, start = define(folder, settings), time.perf_counter()
                flrwatch.evaluate(frame, load(file).monitors[0])
                seconds = [
                    time.perf_counter() - start,
                    run(cleared(file), "--as-of", day(DAYS - 1)).seconds,
                    run(file).seconds,
                    process(*FLRWATCH, "run", cleared(file), **api).seconds,
                ]
                print(f"| {name} | {' | '.join(f'{each:.1f}' for each in seconds)} |", flush=True)
            direct, flow = (process(*FLRWATCH, "changes", file, *how, **api) for how in (["--direct"], []))
            print(f"  changes: {direct.seconds:.1f} s by the command, {flow.seconds:.1f} s as a flow")
