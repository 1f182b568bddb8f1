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
from flrwatch.schemas.tables import columns_of
from flrwatch.store.incidents import StoredIncident
from flrwatch.words.account import about_incident
from flrwatch.words.steps import what_to_do

HOURS = np.arange(24)
LOAD = {"x": "temperature", "y": {"value": "load", "unit": "kW"}}
ROW = dict.fromkeys([*columns_of("incidents"), "before", "notes", "harmless"]) | {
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


TRUSTED = {"by": [], "x": "s01", "y": {"value": "analyser", "trusted": True}}
PRICED = {"y": LOAD["y"] | {"worse": "below", "price": "0.2 GBP"}}
OFFICE = 100 + 50.0 * ((HOURS >= 6) & (HOURS < 22))
NIGHTS = {"kind": "hours", "change_hours": [22 / 24, 6 / 24], "change_step": 45.0}
WEEKENDS = {"kind": "days", "change_days": [5.0, 6.0], "change_step": 45.0}
EARLIER = StoredIncident(**ROW | {"change_date": datetime(2026, 2, 4), "gap": 18.0, "gap_percent": 15.0})
ZERO = {"kind": "zero", "n_periods": 3, "last_seen": datetime(2026, 7, 8), "last_curve": datetime(2026, 7, 8)}
ZERO |= {"gap": -29.6, "gap_percent": -100.0, "gap_total": None, "expected_total": 2131.0}


@pytest.mark.parametrize(
    ("settings", "row", "words"),
    [
        (
            {},
            NIGHTS | {"typical_curves": [*OFFICE, *OFFICE, *OFFICE.clip(145), *OFFICE]},
            "It no longer falls at night.",
        ),
        (
            {},
            NIGHTS | {"typical_curves": [*OFFICE, *OFFICE, *OFFICE.clip(115), *OFFICE]},
            "At night it is 45 kW higher",
        ),
        (
            {},
            NIGHTS | {"change_hours": [9 / 24, 11 / 24]},
            "From 09:00 to 11:00 it is 45 kW higher than before.",
        ),
        ({}, NIGHTS | {"change_shift": -2 / 24}, "Its day now runs 2 hours earlier."),
        ({}, WEEKENDS | {"observed_by_weekday": [150] * 5 + [145] * 2}, "Weekends now run like weekdays."),
        (
            {},
            WEEKENDS | {"observed_by_weekday": [150] * 5 + [80] * 2},
            "At weekends it is 45 kW higher than before.",
        ),
        ({}, WEEKENDS | {"change_days": [0.0, 3.0]}, "On Mondays and Thursdays it is"),
        ({}, {"kind": "response", "change_response": -2.0, "change_gain": 0.3}, "responds 30% more to cold."),
        (
            {},
            {"kind": "response", "change_response": -2.0, "change_gain": -0.3},
            "responds 30% less to heat.",
        ),
        (
            {"x": "sun"},
            {"kind": "response", "change_response": -2.0, "change_gain": -0.25},
            "25% less to its sun.",
        ),
        (
            TRUSTED,
            {"kind": "response", "change_gain": 1.0},
            "It now responds 50% less to the trusted analyser.",
        ),
        ({}, {"before": EARLIER}, "2026. Before that it was 15% (18 kW) above since 4 February 2026. That"),
        ({}, {"before": EARLIER, "improvement": True}, "This is an improvement: before, it was 15%"),
        (
            PRICED,
            {"cost": 30072.0, "harmless": True},
            "150 MWh so far, worth 30,100 GBP. Your tolerance is 4.3 kW. This is the harmless",
        ),
        ({}, {"gap": -120.0, "gap_percent": -99.9}, "about a thousandth of what its temperature explains"),
        ({}, {"kind": "spike", "gap_percent": 104_000.0}, "That looks like a change of unit"),
        ({}, {"x_outside": 0.9}, "so the gap of 35 kW may be no fault of load."),
        ({}, {"x_outside": 0.2}, "In 20% of these days its temperature went outside"),
        ({}, {"gap": -35.0, "gap_percent": -197.0}, "has been 35 kW below"),
        ({}, {"gap_percent": 3500.0}, "has been 35 kW above"),
        ({"y": {"value": "humidity", "unit": "%"}}, {}, "has been 35 percentage points above"),
        ({"y": {"value": "oil", "unit": "°C"}}, {}, "has been 35 °C above"),
        (
            {},
            ZERO,
            "load read zero for 3 days from 6 July 2026 to 8 July 2026, "
            "where about 2.1 MWh were expected. The meter or the plant is off.",
        ),
        ({}, ZERO | {"last_curve": datetime(2026, 7, 12)}, "was off. It has not done so since."),
        ({}, ZERO | {"last_seen": datetime(2026, 7, 26)}, "on 3 days between 6 July 2026 and 26 July 2026,"),
        (
            {},
            ZERO | {"gap_percent": -40.0},
            "for part of the time on 3 days between 6 July 2026 and 8 July 2026, and was 40% below",
        ),
        ({}, ZERO | {"kind": "stuck", "reading": 42.0}, "load was stuck at 42 kW for 3 days"),
        (
            {},
            ZERO | {"kind": "spike", "reading": 65535.0, "n_periods": 1, "last_seen": None},
            "spiked to 65,535 kW on 6 July",
        ),
    ],
)
def test_kinds_regimes_and_faults(settings, row, words):
    assert words in told(settings, **row)


@pytest.mark.parametrize(
    ("settings", "row"),
    [
        ({}, {}),
        ({}, {"gap": None}),
        ({}, {"gap": 1.0, "gap_by_position": [1.0] * 24}),
        (
            {},
            {
                "gap": 0.1,
                "estimate": 11.5,
                "gap_by_position": (40.0 * (HOURS == 19) - 40 * (HOURS == 7)).tolist(),
            },
        ),
        ({"distance": "prediction"}, {}),
    ],
)
def test_every_form_blames_the_sensor_beside_a_trusted_y(settings, row):
    assert told(TRUSTED | settings, **row).startswith("s01 has ")


def test_a_week_ends_on_its_sunday():
    over = {"recovered": datetime(2026, 7, 20), "resolved": datetime(2026, 8, 17)}
    said = told({"period": "week", "window": 26}, **over)
    assert "from about 6 July 2026 to 19 July 2026" in said
    assert "By 23 August 2026" in said


@pytest.mark.parametrize(
    ("period", "onset", "latest", "dates"),
    [
        (
            "hour",
            datetime(2026, 7, 6, 14),
            datetime(2026, 7, 20, 9),
            "2026-07-06T14:00 --to 2026-07-20T09:00",
        ),
        ("week", datetime(2026, 1, 5), datetime(2026, 12, 21), "2026-01-05 --to 2026-12-27"),
    ],
)
def test_adopt_is_given_whole_periods(period, onset, latest, dates):
    incident = StoredIncident(**ROW | {"change_date": onset, "last_curve": latest})
    assert what_to_do(monitor(period=period, window=30), incident, Path("m.yaml"))[1].endswith(dates)


@pytest.mark.parametrize("segment", ["north", "", "-x", "a b'; rm $HOME"])
def test_the_next_steps_are_commands_that_name_the_segment(segment):
    steps = what_to_do(monitor(), StoredIncident(**ROW | {"segment": segment}), Path("my files/m.yaml"))
    acknowledge, adopt = (
        parser().parse_args(shlex.split(step.partition(": flrwatch ")[2])) for step in steps
    )
    assert acknowledge.segments == adopt.segments == [segment][: len(segment)]
    assert (str(adopt.file), str(adopt.first), str(adopt.last)) == (
        "my files/m.yaml",
        "2026-07-06",
        "2026-12-31",
    )
