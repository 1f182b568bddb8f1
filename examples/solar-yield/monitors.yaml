# Does each inverter still give what the sunshine should bring? `python simulate.py` writes the readings.
monitors:
  - name: yield
    source: {file: plant.csv}
    time: time
    by: inverter
    x: {value: sunshine, unit: W/m²}
    y: {value: power, unit: kW}
    reference: {from: 2023-01-01, to: 2023-12-31}
    window: 60
    every: 7
    tolerance: 1.5  # kW, of 100 kW installed; the mean power, nights included, is about 14 kW
