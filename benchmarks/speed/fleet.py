"""A fleet of 200 sites by 730 days: filling in history, the daily run, and the cost of Prefect."""

import os
import sys
from pathlib import Path

import duckdb

from benchmarks.speed.bench import FLRWATCH, Bench, Cost, day, forget, median, process, query, run

SITES, DAYS = 200, 730
# Windows end on day 359 and then every seventh, so the day before this clock completes one.
WINDOW_DAY = 724
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"


def _fleet(bench: Bench, points: int) -> Path:
    if bench.baseline is None:
        reference = {"from": day(0), "to": day(179), "frozen": True}
        return bench.fleet(SITES, DAYS, points, reference=reference, components=4)
    folder = bench.folder / str(points)
    process(sys.executable, "-B", bench.baseline, "make", folder, SITES, DAYS, points, bench.seed)
    return folder / "monitors.yaml"


def history(bench: Bench) -> None:
    for points in (96, 24):
        _one_fleet(bench, _fleet(bench, points), points)


def _one_fleet(bench: Bench, file: Path, points: int) -> None:
    results = file.parent / "results.duckdb"
    first = median(lambda _: run(forget(file)))
    print(f"{points} points, all history: {first}")
    changed = "segment[-1] IN ('0', '5')"
    print(
        "  latest (changed?, decision, sites):",
        query(
            results, f"SELECT {changed}, decision, count(*) FROM latest_decisions GROUP BY ALL ORDER BY ALL"
        ),
    )
    if bench.baseline is not None:
        plain = process(sys.executable, "-B", bench.baseline, "run", file.parent)
        print(f"  the baseline: {plain}, which is {plain.seconds / first.seconds:.1f} times as long")

    def show(what: str, cost: Cost) -> None:
        ((windows,),) = query(results, "SELECT arg_max(windows_computed, started_at) FROM runs")
        print(
            f"  {what}: {cost}, {cost.seconds / first.seconds:.0%} of the first run, {windows} windows",
            flush=True,
        )

    def corrected(number: int) -> Cost:
        with duckdb.connect(file.parent / "readings.duckdb") as con:
            con.execute(
                f"UPDATE readings SET y = y + 1 WHERE site = 's0000{number}' AND ts::DATE = '{day(400)}'"
            )
        return run(file)

    def new_day(_: int) -> Cost:
        run(forget(file), "--as-of", day(WINDOW_DAY - 1))
        return run(file, "--as-of", day(WINDOW_DAY))

    show("nothing new", median(lambda _: run(file), 5))
    show("one day of one site corrected", median(corrected))
    show("one new day, which ends a window", median(new_day))
    show("one new day, which ends none", median(lambda n: run(file, "--as-of", day(WINDOW_DAY + 1 + n))))
    file.write_text(file.read_text().replace("frozen: true", "frozen: false"))
    estimated = median(lambda _: run(forget(file)))
    print(f"  with an estimated reference: {estimated}, {estimated.seconds / first.seconds:.2f} times frozen")


def orchestration(bench: Bench) -> None:
    os.environ["PREFECT_HOME"] = str(bench.folder / "prefect")
    from flrwatch.flows.server import server

    file = _fleet(bench, 96)
    with server(None, bench.folder / "server.log") as address:
        api = {"PREFECT_API_URL": f"{address}/api"}
        for what, prepare in (("all history", forget), ("nothing new", Path)):
            empty = median(lambda _: process(sys.executable, "-c", EMPTY_FLOW, **api), 5)
            direct = median(lambda _, prepare=prepare: run(prepare(file)), 5)
            flow = median(lambda _, prepare=prepare: process(*FLRWATCH, "run", prepare(file), **api), 5)
            print(
                f"{what}: through Prefect {flow.seconds:.2f} s, direct {direct.seconds:.2f} s, an empty flow "
                f"{empty.seconds:.2f} s; ratio {flow.seconds / (direct.seconds + empty.seconds):.2f}"
            )
