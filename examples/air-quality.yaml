# A cheap carbon monoxide sensor against the certified analyser beside it, hourly for a year.
# Data: S. De Vito and others, "Air Quality", UCI Machine Learning Repository (data set 360).
# Download it from archive.ics.uci.edu, and put AirQualityUCI.csv beside this file.
results: air-quality.duckdb
monitors:
  - name: co_sensor
    source: {file: AirQualityUCI.csv}
    time: [Date, Time]
    missing: [-200]
    x: PT08.S1(CO)
    y: CO(GT)
    reference: {from: 2004-03-11, to: 2004-07-31}
    window: 90
    every: 7
    tolerance: 30%
