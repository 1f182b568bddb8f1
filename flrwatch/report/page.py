"""Putting the report together."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from flrwatch.report.charts import Axis, curves_chart, distance_chart, heat_map, positions
from flrwatch.report.details import History, Row, histories, quality
from flrwatch.report.templating import templates
from flrwatch.schemas.errors import FlrwatchError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import Project
from flrwatch.schemas.wording import moment, number
from flrwatch.store.overview import SegmentState, segment_states
from flrwatch.store.reading import reading
from flrwatch.store.sentences import about_decision, about_fleet, about_incident, about_staleness

MOST_SEGMENTS = 1000
MUCH_OUTSIDE = 0.1


def write_report(
    project: Project, monitors: Sequence[Monitor], output: Path | None = None, most: int = MOST_SEGMENTS
) -> Path:
    """Write the `most` worst segments of each monitor, by default beside the results. Returns the path."""
    path = output or project.results_path.with_suffix(".html")
    with reading(project.results_path) as con:
        states = segment_states(con)
        order = {name: rank for rank, name in enumerate(states)}
        ranked = sorted(monitors, key=lambda monitor: order.get(monitor.name, len(order)))
        sections = [_section(con, monitor, states.get(monitor.name, []), most) for monitor in ranked]
    page = templates.get_template("page.html").render(
        sections=sections, made=datetime.now(UTC), number=number
    )
    try:
        if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
            raise FlrwatchError(f"{path} exists and is not a report; name a file that ends in .html")
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise FlrwatchError(
            f"cannot write {path}: {error.strerror}; name another file with --output"
        ) from None
    return path


def _section(
    con: duckdb.DuckDBPyConnection, monitor: Monitor, states: list[SegmentState], most: int
) -> dict[str, Any]:
    found = histories(con, monitor.name, [state.segment for state in states[:most]])
    return {
        "monitor": monitor,
        "moment": partial(moment, monitor),
        "positions": positions(monitor),
        "headline": about_fleet(states),
        "segments": [_segment(monitor, state, found[state.segment]) for state in states[:most]],
        "omitted": len(states[most:]),
        "quality": quality(con, monitor.name),
    }


def _segment(monitor: Monitor, state: SegmentState, history: History) -> dict[str, Any]:
    sentences = [about(monitor, state) for about in (about_decision, about_incident, about_staleness)]
    if state.reference_change:
        sentences.append(
            f"The reference itself changes by more than the tolerance about {moment(monitor, state.reference_change)}."
        )
    parts: dict[str, Any] = {
        "state": state,
        "history": history,
        "sentences": sentences,
        "bar": None,
        "why": None,
    }
    if state.tolerance and state.estimate is not None:
        scale = Axis(0, 4 * state.tolerance, 2, 162)
        parts["bar"] = [
            scale(value or 0) for value in (state.lower, state.estimate, state.upper, state.tolerance)
        ]
    if history.explanations:
        parts["why"] = _explained(monitor, history.explanations[0])
    return parts | {"chart": distance_chart(monitor, history) if history.windows else ""}


def _explained(monitor: Monitor, row: Row) -> dict[str, Any]:
    kernels = np.nan_to_num([row["reference_kernel"], row["kernel_change"]]).reshape(
        2, len(row["observed_mean"]), -1
    )
    limit = float(np.abs(kernels).max())
    means = {"observed": row["observed_mean"], "predicted": row["predicted_mean"]}
    charts = [curves_chart(monitor, "Mean response", means)]
    if len(row["share_by_y"]) > 1:
        shares = [100 * share for share in row["share_by_y"]]
        charts.append(curves_chart(monitor, "Where the distance lies, in %", {"share": shares}))
    return {
        "sentences": list(_reasons(monitor, row)),
        "charts": charts,
        "kernels": [heat_map(kernel, limit) for kernel in kernels],
        "limit": limit,
    }


def _reasons(monitor: Monitor, row: Row) -> Iterator[str]:
    yield f"In the window to {moment(monitor, row['window_end'])},"
    if monitor.distance == "total" and row["level_share"] is not None:
        yield f"{row['level_share']:.0%} of the squared distance is a change of level, and"
    before = (
        ""
        if row["reference_r_squared"] is None
        else f", against {row['reference_r_squared']:.0%} in the reference"
    )
    yield f"X explains {row['window_r_squared'] or 0:.0%} of the response's variance{before}."
    if (row["x_outside"] or 0) > MUCH_OUTSIDE:
        yield f"{row['x_outside']:.0%} of the X curves lie outside the reference's range, where its model is a guess."
    for name in ("fewer", "more"):
        if row[f"decision_{name}"]:
            yield f"With one component {name} the decision is {row[f'decision_{name}']}."
