"""Reading from Postgres beside reading from DuckDB, and publishing. It starts the tests' server on loopback."""

import os
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path

import duckdb
import psutil
import yaml

from benchmarks.speed.bench import Bench, cleared, day, run
from flrwatch.schemas.project import load
from flrwatch.servers.connecting import with_secrets
from flrwatch.servers.postgres import transaction
from flrwatch.servers.publishing import publish_results

LAST_DAY = 724
TABLE = "CREATE TABLE readings (site text, ts timestamptz, x float8, y float8)"
NUMERIC = "ALTER TABLE readings ALTER x TYPE numeric(9, 3), ALTER y TYPE numeric(9, 3)"
ROWS_READ = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'readings'"


def postgres(bench: Bench, sites: int = 1000) -> None:
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    import servers

    os.environ["PG_SECRET"] = servers.PASSWORD
    file = bench.fleet(sites, LAST_DAY, 24)
    with servers.postgres() as server:
        url = server.url(name := server.new_database())
        postmaster = psutil.Process(int((server.folder / "data/postmaster.pid").read_text().split()[0]))

        def show(what: str, work: Callable[[], object]) -> None:
            def clocks() -> list[float]:
                own = sum(
                    sum(resource.getrusage(who)[:2])
                    for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
                )
                return [time.perf_counter(), own, sum(postmaster.cpu_times()[:4])]

            before = clocks()
            work()
            stopped = time.perf_counter()
            time.sleep(0.5)  # A backend's CPU time counts once it has ended.
            _, own, theirs = (b - a for a, b in zip(before, clocks(), strict=True))
            print(
                f"{what}: {stopped - before[0]:.1f} s; CPU {own:.1f} s, and {theirs:.1f} s in Postgres",
                flush=True,
            )

        with (
            duckdb.connect(file.with_name("readings.duckdb")) as con,
            transaction(with_secrets(url, ""), "", con) as copy,
        ):
            con.execute("SET TimeZone = 'UTC'; UPDATE readings SET x = round(x, 3), y = round(y, 3)")
            copy.execute(TABLE)
            copy.append(
                "public", "readings", "SELECT site, ts::TIMESTAMPTZ AS ts, x, y FROM readings ORDER BY ts"
            )
            copy.execute(NUMERIC, "CREATE INDEX ON readings (ts)")
            copy.server.commit()
        server.psql(name, "VACUUM ANALYZE readings")
        show(
            f"{sites:,} hourly sites by two years, from DuckDB",
            lambda: run(file, "--as-of", day(LAST_DAY - 1)),
        )
        cleared(file).write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"database": url}))
        project = load(file).model_copy(update={"publish": url})
        show("from Postgres, with timestamptz and numeric", lambda: run(file, "--as-of", day(LAST_DAY - 1)))
        show("  publishing all", lambda: publish_results(project))
        before = int(server.psql(name, ROWS_READ)[0][0])
        show("a new day that ends a window", lambda: run(file, "--as-of", day(LAST_DAY)))
        print(f"  Postgres read {int(server.psql(name, ROWS_READ)[0][0]) - before:,} rows")
        show("  publishing that day", lambda: publish_results(project))
