"""Splits, metrics, thresholds, importances and drift notices."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from common import load
from common.data.dataset import Dataset
from common.data.schema import Schema
from common.data.splitting.splitter import Splitter
from common.errors import InputError
from common.evaluation import jobs
from common.nets.losses import softmax
from common.tasks.metrics import Predictions, find_best_f1_threshold
from common.tasks.task import CLASSIFICATION, REGRESSION


def compute_metrics(task, y_true, predictions):
    return {name: metric(y_true, predictions) for name, metric in task.metrics.items()}


@given(seed=st.integers(0, 999), class_count=st.integers(2, 4))
def test_metrics_match_scikit_learn(seed, class_count):
    rng = np.random.default_rng(seed)
    y, p = (
        np.arange(60) % class_count,
        softmax(rng.normal(size=(60, class_count)).round()),
    )  # with ties
    positive_index = 1 if class_count == 2 else None
    actual = compute_metrics(
        CLASSIFICATION, y, Predictions(p.argmax(1), p, np.arange(class_count), True, positive_index)
    )
    scores = p[:, 1] if class_count == 2 else p
    assert actual["auc"] == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"))
    assert actual["average_precision"] == pytest.approx(metrics.average_precision_score(y, scores))
    assert actual["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert actual["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y, p.argmax(1))
    )

    y_true, y_pred = rng.normal(size=(2, 60))
    assert compute_metrics(
        REGRESSION, y_true, Predictions(y_pred, np.empty((60, 0)), np.empty(0))
    ) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(y_true, y_pred),
            "mae": metrics.mean_absolute_error(y_true, y_pred),
            "rmsle": None,  # y_true is negative in some rows
            "mase": None,  # the rows are not forecasts
            "r2": metrics.r2_score(y_true, y_pred),
        }
    )


@given(seed=st.integers(0, 999))
def test_f1_threshold_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    scores = rng.random(40).round(1)
    y = (rng.random(40) < scores) | (scores == scores.max())
    best_f1 = max(metrics.f1_score(y, scores >= threshold) for threshold in scores)
    assert metrics.f1_score(
        y, scores >= find_best_f1_threshold(y, scores, np.ones(40))
    ) == pytest.approx(best_f1)


@given(
    times=st.lists(st.integers(0, 9), min_size=4, max_size=30).filter(
        lambda values: len(set(values)) > 3
    )
)
def test_time_series_folds_score_each_later_row_once(times):
    data = Dataset(np.zeros((len(times), 1)), None, Schema([]), times=np.array(times, float))
    splits = Splitter().make_folds(data, 3)
    assert all(
        data.times[train_indices].max() < data.times[test_indices].min()
        for train_indices, test_indices in splits
    )
    assert sorted(
        [*splits[0][0], *np.concatenate([test_indices for _, test_indices in splits])]
    ) == list(range(len(times)))


def test_group_split_prevents_leakage_between_patient_rows(cli, write_table, rng):
    patient_indices = np.arange(500).repeat(8)
    measurements = rng.normal(size=(4, 500))[:, patient_indices] + 0.05 * rng.normal(size=(4, 4000))
    write_table(
        patient_id=5000 + 7 * patient_indices,
        **dict(zip("abcd", measurements)),
        y=rng.integers(2, size=500)[patient_indices],
    )
    command_line = "--data t.csv --cv 5 --n_estimators 20 --json"
    grouped_report, shuffled_report = (
        cli("random_forest", f"{command_line} {extra_options}").report
        for extra_options in ("", "--group none")
    )
    assert grouped_report["split"] == "group" and abs(grouped_report["accuracy"] - 0.5) < 0.1
    assert "oob_accuracy" not in grouped_report and grouped_report["data"]["features"] == 4
    assert (
        shuffled_report["split"] == "shuffled"
        and shuffled_report["accuracy"] > 0.95
        and "oob_accuracy" in shuffled_report
    )


def test_id_that_does_not_determine_target_is_categorical(cli, write_table, rng):
    write_table(shop_id=rng.integers(30, size=300), x=rng.random(300), y=rng.integers(2, size=300))
    result = cli("naive_bayes", "--data t.csv --json")
    assert result.report["params"]["categorical"] == [0] and "--group shop_id" in result.err
    assert cli("naive_bayes", "--data t.csv --group shop_id --json").report["split"] == "group"


def test_date_ordered_rows_are_split_by_time(cli, examples):
    command_line = "--target sold --regression --json --data"
    table = pd.read_csv("sales.csv")
    table[:448].to_csv("past.csv", index=False)
    table[448:].to_csv("future.csv", index=False)
    table.sample(frac=1, random_state=0).to_csv("mixed.csv", index=False)
    expected = cli("logistic_regression", f"{command_line} past.csv --test future.csv").report
    for arguments in "sales.csv", "mixed.csv", "mixed.csv --time date":
        report = cli("logistic_regression", f"{command_line} {arguments}").report
        assert report["split"] == "time" and report["r2"] == pytest.approx(expected["r2"], abs=1e-4)
    for arguments in "mixed.csv --time none", "sales.csv --time none":
        assert (
            cli("logistic_regression", f"{command_line} {arguments}").report["split"] == "shuffled"
        )


def test_test_set_overlap_is_reported_unless_coincidental(cli, write_table, rng):
    x1, x2 = rng.integers(3, size=(2, 2000))
    write_table(a=x1, b=x2, y=rng.random(2000) < 0.1 + 0.1 * x1)
    assert "duplicates" not in cli("naive_bayes", "--data t.csv --test t.csv --json").report
    x1, y = rng.random(6000), rng.integers(2, size=6000)
    write_table(a=x1[:5500], y=y[:5500])
    write_table("new.csv", a=x1, y=y)
    arguments = "--data t.csv --test new.csv --prune 0 --no_calibration --json"
    report = cli("decision_tree", arguments).report
    assert report["duplicates"]["rows"] == 5500 and report["accuracy"] > 0.85
    assert abs(report["duplicates"]["accuracy_without"] - 0.5) < 0.15


@pytest.fixture
def rare_class_table(write_table, rng):
    x1, x2 = rng.normal(size=(2, 12_000))
    write_table(
        a=x1,
        b=x2,
        y=np.where((x1 > 1.3) & (x2 > 1.3) & (rng.random(12_000) < 0.5), "fault", "fine"),
    )


def test_search_ranks_by_average_precision_for_rare_class(cli, rare_class_table):
    command_line = "--data t.csv --search max_depth=1/6/12 --json"
    report = cli("decision_tree", command_line).report
    assert (
        report["search"][0]["metric"] == "average_precision" and report["params"]["max_depth"] > 1
    )
    losses = [
        row["score"]
        for row in cli("decision_tree", f"{command_line} --metric log_loss").report["search"]
    ]
    assert losses == sorted(losses)


@pytest.mark.parametrize("script", ["logistic_regression", "naive_bayes"])
def test_auto_threshold_raises_recall_and_is_saved(cli, rare_class_table, rng, script):
    assert cli(script, "--data t.csv --save default.npz").status == 0
    report = cli(script, "--data t.csv --threshold auto --save m.npz --json").report
    model, default_model = load("m.npz"), load("default.npz")
    positive_rows = pd.DataFrame(1.3 + rng.exponential(0.45, (1000, 2)), columns=["a", "b"])
    recall, default_recall = (
        np.mean(classifier.predict(positive_rows) == "fault")
        for classifier in (model, default_model)
    )
    assert report["positive"] == "fault" and recall > default_recall + 0.1
    is_positive = model.predict("t.csv") == "fault"
    assert np.array_equal(is_positive, model.predict_proba("t.csv")[:, 0] >= report["threshold"])


def test_positive_option_selects_class(cli, rare_class_table):
    minority_report, majority_report = (
        cli("logistic_regression", f"--data t.csv --json {extra_options}").report
        for extra_options in ("", "--positive FINE --threshold 0.99")
    )
    assert majority_report["positive"] == "fine" and majority_report["auc"] == pytest.approx(
        minority_report["auc"], abs=1e-3
    )
    assert (
        majority_report["per_class"]["fine"]["recall"]
        < minority_report["per_class"]["fine"]["recall"]
    )
    assert (
        minority_report["coefficients"][0]["odds_ratio"]
        > 1
        > majority_report["coefficients"][0]["odds_ratio"]
    )
    assert "fault or fine" in cli("svm", "--data t.csv --positive bad").error
    assert "only be auto" in cli("svm", "--data t.csv --threshold 0.3 --no_calibration").error


@pytest.mark.parametrize("script", ["random_forest", "decision_tree", "svm --explain"])
def test_random_column_has_near_zero_importance(cli, examples, rng, script):
    pd.read_csv("customers.csv").assign(random=rng.random(900)).to_csv("t.csv", index=False)
    script, _, extra_options = script.partition(" ")
    importances = cli(script, f"--data t.csv --target left --cv 5 --json {extra_options}").report[
        "importances"
    ]
    assert set(importances) == {"plan", "months", "fee", "support_calls", "region", "random"}
    assert abs(importances["random"]) < 0.02 < importances["plan"]


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"months": np.nan}, "'months' is missing in 900 of 900 rows"),
        (
            {"fee": lambda table: table.fee * 100},
            "'fee' is far outside its training range in 875 of 900",
        ),
        (
            {"fee": lambda table: table.fee / 100},
            "'fee' is far outside its training range in 875 of 900",
        ),
        (
            {"plan": lambda table: table.plan + " plan"},
            "'plan': 900 of 900 rows have a category that",
        ),
        ({}, None),
    ],
)
def test_drift_emits_notice(cli, examples, overrides, expected_message):
    assert cli("naive_bayes", "--data customers.csv --target left --save m.npz").status == 0
    pd.read_csv("customers.csv").assign(region="north", **overrides).to_csv("new.csv", index=False)
    result = cli("naive_bayes", "--load m.npz --predict new.csv --output o.csv")
    stderr = result.err
    assert result.status == 0
    assert expected_message in stderr if expected_message else stderr.count("note:") == 1


@pytest.mark.parametrize(
    "script", ["random_forest --n_estimators 9", "neural_network --epochs 3", "svm"]
)
def test_results_are_independent_of_worker_count(cli, examples, monkeypatch, script):
    script, _, extra_options = script.partition(" ")
    reports = []
    for worker_count in 1, 2:
        monkeypatch.setattr(
            jobs, "choose_worker_count", lambda _, worker_count=worker_count: worker_count
        )
        for scoring_options in "--cv 3", "--search reduce=none/pca":
            command_line = (
                f"--data customers.csv --target left {scoring_options} {extra_options} --json"
            )
            reports.append(cli(script, command_line).report | {"seconds": None})
    assert reports[:2] == reports[2:]


def test_loaded_model_accepts_path_frame_and_array(cli, examples, tmp_path):
    frame = pd.read_csv("sales.csv", parse_dates=["date"])
    frame["note"] = [f"day number {i} was {weather}" for i, weather in enumerate(frame.weather)]
    frame.to_csv("t.csv", index=False)
    options = "--data t.csv --target sold --regression --save m.npz --predict t.csv --output o.csv"
    assert cli("random_forest", options).status == 0
    model, expected = load("m.npz"), pd.read_csv("o.csv").prediction
    rows = frame.drop(columns="sold")
    for source in "t.csv", tmp_path / "t.csv", frame[frame.columns[::-1]], rows.to_numpy():
        assert np.allclose(model.predict(source), expected)
    with pytest.raises(InputError, match="no probabilities"):
        model.predict_proba(frame)
    with pytest.warns(UserWarning, match="'temperature' is far outside"):
        model.predict(frame.assign(temperature=500))

    assert cli("naive_bayes", "--data iris.csv --target species --save m.npz").status == 0
    assert load("m.npz").predict([[5, 3.4, 1.4, 0.2]]).tolist() == ["setosa"]
    assert load("m.npz").predict_proba(np.ones((2, 4)) * [6, 3, 4, 1]).shape == (2, 3)
