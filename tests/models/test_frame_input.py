"""Estimators on pandas, Polars and Arrow input, including missing values."""

from datetime import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from model_cases import each_classifier, make_blobs

from common.errors import InputError
from naive_bayes import NaiveBayes

FRAME_CONSTRUCTORS = [pd.DataFrame, pl.DataFrame, pa.table]
each_frame = pytest.mark.parametrize("make_frame", FRAME_CONSTRUCTORS)


@each_frame
@each_classifier
def test_estimators_match_columns_by_name_across_frame_libraries(make_frame, make_classifier):
    X, y = make_blobs()
    columns = dict(zip("abcd", X.T))
    model = make_classifier().fit(make_frame(columns), y)
    for make_other_frame in FRAME_CONSTRUCTORS:
        assert np.array_equal(
            model.predict(make_other_frame(dict(reversed(columns.items())))), model.predict(X)
        )
    with pytest.raises(InputError, match="'b'"):
        model.predict(make_frame({name: columns[name] for name in "acd"}))


@each_frame
def test_estimators_accept_booleans_decimals_and_nulls(make_frame):
    dates = [datetime(1970, 1, 2), None, datetime(1970, 1, 3)]
    columns = {"a": [True, None, False], "b": [Decimal("1.5"), None, Decimal("2.0")], "c": dates}
    X = NaiveBayes().training_rows(make_frame(columns | {"d": [1, None, 3]}))
    assert np.array_equal(X, [[1, 1.5, 86_400, 1], [np.nan] * 4, [0, 2, 172_800, 3]], True)


@pytest.mark.parametrize("X", [pd.DataFrame({"a": [1, pd.NA]}), np.array([[1], [pd.NA]])])
def test_pandas_na_is_missing(X):
    assert np.array_equal(NaiveBayes().training_rows(X), [[1], [np.nan]], True)


@pytest.mark.parametrize("labels", [[True, False, np.nan], ["a", "b", None], [1, 2, pd.NA]])
def test_missing_label_is_rejected(labels):
    with pytest.raises(InputError, match="drop those rows"):
        NaiveBayes().fit(make_blobs()[0], np.array(labels * 30, object))
