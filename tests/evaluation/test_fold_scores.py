"""Aggregation of scores over cross-validation folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from common.data.dataset import ReadOptions
from common.data.sources import read_training
from common.evaluation.scores import summarize
from common.evaluation.trainer import Trainer
from common.evaluation.validation import cross_validate
from logistic_regression import LogisticRegression


@pytest.mark.parametrize("fold_count", [30, 12])
def test_compare_matches_script_scores_on_small_folds(cli, write_table, rng, fold_count):
    x = rng.normal(size=30)
    write_table(x=x, y=3 * x + rng.normal(size=30))
    arguments = f"--data t.csv --regression --cv {fold_count} --json"
    scores = {
        entry["model"]: entry["score"] for entry in cli("compare", arguments).report["models"]
    }
    for script in "logistic_regression", "decision_tree":
        assert scores[script] == cli(script, arguments).report["r2"] > 0.4


@pytest.mark.parametrize("drift", [4, -6])
def test_cross_validated_auc_is_mean_of_fold_aucs(write_table, tmp_path, rng, drift):
    x, times = rng.normal(size=3000), np.linspace(-0.5, 0.5, 3000)
    write_table(when=times, x=x, y=x + drift * times + rng.logistic(size=3000) > 0)
    data = read_training(tmp_path / "t.csv", ReadOptions(time="when"))
    fold_results = cross_validate(Trainer(LogisticRegression()), data, 4).scored
    fold_aucs = [
        roc_auc_score(fold_result.truth == "True", fold_result.predictions.scores[:, 1])
        for fold_result in fold_results
    ]
    assert summarize(fold_results, data.schema.task)["auc"] == pytest.approx(np.mean(fold_aucs))


@pytest.mark.parametrize(
    ("minority_indices", "scored_fold_count"), [([10, 11, 390, 391], 1), ([10, 11, 200, 390], 2)]
)
def test_compare_reports_scored_fold_count(
    cli, write_table, rng, minority_indices, scored_fold_count
):
    write_table(
        date=pd.date_range("2022-01-01", periods=400),
        x=rng.random(400),
        y=np.isin(np.arange(400), minority_indices),
    )
    result = cli("compare", "--data t.csv --metric auc")
    assert result.status == 0 and f"Only {scored_fold_count} of the folds" in result.out
