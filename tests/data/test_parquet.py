"""Parquet encodings, partitioned directories, and size limits."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from common.data.formats import parquet_size
from common.data.sources import list_source_files, read_training
from common.errors import InputError


@pytest.mark.parametrize("placeholder", [datetime(9999, 12, 31), datetime(1, 1, 1)])
def test_int96_placeholder_date_is_missing(tmp_path, placeholder):
    table = pa.table({"end": [datetime(1970, 1, 2), placeholder], "y": [0, 1]})
    pq.write_table(table, tmp_path / "t.parquet", use_deprecated_int96_timestamps=True)
    assert_array_equal(read_training(tmp_path / "t.parquet").X[:, 0], [86_400, np.nan])


def test_period_is_a_date_in_a_process_without_pandas(process, tmp_path):
    months = pd.period_range("2010-01", periods=40, freq="M")
    pd.DataFrame({"month": months, "y": [0, 1] * 20}).to_parquet(tmp_path / "t.parquet")
    result = process("naive_bayes", "--data t.parquet")
    assert result.status == 0 and "read as dates: 'month'" in result.err


def test_int128_is_rejected_as_unsupported(tmp_path):
    frame = pl.DataFrame({"x": pl.Series([1, 2], dtype=pl.Int128), "y": [0, 1]})
    frame.write_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="unsupported type"):
        read_training(tmp_path / "t.parquet")


def test_partition_directories_become_columns(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5, 2.5], "region": ["a/b", "c d", None], "y": [0, 1, 1]})
    frame.assign(size=[10, 20, 30]).to_parquet(tmp_path, partition_cols=["size", "region"])
    (tmp_path / "_SUCCESS").touch()
    data = read_training(tmp_path)
    assert data.schema.names == ["x", "size", "region"]
    assert data.schema.categories == [None, None, ["a/b", "c d"]]
    assert_array_equal(data.X, [[0.5, 10, 0], [1.5, 20, 1], [2.5, 30, np.nan]])
    assert set(tmp_path.rglob("*.parquet")) < set(list_source_files(tmp_path))


def test_partition_files_must_be_valid_and_have_the_same_columns(tmp_path):
    pl.DataFrame({"x": [1], "y": ["a"]}).write_parquet(tmp_path / "part-0")
    pl.DataFrame({"y": ["b"], "x": [2.5]}).write_parquet(tmp_path / "part-1")
    assert read_training(tmp_path).X.tolist() == [[1], [2.5]]
    pl.DataFrame({"x": [3]}).write_parquet(tmp_path / "part-2.parquet")
    with pytest.raises(InputError, match="differ in the columns 'y'"):
        read_training(tmp_path)
    (tmp_path / "part-2.parquet").write_bytes(b"")
    with pytest.raises(InputError, match=r"part-2\.parquet is a corrupt"):
        read_training(tmp_path)


def test_oversized_dictionary_text_is_rejected_before_decoding(tmp_path):
    text_column = pa.DictionaryArray.from_arrays(np.zeros(2500, np.int32), ["a" * 10**6])
    table = pa.table({"text": text_column, "y": np.arange(2500) % 2})
    pq.write_table(table, tmp_path / "t.parquet", compression="zstd", store_schema=False)
    with pytest.raises(InputError, match="over 2,000,000,000 bytes"):
        read_training(tmp_path / "t.parquet")


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        (["a" * 100], {}),
        ({"text": "a" * 100}, {}),
        ([0] * 100, {}),
        ("a" * 100, {"use_dictionary": False, "column_encoding": {"x": "DELTA_BYTE_ARRAY"}}),
    ],
    ids=["list_of_text", "struct", "list_of_numbers", "delta"],
)
def test_limits_apply_to_nested_and_delta_encoded_values(tmp_path, monkeypatch, cell, options):
    monkeypatch.setattr(parquet_size, "MAX_TEXT_BYTES", 5000)
    monkeypatch.setattr(parquet_size, "MAX_CELLS", 5000)
    table = pa.table({"x": [cell] * 100, "y": [0, 1] * 50})
    pq.write_table(table, tmp_path / "t.parquet", **options)
    with pytest.raises(InputError, match="5,000"):
        read_training(tmp_path / "t.parquet")
