"""Inference of column types, missing values and labels in tables."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from table_cases import format_csv

from common.data.dataset import ReadOptions
from common.data.schema import CategoryColumn, TextColumn
from common.data.sources import read_training
from common.errors import InputError

NAN = np.nan
MARCH_14_STRINGS = [
    "2021-03-14",
    "14/03/2021",
    "3/14/2021",
    "14 Mar 2021",
    "March 14, 2021",
    "2021/3/14",
]
MARCH_14_STRINGS += ["14.03.21", "14-Mar-21", "2021-03-14T00:00:00Z", "3/14/2021 12:00 AM"]


def test_default_na_values_are_missing(read_table):
    data = read_table(
        format_csv(a=[1, "", "NA", "NaN", "?"], b=["u", "?", "None", "u", ""], y="xzxzx")
    )
    assert_array_equal(data.X.T, [[1, NAN, NAN, NAN, NAN], [0, NAN, 1, 0, NAN]])


@pytest.mark.parametrize("last_value", [255, 256, -1, 1.5, 1700000001, 17000000001, NAN])
def test_value_after_the_first_rows_is_read_exactly(read_table, last_value):
    values = [7] * 300 + [last_value]
    assert_array_equal(read_table(format_csv(a=values, y=[0] * 301)).X[:, 0], values)


def test_zero_padded_and_mixed_codes_are_categorical(read_table):
    data = read_table(
        format_csv(zip=["00501", "10001", "00501"] * 4, doors=[2, 4, "more"] * 4, y="xz" * 6)
    )
    assert data.schema.categories == [["00501", "10001"], ["2", "4", "more"]]


def test_options_override_inferred_column_types(read_table):
    content = format_csv(n=[1, 2, 1, 3], note=["a b", "b c", "a b", "a b"], y="xzxz")
    columns = read_table(content, categorical=("n",), text=("note",)).schema.columns
    assert columns == [CategoryColumn("n", ["1", "2", "3"]), TextColumn("note")]


@pytest.mark.parametrize("date_string", MARCH_14_STRINGS)
def test_date_formats_parse_to_the_same_timestamp(read_table, date_string):
    data = read_table(f'day,y\n"{date_string}",a\nNaT,b\n')
    assert_array_equal(data.X[:, 0], [datetime(2021, 3, 14, tzinfo=UTC).timestamp(), NAN])


@pytest.mark.parametrize("name", ["date", "Order Date", "saleDate", "DATE_SOLD", "timestamp"])
def test_excel_serial_numbers_are_dates_if_column_name_denotes_a_date(read_table, name):
    noon_timestamp = datetime(2021, 3, 14, 12, tzinfo=UTC).timestamp()
    data = read_table(format_csv(**{name: [44269.5, 44270, ""]}, y="aba"))
    assert_array_equal(data.X[:, 0], [noon_timestamp, noon_timestamp + 12 * 3600, NAN])
    assert read_table(format_csv(**{name: [3, 44270]}, y="ab")).X[:, 0].tolist() == [3, 44270]


@pytest.mark.parametrize("name", ["salary", "updates", "candidate", "sales_to_date"])
def test_excel_serial_range_stays_numeric_under_other_column_names(read_table, name):
    assert read_table(format_csv(**{name: [44269.5, 44270]}, y="ab")).X[:, 0].tolist() == [
        44269.5,
        44270,
    ]


@given(st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1)), min_size=1, max_size=5))
def test_dates_round_trip(tmp_path_factory, datetimes):
    path = tmp_path_factory.getbasetemp() / "d.csv"
    datetimes = [timestamp.replace(microsecond=0) for timestamp in datetimes]
    for date_format, date_order in (
        ("%d/%m/%Y %H:%M:%S", "dmy"),
        ("%m-%d-%Y %I:%M:%S %p", "mdy"),
        ("%Y-%m-%d %H:%M:%S", None),
    ):
        path.write_text(
            format_csv(
                t=[timestamp.strftime(date_format) for timestamp in datetimes],
                y="a" * len(datetimes),
            )
        )
        seconds = read_training(path, ReadOptions(date_order=date_order)).X[:, 0]
        assert seconds.tolist() == [
            (timestamp - datetime(1970, 1, 1)).total_seconds() for timestamp in datetimes
        ]


def test_case_and_unicode_variants_merge_into_one_category(read_table, notices):
    data = read_table(format_csv(firm=["Acme", "ACME", "caf\u00e9", "cafe\u0301"], y="xzxz"))
    assert data.X[:, 0].tolist() == [0, 0, 1, 1]
    assert "merged 'ACME' into 'Acme';" in notices()


@pytest.mark.parametrize("na_value", [".", "\\N", "None", "NaT", "-nan", " NA", ""])
@pytest.mark.parametrize("row_index", [1, 401])
def test_additional_na_values_are_missing_in_numeric_columns(read_table, na_value, row_index):
    values = [*[1.5] * row_index, na_value, na_value, *[2] * 700]
    data = read_table(format_csv(a=values, b=values, y=[0] * len(values)))
    assert_array_equal(data.X.T, [[*[1.5] * row_index, NAN, NAN, *[2] * 700]] * 2)


def test_na_parsing_does_not_alter_quoted_strings(read_table):
    data = read_table('a,b,y\n,"x,,NA,z",u\nNA,,v\n1,w,u\n')
    assert data.schema.categories[1] == ["x,,NA,z", "w"] and np.isnan(data.X[1]).all()


def test_dot_and_sql_null_targets_are_missing(read_table, notices):
    assert read_table(format_csv(a=range(4), y=["x", ".", "\\N", "z"])).y.tolist() == ["x", "z"]


def test_empty_missing_option_preserves_na_label(read_table, notices):
    content = format_csv(a=range(3), y=["EU", "NA", "AS"])
    assert len(read_table(content).y) == 2 and "`missing=''` keeps it" in notices()
    assert read_table(content, missing=("",)).y.tolist() == ["EU", "NA", "AS"]


def test_numerically_equal_labels_are_merged_with_notice(read_table, notices):
    content = format_csv(a=range(3), y=["250.1", "250.10", "3"])
    assert len(set(read_table(content).y)) == 2 and "'250.10' and '250.1' as one class" in notices()
    assert len(set(read_table(content, categorical=("y",)).y)) == 3


@pytest.mark.parametrize("name", ["X", "...1", "UDI"])
def test_non_contiguous_row_index_is_dropped(read_table, name):
    row_indices = np.flatnonzero(np.random.default_rng(0).random(300) > 0.3)
    data = read_table(format_csv(**{name: row_indices}, a=row_indices % 7, y=row_indices > 150))
    assert data.schema.names == ["a"]


def test_outlier_emits_notice_and_can_be_declared_missing(read_table, notices):
    ages = np.random.default_rng(0).integers(18, 90, 5000)
    ages[::1000] = 99999
    content = format_csv(age=ages, y=ages % 2)
    read_table(content)
    assert "`missing=99999`" in notices()
    assert (
        np.isnan(read_table(content, missing=("99999",)).X).sum() == 5
        and "extreme outlier" not in notices()
    )


def test_count_target_is_rejected_unless_declared_categorical(read_table):
    content = format_csv(a=[1] * 4000, y=np.arange(4000) % 800)
    with pytest.raises(InputError, match="`regression"):
        read_table(content)
    assert len(read_table(content, categorical=("y",)).schema.classes) == 800


def test_case_option_folds_or_preserves_case(read_table):
    content = format_csv(a=["red", "Red", "blue"], y=["No", "no", "yes"])
    folded_data, preserved_data = read_table(content, case="fold"), read_table(content, case="keep")
    assert (folded_data.X[:, 0].tolist(), folded_data.y.tolist()) == (
        [0, 0, 1],
        ["No", "No", "yes"],
    )
    assert (preserved_data.X[:, 0].tolist(), preserved_data.y.tolist()) == (
        [0, 1, 2],
        ["No", "no", "yes"],
    )


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["2", "4", "-1"], [2, 4, -1]),
        (["-1", "+1"], ["-1", "+1"]),
        (["True", "False"], ["True", "False"]),
        (["007", "7"], ["007", "7"]),
        (["1", "1.0", "2", "2.000e+00"], [1, 1, 2, 2]),
        (["0.5", "0.50", "1"], ["0.5", "0.5", "1"]),
        (["=1+1", "$x^$", "-1"], ["=1+1", "$x^$", "-1"]),
    ],
)
def test_label_values_and_types_are_preserved(read_table, labels, expected):
    y = read_table(format_csv(a=range(len(labels)), y=labels)).y
    assert y.tolist() == expected
    assert y.dtype != object


def test_rows_with_missing_target_are_dropped_with_notice(read_table, notices):
    data = read_table(format_csv(a=[1, 2, 3, 4], y=["x", "", "NA", "z"]))
    assert data.X.tolist() == [[1], [4]]
    assert "dropped 2 rows without a target" in notices()


def test_continuous_target_requires_regression(read_table):
    content = format_csv(a=[1] * 30, y=np.arange(30) + 0.5)
    assert_array_equal(read_table(content, "regress").y, np.arange(30) + 0.5)
    with pytest.raises(InputError, match="many fractional values"):
        read_table(content)


def test_non_numeric_regression_target_is_rejected(read_table):
    with pytest.raises(InputError, match="line 2: 'cat' is not a number"):
        read_table("a,y\n1,cat\n2,dog\n", "regress")


def test_identifier_columns_are_dropped_by_default(read_table, notices):
    content = format_csv(
        row=range(30),
        shuffled=np.random.default_rng(0).permutation(30),
        with_jump=[*range(10), *range(15, 35)],
        PatientId=range(1000, 1210, 7),
        name=[f"person {i}" for i in range(30)],
        hour=[*range(15)] * 2,
        weight=range(0, 90, 3),
        y="a" * 15 + "b" * 15,
    )
    assert read_table(content).schema.names == ["hour", "weight"]
    assert "'row', 'shuffled', 'with_jump', 'PatientId' (row counter" in notices()
    assert read_table(content, use=("row,name", "-2")).schema.names == ["row", "name", "weight"]
    assert read_table(content, drop=("HOUR",)).schema.names == ["weight"]


def test_row_counter_in_a_short_table_is_a_feature(read_table):
    assert read_table(format_csv(a=range(19), y="x" * 19)).schema.names == ["a"]


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y%m%d", "%Y%m%dT%H%M%S", "%a, %d %b %Y %H:%M:%S GMT", "%m/%d/%Y %I:%M\u202f%p"),
        *("%d/%b/%Y:%H:%M:%S +0100", "%a %b %d %H:%M:%S UTC %Y", "%A, %B %d, %Y", "%d/%m/%y"),
    ],
)
def test_date_column_in_any_format_selects_time_split(read_table, date_format):
    days = pd.date_range("2020-12-01 15:30", periods=90)
    data = read_table(
        pd.DataFrame({"when": days.strftime(date_format), "y": "x"}).to_csv(index=False)
    )
    expected = days if "%M" in date_format else days.normalize()
    assert data.split_type == "time" and (pd.to_datetime(data.X[:, 0], unit="s") == expected).all()


@pytest.mark.parametrize("date_format", ["%y-%m-%d", "%y/%m/%d"])
def test_leading_two_digit_year_requires_date_order(read_table, date_format):
    days = pd.date_range("2023-05-01", periods=70)
    content = format_csv(day=days.strftime(date_format), y="x" * 70)
    with pytest.raises(InputError, match="`date_order='ymd'`"):
        read_table(content)
    assert (pd.to_datetime(read_table(content, date_order="ymd").X[:, 0], unit="s") == days).all()


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["13/01/50", "02/03/85"], [1950, 1985]),
        (["5-Jan-31", "9-Feb-56", "1-Mar-79", "2-Apr-04"], [1931, 1956, 1979, 2004]),
        (["1/13/98", "1/13/21", "1/13/45"], [1998, 2021, 2045]),
    ],
)
def test_two_digit_years_resolve_to_a_contiguous_range(read_table, cells, years):
    seconds = read_table(format_csv(born=cells, y="x" * len(cells))).X[:, 0]
    assert pd.to_datetime(seconds, unit="s").year.tolist() == years


@pytest.mark.parametrize("placeholder", ["9999-12-31", "0001-01-01 00:00:00", "1900-01-01"])
def test_placeholder_date_is_missing(cli, write_table, rng, placeholder):
    days = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(500, size=900), "D")
    is_open = rng.random(900) < 0.04
    write_table(
        ends=np.where(is_open, placeholder, days.astype(str)), y=is_open | (days > "2021-09-01")
    )
    result = cli("logistic_regression", "--data t.csv --cv 3 --json")
    assert (
        result.report["accuracy"] > 0.96 and f"such as {placeholder[:10]}, as missing" in result.err
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["58.16 bhp", "100 bhp", "null bhp"], [58.16, 100, NAN]),
        (["1200kg", "950KG", "0"], [1200, 950, 0]),
        (["-3.5 \u00b0C", "21 \u00b0C", ""], [-3.5, 21, NAN]),
    ],
)
def test_quantities_with_one_unit_are_numeric(read_table, cells, expected):
    assert_array_equal(read_table(format_csv(a=cells, y="xzx")).X[:, 0], expected)


@pytest.mark.parametrize("cells", [["2 kg", "3 lb", "4 kg"], ["1st", "2nd", "3rd"]])
def test_quantities_with_mixed_units_are_categorical(read_table, cells):
    assert read_table(format_csv(a=cells, n=[1, 2, 3], y="xzx")).schema.categories[0] == cells


@pytest.mark.parametrize("datetime_template", ["{} 22 Mar", "2021-03-22 {}"])
def test_mixed_times_and_datetimes_are_categorical(read_table, notices, datetime_template):
    times = [f"{hour:02}:10" for hour in range(20)] * 5
    cells = [datetime_template.format(time) if i % 5 < 2 else time for i, time in enumerate(times)]
    assert read_table(format_csv(arrival=cells, y="x" * 100)).schema.categorical == (0,)
    assert "not all dates or all times" in notices()


@pytest.mark.parametrize("row_indices", [[417], [0, 5, 998]])
def test_feature_and_target_outliers_emit_notices(read_table, notices, rng, row_indices):
    x, y = rng.normal(50, 5, (2, 1000)).round(2)
    x[row_indices], y[row_indices] = -99999, 1000 * y[row_indices]
    read_table(format_csv(a=x, y=y), "regress")
    messages = notices()
    assert (
        "'a': -99999 is an extreme outlier" in messages
        and f"'y': {y[row_indices].min():.15g} is an extreme outlier" in messages
    )


@pytest.mark.parametrize("row", ["red,round,cat\n", "1,2.5,cat\n"])
def test_repeated_header_is_rejected_with_line_number(read_table, row):
    with pytest.raises(InputError, match="line 5 repeats the header"):
        read_table(("colour,shape,label\n" + row * 3) * 2)
