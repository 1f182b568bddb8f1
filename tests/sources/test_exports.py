"""Exports as their systems write them: headers, spans, clocks, units, flags and fleets."""

from datetime import datetime

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import read

from flrwatch.schemas.errors import SourceError

# The clocks go forward in the first of these intervals, and back in the second.
BERLIN = pd.date_range("2023-03-25", "2023-03-28", freq="30min", tz="Europe/Berlin", inclusive="left").append(
    pd.date_range("2023-10-28", "2023-10-31", freq="30min", tz="Europe/Berlin", inclusive="left")
)
AT = pd.date_range("2024-01-13", periods=48, freq="h")
LINES = "".join(f"{at},{n + 0.5},{n * n}\n" for n, at in enumerate(AT))


def load(folder, content, source=(), **layout):
    text = content.to_csv(index=False) if isinstance(content, pd.DataFrame) else content
    (folder / "data.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read(folder, {"file": "data.csv", **dict(source)}, **{"time": "ts"} | layout)[0]


def assert_lines(found):
    assert found["at"].tolist() == AT.tolist()
    assert_array_equal(found[["v0", "v1"]], [[n + 0.5, n * n] for n in range(48)])


def assert_times(found, expected, column="v0"):
    """The column numbers the rows."""
    assert found.dropna(subset=column).sort_values(column)["at"].tolist() == list(expected.tz_localize(None))


NAMELESS = {"time": "column1", "x": "column2", "y": "column3"}


@pytest.mark.parametrize(("above", "separator"), [("", ";"), ("Logger 7\n\n", ","), ("Logger 7\n\n", "\t")])
def test_no_header(tmp_path, above, separator):
    assert_lines(load(tmp_path, above + LINES.replace(",", separator), **NAMELESS))


def test_no_header_and_a_word_among_the_first_readings(tmp_path):
    found = load(tmp_path, LINES.replace(",1.5,", ",ERR,"), **NAMELESS)
    assert found.v1.tolist() == [n * n for n in range(48)]


def test_names_that_begin_with_figures_are_a_header(tmp_path):
    text = "2m temp,10m wind,ts\n" + "".join(f"{n + 0.5},{n * n},{at}\n" for n, at in enumerate(AT))
    assert_lines(load(tmp_path, text, x="2m temp", y="10m wind"))


def test_a_header_of_figures_is_a_header_unless_told_otherwise(tmp_path):
    text = "id,1,2,3\n" + "".join(f"s{chr(97 + n)},{n},9,{2 * n}\n" for n in range(9))
    assert len(load(tmp_path, text, time=[], x={"columns": [1, 3]}, y="3").query("v0 >= 0")) == 27
    found = load(
        tmp_path, text, {"header_row": 0}, time=[], x={"columns": ["column2", "column4"]}, y="column4"
    )
    assert found.period.max() == 10


@pytest.mark.parametrize(
    "block",
    [
        "Id,Type,From,To,Quantity,Unit,Step\n0001,Curve,01/01/2024,01/02/2024,Energy,W,\n",
        "Name,Ada Example,,,,\nAddress,1 High St,Leeds,UK,,\nAccount,12345,,,,\n\n",
        "Meter,Kind,Unit\nA7,Import,kWh\n\n",
        "Meter,A7,Import\nUnit,kWh,net\nTime zone,Europe,Paris\n",
        "Latitude,Longitude,Elevation\n52.5,13.4,38\n\n",
        "".join(f"# setting {n}: on\n" for n in range(150)),
    ],
    ids=["wide", "padded", "as wide", "a list", "of figures", "long"],
)
def test_a_block_above_the_header(tmp_path, block):
    assert_lines(load(tmp_path, block + "ts,x,y\n" + LINES))


@pytest.mark.parametrize(
    "form",
    [
        "{a:%d.%m.%Y %H:%M} - {b:%d.%m.%Y %H:%M}",
        "{a:%d/%m/%Y %H:%M:%S} (CET) - {b:%d/%m/%Y %H:%M:%S} (CET)",
        "{a:%Y-%m-%dT%H:%M}Z/{b:%Y-%m-%dT%H:%M}Z",
        "{a:%Y-%m-%d %H:%M}-{b:%H:%M}",
        "{a:%Y-%m-%d %H:%M}\u2013{b:%H:%M}",
        "{a:%m/%d/%Y %I:%M %p} to {b:%I:%M %p}",
        "{a:%Y-%m-%dT%H:%M}/PT1H",
        "{a:%d.%m.%y - %H:%M}",
    ],
)
def test_a_span_is_read_by_its_start(tmp_path, form):
    spans = [form.format(a=at, b=at + pd.Timedelta("1h")) for at in AT]
    assert_times(load(tmp_path, pd.DataFrame({"ts": spans, "x": range(48), "y": 1})), AT)


@pytest.mark.parametrize("form", ["{:02}:00-{:02}:00", "{:02} - {:02}", "{}-{}"])
def test_a_span_of_hours_beside_a_date(tmp_path, form):
    frame = pd.DataFrame(
        {"day": AT.date, "ts": [form.format(h, h + 1) for h in AT.hour], "x": range(48), "y": 1}
    )
    assert_times(load(tmp_path, frame, time=["day", "ts"]), AT)
    with pytest.raises(SourceError, match="set `stamps: start`"):
        load(tmp_path, frame, time=["day", "ts"], stamps="end")


@pytest.mark.parametrize(("minutes", "first"), [(30, 1), (30, 0), (15, 1), (60, 1)])
def test_numbered_intervals_count_from_midnight(tmp_path, minutes, first):
    at = (
        BERLIN[::2]
        if minutes == 60
        else BERLIN
        if minutes == 30
        else BERLIN.union(BERLIN + pd.Timedelta("15min"))
    )
    frame = pd.DataFrame({"day": at.strftime("%d-%b-%Y"), "x": range(len(at)), "y": 1})
    frame["period"] = frame.groupby("day").cumcount() + first
    found = load(tmp_path, frame, time=["day", "period"], timezone="Europe/Berlin")
    found["at"] -= pd.Timedelta(hours=minutes // 60)  # Hours from 1 are ends.
    assert_times(found, at)


def test_too_few_numbered_intervals_are_not_taken_for_hours(tmp_path):
    frame = pd.DataFrame({"day": "2024-01-13", "period": range(1, 21), "x": 1, "y": 1})
    with pytest.raises(SourceError, match="does not show how many make a day"):
        load(tmp_path, frame, time=["day", "period"])


def test_an_end_at_a_change_of_the_clocks_stays_with_its_interval(tmp_path):
    frame = pd.DataFrame({"ts": BERLIN + pd.Timedelta("30min"), "x": range(len(BERLIN)), "y": 1})
    found = load(tmp_path, frame, timezone="Europe/Berlin", stamps="end")
    assert_times(found.assign(at=found["at"] - pd.Timedelta("30min")), BERLIN)


@pytest.mark.parametrize(
    ("zone", "written"), [("utc", "UTC"), ("-05:00", "Etc/GMT+5"), ("+05:30", "Asia/Kolkata")]
)
def test_each_variable_has_its_own_clock(tmp_path, zone, written):
    ends = (BERLIN + pd.Timedelta("30min")).tz_convert(written).tz_localize(None)
    pd.DataFrame({"ts": ends, "x": range(len(ends))}).to_csv(tmp_path / "other.csv")
    x = {"value": "x", "source": {"file": "other.csv"}, "timezone": zone, "stamps": "end"}
    frame = pd.DataFrame({"ts": BERLIN.tz_localize(None), "y": range(len(ends))})
    found = load(tmp_path, frame, x=x, timezone="Europe/Berlin")
    assert_times(found, BERLIN, "v1")
    assert_times(found.assign(at=found["at"] - pd.Timedelta("30min")), BERLIN)


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M"])
def test_stamps_in_text_are_timestamps_to_an_expression_that_needs_them(tmp_path, form):
    frame = pd.DataFrame({"ts": BERLIN.tz_convert("UTC").strftime(form), "x": range(len(BERLIN)), "y": 1})
    assert_times(load(tmp_path, frame, time="ts AT TIME ZONE 'UTC'", timezone="Europe/Berlin"), BERLIN)
    with pytest.raises(SourceError, match="`time` does not work on data"):
        load(tmp_path, frame, time="sqrt(ts)")


def cells(values):
    return pd.DataFrame({"ts": AT[: len(values)], "x": values, "y": 1})


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["950 W", "1.25 kW", "0", "2MW", "", "500 mW"], [950, 1250, 0, 2e6, np.nan, 0.5]),
        (["950 W", "960 W", "970 W", "980 W", "1.234 kW"], [950, 960, 970, 980, 1234]),
        (["1,5 kWh", "2,25 KWH"], [1500, 2250]),
        (["-3.5 °C", "12°C"], [-3.5, 12]),
        (["12.5 µg/m³", "7 µg/m³"], [12.5, 7]),
    ],
)
def test_units_in_cells(tmp_path, written, values):
    assert_allclose(load(tmp_path, cells(written)).v0, values)
    assert_allclose(load(tmp_path, cells(written), x="x / 1000").v0, np.divide(values, 1000))


