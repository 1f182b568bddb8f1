"""`flrwatch demo`: two sites' load against temperature, one of which changes."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from flrcore.series import autoregress
from flrwatch.commands.status import show
from flrwatch.commands.updating import update
from flrwatch.report import write_report
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.project import load
from flrwatch.store.connection import WRITABLE, attached

REFERENCE_DAYS, WINDOW, DAYS, CHANGE_DAY = 365, 120, 730, 550
MARK = "# Written by `flrwatch demo`."
MONITORS = """\
{mark}
database: readings.duckdb
monitors:
  - name: load_vs_temperature
    source: {{table: readings}}
    time: ts
    by: [site]
    x: temperature
    y: load
    reference: {{from: {first}, to: {last}}}
    window: {window}
    every: 7
    tolerance: 20%
    schedule: 0 6 * * *
"""
QUERY = "SELECT segment, decision, estimate, lower, upper, tolerance FROM latest_decisions"


def demo(folder: Path, direct: bool) -> int:
    file = write_demo(folder)
    change = _first_day() + timedelta(CHANGE_DAY)
    print(
        f"Simulated two years of hourly readings. On {change}, `north` began to use 60% more load per degree;"
    )
    print("`south` never changed. Running the monitor...\n", flush=True)
    project = load(file)
    if not update(file, project, [], None, direct):
        return 1
    show(project, [])
    print(f"\nThe monitor is {file}. Try this on {folder / 'results.duckdb'}:\n  {QUERY};")
    print(f"\nThe report is {write_report(project, project.monitors)}")
    return 0


def _first_day() -> date:
    return datetime.now(UTC).date() - timedelta(DAYS)


def write_demo(folder: Path) -> Path:
    """Write the readings and the monitor file, replacing only an earlier demo's."""
    file, database = folder / "monitors.yaml", folder / "readings.duckdb"
    is_ours = file.is_file() and file.read_bytes().startswith(MARK.encode())
    taken = [path for path in (file, database, folder / "results.duckdb") if path.exists() and not is_ours]
    if taken or folder.is_file():
        raise MonitorFileError(
            f"{(taken or [folder])[0]} exists and is not a demo's; give the demo a new folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    first = _first_day()
    last = first + timedelta(REFERENCE_DAYS - 1)
    file.write_text(MONITORS.format(mark=MARK, first=first, last=last, window=WINDOW))
    random = np.random.default_rng(0)
    sites = [_site(name, first, growth, random) for name, growth in (("north", 0.6), ("south", 0.0))]
    with attached(database, WRITABLE) as con:
        con.register("simulated", pd.concat(sites))
        con.execute("CREATE OR REPLACE TABLE readings AS FROM simulated")
    return file


def _site(name: str, first: date, growth: float, random: np.random.Generator) -> pd.DataFrame:
    """Heating load in kW, which follows the cold of the last three hours, most of all in the evening."""
    hour = np.arange(24)
    shapes = np.cos(np.pi * np.outer(np.arange(5), hour + 0.5) / 24)
    weather, habits = (
        autoregress(random.standard_normal((2, DAYS, 5)), np.full(5, 0.5)) / np.arange(1, 6) @ shapes
    )
    temperature = 6 - 3 * np.cos(2 * np.pi * (hour - 3) / 24) + 4 * weather
    cold = 18 - np.mean([temperature[:, (hour - delay).clip(0)] for delay in range(3)], axis=0)
    per_degree = (4 + 3 * np.exp(-(((hour - 18) / 3) ** 2))) * (1 + growth * (np.arange(DAYS) >= CHANGE_DAY))[
        :, None
    ]
    load = 60 + per_degree * cold + 5 * habits
    readings = pd.DataFrame(
        {
            "site": name,
            "ts": pd.date_range(first, periods=DAYS * 24, freq="h"),
            "temperature": temperature.ravel() + random.normal(0, 0.2, DAYS * 24),
            "load": load.ravel() + random.normal(0, 1.5, DAYS * 24),
        }
    )
    return readings[random.random(len(readings)) > 0.02]
