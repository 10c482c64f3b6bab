"""Delimited text: layouts, dialects and invalid input."""

import csv
import gzip
import io
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from table_cases import format_csv

from common.data.dataset import ReadOptions
from common.data.files import read_lines
from common.data.sources import read_training
from common.data.tables.readers.csv_rows import split_rows
from common.errors import InputError

NAN = np.nan


PLAIN_CSV = "a,b,y\n1.5,2,cat\n3,-4,dog\n"
LAYOUT_VARIANTS = {
    "clean": PLAIN_CSV,
    "byte-order mark": "\ufeff" + PLAIN_CSV,
    "windows": PLAIN_CSV.replace("\n", "\r\n"),
    "old mac": PLAIN_CSV.replace("\n", "\r"),
    "no last newline": PLAIN_CSV.strip(),
    "gzip": gzip.compress(PLAIN_CSV.encode()),
    "tabs": PLAIN_CSV.replace(",", "\t"),
    "pipes": PLAIN_CSV.replace(",", "|"),
    "padding": PLAIN_CSV.replace(",", " , "),
    "aligned": "  a    b  y\n1.5    2  cat\n  3   -4  dog  \n",
    "decimal commas": "a;b;y\n1,5;2;cat\n3;-4;dog\n",
    "quoted decimal commas": 'a,b,y\n"1,5",2,cat\n3,-4,dog\n',
    "spaces and decimal commas": "a b y\n1,5 2 cat\n3 -4 dog\n",
    "quoted": '"a","b","y"\n"1.5","2","cat"\n"3", "-4" ,"dog"\n',
    "title": "My pets\n\n" + PLAIN_CSV,
    "title with a comma": "Pets, 2024\n" + PLAIN_CSV,
    "padded title": "My pets,,\n,,\n" + PLAIN_CSV,
    "excel hint": "sep=;\n" + PLAIN_CSV.replace(",", ";"),
    "commented header": "# " + PLAIN_CSV,
    "numpy's header": "# a b y\n1.5 2 cat\n3 -4 dog\n",
    "numpy's header above commas": "# a b y\n1.5,2,cat\n3,-4,dog\n",
    "empty rows": "\na,b,y\n\n1.5,2,cat\n,,\n3,-4,dog\n,,\n\n",
    "trailing separators": PLAIN_CSV.replace("\n", ",\n"),
    "trailing separators below the header": "a,b,y\n1.5,2,cat,\n3,-4,dog,\n",
    "capital target": PLAIN_CSV.replace("y", "Y"),
    "decorated numbers": "a,b,y\n$1.50,200%,cat\n3e0,(4),dog\n",
}


@pytest.mark.parametrize("content", LAYOUT_VARIANTS.values(), ids=LAYOUT_VARIANTS)
def test_layout_variants_parse_to_the_same_table(read_table, content):
    data = read_table(content)
    assert data.schema.names == ["a", "b"]
    assert data.X.tolist() == [[1.5, 2], [3, -4]]
    assert data.y.tolist() == ["cat", "dog"]


def test_r_header_without_row_name_column_is_parsed(read_table):
    data = read_table('"a" "b" "y"\n"1" 1.5 2 "cat"\n"2" 3 -4 "dog"\n')
    assert (data.schema.names, data.X.tolist()) == (["a", "b"], [[1.5, 2], [3, -4]])


def test_first_data_row_is_not_a_header(read_table, notices):
    data = read_table("T,2,8\nI,5,12\n", target="0")
    assert (data.X.tolist(), data.y.tolist()) == ([[2, 8], [5, 12]], ["T", "I"])
    assert "line 1 is data" in notices()


def test_title_above_headerless_table_is_skipped(read_table):
    data = read_table("|version 3\n25, Private, no\n38, ?, yes\n", target="-1")
    assert_array_equal(data.X, [[25, 0], [38, NAN]])


def test_header_is_detected_in_all_string_table(read_table):
    body = "p,y,s\ne,x,s\np,y,t\n" * 5
    assert len(read_table(body, target="0").y) == 15
    assert read_table("kind,cap,stem\n" + body, target="0").schema.names == ["cap", "stem"]


def test_numeric_header_is_detected_or_set_by_option(read_table):
    assert read_table("2019,2020,label\n5,6,a\n7,8,b\n").schema.names == ["2019", "2020"]
    assert len(read_table("0,1,2\n5,6,0\n7,8,1\n", target="-1", header=True).y) == 2
    assert len(read_table("0,1,2\n5,6,0\n7,8,1\n", target="-1", header=False).y) == 3


