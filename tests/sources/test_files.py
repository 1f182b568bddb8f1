"""A small table, saved in the ways that people save it, always reads as the values it was made from."""

import gzip
from datetime import datetime, timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest
from support import read

from flrwatch.schemas.errors import SourceError

SITES = ["Zürich", "007"]
ROWS = [
    (site, datetime(2024, 1, 9) + timedelta(hours=7 * n), round(-9.25 + n * 0.75, 2), 985.5 + n * 1.25)
    for site in sorted(SITES)
    for n in range(30)
]
HEADER = ("site", "ts", "x", "y")


def text(separator=",", number=str, stamp=str, header=HEADER, end="\n"):
    lines = [header, *((site, stamp(at), number(x), number(y)) for site, at, x, y in ROWS)]
    return "".join(separator.join(line) + end for line in lines)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def load(tmp_path, content, name="data.csv", source=(), **layout):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read(tmp_path, {"file": name, **dict(source)}, **{"time": "ts", "by": "site"} | layout)


def assert_true_values(found):
    assert list(found[["segment", "at", "v0", "v1"]].itertuples(index=False, name=None)) == ROWS


SAME = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "spaces after commas": text(", "),
    "windows lines": text(end="\r\n"),
    "mac lines": text(end="\r"),
    "no last line end": text().rstrip(),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "windows-1252": text().encode("cp1252"),
    "separate accents": text().replace("ü", "u\u0308"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in text().splitlines()),
    "decimal commas": text(";", lambda value: str(value).replace(".", ",")),
    "quoted decimal commas": text(",", lambda value: f'"{german(value)}"'),
    "thousands points": text(";", german),
    "thousands commas": text(",", lambda value: f'"{value:,.2f}"'),
    "thousands spaces": text(";", lambda value: german(value).replace(".", "\u202f")),
    "thousands apostrophes": text(";", lambda value: f"{value:,.2f}".replace(",", "'")),
    "exponents": text(number=lambda value: f"{value:.6E}"),
    "typographic minus": text(number=lambda value: str(value).replace("-", "\u2212")),
    "accountants' minus": text(number=lambda value: f"({-value})" if value < 0 else str(value)),
    "trailing minus": text(number=lambda value: f"{-value}-" if value < 0 else str(value)),
    "title": "Meter export, January\n\nExported,2024-02-01\n" + text(),
    "padded title": "Meter export,,,\n,,,\n" + text(),
    "separator hint": "sep=;\n" + text(";"),
    "group names": ",,Weather,Power\n" + text(),
    "units": text().replace("y\n", "y\n,UTC,°C,kW\n", 1),
    "footer": text() + "Total,,12.5,60000\n\nEnd of report\n",
    "blank rows": text().replace("\n", "\n\n  \n,,,\n", 3),
    "header case and spaces": text(header=("SITE", " Ts ", "X ", " Y")),
    "separator after each row": text(end=",\n"),
    "separator after data rows only": text(end=",\n").replace(",\n", "\n", 1),
    "day first": text(stamp=lambda at: f"{at:%d/%m/%Y %H:%M}"),
    "month first": text(stamp=lambda at: f"{at.month}/{at.day}/{at:%Y %I:%M:%S %p}"),
    "dots and short years": text(stamp=lambda at: f"{at:%d.%m.%y %H.%M}"),
    "short year first": text(stamp=lambda at: f"{at:%y-%m-%d %H:%M}"),
    "year first": text(stamp=lambda at: f"{at:%Y/%m/%d %H:%M}"),
    "month names": text(stamp=lambda at: f"{at:%d-%b-%Y %H:%M}"),
    "long dates": text(";", stamp=lambda at: f"{at:%A, %B %d, %Y %I %p}"),
    "compact": text(stamp=lambda at: f"{at:%Y%m%dT%H%M%SZ}"),
    "digits": text(stamp=lambda at: f"{at:%Y%m%d%H%M}"),
    "offsets": text(stamp=lambda at: f"{at + timedelta(hours=5.5):%Y-%m-%dT%H:%M:%S}+05:30"),
    "one late offset": text().replace(str(ROWS[-1][1]), f"{ROWS[-1][1] - timedelta(hours=2)}-0200"),
    "epoch seconds": text(stamp=lambda at: f"{pd.Timestamp(at).timestamp():.0f}"),
    "epoch milliseconds": text(stamp=lambda at: f"{pd.Timestamp(at).timestamp() * 1000:.0f}"),
    "spreadsheet dates": text(stamp=lambda at: f"{(at - datetime(1899, 12, 30)) / timedelta(1):.8f}"),
}


@pytest.mark.parametrize("kind", SAME)
def test_same_values(tmp_path, kind):
    assert_true_values(load(tmp_path, SAME[kind])[0])


