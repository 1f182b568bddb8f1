"""Three public series of hourly load: the error after one year of reference, and the time, beside OpenDSM's."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import flrwatch
from flrcore.curves.preprocessing import Preprocessing
from flrcore.model.drivers import Drivers
from flrcore.model.fit import fit_model
from flrwatch.schemas.regions import public_holidays

HEADER = ("Data", "Error", "OpenDSM's", "Ratio", "Time", "OpenDSM's", "Ratio")


@dataclass(frozen=True)
class Load:
    file: str
    zone: str
    holidays: str
    year: int
    until: str

    def readings(self, folder: Path) -> pd.DataFrame:
        """Hourly means, stamped with their zone."""
        rows = pd.read_csv(folder / f"{self.file}.csv")
        rows = rows.rename(columns={"Time_utc": "ts", "Temperature": "temperature", "Demand": "load"})
        hourly = rows.groupby(pd.to_datetime(rows.ts, utc=True).dt.floor("h"))[["temperature", "load"]].mean()
        return hourly.tz_convert(self.zone).loc[: self.until].reset_index()

    def predicted(self, readings: pd.DataFrame) -> pd.DataFrame:
        reference = {"from": f"{self.year}-01-01", "to": f"{self.year}-12-31"}
        monitor = {
            "time": "ts",
            "timezone": self.zone,
            "x": "temperature",
            "y": "load",
            "holidays": self.holidays,
        }
        return flrwatch.predict(
            readings, monitor | {"reference": reference, "window": 60, "tolerance": 1}
        ).dropna()


LOADS = (
    Load("vic_elec", "Australia/Melbourne", "AU-VIC", 2012, "2013-12-31"),
    Load("germany_load", "UTC", "DE", 2019, "2020-03-08"),
    Load("boston_load", "UTC", "US-MA", 2019, "2020-03-08"),
)


def error(points: pd.DataFrame, column: str = "expected") -> float:
    """The root mean square, in percent of the mean load."""
    return float(100 * np.sqrt(np.mean((points.observed - points[column]) ** 2)) / points.observed.mean())


def _seconds(load: Load, readings: pd.DataFrame) -> float:
    """To screen, fill, smooth, fit and predict a year, from its readings as rows of days."""
    local = readings.ts.dt.tz_localize(None)
    days = readings.pivot_table(["temperature", "load"], local.dt.normalize(), local.dt.hour).loc[
        str(load.year)
    ]
    x, y, periods = (
        days.temperature.to_numpy(),
        days.load.to_numpy(),
        days.index.to_numpy("M8[D]").astype(int),
    )
    holidays, seconds = np.array(public_holidays(load.holidays, load.year), "M8[D]").astype(int), []
    for _ in range(4):
        start = time.process_time()
        of_x, of_y = Preprocessing.learn(x, True), Preprocessing.learn(y, False)
        of_x.norms.flaws(x, np.ones(len(x), bool), False)
        drivers = Drivers.from_values([of_x.filled(x)], (24,), 24, periods, origin=0, holidays=holidays)
        fit_model(drivers, of_y.filled(y) / np.sqrt(24)).expect(drivers)
        seconds.append(time.process_time() - start)
    return min(seconds)


def beside_opendsm(folder: Path, python: Path) -> Iterator[tuple[str, ...]]:
    """A row of HEADER for each series in `folder`. `python` is an interpreter that has OpenDSM."""
    for load in LOADS:
        readings = load.readings(folder)
        with tempfile.TemporaryDirectory() as scratch:
            source, target = Path(scratch, "readings.csv"), Path(scratch, "predicted.csv")
            readings.to_csv(source, index=False)
            command = [
                python,
                Path(__file__).with_name("opendsm_hourly.py"),
                source,
                load.zone,
                load.year,
                target,
            ]
            printed = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout
            theirs = pd.read_csv(target, parse_dates=["time"]).groupby("time", as_index=False).mean()
        both = load.predicted(readings).merge(theirs, on="time").dropna()
        errors, seconds = (
            (error(both), error(both, "predicted")),
            (_seconds(load, readings), float(printed.split()[-1])),
        )
        yield (
            f"`{load.file}`",
            *(f"{each:.2f}%" for each in errors),
            f"{errors[0] / errors[1]:.2f}",
            *(f"{1e3 * each:.1f} ms" for each in seconds),
            f"{seconds[1] / seconds[0]:.0f}x",
        )