def test_quoted_separator_does_not_split_cell(read_table):
    data = read_table('1,"Doe, J.",0\n2,"Roe; K.",1\n', target="2")
    assert data.schema.categories == [None, ["Doe, J.", "Roe; K."]]


def test_decimal_commas_are_parsed_with_or_without_header(read_table):
    assert read_table("1,5;2,25;x\n3;4;z\n", target="2").X.tolist() == [[1.5, 2.25], [3, 4]]
    assert read_table("a;b;y\n1,5;2,25;x\n").X.tolist() == [[1.5, 2.25]]


def test_ambiguous_decimal_mark_is_resolved_by_option_or_other_columns(read_table):
    assert read_table("a;y\n1,234;x\n", decimal=",").X.tolist() == [[1.234]]
    assert read_table("a;y\n1,234;x\n", decimal=".").X.tolist() == [[1234]]
    assert read_table("a\tb\ty\n1.234\t0,5\tx\n").X.tolist() == [[1234, 0.5]]
    assert read_table("a,y\n1.234,x\n").X.tolist() == [[1.234]]


def test_unbalanced_quotes_in_tsv_are_literal(read_table):
    data = read_table(
        'ham\t"so it goes on\nspam\twin a prize now\nham\tand there it ends"\n' * 2,
        target="0",
        header=False,
        text=("1",),
    )
    assert data.y.tolist() == ["ham", "spam", "ham"] * 2
    assert data.texts[0].documents[0] == '"so it goes on'


def test_column_name_with_comma_can_be_dropped(read_table):
    assert read_table('"a, b",c,y\n1,2,x\n', drop=("a, b",)).schema.names == ["c"]


def test_encoding_and_sep_options_are_applied(read_table):
    assert read_table("é:y\n1:x\n".encode("cp1252"), encoding="cp1252", sep=":").schema.names == [
        "é"
    ]
    for sep in ["tab", "\\t", "space"]:
        content = PLAIN_CSV.replace(",", "\t").encode("utf-16")
        assert read_table(content, encoding="utf-16", sep=sep).X.tolist() == [[1.5, 2], [3, -4]]


INVALID_INPUTS = [
    ("", {}, "no rows of data"),
    ("a,b,y\n", {}, "a header but no rows"),
    ("a,b,y\n1,2,x\n3,4\n", {}, "table.csv, line 3 has 2 cells but line 1 has 3"),
    ("a,b,y\n1,2,x\n\n3,4,z,5\n6,7,x\n", {}, "line 4 has 4 cells"),
    ("1,2\n3,4,x\n5,6,z\n", {"target": "2"}, "line 1 has 2 cells"),
    ('a,y\n1,"x\n2,z\n', {}, "line 2: a quote is not closed"),
    ('a,y\n1,"x\n2,"z"\n3,x\n', {}, "line 2: a quote is not closed"),
    ("a,y\n1,x\noops,z\n3,x\n", {}, "column 'a', line 3: 'oops' is not a number"),
    ('a,y\n"1,234",x\n', {}, "could be 1234 or 1.234: set the decimal mark, `decimal="),
    ("a;y\n1.234;x\n", {}, "`decimal="),
    ("a;y\n1.5;x\n2.5;x\n1,5;z\n", {}, "line 4: '1,5' is not a number with the decimal mark '.'"),
    ("a,y\n1,a\n2,A\n", {}, "'A' differs from 'a' only in case: pass `case="),
    ("a,y\n01/02/2021,x\n3/4/2021,z\n", {}, "pass `date_order='dmy'` or `date_order='mdy'`"),
    ("a,y\n13/02/2021,x\n2/13/2021,z\n", {}, "line 3: '2/13/2021' is not a valid date"),
    ('{"a": 1, "y": "x"}\n{"a": 2, "y": "z"}\n', {}, "is JSON: not a format that handml reads"),
    ("% pets\n@relation pets\n@data\n1,x\n", {}, "is an ARFF file: not a format"),
    (bytes(range(256)), {}, "is a binary file: not a format that handml reads. It reads CSV"),
    ("y,a\nx,1\nz,2\nTotal,3\n", {}, "line 4 is a row of totals"),
    ("a,b\n1,2\n", {}, "`target`: pass a position from 0 to 1 (-1 is the last) or one of 'a', 'b'"),
    ("class,label\n1,2\n", {}, "`target`"),
    ("a,y,y\n1,2,2\n", {}, "two columns named 'y'"),
    ("a,y\n1,\n2,?\n", {}, "empty in every row"),
    ("0,1,2\n5,6,0\n7,8,1\n", {"target": "2"}, "pass `header=True` or `header=False`"),
    ("oops,2,x\n3,4,z\n5,6,x\n", {"target": "2"}, "pass `header=True` or `header=False`"),
    ("1,2,y\n3,4,n\n5,6,n\n", {}, "pass `header=True` or `header=False`"),
    ("a:y\n1:x\n", {"header": True}, "only one column"),
    ("é,y\n1,x\n".encode("cp1252"), {}, "`encoding`"),
    (PLAIN_CSV.encode("utf-16-le"), {}, "`encoding`"),
    (gzip.compress(PLAIN_CSV.encode(), mtime=0)[:-9], {}, "truncated"),
    (PLAIN_CSV, {"encoding": "hex"}, "`encoding` hex is unknown"),
    (PLAIN_CSV, {"target": "3"}, "`target` '3' is not a column"),
    (PLAIN_CSV, {"drop": ("c",)}, "`drop` 'c' is not a column"),
    (PLAIN_CSV, {"drop": ("a,b",)}, "no feature columns"),
    (PLAIN_CSV, {"use": ("a", "y")}, "'y' is the target"),
    (PLAIN_CSV, {"use": ("a",), "drop": ("b",)}, "mutually exclusive"),
    (PLAIN_CSV, {"sep": "::"}, "`sep` '::' is not a separator"),
    (PLAIN_CSV, {"task": "generate"}, "contains no images"),
]


