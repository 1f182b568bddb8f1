# How much did a retrofit save, once the weather is allowed for? `python simulate.py` writes the readings.
monitors:
  - name: office
    source: {file: office.csv}
    time: time
    x: {value: temperature, unit: °C}
    y: {value: kw, name: consumption, unit: kW}
    reference: {from: 2023-01-01, to: 2023-12-31}  # the baseline: a whole year, so that it holds every season
    window: 90
    every: 7
    tolerance: 5% of mean  # the least saving that is worth claiming
