import datetime as dt
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from regretlab._report.outputs import write_csv
from regretlab._tables import columns, formats, workbooks
from regretlab._tables.read import read_table
from regretlab._util.errors import InputError

NAMES = ("load", "Météo", "naive")
DAYS = [dt.datetime(2024, 1, day) for day in (3, 10, 17, 24, 31)]
VALUES = np.array(
    [
        [1200.5, 1190.25, -3],
        [980, 1001.5, 1200.5],
        [1310.75, np.nan, 980],
        [2, 7, 1],
        [np.nan, 5, 2],
    ]
)


def text(sep=",", number=str, day="%Y-%m-%d", gap=""):
    rows = [
        [when.strftime(day), *(gap if np.isnan(v) else number(float(v)) for v in row)]
        for when, row in zip(DAYS, VALUES, strict=True)
    ]
    return "".join(
        sep.join(f'"{cell}"' if sep in cell else cell for cell in row) + "\n"
        for row in [["date", *NAMES], *rows]
    )


CLEAN = text()
HEAD, *LINES = CLEAN.splitlines(keepends=True)
BODY = "".join(LINES)


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        (tmp_path / "t.csv").write_bytes(content.encode(encoding))
        return read_table(tmp_path / "t.csv", **options)

    return read


@pytest.fixture
def workbook(tmp_path):
    def save(changes=(), other=()):
        book = openpyxl.Workbook()
        book.active.title = "Notes"
        for row in other or [["About this file"]]:
            book.active.append(row)
        sheet = book.create_sheet("Data")
        for row in [["Forecasts"], [], [None, "date", *NAMES]]:
            sheet.append(row)
        for day, row in zip(DAYS, VALUES, strict=True):
            sheet.append([None, day, *(None if np.isnan(v) else v for v in row)])
        for place, value in changes:
            sheet[place] = value
        book.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return save


def assert_clean(table):
    assert table.names == NAMES
    assert table.values.dtype == np.float64
    assert_array_equal(table.values, VALUES)
    assert list(table.dates) == DAYS


def grouped(thousands, decimal):
    return lambda v: f"{v:,}".translate(str.maketrans({",": thousands, ".": decimal}))


SAME = {
    "clean": CLEAN,
    "tabs": text("\t"),
    "padded": text(", "),
    "old Mac": CLEAN.replace("\n", "\r"),
    "decimal comma": text(";", grouped("", ",")),
    "quoted decimal comma": text(",", grouped("", ",")),
    "thousands commas": text(",", grouped(",", ".")),
    "thousands points": text(";", grouped(".", ",")),
    "thousands spaces": text("\t", grouped("\u202f", ",")),
    "Unicode minus": CLEAN.replace("-3.0", "−3.0"),
    "accounting": text(number=lambda v: f"${v}" if v > 0 else f"(${-v})"),
    "percent": text(number=lambda v: f"{v * 100}%"),
    "sep line": "sep=;\n" + text(";"),
    "titles": "Load, by week\nExported,2024-02-01\nRows,5\n\n" + CLEAN,
    "title over semicolons": "Load, by week, in MW\n\n" + text(";", grouped("", ",")),
    "group names": "when,actual,ours,theirs\n" + CLEAN,
    "units": HEAD + "(day),MW,MW,MW\n" + BODY,
    **{f"units {row}": HEAD + row + "\n" + BODY for row in [",$,-,-", "-,€/MWh,%,–", ",£,£,£"]},
    "totals": CLEAN + "Total,1,2,3\nAverage,1,2,3\n\nSource: us\n",
    "joined files": HEAD + LINES[0] + ",,,\n" + HEAD + "".join(LINES[1:]),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "pandas index": "," + HEAD + "".join(f"{7 * i},{line}" for i, line in enumerate(LINES)),
    "year": "Year," + HEAD + "".join(f"2024,{line}" for line in LINES),
    "week": "Week no," + HEAD + "".join(f"{(50 + i) % 52},{x}" for i, x in enumerate(LINES)),
    "counter": "Lfd," + HEAD + "".join(f"{i + 1},{line}" for i, line in enumerate(LINES)),
    "comments": "note," + HEAD + "".join(f'"a,\nb{i}",{line}' for i, line in enumerate(LINES)),
    "newest first": HEAD + "".join(LINES[::-1]),
    **{gap: text(gap=gap) for gap in ["NA", "#N/A", "NaN", " null ", "-", "."]},
    **{
        day: text(day=day)
        for day in [
            *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%y", "%Y%m%d"),
            *("%A, %B %d, %Y", "%m/%d/%Y 12:00 AM", "%Y-%m-%dT01:00:00+01:00"),
        ]
    },
}


