notify: ["${HOOK_URL}"]
monitors:
  - name: m
    source: {file: readings.parquet}
    time: ts
    by: [site]
    x: x
    y: y
    reference: {from: 2023-01-01, to: 2023-04-30}
    window: 60
    every: 15
    tolerance: 45%
