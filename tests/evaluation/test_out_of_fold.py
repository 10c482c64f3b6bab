"""Calibration, thresholds and blend weights: fitted out of fold, with no test-row leakage."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_cases import each_script
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.metrics import log_loss

from common import load
from common.data.dataset import Dataset
from common.data.schema import Schema, make_numbered_columns
from common.data.splitting.splitter import Splitter
from common.evaluation import fitting, jobs, out_of_fold
from common.evaluation.comparison import Comparison
from common.evaluation.trainer import Trainer
from common.evaluation.validation import Study, cross_validate, evaluate_holdout
from common.inference import calibration
from common.inference.calibration import Calibrator
from common.nets.losses import softmax
from common.registry import PREDICTORS
from decision_tree import DecisionTree
from naive_bayes import NaiveBayes
from neural_network import NeuralNetwork
from svm import LSSVM

each_dependence = pytest.mark.parametrize("dependence", ["groups", "times", "both"])


@pytest.fixture(autouse=True)
def use_single_process(monkeypatch):
    for module in jobs, fitting:
        monkeypatch.setattr(module, "choose_worker_count", lambda _: 1)


def make_dependent_rows(rng, dependence, row_count=1500):
    """Return a dataset whose two columns are each row's group and time."""
    groups = rng.permutation(np.arange(row_count) // 3)
    times = (groups + rng.integers(3, size=row_count)).astype(float)
    X, schema = np.column_stack([groups, times]), Schema(make_numbered_columns(2), classes=[0, 1])
    data = Dataset(X, rng.integers(2, size=row_count), schema)
    data.groups, data.times = (
        None if dependence == "times" else groups,
        None if dependence == "groups" else times,
    )
    return data


def assert_no_leakage(dependence, X_train, X_test):
    assert dependence == "times" or not np.isin(X_test[:, 0], X_train[:, 0]).any()
    assert dependence == "groups" or X_test[:, 1].min() > X_train[:, 1].max()


@each_dependence
@pytest.mark.parametrize("evaluate", [evaluate_holdout, cross_validate])
def test_inner_splits_respect_groups_and_time(rng, dependence, evaluate):
    recorded_splits = []

    class RecordingTree(DecisionTree):
        def fit(self, X, y):
            self.X_train = X
            return super().fit(X, y)

        def estimates(self, X):
            if not set(map(tuple, X)) <= set(map(tuple, self.X_train)):  # not the training score
                recorded_splits.append((self.X_train, X))
            return super().estimates(X)

    trainer, data = Trainer(RecordingTree(), threshold="auto"), make_dependent_rows(rng, dependence)
    evaluate(trainer, data, 3 if evaluate is cross_validate else 0.2, Study([{"max_depth": 1}]))
    assert len(recorded_splits) > 30
    for X_train, X_test in recorded_splits:
        assert_no_leakage(dependence, X_train, X_test)


@each_dependence
@pytest.mark.parametrize("model", [NeuralNetwork(hidden=(4,)), LSSVM(C="auto")], ids=type)
def test_validation_rows_respect_groups_and_time(monkeypatch, rng, dependence, model):
    splits = []

    def fit_copy(model, X, data, fit_params, original_fit_copy=fitting.fit_copy):
        splits.append([data.X[row_indices] for row_indices in fit_params["split"]])
        return original_fit_copy(model, X, data, fit_params)

    for module in fitting, out_of_fold:
        monkeypatch.setattr(module, "fit_copy", fit_copy)
    Trainer(model).fit(make_dependent_rows(rng, dependence, 600))
    assert len(splits) >= 5
    for X_train, X_validation in splits:
        assert_no_leakage(dependence, X_train, X_validation)


@each_script
def test_scored_labels_do_not_affect_predictions(rng, script):
    data = make_dependent_rows(rng, "times", 300)
    trainer = Trainer(PREDICTORS[script].get_model_class(False)(), positive=1, threshold="auto")
    is_scored = np.isin(np.arange(300), Splitter().make_holdout(data, 0.2)[1])
    original_predictions, flipped_predictions = (
        evaluate_holdout(trainer, replace(data, y=y), 0.2).scored[0].predictions
        for y in (data.y, data.y ^ is_scored)
    )
    assert (
        np.array_equal(original_predictions.scores, flipped_predictions.scores)
        and (original_predictions.values == flipped_predictions.values).all()
    )


@each_dependence
def test_blend_weights_exclude_scored_and_later_folds(monkeypatch, rng, dependence):
    data, recorded_indices = make_dependent_rows(rng, dependence), []
    data.y, data.schema.classes = np.arange(data.row_count, dtype=float), None  # y is the row index

    def choose_weights(y_true, *_):
        recorded_indices.append(y_true.astype(int))
        return np.array([0.5, 0.5])

    monkeypatch.setattr("common.evaluation.blending.choose_weights", choose_weights)
    names, splits = ("logistic_regression", "decision_tree"), Splitter().make_folds(data)
    trainers = {
        name: Trainer(PREDICTORS[name].get_model_class(True)()).resolve_defaults(data)
        for name in names
    }
    Comparison(trainers, data, splits).run()
    for row_indices, (_, test_indices) in zip(
        recorded_indices[:-1], splits[dependence != "groups" :], strict=True
    ):
        assert_no_leakage(dependence, data.X[row_indices], data.X[test_indices])


def test_networks_train_on_latest_rows_in_time_split(monkeypatch, rng):
    data, recorded_inputs, original_backpropagate = (
        make_dependent_rows(rng, "times", 300),
        set(),
        NeuralNetwork.backpropagate,
    )

    def record_inputs(self, network, x, *args):
        recorded_inputs.update(map(bytes, x))
        return original_backpropagate(self, network, x, *args)

    monkeypatch.setattr(NeuralNetwork, "backpropagate", record_inputs)
    trained_model = Trainer(NeuralNetwork()).fit(data)
    assert recorded_inputs == set(
        map(bytes, trained_model.preprocessor.transform(data).astype(np.float32))
    )


def test_network_is_bagged_unless_epochs_is_set(cli, pets):
    assert cli("neural_network", "--data pets.csv --json").report["members"] == 5
    single_report = cli("neural_network", "--data pets.csv --epochs 3 --json").report
    assert "members" not in single_report and single_report["history"]["epoch"][-1] == 3


def test_calibrator_minimizes_its_loss(rng):
    z = rng.normal(size=(400, 3))
    y, u, w = (z + rng.gumbel(size=z.shape)).argmax(1), softmax(4 * z), rng.uniform(1, 2, 400)
    prior = np.array([0.2, 0.3, 0.5])

    def compute_loss(theta):
        p = Calibrator(theta[3] * np.log(prior), theta[:3])(u)[np.arange(400), y]
        return -w @ np.log(p) + np.sum((theta - calibration.PRIOR_MEAN) ** 2) / 2

    optimum = minimize(compute_loss, [1, 1, 1, 0], bounds=[(1e-3, None)] * 3 + [(None, None)])
    calibrator = Calibrator(np.zeros(3)).fit(u, y, w, prior)
    assert (
        compute_loss(np.append(calibrator.a, calibrator.bias[0] / np.log(0.2))) < optimum.fun + 0.02
    )


@given(seed=st.integers(0, 999), row_count=st.integers(0, 30))
def test_calibration_is_monotonic(seed, row_count):
    rng = np.random.default_rng(seed)
    u, y = softmax(5 * rng.normal(size=(row_count, 2))), rng.integers(2, size=row_count)
    calibrator = Calibrator(np.zeros(2)).fit(u, y, np.ones(row_count), np.array([0.9, 0.1]))
    probability_grid = np.linspace(0, 1, 50)
    p = calibrator(np.column_stack([1 - probability_grid, probability_grid]))
    assert (np.diff(p[:, 1]) > 0).all() and np.allclose(p.sum(axis=1), 1)


@each_script
@pytest.mark.parametrize("extra_options", ["", "--class_weight balanced"])
def test_probabilities_are_calibrated(cli, write_table, rng, script, extra_options):
    x = rng.normal(size=6000)
    true_probabilities = expit(2.5 * x - 4.8)  # about 6%
    redundant_columns = {f"x{k}": x + rng.normal(0, 0.2, 6000) for k in range(5)}
    write_table(**redundant_columns, y=rng.random(6000) < true_probabilities)
    table = pd.read_csv("t.csv")
    table[:3000].to_csv("t.csv", index=False)
    assert cli(script, f"--data t.csv --test_size 0 --save m.npz {extra_options}").status == 0
    model, test_table = load("m.npz"), table[3000:]
    p = model.predict_proba(test_table)[:, 1]
    assert p.mean() == pytest.approx(true_probabilities.mean(), abs=0.02)
    # Expect at least half of the true probabilities' log loss reduction over a constant.
    constant_loss = log_loss(test_table.y, np.full(3000, test_table.y.mean()))
    assert (
        log_loss(test_table.y, p)
        < (constant_loss + log_loss(test_table.y, true_probabilities[3000:])) / 2
    )
    is_top_quintile = p > np.quantile(p, 0.8)
    assert p[is_top_quintile].sum() == pytest.approx(
        true_probabilities[3000:][is_top_quintile].sum(), rel=0.35
    )
    assert (np.mean(model.predict(test_table) == model.classes_[1]) > 0.1) == bool(extra_options)


@each_script
@pytest.mark.parametrize("class_sizes", [(3, 3), (500, 4), (100, 100)])
def test_calibration_preserves_scores_on_separable_classes(
    cli, write_table, rng, script, class_sizes
):
    for name, y in ("t.csv", np.repeat([0, 1], class_sizes)), ("new.csv", np.arange(200) % 2):
        write_table(name, x=10 * y + rng.random(len(y)), y=y)
    report = cli(script, "--data t.csv --test new.csv --json").report
    uncalibrated_report = cli(script, "--data t.csv --test new.csv --json --no_calibration").report
    assert report["accuracy"] >= uncalibrated_report["accuracy"]
    assert report["log_loss"] < max(
        uncalibrated_report.get("log_loss", 0) + 0.01, 0.05 if 100 in class_sizes else 0.5
    )


def test_no_calibration_matches_estimator_class(cli, examples):
    table, command_line = (
        pd.read_csv("iris.csv"),
        "--data iris.csv --target species --no_calibration",
    )
    X = table.drop(columns="species")
    assert cli("naive_bayes", f"{command_line} --save m.npz").status == 0
    expected = NaiveBayes().fit(X, table.species).predict_proba(X)
    assert np.allclose(load("m.npz").predict_proba(X), expected)
    assert cli("svm", f"{command_line} --predict iris.csv").out.startswith(
        "prediction,score_setosa"
    )


def test_reliability_curve_shows_uncalibrated_and_calibrated_probabilities(run_with_plot, examples):
    panels = run_with_plot("naive_bayes", "--data customers.csv --target left --cv 3")
    (axes,) = next(axes for title, axes in panels.items() if title.startswith("Reliability"))
    uncalibrated_line, calibrated_line, _ = axes.lines
    assert (uncalibrated_line.get_label(), calibrated_line.get_label()) == (
        "before calibration",
        "after",
    )
    assert calibrated_line.get_xdata()[0] == pytest.approx(calibrated_line.get_ydata()[0], abs=0.02)


@pytest.mark.parametrize("script", ["decision_tree", "random_forest", "svm"])
@pytest.mark.parametrize(("extra_options", "is_refitted"), [("", False), ("--interval 0.9", True)])
def test_regressor_is_refitted_on_inner_folds_only_for_intervals(
    cli, write_table, rng, monkeypatch, script, extra_options, is_refitted
):
    predict_spy = Mock(wraps=out_of_fold.predict_out_of_fold)
    monkeypatch.setattr("common.evaluation.trainer.predict_out_of_fold", predict_spy)
    write_table(g=np.arange(200) % 20, x=rng.normal(size=200), y=rng.normal(size=200))
    assert cli(script, f"--data t.csv --regression --group g {extra_options}").status == 0
    assert predict_spy.called == is_refitted