@pytest.mark.parametrize(("content", "options", "message"), INVALID_INPUTS)
def test_invalid_input_raises_single_line_error(read_table, content, options, message):
    with pytest.raises(InputError, match=re.escape(message)) as error_info:
        read_table(content, **options)
    assert "\n" not in str(error_info.value)


def test_too_many_classes_are_rejected(read_table):
    with pytest.raises(InputError, match="25,000 distinct labels"):
        read_table(format_csv(a=[1] * 25_000, y=range(25_000)), categorical=("y",))


def test_category_count_is_not_limited(read_table):
    data = read_table(format_csv(a_id=[f"v{i}" for i in range(20_000)] * 2, y=[0] * 40_000))
    assert len(data.schema.categories[0]) == 20_000


def write_csv(path: Path, rows, **dialect):
    buffer = io.StringIO(newline="")
    csv.writer(buffer, **dialect).writerows(rows)
    path.write_bytes(buffer.getvalue().encode())


def make_grid_strategy(cell_strategy):
    row_strategies = st.integers(1, 4).map(
        lambda width: st.lists(cell_strategy, min_size=width, max_size=width)
    )
    return row_strategies.flatmap(
        lambda row_strategy: st.lists(row_strategy, min_size=1, max_size=5)
    )


CHARACTERS = st.sampled_from("\"',;|\t\r\n #") | st.characters(
    codec="utf-8", exclude_characters="\ufeff", min_codepoint=32
)
DIALECTS = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;|\t"),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    }
)
round_trip_settings = settings(max_examples=100, deadline=None, derandomize=True, database=None)


@round_trip_settings
@given(make_grid_strategy(st.text(CHARACTERS, max_size=6)), DIALECTS)
def test_csv_cells_round_trip_except_for_padding(tmp_path_factory, rows, dialect):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    write_csv(path, rows, **dialect)
    parsed_rows = split_rows(path, read_lines(path, None), dialect["delimiter"])
    assert [row.cells or [""] for row in parsed_rows] == [
        [cell.strip() for cell in row] for row in rows
    ]


WORDS = st.text(CHARACTERS, max_size=6).map(lambda text: f"w{text}w")
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


@round_trip_settings
@given(st.lists(st.tuples(FLOATS, WORDS, WORDS), min_size=1, max_size=8), DIALECTS)
def test_csv_round_trips_as_dataset(tmp_path_factory, rows, dialect):
    path = tmp_path_factory.getbasetemp() / "dataset.csv"
    write_csv(path, [("a", "b", "y"), *rows], **dialect)
    data = read_training(path, ReadOptions(case="keep", decimal=".", categorical=("b",)))
    categories = [data.schema.categories[1][int(code)] for code in data.X[:, 1]]
    assert list(zip(data.X[:, 0], categories, data.y)) == rows
