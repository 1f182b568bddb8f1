"""Writes office.csv: an office's hourly meter readings and the temperature, before and after a retrofit."""

from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(1)
time = pd.date_range("2023-01-01", "2024-12-31 23:00", freq="h")
hour, season = time.hour.to_numpy(), -np.cos(2 * np.pi * (time.day_of_year.to_numpy() - 18) / 365)


def drift(hours: int) -> np.ndarray:
    """Noise of size 1 that lasts about so many hours."""
    smooth = pd.Series(random.normal(size=len(time))).ewm(span=hours, adjust=False).mean()
    return (smooth / smooth.std()).to_numpy()


temperature = 10 + 9 * season - 3.5 * np.cos(2 * np.pi * (hour - 3) / 24) + 3 * drift(96)
is_open = (time.day_of_week < 5) & (hour >= 7) & (hour < 19)
heating, cooling = 4 * (15 - temperature).clip(0), 5 * (temperature - 21).clip(0)
without = (70 + 80 * is_open + heating + cooling) * (1 + 0.025 * drift(24) + 0.02 * drift(2))
# From 4 March 2024 the ventilation stops while the office is shut, and the heating needs a fifth less.
saved = (time >= "2024-03-04") * (25 * ~is_open + 0.2 * heating)

readings = pd.DataFrame({"time": time, "temperature": temperature, "kw": without - saved})
readings.to_csv(Path(__file__).with_name("office.csv"), index=False, float_format="%.1f")
print(f"The retrofit saved {saved.sum() / 1000:.0f} MWh.")
