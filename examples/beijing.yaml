# Does ozone at two Beijing stations follow the day's temperature as it did in the same season a year before?
# Data: S. Zhang and others, "Beijing Multi-Site Air Quality", UCI Machine Learning Repository (data set 501).
# Download it from archive.ics.uci.edu, and put any stations' files beside this one, as beijing_STATION.csv.
# The readings are old, so run it with --as-of 2017-03-01.
results: beijing.duckdb
monitors:
  - name: ozone
    source: {file: beijing_*.csv}
    time: [year, month, day, hour]
    by: station
    x: TEMP
    y: {value: O3, valid: [0, 600]}
    reference: {lag: 364}
    window: 270
    every: 30
    tolerance: 60%
