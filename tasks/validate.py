"""Find and count the readings that fail their pandera schema."""

import numpy as np
import pandas as pd
from pandera.errors import SchemaErrors

from flrcore.arrays import Ints
from flrwatch.pipeline.batch import Batch
from flrwatch.pipeline.identity import reuse
from flrwatch.pipeline.steps import cached
from flrwatch.pipeline.values.checked import Checked
from flrwatch.schemas.layout import Layout
from flrwatch.schemas.readings import REJECTED, readings_schema
from flrwatch.store.arrays import Ragged


@cached(Layout.model_fields.keys() - {"source"}, lambda batch: (batch.reading_ids,))
def validate(batch: Batch, before: Checked | None) -> Checked:
    """Check the new readings."""
    return reuse(batch.reading_ids, before, lambda rows: _check(batch, rows))


def _check(batch: Batch, rows: Ints) -> Checked:
    readings = batch.readings(rows, keep=True)
    # Where `absent` has a meaning, minus infinity stands for a bad cell, which the source has counted.
    columns = [
        values if variable.absent == "gap" else np.where(values == -np.inf, np.nan, values)
        for variable, values in zip(batch.monitor.variables, readings.values, strict=True)
    ]
    frame = pd.DataFrame({f"v{n}": values for n, values in enumerate(columns)}, copy=False)
    counts, rejects = np.zeros((len(rows), len(REJECTED)), np.int64), [np.empty((0, 3))]
    try:
        readings_schema(batch.monitor.variables).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        for error in errors.schema_errors:
            n, passed = int(error.schema.name.removeprefix("v")), error.check_output
            failed, values = passed.index[~passed].to_numpy(), columns[n]
            failed = failed[~np.isnan(values[failed])]
            counts[:, REJECTED.index(error.check.title)] += np.bincount(
                readings.cell[failed], minlength=len(rows)
            )
            rejects.append(np.column_stack([readings.cell[failed], np.full(len(failed), n), values[failed]]))
            columns[n] = values.copy()
            columns[n][failed] = np.nan  # A reading counts under the first check that it fails.
    found = np.unique(np.concatenate(rejects), axis=0)
    lengths = 2 * np.bincount(found[:, 0].astype(int), minlength=len(rows))
    return Checked(batch.reading_ids[rows], counts, Ragged(found[:, 1:].ravel(), lengths))