@pytest.mark.parametrize(
    ("written", "words"),
    [
        (["20 °C", "68 °F"] * 12, "not numbers, such as"),
        (["5 kW", "5 kWh"] * 12, "not numbers, such as"),
        (["12.5", "12.5 V"] * 12, "not numbers, such as `12.5 V`"),
        (["12_1", "13_1"], "not numbers, such as"),
        (["0056,01", "0111,00"], "may be a value and a flag"),
        ([f"{n},{n % 2}" for n in range(40)], "may be a value and a flag"),
        (["+0056,1", "-0011,5"], "may be a value and a flag"),
        ([f"{10100 + n},{1 if n % 9 else 5}" for n in range(40)], "may be a value and a flag"),
    ],
)
def test_cells_that_cannot_be_converted_stop(tmp_path, written, words):
    with pytest.raises(SourceError, match=words):
        load(tmp_path, cells(written))


def test_a_comma_beside_decimal_points_is_a_flag_and_alone_a_decimal(tmp_path):
    written = cells([f"{n},{n % 10}" for n in range(40)])
    assert_allclose(load(tmp_path, written).v0, [n + n % 10 / 10 for n in range(40)])
    with pytest.raises(SourceError, match="may be a value and a flag"):
        load(tmp_path, written.assign(y=1.5))


