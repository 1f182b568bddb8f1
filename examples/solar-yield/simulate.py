"""Writes plant.csv: four inverters' hourly power, and the sunshine on their panels."""

from pathlib import Path

import numpy as np
import pandas as pd

random = np.random.default_rng(3)
time = pd.date_range("2023-01-01", "2024-10-31 23:00", freq="h")
hour, season = time.hour.to_numpy() + 0.5, -np.cos(2 * np.pi * (time.day_of_year.to_numpy() + 10) / 365)
height = (0.26 * season - 0.7 * np.cos(2 * np.pi * hour / 24)).clip(0)
cloud = pd.Series(random.normal(size=len(time))).ewm(span=18, adjust=False).mean().to_numpy()
sunshine = 1000 * height * (0.7 + 1.1 * cloud).clip(0.1, 1)
efficiency = 0.92 - 0.04 * season - 0.06 * sunshine / 1000  # Warm panels give less.

# On 13 May 2024, B loses one of its four strings. For three weeks in July, scaffolding shades C's mornings.
kept = {name: np.ones(len(time)) for name in "ABCD"}
kept["B"][time >= "2024-05-13"] = 0.75
kept["C"][(time >= "2024-07-08") & (time < "2024-07-29") & (hour < 11)] = 0.3
inverters = []
for name, share in kept.items():
    power = 0.1 * sunshine * efficiency * random.normal(1, 0.03, len(time))
    inverters.append(
        pd.DataFrame({"inverter": name, "time": time, "sunshine": sunshine, "power": share * power})
    )
    if lost := ((1 - share) * power).sum():
        print(f"{name} lost {lost:,.0f} kWh.")
pd.concat(inverters).to_csv(Path(__file__).with_name("plant.csv"), index=False, float_format="%.2f")
