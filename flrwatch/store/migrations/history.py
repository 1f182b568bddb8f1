"""Converting a history of format 2: files of packed records, and an index of the cells that each holds."""

import json
import logging
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from flrwatch.store.history import History

log = logging.getLogger(__name__)
INDEX_FILES = ("ledger.npz", "ledger-copy.npz")
ROWS_AT_ONCE = 8_000_000
ROWS = """
SELECT segment::VARCHAR AS segment, period, position, curve_key, {values},
       TIMESTAMP '1970-01-01' AS read_at, 'format 2' AS run_id
FROM flrwatch_converted
"""


def convert(history: History, commit: bool) -> None:
    """Write any such readings as Parquet. With `commit`, keep those files, and only then remove the old ones."""
    if (index := _index(history.folder)) is None:
        return
    rows = history.without_nan(ROWS.format(values=", ".join(history.values)))
    for frame in _frames(history, index, commit):
        history.con.register("flrwatch_converted", frame)
        history.write(rows, list(frame["segment"].cat.categories))
        history.con.unregister("flrwatch_converted")
    if commit:
        history.commit()
        for path in (*history.folder.glob("*.readings"), *(history.folder / name for name in INDEX_FILES)):
            path.unlink(missing_ok=True)


def _index(folder: Path) -> dict[str, Any] | None:
    for path in filter(Path.exists, (folder / name for name in INDEX_FILES)):
        try:
            with path.open("rb") as file, np.load(file) as archive:
                return dict(archive)
        except (zipfile.BadZipFile, ValueError, EOFError):
            log.warning("%s is damaged.", path)
    return None


def _frames(history: History, index: dict[str, Any], commit: bool) -> Iterator[pd.DataFrame]:
    names = np.array(json.loads(index["names.words"].item()), object)[index["names.codes"]]
    record = np.dtype([("cell", "<i4"), ("position", "<f8"), *((v, "<f8") for v in history.values)])
    order, waiting = np.argsort(index["cells.chunk"], kind="stable"), []
    chunks, starts = np.unique(index["cells.chunk"][order], return_index=True)
    for chunk, cells in zip(chunks.tolist(), np.split(order, starts[1:]), strict=False):
        path = history.folder / f"{chunk:016x}.readings"
        content = path.read_bytes() if path.exists() else None
        if content is None or zlib.crc32(content) != chunk & 0xFFFFFFFF:
            log.warning("%s is damaged or missing, so its readings are taken from the source.", path)
            if content and commit:
                path.rename(path.with_suffix(".damaged"))
            continue
        rows = np.frombuffer(content, record)
        # A file may also hold cells that a later file replaced.
        place = pd.Index(index["cells.slot"][cells]).get_indexer(pd.Index(rows["cell"]))
        cell = cells[place[place >= 0]]
        segment = pd.Categorical.from_codes(index["cells.segment"][cell], pd.Index(names))
        waiting.append(
            pd.DataFrame(rows[place >= 0]).assign(
                segment=segment, period=index["cells.period"][cell], curve_key=index["cells.label"][cell]
            )
        )
        if sum(map(len, waiting)) > ROWS_AT_ONCE:
            yield pd.concat(waiting)
            waiting = []
    if waiting:
        yield pd.concat(waiting)
