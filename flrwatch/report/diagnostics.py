"""The report's section for statisticians: the latest window's test, its kernels and its sequential path."""

from collections.abc import Iterator

import numpy as np

from flrwatch.report.drawing import Row, packed
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.wording import amount, count, end_of, number, spelt
from flrwatch.store.overview import SegmentState

MUCH_OUTSIDE = 0.1
EXPLANATIONS = """
SELECT id, e.*, d.components, method, p AS paper
FROM explanations AS e
JOIN shown USING (monitor, segment)
JOIN decisions AS d USING (monitor, segment, window_end)
LEFT JOIN sequential_paths AS p USING (monitor, segment, window_end)
WHERE in_full QUALIFY window_end = max(window_end) OVER (PARTITION BY id)
"""
CHANGES = """
SELECT id, list((change_date, estimate) ORDER BY change_date) AS changes
FROM change_points JOIN shown USING (monitor, segment) GROUP BY id
"""


def drawn(explanation: Row, sketch: Row) -> Row:
    kernels = np.array([explanation["reference_kernel"], explanation["kernel_change"]], float)
    shares = np.array(explanation["share_by_y"], float)
    if sketch["map_rows"] == 1:  # A Y of one number is stored as if it were a level curve.
        kernels, shares = kernels.reshape(2, len(shares), -1)[:, 0], shares[:1]
    paper = explanation["paper"] or {}
    path = np.array([paper.get(name) or [] for name in ("prefix_curves", "path")], float)
    return {
        "shares": packed(shares),
        "kernels": packed(np.nan_to_num(kernels)),
        "kernelRows": len(shares),
        "path": packed(path.T),
        "pathTolerance": paper.get("tolerance"),
    }


def in_words(monitor: Monitor, state: SegmentState, sketch: Row, explanation: Row | None) -> Iterator[str]:
    if sketch["reference_error"] is not None:
        error = amount(sketch["reference_error"], monitor.y.unit)
        yield f"The reference's model has an error of {error} out of sample. Its terms: {sketch['terms']}."
    if state.window_end and state.estimate is not None:
        yield (
            f"The window to {spelt(monitor, end_of(monitor, state.window_end))} gives the decision "
            f"“{state.decision}”: its "
            f"{monitor.distance} distance from the reference is about {number(state.estimate)}, with bounds of "
            f"{number(state.lower)} and {number(state.upper)}, against a tolerance of {number(state.tolerance)}."
        )
    if explanation:
        yield from _reasons(monitor, explanation)
        if (paper := explanation["paper"]) and paper["decision"] and monitor.method != "paper":
            found = paper["reason"] or (
                f"“{paper['decision']}”, with a distance of {number(paper['estimate'])} and bounds of "
                f"{number(paper['lower'])} and {number(paper['upper'])}"
            )
            yield f"The paper's own test, which knows only the straight model and decides nothing here: {found}."


def _reasons(monitor: Monitor, row: Row) -> Iterator[str]:
    test = "paper's" if row["method"] == "paper" else "default"
    yield (
        f"In the window to {spelt(monitor, end_of(monitor, row['window_end']))} the {test} test compared "
        f"{count(row['components'], 'component')} of X."
    )
    if monitor.distance == "total" and row["level_share"] is not None:
        yield f"{row['level_share']:.0%} of the squared distance is a change of level."
    if (row["x_outside"] or 0) > MUCH_OUTSIDE:
        yield f"{row['x_outside']:.0%} of the X curves lie outside the reference's range, where its model is a guess."
    for name in ("fewer", "more"):
        if row[f"decision_{name}"]:
            yield f"With one component {name} the decision is {row[f'decision_{name}']}."
