"""Simulated fleets, and a stopwatch for processes and calls."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pandas as pd
import psutil
import yaml

from flrcore.simulation import autoregress

START = date(2024, 1, 1)
FLRWATCH = (sys.executable, "-m", "flrwatch")
READINGS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.gigabytes:.2f} GB"


def day(number: int) -> str:
    return str(START + timedelta(number))


def process(*command: object, **environment: str) -> Cost:
    """The wall time of a whole process, and the peak of the memory that it and its workers hold together."""
    start, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as errors:
        child = psutil.Popen(
            list(map(str, command)), env=os.environ | environment, stdout=subprocess.DEVNULL, stderr=errors
        )
        waiter = threading.Thread(target=child.wait)
        waiter.start()
        while waiter.is_alive():
            with suppress(psutil.Error):
                # Mapped files are left out: the system drops those pages when it needs the room.
                peak = max(
                    peak,
                    sum(m.rss - m.shared for m in (p.memory_info() for p in (child, *child.children(True)))),
                )
            waiter.join(0.1)
        if child.returncode:
            errors.seek(0)
            raise RuntimeError(errors.read())
    return Cost(time.perf_counter() - start, peak / 1e9)


def median(measure: Callable[[int], Cost], times: int = 3) -> Cost:
    return sorted(map(measure, range(times)), key=lambda cost: cost.seconds)[times // 2]


def call(work: Callable[[], object], times: int = 5) -> float:
    """The median seconds of a call, after one that warms up."""
    seconds = []
    for _ in range(times + 1):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def run(file: Path, *options: object) -> Cost:
    return process(*FLRWATCH, "run", file, "--direct", *options)


def cleared(file: Path) -> Path:
    """Remove the results and the cache, so that the next run starts from nothing."""
    (file.parent / "results.duckdb").unlink(missing_ok=True)
    shutil.rmtree(file.parent / "results.duckdb.flrwatch", ignore_errors=True)
    return file


def query(path: Path, sql: str) -> list[tuple[Any, ...]]:
    with duckdb.connect(path, read_only=True) as con:
        return con.execute(sql).fetchall()


@dataclass(frozen=True)
class Bench:
    folder: Path
    seed: int
    rscript: str

    def fleet(self, sites: int, days: int, points: int, **settings: object) -> Path:
        """Write readings, 3% of them lost, in which every fifth site's slope doubles on day 180."""
        folder = self.folder / f"{sites}x{days}x{points}"
        folder.mkdir()
        random = np.random.default_rng(self.seed)
        shapes = (
            np.cos(np.pi * np.outer(np.arange(7), np.arange(points) + 0.5) / points)
            / np.arange(1, 8)[:, None]
        )
        stamps = np.datetime64(START, "us") + np.arange(days * points) * np.timedelta64(86400 // points, "s")
        step = max(READINGS_AT_ONCE // len(stamps), 1)
        with duckdb.connect(folder / "readings.duckdb") as con:
            con.execute("CREATE TABLE readings (site VARCHAR, ts TIMESTAMP, x DOUBLE, y DOUBLE)")
            for first in range(0, sites, step):
                numbers = np.arange(first, min(first + step, sites))
                x, errors = (
                    autoregress(random.standard_normal((2, len(numbers), days, 7)), np.full(7, 0.4)) @ shapes
                )
                gain = 1 + np.outer(numbers % 5 == 0, np.arange(days) >= 180)[..., None]
                x, y = np.stack([x, gain * x + 0.3 * errors]) + random.normal(0, 0.1, (2, *x.shape))
                rows = pd.DataFrame(
                    {
                        "n": numbers.repeat(len(stamps)),
                        "ts": np.tile(stamps, len(x)),
                        "x": x.ravel(),
                        "y": y.ravel(),
                    }
                )
                con.register("simulated", rows[random.random(len(rows)) > 0.03])
                con.execute("INSERT INTO readings SELECT format('s{:05}', n), ts, x, y FROM simulated")
        return define(folder, settings)


def define(folder: Path, *variants: dict[str, object]) -> Path:
    """Write a monitor file with one monitor for each set of changes to the usual one."""
    usual = {
        "name": "fleet",
        "source": {"table": "readings"},
        "time": "ts",
        "by": "site",
        "x": "x",
        "y": "y",
        "reference": {"from": day(0), "to": day(179)},
        "window": 180,
        "every": 7,
        "tolerance": "25%",
    }
    file = folder / "monitors.yaml"
    file.write_text(
        yaml.safe_dump({"database": "readings.duckdb", "monitors": [usual | v for v in variants]})
    )
    return file
