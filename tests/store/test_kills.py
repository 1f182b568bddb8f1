"""Two writers, three readers and kill -9 at random moments. FLRWATCH_KILLS sets how many."""

import multiprocessing
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
from support import Folder, assert_same_tables, day, pair

KILLS = int(os.environ.get("FLRWATCH_KILLS", "50"))
# Every decision belongs to a recorded run, and the tables agree with one another.
WHOLE = """
SELECT (SELECT count(*) FROM decisions) = (SELECT sum(windows_computed) FROM runs)
   AND (SELECT count(*) FROM distances) = 3 * (SELECT count(*) FROM decisions)
   AND NOT EXISTS (FROM decisions ANTI JOIN runs USING (run_id))
"""


def write(folder, today, log):
    """Run on ever later days, noting each run that has returned."""
    while True:
        with log.open("a") as file:
            file.write(folder.run(day(today)).run_id + "\n")
        today += 1


def read(results, stop, looks):
    while not stop.is_set():
        with duckdb.connect(results, read_only=True, config={"threads": 1}) as con:
            assert con.execute(WHOLE).fetchall() == [(True,)]
        looks.value += 1
        time.sleep(0.2)


def test_kills_lose_no_finished_run_and_readers_never_see_half_of_one(tmp_path):
    readings, monitor = pair(days=700), {"every": 1}
    folder, log = Folder(tmp_path / "disturbed", readings, **monitor), tmp_path / "finished"
    log.touch()
    folder.run(day(209))
    started = time.monotonic()
    folder.run(day(210))
    one_run = 2 * (time.monotonic() - started)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["flrwatch.flows.monitor", "flrwatch.store.ddl", "pandas", "pytest"])
    stop, looks = context.Event(), context.Value("i", 0)
    readers = [context.Process(target=read, args=(folder.results, stop, looks)) for _ in range(3)]
    for reader in readers:
        reader.start()

    def harass(seed):
        moments = random.Random(seed)
        for n in range(KILLS // 2):
            writer = context.Process(target=write, args=(folder, 211 + 400 * 2 * n // KILLS, log))
            writer.start()
            # Every other kill waits for a run to finish, so that a slow machine still gets to the writing.
            finished, deadline = log.stat().st_size, time.monotonic() + 60
            while n % 2 and log.stat().st_size == finished and time.monotonic() < deadline:
                time.sleep(0.01)
            writer.join(moments.uniform(0, one_run))
            assert writer.exitcode is None, "a writer failed by itself"
            writer.kill()
            writer.join()

    try:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(harass, (1, 2)))
        published = set(folder.sql("FROM runs").run_id)
        folder.run(day(700))
    finally:
        stop.set()
        for reader in readers:
            reader.join()
    finished = set(log.read_text().split())
    print(f"{KILLS} kills, {len(finished)} finished runs, {looks.value} looks")
    assert [reader.exitcode for reader in readers] == [0, 0, 0]
    assert looks.value > KILLS
    assert len(finished) >= KILLS // 5
    assert finished <= published
    assert not list(folder.path.glob("results.edited-*"))
    undisturbed = Folder(tmp_path / "undisturbed", readings, **monitor)
    undisturbed.run(day(700))
    assert_same_tables(folder.tables(), undisturbed.tables())