@pytest.mark.parametrize("form", SAME)
def test_saved_forms_give_the_clean_table(read, form):
    assert_clean(read(SAME[form]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(read, encoding):
    assert_clean(read(CLEAN, encoding))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("name", ["€", "é", "m²"])
def test_one_letter_settles_the_encoding_of_a_short_file(read, name, encoding):
    assert read(f"date,y,{name}\n2024-01-01,1,2\n", encoding).names == ("y", name)


def test_the_encoding_is_judged_on_the_whole_file(read):
    table = read("y,note\n" + f"1.5,{'x' * 1000}\n" * 300 + "2.5,été\n", "cp1252")
    assert "Windows-1252" in table.notes[0]


@pytest.mark.parametrize(
    ("content", "message", "option", "first_column"),
    [
        ('y,a\n"1,234",5\n"2,500",7', "Row 2.*1,234.*--decimal", {"decimal": ","}, [1.234, 2.5]),
        ("y;a\n1.234;5\n2.500;7", "--decimal", {"decimal": "comma"}, [1234, 2500]),
        ('y,a\n1.5,5\n"2,500",7', "Row 3.*--decimal", {"decimal": "point"}, [1.5, 2500]),
        ("d,y\n1/2/2024,5\n2/1/2024,7", "--date-order", {"date_order": "day-first"}, [7, 5]),
        (
            "d,y\n2024-02,5\n2024-03,7\n2024-01,2",
            "Row 4.*--row-o",
            {"row_order": "date"},
            [2, 5, 7],
        ),
        ("year,y\n2024,5\n2023,7", "counts down.*--row-order", {"row_order": "reverse"}, [7, 5]),
        ("y,a\n1,2\nshut,3\n4,5", "Row 3, column 'y'", {"missing": "Shut"}, [1, np.nan, 4]),
        ("a,a\n1,2\n5,3", "share the name 'a'", {"ignore": "Column 1"}, [2, 3]),
        ("0.5,2\n0.25,3", "--header-row", {"header_row": 0}, [0.5, 0.25]),
        (",a\n0.5,2\n0.25,3", "no name", {"keep": "column 1"}, [0.5, 0.25]),
        ("y,a\n1,2\ninf,3", "Row 3.*infinite", {"allow_infinite": True}, [1, np.inf]),
        ("y a\n1 2\n4 3", "no rows.*--delimiter", {"delimiter": "space"}, [1, 4]),
    ],
)
def test_doubt_names_what_settles_it(read, content, message, option, first_column):
    with pytest.raises(InputError, match=message):
        read(content)
    assert_array_equal(read(content, **option).values[:, 0], first_column)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "empty"),
        (HEAD, "no rows"),
        ("a,b\n1,2\n\n3,#REF!\n", "Row 4, column 'b'.*spreadsheet error"),
        ("a,b\n1,2\n3,1_0\n", "Row 3, column 'b'"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Row 3 has 3 cells"),
        ('a,b,note\n1,2,"open\n3,4,x\n', "Row 2.*quotation"),
        ("a;b\n1.5;2\n3;4,5\n", "mixes decimal marks"),
        ("d,y\n13/01/2024,1\n01/14/2024,2\n", "Row 3.*month first"),
        (CLEAN.replace("01-17", "02-30"), "Row 4, column 'date'"),
        (CLEAN + ",1,2,3\n", "Row 7, column 'date'"),
        ("1,2\n3,4\n5,oops\n7,8\n", "No column names"),
        ("\0\1\2" * 50, "not UTF-8"),
        ("PK\x03\x04 and nothing else", "damaged"),
    ],
)
def test_bad_files_name_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_bad_arguments(read, tmp_path):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="Did you mean 'decimal'"):
        read(CLEAN, decimals=",")
    with pytest.raises(InputError, match="--row-order date"):
        read(CLEAN, row_order="up")


def test_reversal_is_reported_and_rows_keep_their_numbers(read):
    table = read("Title\n" + SAME["newest first"])
    assert table.rows.tolist() == [7, 6, 5, 4, 3]
    assert "The rows were reversed, to start with row 7." in table.notes


