"""Run in an environment with OpenDSM: `python opendsm_hourly.py READINGS.csv ZONE YEAR OUT.csv`.

Fits its hourly model on one year with the default settings, and writes what it predicts of the rest.
Prints the least CPU seconds that fitting and predicting a year took, once the data is in OpenDSM's own classes.
"""

import sys
import time

import pandas as pd
from opendsm.eemeter import HourlyBaselineData, HourlyModel, HourlyReportingData

source, zone, year, target = sys.argv[1:]
readings = pd.read_csv(source).rename(columns={"load": "observed"})
readings = readings.set_index(pd.to_datetime(readings.pop("ts"), utc=True).dt.tz_convert(zone))
reference, later = readings[readings.index.year == int(year)], readings[readings.index.year > int(year)]
baseline = HourlyBaselineData(reference, is_electricity_data=True)
a_year, rest = (HourlyReportingData(rows, is_electricity_data=True) for rows in (reference, later))
seconds = []
for _ in range(4):
    start = time.process_time()
    model = HourlyModel().fit(baseline, ignore_disqualification=True)
    model.predict(a_year, ignore_disqualification=True)
    seconds.append(time.process_time() - start)
predicted = model.predict(rest, ignore_disqualification=True)["predicted"]
predicted.tz_localize(None).rename_axis("time").to_csv(target)
print(min(seconds))
