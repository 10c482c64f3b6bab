"""The index, categories, column names and dtypes of a frame or Parquet file are preserved."""

from datetime import time

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from common import fit
from common.data.dataset import ReadOptions
from common.data.schema import CategoryColumn, DateColumn, NumberColumn
from common.data.sources import read_training, read_with_schema
from common.errors import InputError
from logistic_regression import LogisticRegression
from naive_bayes import NaiveBayes

ROW_COUNT = 60
DAYS = pd.date_range("2022-01-01", periods=ROW_COUNT)
CODES = np.arange(ROW_COUNT) % 5 + 100


@pytest.fixture
def frame(rng):
    x = rng.normal(size=ROW_COUNT).round(3)
    return pd.DataFrame({"x": x, "y": (x > np.median(x)).astype(int)})


def read_features(rows, schema):
    return read_with_schema(rows, schema, ReadOptions(), labelled=False).X


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS.tz_localize("Asia/Tokyo").rename("day"),
        pd.period_range("2010-01", periods=ROW_COUNT, freq="M"),
        pd.Index(["north", "south", "east"] * 20, name="region"),
        pd.MultiIndex.from_product([DAYS[:20], ["a1", "b2", "c3"]], names=["day", "store"]),
    ],
)
def test_index_is_read_as_in_csv(frame, tmp_path, index):
    frame = frame.set_axis(index)
    frame.to_csv(tmp_path / "t.csv")
    frame.to_parquet(tmp_path / "t.parquet")
    expected = read_training(tmp_path / "t.csv")
    assert len(expected.schema.columns) == 1 + index.nlevels
    for rows in frame, tmp_path / "t.parquet", pa.table(frame):
        data = read_training(rows)
        assert (data.schema.names, data.split_by) == (expected.schema.names, expected.split_by)
        assert_array_equal(data.X, expected.X)
        assert_array_equal(read_features(rows, expected.schema), expected.X)
    assert_array_equal(read_features(frame.iloc[7], expected.schema), expected.X[7:8])


def test_integer_index_is_a_column_only_if_named(frame, tmp_path):
    for rows, expected in [
        (frame.sample(frac=1, random_state=0), ["x", "y"]),
        (frame.rename_axis("step"), ["step", "x", "y"]),
        (frame.set_index("x", drop=False), ["x", "y"]),
    ]:
        rows.to_parquet(tmp_path / "t.parquet")
        for source in rows, tmp_path / "t.parquet":
            assert read_training(source).schema.file_columns == expected


def test_index_does_not_shift_columns_that_are_matched_by_position(frame):
    data = read_training(frame.to_numpy(), ReadOptions(target="-1"))
    assert_array_equal(read_features(frame[["x"]].set_axis(DAYS), data.schema), data.X)


@pytest.mark.parametrize(
    "frequency", ["Y", "Y-MAR", "Q", "Q-FEB", "M", "2M", "W", "W-WED", "D", "h", "min"]
)
def test_periods_convert_to_start_dates(frame, tmp_path, frequency):
    periods = pd.Series(pd.period_range("1965-03-04", periods=ROW_COUNT, freq=frequency))
    periods[3] = pd.NaT
    frame.assign(period=periods).to_parquet(tmp_path / "t.parquet")
    expected = read_training(frame.assign(period=periods.dt.start_time))
    for rows in frame.assign(period=periods), tmp_path / "t.parquet":
        assert_array_equal(read_training(rows).X, expected.X)


@pytest.mark.parametrize(
    "make_frame",
    [
        lambda frame: frame.assign(code=pd.Categorical(CODES)),
        lambda frame: frame.assign(code=pd.Categorical((CODES / 8).astype(str))),
        lambda frame: frame.assign(code=CODES.astype(str)),
        lambda frame: pa.table(frame).append_column("code", pa.array(CODES).dictionary_encode()),
        lambda frame: pl.DataFrame(frame).with_columns(
            code=pl.Series(CODES.astype(str)).cast(pl.Enum(np.unique(CODES).astype(str)))
        ),
    ],
)
def test_declared_categorical_dtype_is_preserved(frame, tmp_path, make_frame):
    rows = make_frame(frame)
    nw.from_native(rows).write_parquet(tmp_path / "t.parquet")
    for source in rows, tmp_path / "t.parquet":
        data = read_training(source)
        assert isinstance(data.schema.columns[1], CategoryColumn)
        assert_array_equal(data.X[:, 1], CODES - 100)
        assert_array_equal(read_features(source, data.schema), data.X)


