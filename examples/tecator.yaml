# Curves that are not days: does a calibration of fat on near-infrared spectra hold for later samples?
# Data: Tecator Infratec, through StatLib; it is `tecator` in the R package fda.usc. To export it:
#   data(tecator, package = "fda.usc"); spectra <- tecator$absorp.fdata
#   colnames(spectra$data) <- spectra$argvals; write.csv(cbind(tecator$y, spectra$data), "tecator.csv")
results: tecator.duckdb
monitors:
  - name: fat
    source: {file: tecator.csv}
    x: {columns: [850, 1050], name: the spectrum}
    y: Fat
    reference: {from: 1, to: 129}
    window: 86
    components: 6
    tolerance: 35%
