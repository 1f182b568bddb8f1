"""Whether fitting a step in a reference of less than a year helps to predict the next year, on real buildings."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np

from flrcore.model import fit
from flrcore.model.drivers import Drivers

HEADER = ["Evidence asked", "References", "With a step", "Next year's mean gap, against that with no step"]
# The evidence was set on references of another length, with other starts.
STARTS, LENGTHS, DAYS = (50, 140, 230, 320), (90, 240), 1095


def short_references(file: Path) -> Iterator[list[str]]:
    """`file` is Parquet, with hourly rows of `ts`, `temperature` and a column for each building; 0 is missing."""
    hours = duckdb.read_parquet(str(file)).order("ts").limit(DAYS * 24).df()
    first, day = hours.ts.to_numpy()[0].astype("M8[D]").astype(int), np.arange(DAYS)
    x, *loads = hours.set_index("ts").to_numpy(float, na_value=np.nan).T.reshape(-1, DAYS, 24)
    drivers, trials = Drivers.from_values([x], (24,), 24, origin=first), []
    for y, start, length in product(loads, STARTS, LENGTHS):
        read, since = ((y > 0) & ~np.isnan(x)).all(axis=1), day - start - length
        past, later = read & (day >= start) & (since < 0), read & (since >= 0) & (since < 365)
        if past.sum() < 0.8 * length or later.sum() < 200 or not y[past].std():
            continue
        trials.append([])
        for evidence in (fit._STEP_EVIDENCE, fit._STEP_EVIDENCE_WITHIN_A_YEAR, 1e30):
            with patch.object(fit, "_STEP_EVIDENCE_WITHIN_A_YEAR", evidence):
                model = fit.fit_model(drivers[past], y[past])
            gap = np.linalg.norm((y[later] - model.predict(drivers[later])).mean(axis=0))
            trials[-1].append((evidence, bool(model.steps), gap))
    evidences, stepped, gaps = np.array(trials).T
    for evidence, has_step, ratios in zip(evidences[:2, 0], stepped, gaps / gaps[-1], strict=False):
        yield [
            f"{evidence:g}",
            str(len(trials)),
            str(int(has_step.sum())),
            f"{np.exp(np.log(ratios).mean()):.3f}",
        ]