def test_a_compressed_file_in_a_folder_whose_name_looks_like_a_glob(tmp_path):
    assert_true_values(load(tmp_path, gzip.compress(text().encode()), "it's [2024]/DATA.CSV.gz")[0])


def test_another_code_page_by_name(tmp_path):
    found, _ = load(
        tmp_path, text().replace("Zürich", "Москва").encode("cp1251"), source={"encoding": "cp1251"}
    )
    assert set(found.segment) == {"007", "Москва"}


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Data")
    for row in (["Export"], [], HEADER, *ROWS, ["Total", None, 1, 2]):
        sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    assert_true_values(read(tmp_path, {"file": "data.xlsx"}, time="ts", by="site")[0])
    with pytest.raises(SourceError, match="no sheet `Date`; the nearest is `Data`"):
        read(tmp_path, {"file": "data.xlsx", "sheet": "Date"}, time="ts")


def test_a_glob_of_parquet_files(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    for n, part in enumerate([frame[:25], frame[25:].iloc[:, ::-1]]):
        duckdb.from_df(part).to_parquet(str(tmp_path / f"part[{n}].parquet"))
    assert_true_values(read(tmp_path, {"file": "*.parquet"}, time="ts", by="site")[0])


def test_a_glob_of_files_saved_differently_with_the_segment_in_their_names(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER).set_index("site")
    frame.loc["007"].to_csv(tmp_path / "007.csv", index=False)
    other = frame.loc["Zürich"].iloc[:, ::-1].rename(columns=str.upper)
    other.to_csv(tmp_path / "Zürich.csv", index=False, sep=";", decimal=",")
    (tmp_path / "failed.csv").touch()
    found, readings = read(tmp_path, {"file": "*.csv"}, time="ts", by="filename")
    assert_true_values(found)
    assert readings.counts["empty files"] == 1


def test_an_empty_file_is_passed_over_without_a_warning(tmp_path, caplog):
    (tmp_path / "failed.csv").touch()
    assert_true_values(load(tmp_path, text(), source={"file": "*.csv"})[0])
    assert caplog.text == ""


@pytest.mark.parametrize("mark", ";\t|")
def test_a_separator_that_splits_only_the_header_is_part_of_its_names(tmp_path, mark):
    content = text(header=("site", "ts", f"x{mark}1", f"y{mark}2")).replace("007", "m_7")
    found, _ = load(tmp_path, content, x=f"x{mark}1", y=f"y{mark}2")
    assert sorted(found.v1) == sorted(row[3] for row in ROWS)


def test_a_late_decimal_after_many_whole_numbers(tmp_path):
    stamps = pd.date_range("2020-01-01", periods=60_001, freq="min")
    found, _ = load(
        tmp_path, "site,ts,x,y\n" + "".join(f"a,{t},1,2\n" for t in stamps[:-1]) + f"a,{stamps[-1]},1.6,2"
    )
    assert found.v0.iloc[-1] == 1.6


def test_a_sensor_that_starts_late_is_still_a_number_in_an_expression(tmp_path):
    stamps = pd.date_range("2020-01-01", periods=301, freq="h")
    rows = "".join(f"a,{at},{'NA' if at < stamps[-1] else 4},1\n" for at in stamps)
    assert load(tmp_path, "site,ts,x,y\n" + rows, x="18 - x")[0].v0.dropna().tolist() == [14]


def test_whatever_is_dropped_is_counted(tmp_path):
    cells = ["NA", "n/a", "#DIV/0!", "", "offline", "about 5", "-999", "-999.0"]
    extra = "".join(f"b,2024-02-0{n + 1} 00:00,{cell},1\n" for n, cell in enumerate(cells))
    extra += 'b,2024-03-01 00:00,1,1,234.5\nb,yesterday,1,1\n\n,,,\n"b\nc",2024-03-01 00:00,1,1\n'
    found, readings = load(tmp_path, text() + extra, missing=[-999, "offline"])
    assert np.isnan(found[found.segment == "b"].v0).tolist() == [True] * 8
    assert readings.counts == {
        "cells of `x` that are not numbers": 1,
        "readings that `missing` names": 2,
        "rows with too many fields or a stray quote, left out": 1,
        "rows without a readable time": 1,
        "empty rows": 2,
        "line breaks inside quoted fields": 1,
    }


ANNOTATIONS = "\n#group,false,true\n#datatype,string,long,double,double,string\n"
EARLY = "site,ts,x,y\n" + "".join(f"a,0{n}/02/2024 00:00,{n},{n}\n" for n in range(1, 9))
UNCLEAR = "site;ts;x;y\n" + "".join(f"a;2024-01-0{n};1,{n}00;{n}\n" for n in range(1, 9))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (EARLY, "`01/02/2024 00:00` has the day or the month first; set `date_order: dmy`"),
        (EARLY + "a,13/02/2024,1,1\na,02/14/2024,1,1", "`13/02/2024` has the day first but `02/14/2024`"),
        (UNCLEAR, "`1,100` may have a decimal mark or a thousands mark; set `decimal"),
        (text(number=lambda value: f"{value:,.2f}"), "do not have the header's 4 fields"),
        (text().replace("\nZ", '\n"Z', 1), "never closed"),
        (text(number=lambda value: "<LOD" if value < 0 else str(value)), "such as `<LOD`"),
        (text(stamp=lambda at: f"{at} CET"), "no time that can be read, such as `2024-01-17 11:00:00 CET`"),
        (text(header=("site", "time", "x", "y")), "no column `ts`"),
        (text(header=("site", "ts", "xx", "y")), "no column `x`; the nearest is `xx`"),
        (text().replace("007", ""), "30 rows of data.csv name no segment"),
        ("", "is empty"),
        (bytes(range(256)) * 20, "not text|no table"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "binary",
)
def test_refusals_name_the_cause(tmp_path, content, words):
    with pytest.raises(SourceError, match=words):
        load(tmp_path, content)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert load(tmp_path, EARLY, date_order="dmy")[0]["at"].iloc[-1] == datetime(2024, 2, 8)
    assert load(tmp_path, EARLY, date_order="mdy")[0]["at"].iloc[-1] == datetime(2024, 8, 2)
    assert load(tmp_path, UNCLEAR, source={"decimal": ","})[0].v0[0] == 1.1
    assert load(tmp_path, UNCLEAR, source={"decimal": "."})[0].v0[0] == 1100


@pytest.mark.parametrize("mark", ".,")
def test_whole_thousands_beside_bare_hundreds(tmp_path, mark):
    values = [950 + 10 * n for n in range(12)]
    rows = "".join(f"a;2024-01-{n + 1:02};{v:,};1\n".replace(",", mark) for n, v in enumerate(values))
    assert load(tmp_path, "site;ts;x;y\n" + rows)[0].v0.tolist() == values


def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("flrwatch.sources.loading.MAX_TEXT_BYTES", 1000)
    with pytest.raises(SourceError, match="over 1,000 bytes"):
        load(tmp_path, gzip.compress(b"a,b\n" * 1000), "data.csv.gz")


@pytest.mark.parametrize(
    ("between", "header"),
    [
        ("", "site,ts,x,y"),
        ("", "tag,site,ts,X,y"),
        ("\n", "y,x,ts,site"),
        (ANNOTATIONS, "tag,site,ts,X,y"),
        (ANNOTATIONS, "site,ts,x,y,tag"),
    ],
)
def test_a_later_header_may_add_or_reorder_columns(tmp_path, between, header):
    rows = pd.DataFrame(ROWS, columns=HEADER).assign(tag="main", X=lambda rows: rows.x)
    first, second = rows[:20][list(HEADER)], rows[20:50][header.split(",")]
    content = between.join(part.to_csv(index=False) for part in (first, second, rows[50:][list(HEADER)]))
    found, readings = load(tmp_path, content)
    assert_true_values(found)
    assert not +readings.counts


def with_units(old, factor):
    rows = pd.DataFrame(ROWS, columns=HEADER)
    early = (rows.site == "007") & (rows.ts < "2024-01-12")
    return rows.assign(y=rows.y * np.where(early, factor, 1), unit=np.where(early, old, "kWh")).to_csv(
        index=False
    )


@pytest.mark.parametrize(("old", "factor"), [("Wh", 1000), ("MWh", 0.001)])
def test_a_change_of_unit_is_refused_with_a_remedy_that_works(tmp_path, old, factor):
    with pytest.raises(
        SourceError, match=f"`y` changes its unit from {old} to kWh on 2024-01-12 in segment `007`"
    ) as raised:
        load(tmp_path, with_units(old, factor))
    found, _ = load(tmp_path, with_units(old, factor), y=str(raised.value).split("`")[-2])
    assert found.v1.tolist() == pytest.approx([row[3] for row in ROWS])


def test_units_that_differ_only_in_spelling_or_between_variables_are_no_change(tmp_path):
    assert_true_values(load(tmp_path, with_units("KWH", 1))[0])
    rows = pd.DataFrame(ROWS, columns=HEADER).melt(["site", "ts"])
    content = rows.assign(unit=rows.variable.map({"x": "degC", "y": "kWh"})).to_csv(index=False)
    apart = {name: {"value": "value", "where": f"variable = '{name}'"} for name in "xy"}
    for layout in (apart, {"series": {"name": "variable", "value": "value"}}):
        assert load(tmp_path, content, **layout)[0].v1.count() == len(ROWS)


def test_a_column_of_am_and_pm_can_be_joined_to_the_time(tmp_path):
    content = text(stamp=lambda at: f"{at:%Y-%m-%d %I:%M,%p}", header=("site", "ts", "ampm", "x", "y"))
    assert_true_values(load(tmp_path, content, time="ts || ' ' || ampm")[0])