def test_dates_in_doubt_stay_text_when_the_order_is_not(read):
    assert list(read("d,y\n01/03/2024,1\n01/02/2024,2").dates) == ["01/02/2024", "01/03/2024"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [("45292", "01-01"), ("2024Q3", "07-01"), ("2024-W02", "01-08"), ("Mar-24", "03-01")],
)
def test_dates_of_periods(read, written, meant):
    assert read(f"date,y\n{written},1\n").dates[0] == pd.Timestamp(f"2024-{meant}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Q2 2024", "04-01"),
        ("2024:Q2", "04-01"),
        ("2Q24", "04-01"),
        ("Q2'24", "04-01"),
        ("2024H2", "07-01"),
        ("2024 Mar", "03-01"),
        ("2024M05", "05-01"),
        ("2024.01.02", "01-02"),
        ("31. 1. 2024", "01-31"),
        ("31JAN2024", "01-31"),
        ("Tues. Sept 3rd, 2024", "09-03"),
        ("1/31/24 12:30 am", "01-31 00:30"),
        ("31-Jan-24 20:10 PM", "01-31 20:10"),
        ("2024-02-01 00:30:00+01", "01-31 23:30"),
    ],
)
def test_spellings_of_a_date(read, written, meant):
    assert read(f'date,y\n"{written}",1\n').dates[0] == pd.Timestamp(f"2024-{meant}")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("1969.3 1969.4 1970.1", "1969-07 1969-10 1970-01"),
        ("1987:03 1987:04 1988:01", "1987-07 1987-10 1988-01"),
        ("1987:03 1987:04 1987:05", "1987-03 1987-04 1987-05"),
        ("1987.09 1987.1 1987.11", "1987-09 1987-10 1987-11"),
        ("1987.5 1987.75 1988", "1987-07 1987-10 1988-01"),
        ("2030:1 2030:2 2031:1", "2030-01 2030-07 2031-01"),
        ("202601 202602 202603", "2026-01 2026-02 2026-03"),
        ("202601 202614 202652", "2026-01-01 2026-04-02 2026-12-24"),
    ],
)
def test_a_column_shows_what_its_periods_mean(read, written, meant):
    table = read("date,y\n" + "".join(f"{period},1\n" for period in written.split()))
    assert list(table.dates) == [*map(pd.Timestamp, meant.split())]


def test_periods_that_may_be_months_or_quarters_stay_text(read):
    assert list(read("d,y\n2026:2,1\n2026:1,2").dates) == ["2026:1", "2026:2"]


def test_a_null_byte_is_refused_for_that_cause(read):
    with pytest.raises(InputError, match=r"Line 3 has null bytes"):
        read("y,a\n1,2\n3,4\0\n")
    with pytest.raises(InputError, match=r"Row 2, column 'id'.*null byte"):
        read_table(pd.DataFrame({"id": ["a", "a\0b"], "y": [1.5, 2]}))


@pytest.mark.parametrize("cell", ["now", "today", "M1", "10:30", "2024.5", "2024-01-17 25:00"])
def test_no_date_is_guessed(read, cell):
    with pytest.raises(InputError, match=r"Row 4, column 'date'.*not a date"):
        read(CLEAN.replace("2024-01-17", cell))


def test_impossible_dates_are_not_left_out_as_text(read):
    with pytest.raises(InputError, match=r"Row 2, column 'd'.*not a date"):
        read("d,y\n2024-31-01,1\n2024-30-01,2\n")


def test_a_column_of_clock_times_orders_the_day(read):
    table = read("date,time,y\n2024-01-01,13:00,5\n2024-01-01,9:30,7\n")
    assert list(table.dates.hour) == [9, 13]
    assert table.column("y").tolist() == [7, 5]


def test_an_unlabelled_row_of_sums_is_skipped(read):
    assert read("a,b\n1,2\n5,3\n2,2\n4,1\n12,8\n").rows.tolist() == [2, 3, 4, 5]


def test_short_rows_are_reported(read):
    table = read("a,b,y\n1,2,3\n4,5\n")
    assert_array_equal(table.column("y"), [3, np.nan])
    assert any("lacking at the end of row 3" in note for note in table.notes)


@pytest.mark.parametrize("header", ["y,0.1,0.9", "y,1,2", "0,1,2"])
def test_numbers_as_names(read, header):
    assert read(f"{header}\n5,3,8\n2,7,4\n").names == tuple(header.split(","))


def test_forecasts_named_like_the_calendar_stay(read):
    assert read("y,week,day\n510,520,7.5\n530,490,2.5\n505,515,4\n").names == ("y", "week", "day")


def test_lookup(read):
    table = read(SAME["year"])
    assert table.find(" MÉTÉO") == 1
    with pytest.raises(InputError, match="Did you mean 'load'"):
        table.find("Laod")
    with pytest.raises(InputError, match=r"counter.*--keep"):
        table.find("year")
    assert read(SAME["year"], keep="year").column("year")[0] == 2024


