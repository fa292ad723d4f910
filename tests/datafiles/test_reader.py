import datetime
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rayabc import InputError, RayABCWarning, StorageError, read_data
from rayabc.datafiles import sheets

PUBLIC_DATA = Path(__file__).parents[3] / "shared" / "data"
CLEAN = {"year": [1990, 1991, 1992], "body_mass": [1.5, 1234.25, -3.0]}
LONG = "site,plot,n\nNorth,1,5\nSouth,1,NA\nNorth,2,7\nNorth,1.5,9\n"


@pytest.fixture
def file(tmp_path):
    def write(content):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(**worksheets):
        book = openpyxl.Workbook()
        for title, rows in worksheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return write


@pytest.mark.parametrize(
    "content",
    [
        "year,body_mass\n1990,1.5\n1991,1234.25\n1992,-3",
        "\ufeffyear;body_mass\r\n1990;1,5\r\n1991;1.234,25\r\n1992;-3\r\n;\r\n",
        "sep=;\nyear;body_mass\n1990;1.5\n1991;1234.25\n1992;\u22123\n",
        " YEAR \t Body Mass \r1990\t1,5\r\r1991\t1\xa0234,25\r1992\t-3\r",
        '"year","body_mass"\n1990,"1,5"\n1991,"1234,25"\n1992,"-3,0"\n',
        'year, body_mass, note\n1990, 1.5, "a,\nb"\n1991, "1,234.25"\n1992, -3e0, 5" tall\n',
        '"Voles" by year, 3\n\n# a, "b\nyear,body_mass\n1990,1.5\n#gap\n1991,1234.25\n1992,-3\n',
        "# year, body_mass, and more\nyear;body_mass\n1990;1,5\n1991;1234,25\n1992;-3\n",
        "# year,body_mass\n1990,1.5\n1991,1234.25\n1992,-3\n",
        ",year,body_mass,\n0,1990,1.5,\n,,,\n1,1991,1234.25,\n2,1992,-3,\n",
        "Wühlmäuse\nyear;body_mass\n1990;1,5\n1991;1234,25\n1992;-3\n".encode("cp1252"),
        "year\tbody_mass\n1990\t1.5\n1991\t1234.25\n1992\t-3\n".encode("utf-16"),
    ],
)
def test_files_as_people_save_them_equal_the_clean_one(file, content):
    data = read_data(file(content), list(CLEAN))
    assert data.to_dict("list") == CLEAN
    assert list(data.dtypes) == [np.int64, float]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    values=st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=6),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,"]),
)
def test_any_numbers_come_back_exactly(tmp_path_factory, values, style):
    (delimiter, mark), values = style, [*values, 0.5]
    lines = [f"t{delimiter}y"] + [f"1{delimiter}{y!r}".replace(".", mark) for y in values]
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    path.write_text("\n".join(lines))
    assert read_data(path, "y").tolist() == values


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Y\ny\n1,5\n2\n", [1.5, 2]),
        ("y\n1.234\n2.500\n", [1.234, 2.5]),
        ("t;y\n1;1,234\n2;2,500\n", [1.234, 2.5]),
        ("t,y\n1,1.234\n2,7\n", [1.234, 7]),
        ("Y,y\n1,2\n", [2]),
    ],
)
def test_close_calls(file, content, expected):
    assert read_data(file(content), "y").tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nt,Y\n1,2\n2,\n", "Row 5, column 'Y': the value is missing"),
        ("t,y\n1,NA\n2\n3,4\n", "Row 2, column 'y': the value is missing.*2 of its 3"),
        ('y\n1\n""\n3\n', "Row 3, column 'y': the value is missing"),
        ("y\n1\n#N/A\n3\n", "Row 3, column 'y': the value is missing"),
        ("t,y\n1,2\n2,ca. 7\n", "Row 3, column 'y': 'ca. 7' is not a number"),
        ("t,y\n1,1e999\n", "Row 2.*not a number"),
        ("t,y\n1,\x1b[2J\n", r"'\\x1b\[2J' is not a number"),
        ("Voles, 1990\nt;count\n1;2,5\n", "no column 'y'.*row 2 has 't', 'count'"),
        ("1,2\n3,4\n", "need a row of column names"),
        ("t,y\n1,2,5\n", "Row 2 has 3 cells"),
        ("t;y\n1;2,5\n2;2.5\n3;3,5\n", "Row 3.*another decimal mark"),
        ("t;y\n1;987\n2;1.234\n", "Row 3.*may mean 1.234 or 1234"),
        ('t,y\n1,987\n2,"1,234"\n', "Row 3.*may mean 1234 or 1.234"),
        ("y,y\n1,2\n", "both column 1 and column 2"),
        ("t,y\n1,2\n2,3\nTotal,5\n", "Row 4 is labelled 'Total'"),
        ("t,y\n#1,2\n", "Row 2.*a comment or data"),
        ('y,note\n1,"open\n2,b\n', "Row 2 has a stray quotation mark"),
        ("t,y\n", "no data"),
        ("", "no table"),
        (b"\xd0\xcf\x11\xe0\0\0", "not a CSV, TSV or xlsx"),
        (b"PK\x03\x04cut short", "not a CSV, TSV or xlsx"),
    ],
)
def test_nothing_is_dropped_or_guessed(file, content, message):
    with pytest.raises(InputError, match="data.csv: .*" + message):
        read_data(file(content), "y")


