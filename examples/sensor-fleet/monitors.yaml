# Which sensors of a fleet have drifted or died? `python simulate.py` writes the readings.
monitors:
  - name: against_peers
    source: {file: sensors.csv}
    time: time
    x: {peers: median}  # the other sensors at the same hour
    y: {each: [s01, s12], name: PM2.5, unit: µg/m³}  # a segment for each of these columns
    reference: {first: 120}  # each sensor's own first days, whenever it was put up
    window: 60
    every: 7
    tolerance: 10% of mean
    alarm_scope: fleet  # the risk of a false alarm is 5% a year for all the sensors together
  - name: against_analyser
    source: {file: sensors.csv}
    time: time
    x: s01  # the sensor that stands beside the analyser
    y: {value: analyser, trusted: true, unit: µg/m³}
    reference: {first: 120}
    window: 60
    every: 7
    tolerance: 10% of mean
