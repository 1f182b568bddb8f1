# Do casual riders and members in Washington, D.C. still answer to the weather as they did in 2011?
# Data: H. Fanaee-T and J. Gama, "Bike Sharing", UCI Machine Learning Repository (data set 275).
# Download it from archive.ics.uci.edu, and put its hour.csv beside this file, named bike_hour.csv.
# The readings are old, so run it with --as-of 2013-01-01.
results: bike-sharing.duckdb
monitors:
  - &riders
    name: members
    source: {file: bike_hour.csv}
    time: [dteday, hr]
    by: workingday
    x: [atemp, hum]
    y: registered
    reference: {from: 2011-01-01, to: 2011-12-31}
    window: 210
    every: 14
    tolerance: 60%
  - <<: *riders
    name: casual
    y: casual