def test_decimal_settles_an_ambiguous_column(file):
    path = file("t;y\n1;987\n2;1.234\n")
    assert read_data(path, "y", decimal=",").tolist() == [987, 1234]
    assert read_data(path, "y", decimal=".").tolist() == [987, 1.234]


def test_gaps_in_a_single_column_warn(file):
    with pytest.warns(RayABCWarning, match="row 3"):
        assert read_data(file("y\n1\n\n3\n\n"), "y").tolist() == [1, 3]


def test_a_filter_picks_rows_of_a_long_table(file):
    assert read_data(file(LONG), "n", where={"Site": "north"}).tolist() == [5, 7, 9]
    assert read_data(file(LONG), "n", where={"site": "North", "plot": 1.0}).tolist() == [5]


@pytest.mark.parametrize(
    ("extra", "site", "message"),
    [
        ("", "East", "No row has 'East'.*'North', 'South'"),
        (",1,3\n", "North", "Row 6, column 'site': the cell is empty"),
        ("north.,1,3\n", "North", "'North' in row 2 and 'north.' in row 6"),
    ],
)
def test_a_filter_loses_no_row_in_silence(file, extra, site, message):
    with pytest.raises(InputError, match=message):
        read_data(file(LONG + extra), "n", where={"site": site})


def test_a_workbook_equals_the_clean_file(workbook):
    rows = [["Voles"], [], [None, " Year", "Body mass"], [None, 1990, 1.5], []]
    path = workbook(notes=[["Hello"]], data=[*rows, [None, 1991, "1234,25"], [None, "1992", -3]])
    assert read_data(path, list(CLEAN)).to_dict("list") == CLEAN


def test_two_fitting_sheets_need_a_choice(workbook):
    path = workbook(north=[["y"], [1]], south=[["y"], [2]])
    with pytest.raises(InputError, match="'north', 'south'"):
        read_data(path, "y")
    assert read_data(path, "y", sheet="South").tolist() == [2]


@pytest.mark.parametrize("cell", [None, True, datetime.datetime(2020, 1, 5), "=1+1", "1.250"])
def test_a_workbooks_doubtful_cells_are_refused(workbook, cell):
    with pytest.raises(InputError, match="Row 3, column 'y'"):
        read_data(workbook(data=[["t", "y"], [1, 2], [2, cell]]), "y")


def test_size_limits(file, workbook, monkeypatch):
    with pytest.raises(InputError, match="limit of 20 MB"):
        read_data(file(b"y\n" + b"1\n" * 10**7), "y")
    path = workbook(data=[["y"], [1], [2], [3]])
    monkeypatch.setattr(sheets, "MAX_FILE_CELLS", 3)
    for crowded in (path, file("y\n1\n2\n3\n")):
        with pytest.raises(InputError, match="3 cells"):
            read_data(crowded, "y")
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings2.xml", bytes(sheets.MAX_UNPACKED_BYTES))
    with pytest.raises(InputError, match="100 MB when unpacked"):
        read_data(path, "y")


def test_an_absent_file_is_named(tmp_path):
    with pytest.raises(StorageError, match=r"absent\.csv"):
        read_data(tmp_path / "absent.csv", "y")


@pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason="the public data sets are not here")
@pytest.mark.parametrize(
    ("name", "column", "length", "first"),
    [("parus", "pop", 27, 148), ("lynx_hare", "lynx", 21, 4), ("influenza_1978", "in bed", 14, 3)],
)
def test_public_data_sets_read_untouched(name, column, length, first):
    values = read_data(PUBLIC_DATA / f"{name}.csv", column)
    assert (len(values), values[0]) == (length, first)
