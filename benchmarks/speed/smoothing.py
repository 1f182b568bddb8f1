"""Smoothing 2,000 curves of 96 points with 5% missing, against other code."""

import shutil
import subprocess
from collections.abc import Callable

import numpy as np

import flrcore
from benchmarks.speed import plain
from benchmarks.speed.bench import Bench, call
from flrcore.arrays import Floats

REFUND = """
paths <- commandArgs(TRUE)
values <- as.matrix(read.csv(paths[1], header = FALSE))
fit <- refund::fpca.face(values)
cat(median(replicate(5, system.time(refund::fpca.face(values))[["elapsed"]])))
write.table(fit$Yhat, paths[2], sep = ",", row.names = FALSE, col.names = FALSE)
"""


def compare(bench: Bench) -> None:
    random = np.random.default_rng(bench.seed)
    order = np.arange(1, 9)
    truth = (
        random.standard_normal((2000, 8))
        / order
        @ (2**0.5 * np.cos(np.pi * np.outer(order - 1, np.linspace(0, 1, 96))))
    )
    values = np.where(random.random(truth.shape) < 0.05, np.nan, truth + random.normal(0, 0.1, truth.shape))

    def timed(smooth: Callable[[Floats], Floats]) -> tuple[float, Floats]:
        return call(lambda: smooth(values), 9), smooth(values)

    found = {"flrcore.smooth, GCV included": timed(flrcore.smooth)}
    found["the loop of plain.py, fixed penalty"] = timed(plain.smooth)
    if shutil.which(bench.rscript):
        script, given, fitted = (bench.folder / name for name in ("face.R", "values.csv", "fitted.csv"))
        script.write_text(REFUND)
        np.savetxt(given, values, delimiter=",")
        given.write_text(given.read_text().replace("nan", "NA"))
        seconds = subprocess.run(
            [bench.rscript, script, given, fitted], capture_output=True, text=True, check=True
        )
        found["R refund::fpca.face"] = float(seconds.stdout), np.loadtxt(fitted, delimiter=",")
    ours, _ = next(iter(found.values()))
    for name, (seconds, fit) in found.items():
        error = np.sqrt(np.mean((fit - truth) ** 2))
        print(f"{name}: {1000 * seconds:.1f} ms ({seconds / ours:.1f} times ours), error {error:.4f}")
