"""Loading saved models, the `fit` API, and Parquet input."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import ROOT
from model_cases import SCRIPTS

from common import fit, load
from common.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*(left out|dropped)")
LEGACY_MODEL_PATHS = [
    path for path in ROOT.glob("tests/saved_models/format_[12]/*.npz") if "header" in np.load(path)
]
LEGACY_MODEL_PATHS = [
    path for path in LEGACY_MODEL_PATHS if "centroid" not in path.name
]  # a user-defined class


def test_load_without_data_describes_model(cli, examples):
    arguments = "--data customers.csv --target left --C 3 --cv 3 --save m.npz --json"
    training_report, description = (
        cli("svm", arguments).report,
        cli("svm", "--load m.npz --json").report,
    )
    assert (description["target"], description["labels"], description["params"]["C"]) == (
        "left",
        ["no", "yes"],
        3,
    )
    assert (
        description["columns"]["plan"] == "category" and "customer_id" not in description["columns"]
    )
    assert description["when_trained"]["accuracy"] == training_report["accuracy"]
    result = cli("compare", "--load m.npz")
    assert result.status == 0
    stdout = result.out
    assert "900 rows, as support vectors" in stdout and "fee (number)" in stdout


def test_saved_linear_model_stores_no_training_rows(cli, write_table, rng):
    X = rng.normal(size=(200, 3))
    write_table(**dict(zip("abc", X.T)), y=X.sum(axis=1))
    result = cli("logistic_regression", "--data t.csv --regression --save m.npz")
    assert result.status == 0 and "holds" not in result.err
    stored_values = np.concatenate(
        [array.ravel() for array in np.load("m.npz").values() if array.dtype.kind == "f"]
    )
    assert np.isin(X, stored_values).sum() == 6  # each column's minimum and maximum


def test_threshold_applies_to_loaded_model(cli, examples):
    assert cli("naive_bayes", "--data customers.csv --target left --save m.npz").status == 0
    arguments = "--load m.npz --predict customers.csv --output o.csv --threshold"
    for options, label in ("0.2", "yes"), ("0.9 --positive NO", "no"):
        assert cli("naive_bayes", f"{arguments} {options}").status == 0
        predictions = pd.read_csv("o.csv")
        assert (
            (predictions.prediction == label) == (predictions[f"p_{label}"] >= float(options[:3]))
        ).all()
    assert "pass a number" in cli("naive_bayes", f"{arguments} auto").error


def test_threshold_is_rejected_for_loaded_multiclass_model(cli, examples):
    assert cli("naive_bayes", "--data iris.csv --target species --save m.npz").status == 0
    assert "two classes" in cli("naive_bayes", "--load m.npz --test iris.csv --threshold 0.3").error


@pytest.mark.parametrize("path", sorted(LEGACY_MODEL_PATHS), ids=lambda path: path.stem)
def test_legacy_model_is_described_and_rejects_unsupported_options(cli, path):
    if not hasattr(model := load(path), "trained_model"):
        assert "image generator" in cli("compare", f"--load {path}").error
    elif not model.trained_model.schema.is_mnist:
        result = cli("compare", f"--load {path}")
        assert result.status == 0 and "no score was kept" in result.out
        for option in "--reasons 2", "--interval 0.9":
            error = cli(
                "compare", f"--load {path} --predict {ROOT}/examples/new.csv {option}"
            ).error
            assert any(
                message in error for message in ("retrain the model", "classes", "not pixels")
            )


@pytest.mark.parametrize("script", [*SCRIPTS, "compare"])
def test_fit_on_dataframe_matches_cli(cli, examples, script):
    extra_params = {"models": ["naive_bayes", "svm"], "cv": 2} if script == "compare" else {}
    options = "--models naive_bayes,svm --cv 2" if extra_params else ""
    options += " --target left --drop region --seed 3 --threshold auto --save m.npz --json"
    report = cli(script, f"--data customers.csv {options}").report
    frame, cli_model = pd.read_csv("customers.csv"), load("m.npz")
    model = fit(
        script, frame, target="left", drop=["region"], seed=3, threshold="auto", **extra_params
    )
    model.save("api.npz")
    for api_model in model, load("api.npz"):
        assert np.array_equal(api_model.predict_proba(frame), cli_model.predict_proba(frame))
        assert np.array_equal(api_model.predict(frame), cli_model.predict(frame))
    assert model.report.get("accuracy") == report.get("accuracy")


def test_fit_accepts_paths_and_pandas_and_polars_frames(cli, examples):
    options = {"target": "sold", "regression": True, "hidden": (8, 4), "epochs": 3}
    expected = fit("neural_network", "sales.csv", **options).predict("sales.csv")
    for frame in pd.read_csv("sales.csv"), pl.read_csv("sales.csv", try_parse_dates=True):
        model = fit("neural_network", frame, **options)
        assert model.report["split"] == "time" and np.array_equal(model.predict(frame), expected)


@pytest.mark.parametrize(
    ("script", "options", "message"),
    [
        ("gan", {}, "not one of"),
        ("svm", {"depth": 3}, "no option 'depth'"),
        ("svm", {"save": "m.npz"}, "no option 'save'"),
        ("svm", {"C": -1}, "`C` must be"),
        ("svm", {"degree": 2}, "needs `kernel='poly'`"),
    ],
)
def test_fit_rejects_invalid_arguments(pets, script, options, message):
    with pytest.raises(InputError, match=message):
        fit(script, pets, **options)


def test_save_does_not_overwrite_training_data(pets):
    model = fit("naive_bayes", pets)
    with pytest.raises(InputError, match="replace the training data"):
        model.save(pets)


def test_saved_model_inherits_training_file_mode(pets):
    pets.chmod(0o600)
    fit("naive_bayes", pets).save(path := pets.with_name("m.npz"))
    assert path.stat().st_mode & 0o777 == 0o600


def test_fit_can_disable_calibration(pets):
    assert not fit("naive_bayes", pets, calibration=False, drop="id").report["calibrated"]


@pytest.fixture
def sales_parquet(examples, tmp_path):
    frame, path = (
        pd.read_csv(tmp_path / "sales.csv", parse_dates=["date"]),
        tmp_path / "sales.parquet",
    )
    frame.set_axis(frame.index.astype(str)).to_parquet(path)
    return path


def test_parquet_and_csv_give_same_predictions(cli, sales_parquet):
    arguments = "--data sales.{0} --target sold --regression --predict sales.{0} --keep date"
    csv_result, parquet_result = (
        cli("decision_tree", arguments.format(extension)) for extension in ("csv", "parquet")
    )
    assert csv_result.status == parquet_result.status == 0
    assert csv_result.out == parquet_result.out != ""


def test_truncated_parquet_is_rejected(cli, sales_parquet, tmp_path):
    (tmp_path / "truncated.parquet").write_bytes(sales_parquet.read_bytes()[:999])
    assert "corrupt Parquet" in cli("decision_tree", "--data truncated.parquet").error


def test_parquet_without_pyarrow_names_the_extra_to_install(cli, sales_parquet, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert ".[parquet]" in cli("decision_tree", "--data sales.parquet").error
