"""Each function and command, on a small input and a large one."""

from functools import partial

import duckdb

import flrcore
import flrwatch
from benchmarks.speed.bench import FLRWATCH, Bench, call, cleared, define, median, process, run
from flrwatch.schemas.project import load


def every_interface(bench: Bench) -> None:
    for curves, points in ((200, 24), (5000, 96), (200, 1440)):
        data, other = (flrcore.simulate(curves, points, seed=bench.seed + n) for n in range(2))
        works = {
            "relevant_test": partial(flrcore.relevant_test, data.x, data.y, 0.2),
            "two-sample": partial(flrcore.relevant_test, data.x, data.y, 0.2, reference=(other.x, other.y)),
            "watch": partial(flrcore.watch, data.x, data.y, 0.2, reference=(other.x, other.y)),
            "locate_change": partial(flrcore.locate_change, data.x, data.y),
        }
        times = ", ".join(f"{name} {1000 * call(work):.1f} ms" for name, work in works.items())
        print(f"{curves:,} curves of {points:,} points: {times}")
    print(f"--help: {median(lambda _: process(*FLRWATCH, '--help')).seconds:.2f} s")
    for sites in (2, 1000):
        _commands(bench, sites)


def _commands(bench: Bench, sites: int) -> None:
    file = bench.fleet(sites, 400, 24)
    print(f"{sites:,} sites by 400 days, hourly:\n  run: {run(file)}")
    for command in ("status", "report", "check", "plan"):
        print(f"  {command}: {process(*FLRWATCH, command, file)}", flush=True)
    print(f"  changes: {process(*FLRWATCH, 'changes', file, '--direct')}")
    with duckdb.connect(file.parent / "readings.duckdb", read_only=True) as con:
        frame = con.execute("FROM readings").df()
        rounded = "SELECT site, ts, round(x, 3) AS x, round(y, 3) AS y FROM readings"
        con.execute(f"COPY ({rounded}) TO '{file.parent / 'plain.csv'}'")
        local = (
            "SELECT site, strftime(ts, '%d.%m.%Y %H:%M') AS ts, replace(COLUMNS('x|y')::VARCHAR, '.', ',')"
        )
        con.execute(f"COPY ({local} FROM ({rounded})) TO '{file.parent / 'german.csv'}' (DELIMITER ';')")
    for function in (flrwatch.evaluate, flrwatch.predict):
        print(f"  {function.__name__}: {call(partial(function, frame, load(file).monitors[0]), 1):.2f} s")
    print(f"  forget: {process(*FLRWATCH, 'forget', file, '--segment', 's00001')}")
    for name in ("plain.csv", "german.csv"):
        size = (file.parent / name).stat().st_size / 1e6
        first = run(cleared(define(file.parent, {"source": {"file": name}})))
        print(f"  run on {name} ({size:.0f} MB): {first}; unchanged: {run(file)}")
    print(f"  init on german.csv: {process(*FLRWATCH, 'init', file.parent / name)}", flush=True)