def test_the_remedies_for_units_and_flags_work(tmp_path):
    flagged = cells(["+0056,1", "-0011,5"])
    assert load(tmp_path, flagged, x="split_part(x, ',', 1)::DOUBLE").v0.tolist() == [56, -11]
    assert load(tmp_path, flagged, {"decimal": ","}).v0.tolist() == [56.1, -11.5]
    with pytest.raises(SourceError, match="read in W, but `unit` is kW"):
        load(tmp_path, cells(["1 kW"]), x={"value": "x", "unit": "kW"})


@pytest.mark.parametrize("shape", ["column", "series", "expression", "along"])
def test_where_absence_has_a_meaning_a_bad_cell_is_told_from_a_blank(tmp_path, shape):
    frame, x = cells(["1", "", "NaN", "-999", "offline", "?!"]).assign(name="a", x2=1), {"value": "x"}
    layout = {"series": {"name": "name", "value": "x"}, "y": "a"} if shape == "series" else {}
    x = {"series": {"value": "a"}, "expression": {"value": "1 * x"}, "along": {"columns": ["x", "y"]}}.get(
        shape, x
    )
    found = load(tmp_path, frame, x=x | {"absent": "zero"}, missing=[-999, "offline"], **layout)
    found = found.sort_values(["position", "v0"]).drop_duplicates("position")[:6]
    assert_array_equal(found.v0, [1, np.nan, np.nan, -np.inf, -np.inf, -np.inf])


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_column_per_meter_beside_one_weather_file(tmp_path, kind):
    pd.DataFrame({"ts": AT, "t": range(48)}).to_csv(tmp_path / "weather.csv")
    meters = duckdb.from_df(
        pd.DataFrame({"ts": AT, "a": 1, "b": 2.5, "total": 3.5, "c": np.nan, "note": "-"})
    )
    getattr(meters, f"to_{kind}")(str(tmp_path / f"meters.{kind}"))
    x = {"value": "t", "source": {"file": "weather.csv"}}
    found, _ = read(
        tmp_path, {"file": f"meters.{kind}"}, time="ts", x=x, y={"each": ["a", "c"]}, where="each <> 'total'"
    )
    sums = found.groupby("segment")[["v0", "v1"]].sum()
    assert sums.to_records().tolist() == [("a", 1128, 48), ("b", 1128, 120), ("c", 1128, 0)]


