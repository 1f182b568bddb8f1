"""Writes sensors.csv: twelve particle sensors in one town, a column each, and the city's analyser."""

from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(2)
time = pd.date_range("2024-01-01", "2024-12-31 23:00", freq="h")


def drift(hours: int) -> np.ndarray:
    """Noise of size 1 that lasts about so many hours."""
    smooth = pd.Series(random.normal(size=len(time))).ewm(span=hours, adjust=False).mean()
    return (smooth / smooth.std()).to_numpy()


air = 18 * np.exp(
    0.4 * drift(48) + 0.1 * drift(4) - 0.2 * np.cos(4 * np.pi * (time.hour.to_numpy() - 2) / 24)
)
readings = pd.DataFrame({"time": time, "analyser": air * (1 + 0.02 * drift(2))})
for number in range(1, 13):
    readings[f"s{number:02}"] = air * random.uniform(0.85, 1.15) * (1 + 0.05 * drift(12)) + 0.5 * drift(2)
# From June dust gathers in s01, which loses 8% a month. s09 stops on 20 November.
readings["s01"] *= 0.92 ** ((time - pd.Timestamp("2024-06-01")).days.to_numpy().clip(0) / 30)
readings.loc[time >= "2024-11-20", "s09"] = np.nan
readings.to_csv(Path(__file__).with_name("sensors.csv"), index=False, float_format="%.1f")
