"""The keys that say what a variable's readings mean."""

from datetime import UTC, datetime

import pytest
from support import MONITOR

from flrwatch.schemas.calendar import wall_clock
from flrwatch.schemas.errors import MonitorFileError
from flrwatch.schemas.monitor import Monitor
from flrwatch.schemas.project import parse


def monitor(**changes):
    return parse(Monitor, MONITOR | changes, "monitor")


def test_a_unit_makes_no_new_version_but_a_kind_does():
    plain = monitor().definition()
    assert monitor(x={"value": "x", "unit": "°C"}, y={"value": "y", "unit": "kW"}).definition() == plain
    assert monitor(y={"value": "y", "kind": "amount"}).definition() != plain


@pytest.mark.parametrize(
    ("zone", "clock"),
    [
        ("utc", "12:00"),
        ("-05:00", "07:00"),
        ("UTC-5", "07:00"),
        ("Etc/GMT+5", "07:00"),
        ("+05:30", "17:30"),
        ("-0330", "08:30"),
        ("europe/berlin", "13:00"),
        ("America/Vancouver", "05:00"),  # It stopped changing its clocks in 2026.
    ],
)
def test_zones(zone, clock):
    noon = datetime(2026, 12, 15, 12, tzinfo=UTC)
    assert f"{wall_clock(noon, monitor(timezone=zone).timezone):%H:%M}" == clock


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"timezone": "BST"}, "not a time zone"),
        ({"timezone": "Europe/Pariss"}, "such as Europe/Paris"),
        ({"y": {"value": "y", "each": ["a", "b"]}}, "give one of"),
        ({"y": {"peers": "median"}}, "`peers` is for an X"),
        ({"x": {"peers": "median"}, "by": []}, "with segments"),
        ({"y": {"value": "y", "kind": "amount", "absent": "previous"}}, "use `absent: zero`"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(MonitorFileError, match=words):
        monitor(**changes)