def test_ranges_of_columns_are_paired_by_name_or_else_in_order(tmp_path):
    pd.DataFrame({"ts": AT, "b": 20, "a": 10}).to_csv(tmp_path / "other.csv")
    frame = pd.DataFrame({"site": "s", "ts": AT, "t1": 5, "t2": 6, "a": 1, "b": 2})
    x = [{"each": ["t1", "t2"]}, {"each": ["b", "a"], "source": {"file": "other.csv"}}]
    found = load(tmp_path, frame, by="site", x=x, y={"each": ["a", "b"]})
    means = found.groupby("segment")[["v0", "v1", "v2"]].mean()
    assert means.to_records().tolist() == [("s/a", 5, 10, 1), ("s/b", 6, 20, 2)]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(("name", "by"), [("devices/10.0.0.{}", "filename"), ("10.0.0.{}/log", "folder")])
def test_a_file_per_device_beside_one_trusted_file(tmp_path, kind, name, by):
    pd.DataFrame({"ts": AT, "value": 7}).to_csv(tmp_path / "trusted.txt")
    for n in (1, 2):
        (path := tmp_path / f"{name.format(n)}.{kind}").parent.mkdir(exist_ok=True)
        getattr(duckdb.from_df(pd.DataFrame({"ts": AT, "value": n})), f"to_{kind}")(str(path))
    x = {"value": "value", "source": {"file": "trusted.txt"}}
    found, _ = read(tmp_path, {"file": f"*/*.{kind}"}, time="ts", by=by, x=x, y="value")
    means = found.groupby("segment")[["v0", "v1"]].mean()
    assert means.to_records().tolist() == [("10.0.0.1", 7, 1), ("10.0.0.2", 7, 2)]


def test_a_trusted_file_is_not_sought_under_each_devices_name(tmp_path):
    pd.DataFrame({"ts": AT[:2], "site": ["a", "b"], "value": [10, 20]}).to_csv(tmp_path / "trusted.txt")
    frame = pd.DataFrame({"ts": AT[:2], "site": ["a", "b"], "y": 1})
    found = load(
        tmp_path, frame, by=["filename", "site"], x={"value": "value", "source": {"file": "trusted.txt"}}
    )
    assert found.groupby("segment").v0.sum().to_dict() == {"data/a": 10, "data/b": 20}


def test_files_of_two_sources_with_the_same_names_are_paired(tmp_path):
    for folder, value in (("x/a", 10), ("x/b", 20), ("y/a", 1), ("y/b", 2)):
        (path := tmp_path / f"{folder}.csv").parent.mkdir(exist_ok=True)
        pd.DataFrame({"ts": AT[:1], "value": value}).to_csv(path)
    x = {"value": "value", "source": {"file": "x/*.csv"}}
    found, _ = read(tmp_path, {"file": "y/*.csv"}, time="ts", by="filename", x=x, y="value")
    assert found.groupby("segment")[["v0", "v1"]].sum().to_records().tolist() == [("a", 10, 1), ("b", 20, 2)]


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    book = openpyxl.Workbook()
    hidden = book.create_sheet("Old")
    hidden.sheet_state = "hidden"
    for sheet, rows in ((book.active, 3), (hidden, 9)):
        for row in (("ts", "x", "y"), *((datetime(2024, 1, 1, n), n, rows) for n in range(rows))):
            sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    assert set(read(tmp_path, {"file": "data.xlsx"}, time="ts")[0].v1) == {3}
    assert set(read(tmp_path, {"file": "data.xlsx", "sheet": "Old"}, time="ts")[0].v1) == {9}


@pytest.mark.parametrize(
    ("names", "saved", "stated"),
    [
        (["L1→L2", "north"], "utf-8", None),
        (["Växjö"], "cp1252", "cp1252"),
        (["Växjö"], "utf-8", "utf-8"),
        (["Ã©"], "cp1252", "cp1252"),
        (["Москва"], "utf-16-be", "utf-16-be"),
        (["Москва"], "utf-16", "utf-16"),
        (["Москва"], "utf-32", None),
        (["東京"], "shift_jis", "shift_jis"),
    ],
)
def test_text_is_read_as_stated_or_else_as_utf_8(tmp_path, names, saved, stated):
    text = "site,ts,x,y\n" + "".join(f"{name},{at},1,2\n" for name in names for at in AT)
    found = load(tmp_path, text.encode(saved), {"encoding": stated} if stated else {}, by="site")
    assert sorted(set(found.segment)) == names


def test_text_that_is_not_in_the_stated_encoding_is_refused(tmp_path):
    with pytest.raises(SourceError, match="not text in utf-8"):
        load(tmp_path, "site,ts,x,y\nVäxjö,2024-01-01,1,2\n".encode("cp1252"), {"encoding": "utf-8"})