@pytest.mark.parametrize(
    ("values", "expected_type"),
    [
        ([f"${code}" for code in CODES], NumberColumn),
        ([f"{code} kg" for code in CODES], NumberColumn),
        ([" ", *(f"{code}.25" for code in CODES[1:])], NumberColumn),
        (["?", *map(str, CODES[1:])], NumberColumn),
        ([str(n**2) for n in range(ROW_COUNT)], NumberColumn),
        (DAYS.strftime("%Y-%m-%d"), DateColumn),
        (pd.Categorical(DAYS.strftime("%Y-%m-%d")), DateColumn),
    ],
)
def test_other_strings_are_inferred_as_in_csv(frame, values, expected_type):
    assert type(read_training(frame.assign(value=values)).schema.columns[1]) is expected_type


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_float32_category_does_not_depend_on_nulls(frame, make_frame):
    frame["dose"] = np.resize(np.float32([0.1, 0.7, 1.3]), ROW_COUNT)
    frame_with_null = frame.assign(dose=frame.dose.mask(frame.index == ROW_COUNT - 1))
    float64_frame = frame.astype({"dose": float})
    for training_rows in frame, frame_with_null, float64_frame:
        schema = read_training(make_frame(training_rows), ReadOptions(categorical=("dose",))).schema
        for rows in frame, frame_with_null, float64_frame:
            assert read_features(make_frame(rows), schema)[:3, 1].tolist() == [0, 1, 2]


@pytest.mark.parametrize("container", ["record_batch", "multi_index"])
def test_reordered_columns_are_matched_by_name(frame, rng, container):
    def select_columns(*names):
        if container == "record_batch":
            return pa.RecordBatch.from_pandas(frame[list(names)])
        return pd.concat({"all": frame[list(names)]}, axis=1)

    frame["noise"] = rng.normal(size=ROW_COUNT)
    target = "y" if container == "record_batch" else ("all", "y")
    for model in (
        LogisticRegression().fit(select_columns("x", "noise"), frame.y),
        fit("naive_bayes", select_columns("x", "noise", "y"), target=target, test_size=0),
    ):
        expected = model.predict_proba(select_columns("x", "noise"))
        assert np.allclose(model.predict_proba(select_columns("noise", "x")), expected)
        with pytest.raises(InputError, match="lacks"):
            model.predict(select_columns("noise", "y"))


def test_fixed_length_lists_are_split_into_columns(frame, rng, tmp_path):
    vectors = rng.normal(size=(ROW_COUNT, 3))
    vectors[4] = np.nan
    frame["vector"] = [
        None if row_index == 4 else vector for row_index, vector in enumerate(vectors)
    ]
    frame.to_parquet(tmp_path / "t.parquet")
    polars_frame = pl.DataFrame(frame).cast({"vector": pl.Array(pl.Float64, 3)})
    for rows in frame, polars_frame, tmp_path / "t.parquet":
        data = read_training(rows)
        assert data.schema.names == ["x", "vector[0]", "vector[1]", "vector[2]"]
        assert_array_equal(data.X[:, 1:], vectors)
    assert_array_equal(NaiveBayes().training_rows(polars_frame.drop("y")), data.X)
    for row_index in 0, 4:
        assert_array_equal(read_features(frame.iloc[row_index], data.schema)[0], data.X[row_index])
    with pytest.raises(InputError, match="'vector' must contain lists of 3 numbers"):
        read_features({"x": 1, "vector": [1, 2]}, data.schema)
    assert read_training(frame, ReadOptions(drop=("vector",))).schema.names == ["x"]


@pytest.mark.parametrize(
    ("cells", "description"),
    [
        ([[1], [1, 2]], "lists"),
        ([["a"], ["b"]], "lists"),
        ([{"a": 1}], "structs"),
        ([b"a"], "bytes"),
    ],
)
def test_unsupported_dtype_is_rejected_unless_dropped(frame, tmp_path, cells, description):
    frame["extra"] = cells * (ROW_COUNT // len(cells))
    frame.to_parquet(tmp_path / "t.parquet")
    for rows in frame, tmp_path / "t.parquet":
        with pytest.raises(InputError, match=f"'extra' contains {description}"):
            read_training(rows)
        data = read_training(rows, ReadOptions(drop=("extra",)))
        assert_array_equal(read_features(rows, data.schema), data.X)
    with pytest.raises(InputError, match="'extra'"):
        NaiveBayes().fit(frame, frame.y)


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (pl.Series([7, 2**100], dtype=pl.Int128), [7, 2.0**100]),
        (pl.Series([time(1, 2, 3), None]), [3723, np.nan]),
    ],
)
def test_polars_int128_and_time_are_read(series, expected):
    rows = pl.DataFrame({"value": series, "y": [0, 1]})
    assert_array_equal(read_training(rows).X[:, 0], expected)
    assert_array_equal(NaiveBayes().training_rows(rows)[:, 0], expected)
