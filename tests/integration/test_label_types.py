"""Predictions have the type of the labels passed to `fit`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_cases import SCRIPTS

from common import fit, load
from common.data.dataset import ReadOptions
from common.data.sources import read_training, read_with_schema

LABEL_PAIRS = [
    np.array([False, True]),
    np.array([2.5, 10.5]),
    np.array([0.0, 1.0]),
    np.float32([0.1, 0.7]),
    np.int8([-1, 3]),
    np.array(["0", "1"]),
    np.array(["10", "9"]),
    np.array(["False", "True"]),
    np.array([" <=50K", " >50K"]),
]
FAST_OPTIONS = {
    "neural_network": {"epochs": 2, "hidden": 4},
    "random_forest": {"n_estimators": 3, "workers": 1},
    "compare": {"models": "naive_bayes,decision_tree", "cv": 2},
}


def make_columns(labels, seed=0):
    codes = np.arange(40) % 2
    return {"x": 9 * codes + np.random.default_rng(seed).normal(size=40), "y": labels[codes]}


@pytest.mark.parametrize("script", [*SCRIPTS, "compare"])
@settings(max_examples=5)
@given(
    labels=st.sampled_from(LABEL_PAIRS),
    make_frame=st.sampled_from([pd.DataFrame, pl.DataFrame, pa.table]),
    seed=st.integers(0, 999),
)
def test_every_model_returns_the_label_type(tmp_path_factory, script, labels, make_frame, seed):
    frame, path = make_frame(make_columns(labels, seed)), tmp_path_factory.getbasetemp() / "l.npz"
    fitted_model = fit(script, frame, seed=seed, **FAST_OPTIONS.get(script, {}))
    fitted_model.save(path)
    for model in fitted_model, load(path):
        predictions = model.predict(frame)
        assert predictions.dtype.type is model.classes_.dtype.type is labels.dtype.type
        assert set(predictions) <= set(labels) and model.classes_.tolist() == labels.tolist()


@pytest.mark.parametrize("labels", LABEL_PAIRS, ids=str)
def test_predictions_equal_the_labels(labels):
    frame = pd.DataFrame(make_columns(labels))
    model = fit("logistic_regression", frame, positive=labels[0].item(), test_size=0)
    assert model.predict(frame).tolist() == frame.y.to_numpy().tolist()
    assert (model.classes_[model.predict_proba(frame).argmax(axis=1)] == frame.y).all()
    test_data = read_with_schema(frame, model.trained_model.schema, ReadOptions(), labelled=True)
    assert (test_data.y == model.trained_model.predict(test_data).values).all()


@pytest.mark.parametrize(("dtype", "expected"), [("boolean", "bool"), ("Int64", "int64")])
def test_missing_label_does_not_change_the_type(dtype, expected):
    frame = pd.DataFrame(make_columns(np.array([0, 1]))).astype({"y": dtype})
    frame.loc[0, "y"] = pd.NA
    assert read_training(frame).schema.label_type == expected


def test_npz_declares_its_label_type(tmp_path):
    columns = make_columns(np.array([0.5, 1.5]))
    np.savez(tmp_path / "t.npz", x=columns["x"][:, None], y=columns["y"])
    assert fit("naive_bayes", tmp_path / "t.npz").classes_.tolist() == [0.5, 1.5]
