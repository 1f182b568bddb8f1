# Two cheap metal-oxide sensors against the certified analyser beside them, hourly for a year.
# Data: S. De Vito and others, "Air Quality", UCI Machine Learning Repository (data set 360).
# Download it from archive.ics.uci.edu, and put AirQualityUCI.csv beside this file.
# The readings are old, so run it with --as-of 2005-04-04.
results: air-quality.duckdb
monitors:
  - &sensor
    name: nitrogen_oxides
    source: {file: AirQualityUCI.csv}
    time: [Date, Time]
    missing: [-200]
    x: PT08.S3(NOx)
    y: {value: NOx(GT), trusted: true, unit: ppb}
    reference: {from: 2004-03-11, to: 2004-07-31}
    window: 90
    every: 7
    tolerance: 40%
  - <<: *sensor
    name: carbon_monoxide
    x: PT08.S2(NMHC)
    y: {value: CO(GT), trusted: true, unit: mg/m³}
