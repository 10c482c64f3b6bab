import numpy as np
import pandas as pd
import pytest
from model_cases import SCRIPTS
from scipy import stats
from sklearn.metrics import log_loss

from common import load
from common.evaluation import comparison, jobs
from common.evaluation.comparison import is_tie
from common.inference.ensembles import choose_weights
from common.tasks.metrics import Predictions


def get_entries(report):
    return {entry["model"]: entry for entry in report["models"]}


def test_scores_match_each_scripts_cross_validation(cli, examples):
    report = cli("compare", "--data circles.csv --json").report
    entries, scores = get_entries(report), [entry["score"] for entry in report["models"]]
    assert set(entries) == {*SCRIPTS, "blend"} and scores == sorted(scores)
    assert not entries["logistic_regression"]["ties_with_best"] and entries["svm"]["ties_with_best"]
    for script in "svm", "decision_tree":
        script_report = cli(script, "--data circles.csv --cv 5 --json").report
        assert entries[script]["score"] == script_report["log_loss"]
        assert all(
            script_report[name] == value for name, value in entries[script]["metrics"].items()
        )


@pytest.fixture
def mixed_signal_options(write_table, rng):
    """Write a table whose target is nonlinear in the first column and linear in the others."""
    X = rng.normal(size=(9, 1500))
    logits = X[1:].sum(axis=0) + 2.4 * (np.abs(X[0]) > 0.7)
    write_table(**dict(zip("abcdefghi", X)), y=logits > 1)
    return "--models logistic_regression,random-forest --metric log_loss"


def test_saved_blend_is_weighted_mean_of_members(cli, mixed_signal_options):
    report = cli("compare", f"--data t.csv {mixed_signal_options} --save m.npz --json").report
    weights = get_entries(report)["blend"]["weights"]
    assert report["used"] == "blend" and len(report["models"]) == 3
    expected = 0
    for script, weight in weights.items():
        assert cli(script, "--data t.csv --save member.npz").status == 0
        expected += weight * load("member.npz").predict_proba("t.csv")
    assert np.allclose(load("m.npz").predict_proba("t.csv"), expected, atol=1e-6)
    test_report = cli("compare", "--load m.npz --test t.csv --plot p.png --json").report
    assert test_report["weights"] == weights
    assert test_report["log_loss"] == pytest.approx(
        log_loss(pd.read_csv("t.csv").y, expected[:, 1]), abs=1e-5
    )
    assert "compare.py" in cli("svm", "--load m.npz --test t.csv").error


def test_single_member_blend_is_saved_as_that_model(cli, examples):
    command_line = "--data circles.csv --models svm,logistic_regression --save m.npz --json"
    result = cli("compare", command_line)
    assert result.report["used"] == "svm" and "holds 200 training rows" in result.err
    command_line = "--load m.npz --predict circles.csv"
    assert cli("compare", command_line).out == cli("svm", command_line).out != ""


def test_blend_weights_approach_inverse_variance(rng):
    y_true = rng.normal(size=5000)
    predictions = [y_true + noise_std * rng.normal(size=5000) for noise_std in (1, 2, 30)]
    weights = choose_weights(y_true, list(map(Predictions.from_values, predictions)))
    assert np.allclose(weights, [0.8, 0.2, 0], atol=0.051)  # in proportion to 1 / variance


def test_excluded_model_is_listed_with_reason(cli, examples):
    command_line = "--data sales.csv --target sold --regression --cv 2 --models"
    lines = cli("compare", f"{command_line} naive_bayes,decision_tree").out.splitlines()
    assert "by date" in lines[0] and lines[4].endswith("best")
    assert lines[5].endswith("predicts only classes")
    assert "only classes" in cli("compare", f"{command_line} naive_bayes").error
    assert "'boosting' is not one of" in cli("compare", f"{command_line} boosting").error


def test_interrupt_prints_partial_ranking_and_saves_nothing(cli, examples, monkeypatch, tmp_path):
    def try_score_split(trainer, *args, original_function=comparison.try_score_split):
        if trainer.model.has_rules:
            raise KeyboardInterrupt
        return original_function(trainer, *args)

    monkeypatch.setattr(comparison, "try_score_split", try_score_split)
    monkeypatch.setattr(jobs, "choose_worker_count", lambda _: 1)
    result = cli("compare", "--data circles.csv --save m.npz")
    lines = {line.split()[0]: line for line in result.out.splitlines() if line}
    assert result.status == 130 and not (tmp_path / "m.npz").exists()
    assert "%" in lines["naive_bayes"] and lines["svm"].endswith("the run was interrupted")


def test_chart_shows_fold_scores_and_means(run_with_plot, examples):
    ((score_axes, _),) = run_with_plot(
        "compare", "--data iris.csv --target species --cv 3"
    ).values()
    entries = run_with_plot.report["models"]
    assert [label.get_text() for label in score_axes.get_yticklabels()] == [
        entry["model"] for entry in entries
    ]
    assert list(score_axes.lines[0].get_xdata()) == entries[0]["scores"]


@pytest.mark.parametrize("seed", range(20))
def test_ties_follow_the_corrected_t_test(seed):
    differences = np.random.default_rng(seed).normal(1.8, 1, 5)
    t = stats.ttest_1samp(differences, 0).statistic * np.sqrt((1 / 5) / (1 / 5 + 1 / 4))
    assert is_tie(list(differences), [0] * 5, 1 / 4) == (2 * stats.t.sf(abs(t), 4) > 0.05)
