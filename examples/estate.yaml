# Which of a university's 63 buildings use more electricity than they did in 2018, once the weather is allowed for?
# Data: Langtry and Choudhary, "Cambridge University Estates building energy usage archive" 2.1,
# doi:10.5281/zenodo.10955332; the temperature is the Met Office's, at Bedford. docs/fleet.md has the file's layout.
results: estate.duckdb
monitors:
  - name: estate
    source: {file: cambridge_electricity.parquet}
    time: ts
    x: {value: temperature, unit: °C}
    y: {each: [b0, b119], name: electricity, unit: kW, worse: above, price: 0.28 GBP}
    holidays: GB-ENG
    reference: {from: 2018-01-01, to: 2018-12-31}
    window: 90
    every: 7
    tolerance: 10% of mean
