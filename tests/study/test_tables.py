import pytest
from hypothesis import given
from hypothesis import strategies as st

from otoloop import OtoloopError
from otoloop.tables import number, parse_table, read_table


def cells(text):
    return [row.cells for row in parse_table(text, "table").rows]


@pytest.mark.parametrize(
    "text",
    [
        "hz,left\n250,10.5\n500,20\n",
        "hz;left\r\n250;10,5\r\n500;20\r\n",
        "sep=;\nhz;left\n250;10,5\n;\n500;20",
        'hz,left\n250,"10,5"\n500,20\n',
        "Clinic export,,\n,,\n,hz,left\n,250,10.5\n,500,20\n",
        "Seen on 3 May, by the clinic\n\nhz\tleft\t\n250\t10.5\t\n500\t20\t\n",
        "An audiogram of 2027\nhz   left\n250  10.5\n# a remark\n500  20\n",
        " hz , left \r250 , 10.5\r500 , 20\r",
    ],
)
def test_one_table_however_it_is_saved(text):
    header, *rows = cells(text)
    assert header == ("hz", "left")
    assert [[number(cell) for cell in row] for row in rows] == [[250, 10.5], [500, 20]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_in_the_encodings_that_excel_writes(tmp_path, encoding):
    (tmp_path / "a.csv").write_bytes("name,µs\r\nÇelik Ægir,–5\r\n".encode(encoding))
    rows = read_table(tmp_path / "a.csv").rows
    assert [row.cells for row in rows] == [("name", "µs"), ("Çelik Ægir", "–5")]


def test_a_lone_column_with_decimal_commas_stays_one_column():
    assert cells("0,001\n-0,25\n0\n") == [("0,001",), ("-0,25",), ("0",)]
    assert cells("250,10\n500,0\n") == [("250", "10"), ("500", "0")]


def test_rows_know_their_line():
    assert [row.line for row in parse_table("title\n\na,b\n\n1,2", "table").rows] == [3, 5]


@pytest.mark.parametrize(
    ("cell", "value"),
    [("−1,5", -1.5), ("1.234,5", 1234.5), ("1,234.5", 1234.5), ("1 000", 1000), ("1E-3", 0.001)],
)
def test_numbers_as_people_spell_them(cell, value):
    assert number(cell) == value


@pytest.mark.parametrize("cell", ["", "nan", "inf", "1_0", "NR", "1,2,3", "10 20"])
def test_what_is_no_number(cell):
    assert number(cell) is None


@given(st.text(alphabet='01,.;"\t \n-e#a', max_size=40))
def test_any_text_gives_a_rectangle_or_a_message(text):
    try:
        assert len({len(row) for row in cells(text)}) == 1
    except OtoloopError as error:
        assert "table" in str(error)
