"""Parsing of infinities, durations and weights, and rejection of sparse worksheets."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from numpy.testing import assert_allclose, assert_array_equal

from common.data.dataset import ReadOptions
from common.data.sources import read_training, read_with_schema
from common.data.tables.targets import compute_weight_scale
from common.errors import InputError


def read_features(rows, schema):
    return read_with_schema(rows, schema, ReadOptions(), labelled=False).X


def test_infinite_cells_are_missing(read_table, notices):
    data = read_table("ratio,y\n1.5,a\ninf,b\n-Infinity,a\n1e999,b\n")
    assert "'ratio': treated 3 infinite value(s) as missing, the first on line 3" in notices()
    assert_array_equal(data.X[:, 0], [1.5, np.nan, np.nan, np.nan])
    frame = pd.DataFrame({"ratio": [1.5, np.inf, -np.inf, np.inf]})
    assert_array_equal(read_training(frame.assign(y=data.y)).X, data.X)
    for rows in frame, frame.to_numpy():
        assert_array_equal(read_features(rows, data.schema), data.X)
    assert "the array: treated 3 infinite" in notices()


@pytest.mark.parametrize(
    "format_duration",
    [
        str,
        lambda duration: str(duration.to_pytimedelta()),
        lambda duration: "-" * (duration.days < 0) + abs(duration).isoformat(),
        lambda duration: (
            "-" * (duration.days < 0) + "{}d {}h {}m {}s".format(*abs(duration).components)
        ),
    ],
    ids=["pandas", "python", "iso_8601", "units"],
)
def test_string_durations_equal_timedelta_values(read_table, rng, format_duration):
    seconds = np.append(rng.integers(10**7, size=28), [-3600, 5])
    timedelta_frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, "s"), "y": [0, 1] * 15})
    string_frame = timedelta_frame.assign(wait=timedelta_frame.wait.map(format_duration))
    for data in read_table(string_frame.to_csv(index=False)), read_training(timedelta_frame):
        assert_allclose(data.X[:, 0], seconds)
        for rows in timedelta_frame, string_frame, string_frame[-1:]:
            assert_allclose(read_features(rows, data.schema)[:, 0], seconds[-len(rows) :])


def test_single_time_unit_is_preserved(read_table):
    data = read_table("wait,y\n3 days,a\n5 days,b\n")
    assert data.X[:, 0].tolist() == [3, 5]
    for duration in "1 days 12:00:00", "36 hours", pd.Timedelta(hours=36), "1.5":
        assert read_features({"wait": duration}, data.schema).tolist() == [[1.5]]


def test_clock_time_over_24_hours_is_a_duration(read_table):
    assert read_table("wait,y\n01:00:00,a\n26:00:00,b\n").X[:, 0].tolist() == [3600, 93_600]


def test_duration_in_numeric_column_is_rejected(read_table):
    with pytest.raises(InputError, match="'5 min' is not a number"):
        read_table("x,y\n" + "".join(f"{n}.5,{n % 2}\n" for n in range(30)) + "5 min,0\n")


def test_weight_scale_does_not_depend_on_a_single_weight(rng):
    frame = pd.DataFrame({"x": rng.normal(size=200), "y": [0, 1] * 100})
    survey_weights = rng.integers(500, 5000, 199)
    for last_weight in 1, 10, 11, 10.5:
        data = read_training(
            frame.assign(w=[*survey_weights, last_weight]), ReadOptions(weight="w")
        )
        assert data.weights.mean() == pytest.approx(1)
        assert (
            compute_weight_scale(np.append(rng.integers(1, 5, 199), 1000 * last_weight + 0.5)) == 1
        )


def write_with_openpyxl(path, cell_address):
    workbook = openpyxl.Workbook()
    for row in ["x", "y"], [1, "a"], [2, "b"]:
        workbook.active.append(row)
    workbook.copy_worksheet(workbook.active)[cell_address] = "note"
    workbook.worksheets[1].title = "far"
    workbook.save(path)


def write_with_xlsxwriter(path, cell_address):
    with xlsxwriter.Workbook(path) as workbook:
        for name in "near", "far":
            sheet = workbook.add_worksheet(name)
            sheet.write_column("A1", ["x", 1, 2])
            sheet.write_column("B1", ["y", "a", "b"])
        sheet.write(cell_address, 0)


@pytest.mark.parametrize(
    ("write_workbook", "cell_address"),
    [(write_with_openpyxl, "Z1048576"), (write_with_xlsxwriter, "XFD900")],
)
def test_distant_cell_is_rejected_only_on_the_selected_sheet(
    tmp_path, write_workbook, cell_address
):
    write_workbook(tmp_path / "t.xlsx", cell_address)
    assert read_training(tmp_path / "t.xlsx").row_count == 2
    with pytest.raises(
        InputError, match=f"'far' extends to {cell_address} but has only 7 nonempty"
    ):
        read_training(tmp_path / "t.xlsx", ReadOptions(sheet="far"))
