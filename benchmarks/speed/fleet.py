"""Fleets of two years: filling in history, the daily run, and the cost of Prefect."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import duckdb

from benchmarks.speed.bench import FLRWATCH, Bench, cleared, day, median, process, query, run

DAYS = 730
# Windows end on day 359 and then every seventh, so the day before this clock completes one.
WINDOW_DAY = 724
PLAIN_SITES = 25
EMPTY_FLOW = "from prefect import flow\nflow(lambda: None, name='empty')()"
OUTCOMES = """
SELECT segment[-1] IN ('0', '5') AS changed, decision, count(*) FROM latest_decisions GROUP BY ALL ORDER BY ALL
"""


def _fleet(bench: Bench, sites: int, points: int) -> Path:
    """With the settings of `plain.py`."""
    return bench.fleet(
        sites, DAYS, points, reference={"from": day(0), "to": day(179), "frozen": True}, components=4
    )


def history(bench: Bench, sites: int = 1000) -> None:
    file = _fleet(bench, sites, 96)
    first = run(file)
    print(f"{sites:,} sites at 96 points, all history: {first}")
    print("  latest (changed?, decision, sites):", query(file.parent / "results.duckdb", OUTCOMES))
    few = _fleet(bench, PLAIN_SITES, 96).with_name("readings.duckdb")
    plain = process(sys.executable, "-m", "benchmarks.speed.plain", few).seconds * sites / PLAIN_SITES
    print(
        f"  plain.py, scaled up from {PLAIN_SITES} sites: {plain:.0f} s, {plain / first.seconds:.1f} times as long"
    )


def daily(bench: Bench, sites: int = 4000) -> None:
    file = _fleet(bench, sites, 24)
    first = run(file, "--as-of", day(WINDOW_DAY - 1))
    print(f"{sites:,} sites, hourly, all history: {first}")

    def show(what: str, today: int) -> None:
        cost = run(file, "--as-of", day(today))
        ((windows,),) = query(
            file.parent / "results.duckdb", "SELECT arg_max(windows_computed, started_at) FROM runs"
        )
        print(
            f"  {what}: {cost}, {cost.seconds / first.seconds:.0%} of the first run, {windows} windows",
            flush=True,
        )

    whole, kept = (
        file.read_text(),
        [file.with_name("results.duckdb"), file.with_name("results.duckdb.flrwatch")],
    )
    aside = file.parent / "aside"
    aside.mkdir()
    for path, copy in zip(kept, (shutil.copy, shutil.copytree), strict=True):
        copy(path, aside / path.name)
    file.write_text(whole.replace("table: readings", "table: readings\n    lookback: 35"))
    os.sync()
    show("a new day that ends a window, with `lookback: 35`", WINDOW_DAY)
    cleared(file).write_text(whole)
    for path in kept:
        (aside / path.name).rename(path)
    os.sync()
    show("a new day that ends a window", WINDOW_DAY)
    show("a new day that ends none", WINDOW_DAY + 1)
    show("nothing new", WINDOW_DAY + 1)
    with duckdb.connect(file.parent / "readings.duckdb") as con:
        con.execute("UPDATE readings SET y = y + 1 WHERE site = 's00001' AND ts::DATE = ?", [day(400)])
    show("one old day of one site corrected", WINDOW_DAY + 1)


@contextmanager
def served(bench: Bench) -> Iterator[dict[str, str]]:
    """A Prefect server of its own, and the environment that names it."""
    os.environ["PREFECT_HOME"] = str(bench.folder / "prefect")
    from flrwatch.flows.server import Server

    with closing(Server(None, bench.folder / "server.log")) as server:
        server.start()
        yield {"PREFECT_API_URL": server.api}


def orchestration(bench: Bench) -> None:
    file = _fleet(bench, 200, 24)
    with served(bench) as api:
        for what, prepare in (("all history", cleared), ("nothing new", Path)):
            empty = median(lambda _: process(sys.executable, "-c", EMPTY_FLOW, **api))
            direct = median(lambda _, prepare=prepare: run(prepare(file)))
            flow = median(lambda _, prepare=prepare: process(*FLRWATCH, "run", prepare(file), **api))
            print(
                f"{what}: through Prefect {flow.seconds:.2f} s, direct {direct.seconds:.2f} s, an empty flow "
                f"{empty.seconds:.2f} s; ratio {flow.seconds / (direct.seconds + empty.seconds):.2f}"
            )
