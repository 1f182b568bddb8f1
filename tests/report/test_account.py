"""The words for an incident, from rows whose right wording is plain."""

import shlex
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from support import MONITOR

from flrwatch.cli import parser
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import parse
from flrwatch.store.incidents import StoredIncident
from flrwatch.words.account import about_incident
from flrwatch.words.steps import next_steps

HOURS = np.arange(24)
LOAD = {"x": "temperature", "y": {"value": "load", "unit": "kW"}}
ROW = {
    "monitor": "m",
    "segment": "north",
    "version": 1,
    "opened": datetime(2026, 7, 9),
    "change_date": datetime(2026, 7, 6),
    "last_curve": datetime(2026, 12, 31),
    "tolerance": 4.3,
    "estimate": 39.0,
    "gap": 35.0,
    "gap_percent": 29.2,
    "gap_total": 150_360.0,
    "gap_by_position": [35.0] * 24,
}


def monitor(**changes):
    return parse(Monitor, MONITOR | LOAD | changes, "monitor")


def told(settings=None, **row):
    return about_incident(monitor(**settings or {}), StoredIncident(**ROW | row))


def peak(*hours, points=24):
    return np.repeat(30 + 40.0 * np.isin(HOURS, hours), points // 24).tolist()


def test_the_sentence():
    assert told(gap_by_position=peak(17, 18, 19)) == (
        "load has been 29% (35 kW) above what its temperature explains since about 6 July 2026, "
        "most from 17:00 to 20:00. That is 150 MWh so far. Your tolerance is 4.3 kW."
    )


@pytest.mark.parametrize(
    ("settings", "row", "words"),
    [
        ({}, {"gap_by_position": peak(17, 18, 19, points=1440)}, "most from 17:00 to 20:00."),
        ({}, {"gap_by_position": peak(23, 0, 1)}, "most from 23:00 to 02:00."),
        ({}, {"gap_by_position": peak(22, 23)}, "most from 22:00 to 24:00."),
        ({}, {"gap_by_position": peak(8, 17, 18)}, "most from 08:00 to 09:00 and from 17:00 to 19:00."),
        ({}, {"gap_by_position": peak(3, 8, 17)}, "since about 6 July 2026. That"),
        ({"starts_at": 6}, {"gap_by_position": peak(0, 1)}, "most from 06:00 to 08:00."),
        ({}, {"gap_by_position": peak(11, 12)[6:20], "y_span": [6 / 24, 20 / 24]}, "from 11:00 to 13:00."),
        ({"period": "week"}, {"gap_by_position": [20.0] * 120 + [70.0] * 48}, "most at weekends."),
        ({}, {"gap_by_position": (35 + HOURS / 8).tolist()}, "since about 6 July 2026. That"),
        ({}, {"gap": -35.0, "gap_percent": -4.24, "gap_total": -900.0}, "4.2% (35 kW) below what"),
        ({}, {"gradual": True}, "load has moved gradually, since about 6 July 2026: it has been 29%"),
        ({}, {"gap_percent": None}, "has been 35 kW above"),
        ({}, {"gap": 3.0, "estimate": 6.0}, "the gap is typically 6 kW, and your tolerance is 4.3 kW."),
        ({}, {"gap": 1.0, "gap_by_position": [1.0] * 24}, "strayed both ways from what its temperature"),
        ({}, {"gap": None, "gap_total": None}, "2026. The gap is typically 39 kW, and your tolerance"),
        ({"distance": "prediction"}, {}, "responded differently to its temperature since about 6 July"),
        ({"distance": "slope"}, {}, "Your tolerance is 4.3 on the slope."),
        ({"by": [], "x": ["sun", "wind"]}, {}, "above what sun and wind explain since"),
        ({"x": {"peers": "median"}}, {}, "above what its peers explain since"),
        ({"x": {"value": "a * b", "name": "sunshine"}}, {}, "what its sunshine explains"),
        ({"y": {"value": "ozone", "unit": "ppb"}}, {}, "2026. Your tolerance is 4.3 ppb."),
        ({"y": {"value": "flow", "unit": "m³/h"}}, {}, "That is 150,360 m³ so far."),
        ({"y": {"value": "use", "unit": "kWh", "kind": "counter"}}, {}, "(35 kWh a reading)"),
        ({"y": {"value": "rides", "reduce": "sum"}}, {}, "the daily total rides has been 29% (35 a day)"),
    ],
)
def test_variants(settings, row, words):
    assert words in told(settings, **row)


def test_load_that_moves_to_another_hour_has_no_direction_overall():
    gaps = (40.0 * (HOURS == 19) - 40.0 * (HOURS == 18)).tolist()
    said = told(gap=0.1, gap_percent=0.08, estimate=11.5, gap_by_position=gaps)
    assert "40 kW above from 19:00 to 20:00 and 40 kW below from 18:00 to 19:00" in said


def test_the_sensor_is_blamed_and_not_the_trusted_reading():
    beside = {"by": [], "reference": "identity", "tolerance": 4.3}
    assert told(beside | {"x": "sensor", "y": {"value": "analyser", "trusted": True}}).startswith(
        "sensor has understated the trusted analyser since about 6 July 2026: analyser has been 29% (35) above"
    )
    assert told(beside | {"x": {"value": "analyser", "trusted": True}, "y": "sensor"}).startswith(
        "sensor has been 29% (35) above the trusted analyser since"
    )


def test_only_a_recovery_is_called_one():
    over = {"resolved": datetime(2026, 7, 25)}
    recovered = told(**over, ended_by="recovery", recovered=datetime(2026, 7, 16))
    assert "load was 29% (35 kW) above" in recovered
    assert "from about 6 July 2026 to 15 July 2026. That came to 150 MWh" in recovered
    assert recovered.endswith("By 25 July 2026 the readings showed that it had recovered.")
    assert told(**over, ended_by="adopt").endswith("a new reference was adopted, not because it recovered.")


@pytest.mark.parametrize("segment", ["north", "", "-x", "a b'; rm $HOME"])
def test_the_next_steps_are_commands_that_name_the_segment(segment):
    steps = next_steps(monitor(), StoredIncident(**ROW | {"segment": segment}), Path("my files/m.yaml"))
    acknowledge, adopt = (parser().parse_args(shlex.split(command)[1:]) for _, command in steps)
    assert acknowledge.segments == adopt.segments == [segment][: len(segment)]
    assert (str(adopt.file), str(adopt.first), str(adopt.last)) == (
        "my files/m.yaml",
        "2026-07-06",
        "2026-12-31",
    )