def test_truth_values_are_numbers_only_if_kept(read):
    content = "rain,p\nTRUE,0.5\nFALSE,0.25\n"
    assert read(content).names == ("p",)
    assert read(content, keep="rain").column("rain").tolist() == [1, 0]


def test_frames():
    frame = pd.DataFrame(VALUES, pd.DatetimeIndex(DAYS), NAMES)
    for form in frame, frame[::-1], frame.reset_index(), frame.convert_dtypes(), frame.astype(str):
        assert_clean(read_table(form))
    assert_clean(read_table(frame.to_period("D")))
    assert read_table(pd.DataFrame(VALUES)).names == ("0", "1", "2")


def test_workbook(workbook):
    table = read_table(workbook([("D6", "#N/A"), ("C4", "1200.5")]))
    assert_clean(table)
    assert table.rows.tolist() == [4, 5, 6, 7, 8]


def test_two_sheets_of_numbers_need_a_choice(workbook):
    path = workbook(other=[["a", "b"], [1, 2], [3, 4]])
    with pytest.raises(InputError, match=r"'Notes', 'Data'.*--sheet"):
        read_table(path)
    assert_clean(read_table(path, sheet="data"))


@pytest.mark.parametrize(("cell", "cause"), [("#DIV/0!", "error"), ("=C4*2", "formula")])
def test_broken_workbook_cells_are_not_gaps(workbook, cell, cause):
    with pytest.raises(InputError, match=f"Row 5, column 'naive'.*{cause}"):
        read_table(workbook([("E5", cell)]))


def test_formulas_with_saved_results_are_read(workbook):
    with zipfile.ZipFile(path := workbook([("E5", "=1200.5"), ("D6", '=""')])) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet2.xml"].replace(b'r="D6"', b'r="D6" t="str"')
    parts["xl/worksheets/sheet2.xml"] = re.sub(rb"(?<=5</f>)<v ?/>", b"<v>1200.5</v>", sheet)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    assert_clean(read_table(path))


def test_a_stray_far_cell_is_refused(workbook, monkeypatch):
    with pytest.raises(InputError, match="stray cell far from the table"):
        read_table(workbook([("XFD1048576", 1)]))
    monkeypatch.setattr(columns, "MAX_CELLS", 400)
    monkeypatch.setattr(workbooks, "_rows", lambda *_: pytest.fail("the sheet was loaded"))
    with pytest.raises(InputError, match=r"9 rows and 52 columns.*limit"):
        read_table(workbook([("AZ9", 1)]), sheet="Data")


def test_size_limits(read, workbook, monkeypatch):
    path = workbook()
    with zipfile.ZipFile(path) as archive:
        monkeypatch.setattr(formats, "MAX_UNPACKED_BYTES", len(archive.read("xl/workbook.xml")))
    with pytest.raises(InputError, match="unpacks to"):
        read_table(path)
    monkeypatch.setattr(columns, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="limit is 10 cells"):
        read(CLEAN)
    monkeypatch.setattr(formats, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="The file is"):
        read(CLEAN)


def test_written_text_is_no_formula(tmp_path):
    frame = pd.DataFrame(
        {"=1+1": [-0.1, 1 / 3], "Météo": ["@x", -2]}, pd.Index(["-a", "b"], name="+")
    )
    before = frame.copy()
    write_csv(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_bytes().decode().splitlines() == [
        "\ufeff'+,'=1+1,Météo",
        '"\'-a",-0.1,"\'@x"',
        '"b",0.3333333333333333,"-2"',
    ]
    pd.testing.assert_frame_equal(frame, before)


def test_what_is_written_reads_back(tmp_path):
    frame = pd.DataFrame(VALUES / 7, pd.DatetimeIndex(DAYS, name="date"), ["=a", "b, c", "模型"])
    write_csv(frame, tmp_path / "out.csv")
    table = read_table(tmp_path / "out.csv")
    assert table.names == tuple(frame.columns)
    assert_array_equal(table.values, VALUES / 7)


@pytest.mark.parametrize("first", ["1949", "1961", "1965", "1995"])
@pytest.mark.parametrize("form", ["%b-%y", "%d/%m/%y"])
def test_two_digit_years_stay_in_order(read, first, form):
    dates = pd.date_range(first, periods=30, freq="6MS")
    rows = "".join(f"{date:{form}},{at % 7 + 0.5}\n" for at, date in enumerate(dates))
    assert list(read("date,load\n" + rows, date_order="day-first").dates) == list(dates)
